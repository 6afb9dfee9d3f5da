"""Parses a matrix to float32 in blocks, so that its whole text is never in memory."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.limits import MAX_MATRIX_VALUES, check_count
from fusion_platform.sources.omics.annotations import words_at_the_ends
from fusion_platform.sources.omics.feature_ids import GEO_TABLE_END
from fusion_platform.sources.omics.regular_matrix import read_regular
from fusion_platform.sources.tabular.cells import is_number, plain
from fusion_platform.sources.tabular.headings import DESCRIPTION_COLUMNS, NAME_COLUMNS
from fusion_platform.sources.tabular.number_formats import as_numbers, holds_no_number
from fusion_platform.sources.tabular.table_finder import FoundTable
from fusion_platform.sources.tabular.tables import as_text, numbered, read_parquet
from fusion_platform.sources.tabular.text_files import JOINT, joined_from

Axis = Literal["rows", "columns"]

_CELLS_PER_BLOCK = 1_000_000


@dataclass(frozen=True)
class ParsedMatrix:
    """A matrix as the file has it, before it is known which way the samples run."""

    text: pl.DataFrame
    """The id and description columns, by their `plain` headings."""
    headings: list[str]
    blocks: list[np.ndarray]
    """The values under `headings`, some rows at a time."""
    wordy: tuple[str, ...] = ()
    """The columns and rows that were passed over because they hold words, as a stage or a vital status does."""
    samples_in: Axis | None = None
    symbols: pl.Series | None = None
    """Each feature's. These two are set where the format states them."""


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
    wordy = [column.name for column in columns if column_is_wordy(column)]
    if len(wordy) < len(columns):
        columns = [column for column in columns if column.name not in wordy]
    values = np.empty((len(columns), len(table)), np.float32)
    for row, cells in zip(values, columns, strict=True):
        row[:] = as_numbers(cells, partial(_parquet_place, path, cells.name)).to_numpy()
    headings = [column.name.strip() for column in columns]
    return ParsedMatrix(text, headings, [values.T], tuple(f"column {name}" for name in wordy))


def column_is_wordy(column: pl.Series) -> bool:
    return not column.dtype.is_numeric() and bool(_is_wordy(_cell_kinds(column.cast(pl.String)).sum(axis=1)))


def _cell_kinds(cells: pl.Series) -> np.ndarray:
    """3 x cells: whether each states anything, whether that is a word, and whether it is a code such as `3a`."""
    text = pl.lit(cells).str.strip_chars()
    stated = ~holds_no_number(text)
    word = stated & ~text.str.contains(r"(?i)^[-+\x{2212}]?([\d.,\s'\x{2019}]+(e[-+]?\d+)?|inf|infinity)$")
    kinds = pl.select(stated=stated, word=word, code=text.str.contains(r"(?i)^[0-4][a-d+]\d?$"))
    return kinds.fill_null(False).to_numpy().T


def _is_wordy(counts: np.ndarray) -> np.ndarray:
    """Whether a row or column is text, from the sums of its `_cell_kinds`. A stray word stays an error."""
    stated, words, codes = counts
    return (words > stated / 2) | ((words > 1) & (words == codes))


def _parquet_place(path: Path, column: str, index: int) -> str:
    return f"{path}, column {column!r}, row {index + 1}"


def parse_grid(grid: FoundTable, text_columns: int | None = None) -> ParsedMatrix:
    """Parse a text or worksheet matrix. If that fails, try again without the rows and columns that hold words.

    Where a format states how many `text_columns` come first, all else must be numbers.
    """
    if text_columns:
        names = numbered((plain(name) or "first" for name in grid.header[:text_columns]), "#")
        return _parse_values(grid, dict(enumerate(names)))
    first_cell = next(grid.rows(1), (0, [""]))[1][0]
    described = _text_headings(grid.header, not is_number(first_cell) and first_cell.strip() not in ("", "NA"))
    try:
        return _parse_values(grid, described)
    except FusionError:
        columns, rows = _find_words(grid, described)
        if not (columns or rows):
            raise
    passed_over = {index: f"wordy {index}" for index in columns}
    parsed = _parse_values(grid, dict(sorted((described | passed_over).items())), rows)
    wordy = *(f"column {grid.header[index]}" for index in columns), *(f"row {name}" for name in rows.values())
    return replace(parsed, text=parsed.text.drop(passed_over.values()), wordy=wordy)


