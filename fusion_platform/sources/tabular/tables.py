"""Reads users' tables from text, workbooks and Parquet, and looks up their columns."""

import difflib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.limits import MAX_TABLE_CELLS, check_count
from fusion_platform.core.read_errors import cause_of
from fusion_platform.sources.tabular.cells import is_missing, plain
from fusion_platform.sources.tabular.number_formats import as_numbers
from fusion_platform.sources.tabular.table_finder import FoundTable, open_grid
from fusion_platform.sources.tabular.text_files import Row

REPEAT_MARK = " #"
"""The second column of one name is called `name #2`."""
_DITTOS = frozenset(
    spelling
    for mark in ('"', '""', "''", '-"-', "\u3003", "\u201c", "\u201d", "\u201e", "ditto", "idem", "same as above")
    for spelling in (mark, mark.capitalize(), mark.upper())
)


def read_table(path: Path, worksheet: str | None = None) -> pl.DataFrame:
    """Read a table. Text files and workbooks give text columns, so `007` stays `007`; Parquet keeps its types."""
    if is_parquet(path):
        return read_parquet(path, MAX_TABLE_CELLS)
    grid = open_grid(path, worksheet)
    width, rows = len(grid.header), []
    for _, row in _full_rows(grid):
        rows.append(row)
        check_count(path, len(rows) * width, MAX_TABLE_CELLS, "cells")
    names = numbered([name or f"column {index}" for index, name in enumerate(grid.header, start=1)], REPEAT_MARK)
    columns = zip(*rows, strict=True) if rows else [()] * width
    return pl.DataFrame(
        {
            name: pl.Series([cell or None for cell in without_dittos(cells)], dtype=pl.String)
            for name, heading, cells in zip(names, grid.header, columns, strict=True)
            if heading or any(cells)
        }
    )


def place_of_row(path: Path, worksheet: str | None, row: int) -> str:
    """Where a row of `read_table` is in its file, for a message. It reads the file again."""
    if is_parquet(path):
        return f"{path}, row {row + 1}"
    grid = open_grid(path, worksheet)
    return grid.place(next(islice(_full_rows(grid), row, None))[0])


def without_dittos(cells: Sequence[str | None]) -> Sequence[str | None]:
    """A column with each ditto mark replaced by the cell above it."""
    if _DITTOS.isdisjoint(cells):
        return cells
    filled: list[str | None] = [None]
    for cell in cells:
        filled.append(filled[-1] if cell in _DITTOS else cell)
    return filled[1:]


def _full_rows(grid: FoundTable) -> Iterator[Row]:
    for line, cells in grid.rows():
        row = cells if len(cells) == len(grid.header) else grid.fit(line, cells)
        if row != grid.header:  # files that were joined end to end repeat it
            yield line, row


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def read_parquet(path: Path, most_cells: int) -> pl.DataFrame:
    """Read the columns that are neither nested nor binary."""
    try:
        table = pl.scan_parquet(path, glob=False)
        schema = table.collect_schema()
        check_count(path, table.select(pl.len()).collect().item() * len(schema), most_cells, "cells")
        flat = [name for name, kind in schema.items() if not kind.is_nested() and kind != pl.Binary]
        return table.select(pl.selectors.by_name(flat)).collect()
    except (pl.exceptions.PolarsError, OSError) as error:
        raise FusionError(f"Cannot read {path} as Parquet: {cause_of(error)}") from None


def numbered(names: Iterable[str], mark: str) -> list[str]:
    """The names made unique: the second `name` becomes `name`, `mark` and 2, and so on."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name}{mark}{seen[name]}")
    return unique


def find_column(table: pl.DataFrame, *names: str) -> str | None:
    """The column called by the first of `names` that is there, whatever its letter case and spacing."""
    return next(iter(find_columns(table, names)), None)


def find_columns(table: pl.DataFrame, names: Iterable[str]) -> list[str]:
    """The actual headings of those `names` that the table has, whatever their letter case and spacing."""
    columns = _by_plain_name(tuple(table.columns))
    return [name if name in table else columns[plain(name)] for name in names if plain(name) in columns]


@lru_cache(maxsize=4)  # a table that is also a matrix has thousands of columns
def _by_plain_name(columns: tuple[str, ...]) -> dict[str, str]:
    return {plain(column): column for column in reversed(columns)}


def require_column(table: pl.DataFrame, name: str, path: Path | str) -> str:
    """The actual heading of the column `name`. Raises if it is absent, or repeated with other values."""
    column = find_column(table, name)
    if column is None:
        close = difflib.get_close_matches(plain(name), {plain(c): c for c in table.columns}, n=1, cutoff=0.7)
        hint = f"Did you mean {find_column(table, *close)!r}?" if close else f"It has {some_of(table.columns, 12)}."
        raise FusionError(f"{path} has no column {name!r}. {hint}")
    twin = f"{column}{REPEAT_MARK}2"
    if twin in table and not table[twin].equals(table[column]):
        raise FusionError(f"{path} has two columns called {column!r}, which differ. Rename one.")
    return column


def text_column(table: pl.DataFrame, name: str, path: Path | str) -> pl.Series:
    """The column as trimmed text; `NA` and the like are null."""
    text = as_text(table[require_column(table, name, path)])
    return pl.select(pl.when(~is_missing(pl.lit(text))).then(text).alias(name)).to_series()


def text_cells(table: pl.DataFrame, name: str | None, path: Path | str) -> list[Any]:
    """`text_column` as a list, or None for every row if no column is named."""
    return text_column(table, name, path).to_list() if name else [None] * len(table)


def as_text(column: pl.Series) -> pl.Series:
    text = column.cast(pl.String).str.strip_chars()
    # pandas stores whole numbers as floats once one is missing.
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def number_columns(table: pl.DataFrame, columns: list[str], path: Path | str) -> pl.DataFrame:
    """The columns as numbers; an empty cell or NA is null."""
    if not columns or table.is_empty():
        return pl.DataFrame(schema=dict.fromkeys(columns, pl.Float64))

    def place(index: int) -> str:
        name = next(filter(None, table.row(index % len(table))), "")
        return f"{path}, column {columns[index // len(table)]!r}, row of {name}"

    # Parsed as one series, so that a comma has the same meaning in every column.
    numbers = as_numbers(pl.concat(table[column].cast(pl.String) for column in columns), place)
    return pl.DataFrame({name: numbers.slice(index * len(table), len(table)) for index, name in enumerate(columns)})
