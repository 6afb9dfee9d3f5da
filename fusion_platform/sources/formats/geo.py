"""Reads a GEO series matrix: lines that describe the series and its samples, and then a table of values."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import dropwhile, islice

import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.sources.omics.feature_ids import GEO_TABLE_END
from fusion_platform.sources.omics.matrix_parsing import ParsedMatrix, parse_grid
from fusion_platform.sources.tabular.cells import plain
from fusion_platform.sources.tabular.table_finder import FoundTable
from fusion_platform.sources.tabular.tables import REPEAT_MARK, numbered

_TABLE_BEGIN = "!series_matrix_table_begin"
_OWN_LINES = ("!series_", "!sample_")
_DESCRIBING = re.compile(r"!sample_(geo_accession|title|source_name|description|characteristics)(?:_ch1|(_ch\d))?")
"""The other lines are about protocols and the submitter. One of them is `label`, which is the dye."""


def recognised(grid: FoundTable) -> "SeriesMatrix | None":
    is_geo = any(_first(cells).startswith(_OWN_LINES) for _, cells in islice(grid.all_rows(1), 10))
    return SeriesMatrix(grid) if is_geo else None


@dataclass(frozen=True)
class SeriesMatrix:
    grid: FoundTable

    def has_values(self) -> bool:
        """A sequencing series has none: nothing comes between its table's header and its end."""
        rows = self.grid.all_rows(1)
        table = dropwhile(lambda row: _first(row[1]) != _TABLE_BEGIN, rows)
        return any(_first(cells) != GEO_TABLE_END for _, cells in islice(table, 2, 3))

    def values(self, layer: str | None = None) -> ParsedMatrix:
        rows = self.grid.all_rows(-1)
        has_table = any(_first(cells) == _TABLE_BEGIN for _, cells in rows)
        header = next(rows, None)
        if not (has_table and header) or any(plain(cell) == "id_ref" for cell in header[1][1:]):
            raise FusionError(
                f"{self.grid.path} is a GEO series matrix that was cut short or rearranged: its table must follow "
                f"{_TABLE_BEGIN}, with ID_REF as its first column. Download it again."
            )
        if not self.has_values():
            raise FusionError(
                f"{self.grid.path} is a GEO series matrix with no values. For sequencing, GEO keeps those in the "
                "series' supplementary files: name one of them. This file can still give the labels."
            )
        parsed = parse_grid(self.grid.headed_by(header))
        if _first(list(parsed.text.row(-1))) != GEO_TABLE_END:
            raise FusionError(f"{self.grid.path} does not end in {GEO_TABLE_END}. It is cut short; download it again.")
        return replace(parsed, samples_in="columns")

    def samples(self) -> pl.DataFrame:
        lines = []
        for line, cells in self.grid.all_rows(-1):
            if _first(cells) == _TABLE_BEGIN:
                break
            if found := _DESCRIBING.fullmatch(_first(cells)):
                lines.append((line, found[1], found[2] or "", [cell.strip() for cell in cells[1:]]))
        ids = next((list(filter(None, cells)) for _, field, _, cells in lines if field == "geo_accession"), None)
        if not ids:
            raise FusionError(f"{self.grid.path} has no line !Sample_geo_accession, which names the samples.")
        facts: dict[int, list[tuple[str, str]]] = defaultdict(list)
        for line, field, channel, cells in lines:
            if len(cells) < len(ids) or any(cells[len(ids) :]):
                raise FusionError(f"{self.grid.place(line)} does not have one cell for each of the {len(ids)} samples.")
            for sample, cell in enumerate(cells):
                pairs = _characteristics(cell) if field == "characteristics" else [(field, cell)]
                facts[sample] += [(key + channel, value) for key, value in pairs if value and key != "geo_accession"]
        rows = [{"sample_id": name} | _by_key(facts[sample]) for sample, name in enumerate(ids)]
        return pl.DataFrame(rows, dict.fromkeys((key for row in rows for key in row), pl.String))


def _first(cells: list[str]) -> str:
    return plain(cells[0])


def _characteristics(cell: str) -> list[tuple[str, str]]:
    """The keys and values in `stage: II`, or in `age: 61; sex: F`.

    Each cell is read by its own key: where a sample lacks a fact, GEO moves its later ones up a line.
    """
    mark = ":" if ":" in cell else "="
    if mark not in cell:
        return [("characteristics", cell)]
    parts = re.split(rf"[;,](?=[^;,]*[A-Za-z][^;,]*{mark})", cell)
    pairs = (part.partition(mark) for part in (parts if all(mark in part for part in parts) else [cell]))
    return [(key.strip().lower(), value.strip()) for key, _, value in pairs]


def _by_key(pairs: list[tuple[str, str]]) -> dict[str, str]:
    keys = ("own sample_id" if key == "sample_id" else key for key, _ in pairs)
    return dict(zip(numbered(keys, REPEAT_MARK), (value for _, value in pairs), strict=True))
