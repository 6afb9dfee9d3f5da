"""Parses the columns of a file that holds one sample."""

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.core.limits import MAX_TABLE_CELLS, check_count
from fusion_platform.sources.omics.count_formats import CountColumns
from fusion_platform.sources.tabular.number_formats import as_numbers
from fusion_platform.sources.tabular.table_finder import FoundTable, holds_other_rows
from fusion_platform.sources.tabular.text_files import bytes_of


def ids_and_values(grid: FoundTable, layout: CountColumns) -> tuple[pl.Series, np.ndarray]:
    """A file's feature ids and their values, one of each per row."""
    table = _as_written(grid, layout, layout.ids, layout.value)
    if table is None:
        table = _cell_by_cell(grid, layout, [*layout.ids, layout.value])
        first = table.to_series(0)
        table = table.with_columns(as_numbers(table.to_series(-1), lambda row: f"{grid.path}, row of {first[row]}"))
    ids, values = table.to_series(0), table.to_series(-1)
    if len(layout.ids) > 1:
        ids = table.select(pl.concat_str(table.columns[:-1], separator=":")).to_series()
    if ids.has_nulls():
        raise FusionError(f"{grid.path} has a row with no id. Copy it again.")
    if values.has_nulls() and layout.units == "counts":
        empty = ids.filter(values.is_null())
        raise FusionError(f"{grid.path} has no count for {empty[0]}. It may be cut short; copy it again.")
    return ids, values.to_numpy()


def symbols_of(grid: FoundTable, layout: CountColumns) -> pl.Series | None:
    """The gene symbol of each row, if the format has them."""
    if layout.symbol is None:
        return None
    table = _as_written(grid, layout, [*layout.ids, layout.symbol], layout.value)
    return _cell_by_cell(grid, layout, [layout.symbol]).to_series() if table is None else table.to_series(-2)


def _as_written(grid: FoundTable, layout: CountColumns, text: list[int], number: int) -> pl.DataFrame | None:
    """Read an unedited file with Polars, ten times faster than cell by cell. None if anything is irregular."""
    if grid.separator != "\t":
        return None
    schema = {str(index): pl.Float64 if index == number else pl.String for index in range(len(grid.header))}
    try:
        scan = pl.scan_csv(
            bytes_of(grid.path),
            has_header=False,
            separator="\t",
            skip_lines=layout.header_lines(grid),
            schema=schema,
            null_values="NA",
        )
        table = scan.select(map(str, [*text, number])).collect()
    except pl.exceptions.PolarsError:
        return None
    values = table.to_series(-1).to_numpy()
    may_be_grouped = 100 <= np.fmax.reduce(values, initial=0) < 1000 and np.any(values % 1 > 0)  # as in 980, 1.234
    is_odd = table.is_empty() or holds_other_rows(table.to_series(0)) or np.isinf(values).any() or may_be_grouped
    return None if is_odd else table


def _cell_by_cell(grid: FoundTable, layout: CountColumns, columns: list[int]) -> pl.DataFrame:
    rows = []
    for line, cells in grid.rows(with_header=not layout.has_header):
        fitted = grid.fit(line, cells)
        rows.append([fitted[column].strip() or None for column in columns])
        check_count(grid.path, len(rows) * len(fitted), MAX_TABLE_CELLS, "cells")
    return pl.DataFrame(rows, dict.fromkeys(map(str, columns), pl.String), orient="row")
