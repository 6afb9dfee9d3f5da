"""Reads what a platform's probes measure: from GEO's SOFT and `.annot` files, or else from any table."""

from pathlib import Path

import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.core.limits import MAX_TABLE_CELLS, check_count
from fusion_platform.sources.tabular.tables import REPEAT_MARK, numbered, read_table
from fusion_platform.sources.tabular.text_files import lines_of

_BEGIN, _END = "!platform_table_begin", "!platform_table_end"


def read_probe_table(path: Path) -> pl.DataFrame:
    """A row for each probe. Of a family file with several platforms, the first is read."""
    if not _is_soft(path):
        return read_table(path)
    lines = lines_of(path)
    if not any(line.startswith(_BEGIN) for line in lines):
        raise FusionError(f"{path} is a GEO SOFT file with no table of probes. Download the platform's full table.")
    header = next(lines, "").rstrip("\n").split("\t")
    rows: list[list[str | None]] = []
    for line in lines:
        if line.startswith(_END):
            return pl.DataFrame(rows, dict.fromkeys(numbered(header, REPEAT_MARK), pl.String), orient="row")
        # GEO quotes no cell, so a quotation mark in a gene's title is only a letter.
        cells = line.rstrip("\n").split("\t") + [""] * len(header)
        rows.append([cell or None for cell in cells[: len(header)]])
        check_count(path, len(rows) * len(header), MAX_TABLE_CELLS, "cells")
    raise FusionError(f"{path} does not end its table in {_END}. It is cut short; download it again.")


def _is_soft(path: Path) -> bool:
    try:
        return next(lines_of(path), "").startswith("^")
    except FusionError:  # no text, so `read_table` reads it or names its format
        return False
