"""Parses a matrix to float32, in blocks, so that its size as text never counts against memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from fusion_platform.errors import FusionError, some_of
from fusion_platform.sources.cells import is_number, plain
from fusion_platform.sources.grids import Grid
from fusion_platform.sources.headings import (
    DESCRIPTION_COLUMNS,
    NAME_COLUMNS,
)
from fusion_platform.sources.limits import MAX_MATRIX_VALUES, check_count
from fusion_platform.sources.number_formats import as_numbers
from fusion_platform.sources.regular_matrix import read_regular
from fusion_platform.sources.tables import as_text, numbered, read_parquet
from fusion_platform.sources.text_files import JOINT, joined_from

_CELLS_PER_BLOCK = 1_000_000


@dataclass(frozen=True)
class ParsedMatrix:
    """A matrix as the file has it, before it is known which way the samples run."""

    text: pl.DataFrame
    """The id and description columns, by their `plain` headings."""
    headings: list[str]
    blocks: list[np.ndarray]
    """The values under `headings`, some rows at a time."""


def _text_headings(header: list[str], first_is_text: bool) -> dict[int, str]:
    known = {*NAME_COLUMNS, *DESCRIPTION_COLUMNS}
    found = {index: plain(name) for index, name in enumerate(header) if plain(name) in known}
    # The first column names the rows, unless another does and this one holds values.
    if first_is_text or not header[0] or not set(found.values()) & set(NAME_COLUMNS):
        found = {0: plain(header[0]) or "first"} | found
    order = sorted(found)
    return dict(zip(order, numbered((found[index] for index in order), "#"), strict=True))


def parse_parquet(path: Path) -> ParsedMatrix:
    table = read_parquet(path, MAX_MATRIX_VALUES)
    if "__index_level_0__" in table:  # pandas' row names
        index = table.drop_in_place("__index_level_0__")
        table = table if index.dtype.is_numeric() else table.insert_column(0, index)
    if table.is_empty():
        raise FusionError(f"{path} is empty.")
    described = _text_headings(table.columns, not table.dtypes[0].is_numeric())
    text = pl.DataFrame(as_text(table.to_series(index)).fill_null("").alias(name) for index, name in described.items())
    columns = [column for index, column in enumerate(table) if index not in described]
    values = np.empty((len(columns), len(table)), np.float32)
    for row, cells in zip(values, columns, strict=True):
        row[:] = as_numbers(cells, partial(_parquet_place, path, cells.name)).to_numpy()
    return ParsedMatrix(text, [column.name.strip() for column in columns], [values.T])


def _parquet_place(path: Path, column: str, index: int) -> str:
    return f"{path}, column {column!r}, row {index + 1}"


def parse_grid(grid: Grid) -> ParsedMatrix:
    first_cell = next(grid.rows(1), (0, [""]))[1][0]
    described = _text_headings(grid.header, not is_number(first_cell) and first_cell.strip() not in ("", "NA"))
    cut, width = max(described) + 1, len(grid.header)
    among_text = [index for index in range(cut) if index not in described]
    headings = [grid.header[index] for index in among_text] + grid.header[cut:]
    text: list[list[str]] = []

    def rows() -> Iterator[tuple[int, str]]:
        for line, cells in grid.rows(cut):
            count = len(cells) + cells[-1].count(JOINT)
            if 1 < count < width:
                raise FusionError(f"{grid.place(line)} has fewer cells than the header. The file may be cut short.")
            if count != width:
                cells = joined_from(cut, grid.fit(line, JOINT.join(cells).split(JOINT)))
            if cells[0] not in ("gene_id", "Composite Element REF"):  # Firehose's second header
                text.append([cells[index].strip() for index in described])
                check_count(grid.path, len(text) * len(headings), MAX_MATRIX_VALUES, "values")
                yield line, JOINT.join([cells[index] for index in among_text] + cells[cut:])

    if not headings:
        raise FusionError(f"{grid.path} has no columns of values. Its header is {some_of(grid.header)}.")
    pending = rows()
    # The first rows are read cell by cell in any case, to see how they write their numbers.
    first = list(islice(pending, 1 + 1000 // len(headings)))
    blocks = [_parse(first, headings, grid)] if first else []
    if first and (regular := read_regular(grid, described)):
        text_columns, values = regular
        return ParsedMatrix(text_columns, headings, [values])
    while block := list(islice(pending, max(1, _CELLS_PER_BLOCK // len(headings)))):
        blocks.append(_parse(block, headings, grid))
    return ParsedMatrix(
        pl.DataFrame(text, dict.fromkeys(described.values(), pl.String), orient="row"), headings, blocks
    )


def _parse(rows: list[tuple[int, str]], headings: list[str], grid: Grid) -> np.ndarray:
    def place(index: int) -> str:
        return f"{grid.place(rows[index // len(headings)][0])}, column {headings[index % len(headings)]!r}"

    cells = pl.Series([cells for _, cells in rows]).str.split(JOINT).explode()
    return as_numbers(cells, place).cast(pl.Float32).to_numpy().reshape(len(rows), len(headings))
