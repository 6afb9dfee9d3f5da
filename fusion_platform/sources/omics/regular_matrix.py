"""Reads a matrix just as a program wrote it, with Polars: several times faster than cell by cell."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from fusion_platform.core.limits import MAX_MATRIX_VALUES, check_count
from fusion_platform.sources.omics.feature_ids import GEO_TABLE_END
from fusion_platform.sources.tabular.table_finder import FoundTable, holds_other_rows
from fusion_platform.sources.tabular.text_files import blocks_of, is_compressed

_WIDEST = 5000
"""Polars has a fixed cost per column, so wider files are quicker to read cell by cell."""


def read_regular(grid: FoundTable, text_columns: dict[int, str]) -> tuple[pl.DataFrame, np.ndarray] | None:
    """The text columns, and the other columns as a float32 array of rows x columns. None if anything is irregular."""
    width = len(grid.header)
    if grid.separator is None or width > _WIDEST:
        return None
    try:
        table = _read(grid, grid.separator, text_columns)
    except pl.exceptions.PolarsError:
        return None
    text = table.select(pl.col(pl.String).str.strip_chars().fill_null(""))
    values = table.select(pl.col(pl.Float32)).to_numpy(writable=True)
    if table.is_empty() or holds_other_rows(text.to_series(0)) or any(np.isinf(column).any() for column in values.T):
        return None
    # Polars fills a line that is cut short with nulls. Only a last line of one cell, as GEO writes it, may be.
    if table[:, -1].has_nulls():
        absent = len(table) * width - _cell_count(grid, grid.separator, table)
        if absent and not (absent == width - 1 and text.item(-1, 0) == GEO_TABLE_END):
            return None
    return text, values


def _read(grid: FoundTable, separator: str, text_columns: dict[int, str]) -> pl.DataFrame:
    schema = {
        text_columns.get(index, f" {index}"): pl.String if index in text_columns else pl.Float32
        for index in range(len(grid.header))
    }
    per_row = len(schema) - len(text_columns)
    # Polars would unpack a gzip file whatever it expands to.
    path = grid.path
    sources: Iterable[bytes | Path] = blocks_of(path, grid.header_line) if is_compressed(path) else [path]
    parts, count = [], 0
    for source in sources:
        part = pl.read_csv(
            source,
            has_header=False,
            skip_lines=grid.header_line if isinstance(source, Path) else 0,
            n_rows=MAX_MATRIX_VALUES // per_row + 1,
            separator=separator,
            schema=schema,
            null_values=["NA", "null"],
            glob=False,
        )
        count += len(part) * per_row
        check_count(grid.path, count, MAX_MATRIX_VALUES, "values")
        parts.append(part)
    return pl.concat(parts)


def _cell_count(grid: FoundTable, separator: str, table: pl.DataFrame) -> int:
    """How many cells the file's rows hold, counted by their separators."""
    in_file = sum(block.count(separator.encode()) for block in blocks_of(grid.path, grid.header_line))
    quoted = table.select(pl.col(pl.String).str.count_matches(separator, literal=True).sum()).row(0)
    return int(in_file - sum(quoted)) + len(table)