def _find_words(grid: FoundTable, described: Collection[int]) -> tuple[list[int], dict[int, str]]:
    """The indices of text columns, and the names of text rows by line. Both are empty if no values would be left."""
    columns = [index for index in range(len(grid.header)) if index not in described]
    pending = ((line, grid.fit(line, cells)) for line, cells in grid.rows())
    by_column, count = np.zeros((3, len(columns)), int), 0
    rows: dict[int, str] = {}
    while columns and (block := list(islice(pending, max(1, _CELLS_PER_BLOCK // len(columns))))):
        count += len(block)
        check_count(grid.path, count * len(columns), MAX_MATRIX_VALUES, "values")
        kinds = _cell_kinds(pl.Series([cells[index] for _, cells in block for index in columns]))
        kinds = kinds.reshape(3, len(block), len(columns))
        wordy = _is_wordy(kinds.sum(axis=2)) & (kinds[1].sum(axis=1) > 1)
        rows |= {block[row][0]: block[row][1][min(described)] for row in np.flatnonzero(wordy)}
        by_column += kinds[:, ~wordy].sum(axis=1)
    is_text = _is_wordy(by_column)
    # Under a heading such as `chromosome_name`, a few words among the numbers are no slips.
    ends = words_at_the_ends([grid.header[index] for index in columns])
    is_text[ends] |= by_column[1, ends] > 1
    found = [columns[index] for index in np.flatnonzero(is_text)]
    return ([], {}) if len(found) == len(columns) or len(rows) == count else (found, rows)


def _parse_values(grid: FoundTable, described: dict[int, str], lines_passed_over: Collection[int] = ()) -> ParsedMatrix:
    cut, width = max(described) + 1, len(grid.header)
    among_text = [index for index in range(cut) if index not in described]
    headings = [grid.header[index] for index in among_text] + grid.header[cut:]
    text: list[list[str]] = []

    def rows() -> Iterator[tuple[int, str]]:
        for line, cells in grid.rows(cut):
            count = len(cells) + cells[-1].count(JOINT)
            if 1 < count < width and cells[0] != GEO_TABLE_END:
                raise FusionError(f"{grid.place(line)} has fewer cells than the header. The file may be cut short.")
            if count != width:
                cells = joined_from(cut, grid.fit(line, JOINT.join(cells).split(JOINT)))
            if line not in lines_passed_over:
                text.append([cells[index].strip() for index in described])
                check_count(grid.path, len(text) * len(headings), MAX_MATRIX_VALUES, "values")
                yield line, JOINT.join([cells[index] for index in among_text] + cells[cut:])

    if not headings:
        raise FusionError(f"{grid.path} has no columns of values. Its header is {some_of(grid.header)}.")
    pending = rows()
    # The first rows are read cell by cell in any case, to see how they write their numbers.
    first = list(islice(pending, 1 + 1000 // len(headings)))
    blocks = [_parse(first, headings, grid)] if first else []
    if first and not lines_passed_over and (regular := read_regular(grid, described)):
        text_columns, values = regular
        return ParsedMatrix(text_columns, headings, [values])
    while block := list(islice(pending, max(1, _CELLS_PER_BLOCK // len(headings)))):
        blocks.append(_parse(block, headings, grid))
    return ParsedMatrix(
        pl.DataFrame(text, dict.fromkeys(described.values(), pl.String), orient="row"), headings, blocks
    )


def _parse(rows: list[tuple[int, str]], headings: list[str], grid: FoundTable) -> np.ndarray:
    def place(index: int) -> str:
        return f"{grid.place(rows[index // len(headings)][0])}, column {headings[index % len(headings)]!r}"

    cells = pl.Series([cells for _, cells in rows]).str.split(JOINT).explode()
    return as_numbers(cells, place).cast(pl.Float32).to_numpy().reshape(len(rows), len(headings))
