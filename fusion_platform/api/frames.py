"""Writes a frame or an AnnData as the file that it stands for, so that the same readers and guards serve both."""

import csv
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from fusion_platform.core.errors import FusionError
from fusion_platform.core.limits import MAX_MATRIX_VALUES, check_count
from fusion_platform.sources.tabular.cells import plain
from fusion_platform.sources.tabular.tables import as_text

Frame: TypeAlias = pd.DataFrame | pd.Series | pl.DataFrame | pl.LazyFrame | pl.Series
IndexHeading = Callable[[str | None, list[str], list[str]], str]
"""The heading for an index of ids, from its name, its values and the frame's other headings."""


def is_frame(value: object) -> bool:
    return isinstance(value, Frame) or is_anndata(value)


def is_anndata(value: object) -> bool:
    """It is slow to import, and whoever has one has done so."""
    return isinstance(value, getattr(sys.modules.get("anndata"), "AnnData", ()))


def as_columns(frame: Frame, series_name: str, index_heading: IndexHeading) -> pa.Table:
    """The frame as a table of plain columns, with any ids in its index first. A series may have no name of its own."""
    if isinstance(frame, pl.Series):
        frame = frame.to_frame(frame.name or series_name)
    elif isinstance(frame, pd.Series):
        frame = frame.to_frame(series_name if frame.name is None else frame.name)
    elif isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    check_count("it", frame.shape[0] * frame.shape[1], MAX_MATRIX_VALUES, "values")
    if not frame.shape[0]:
        raise FusionError("it has no rows.")
    return _of_polars(frame) if isinstance(frame, pl.DataFrame) else _of_pandas(frame, index_heading)


def write_table(table: pa.Table, stem: Path) -> Path:
    """Equal tables give equal bytes. Parquet holds no repeated headings, and MAFs are read from text."""
    is_maf = "tumor_sample_barcode" in map(plain, table.column_names[:200])
    if is_maf or len(set(table.column_names)) < table.num_columns:
        path = stem.with_name(stem.name + (".maf" if is_maf else ".tsv"))
        with path.open("w", encoding="utf-8", newline="") as file:
            rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
            csv.writer(file, "excel-tab", lineterminator="\n").writerows([table.column_names, *rows])
        return path
    path = stem.with_name(f"{stem.name}.parquet")
    pq.write_table(table, path, compression=None, use_dictionary=False, write_statistics=False, store_schema=False)
    return path


def write_anndata(data: Any, stem: Path) -> Path:
    """Only what the reader takes: the matrices, and `obs` and `var` as text. The user's object is not changed."""
    import anndata

    check_count("it", data.n_obs * data.n_vars, MAX_MATRIX_VALUES, "values")
    data, path = data.to_memory() if data.isbacked else data, stem.with_name(f"{stem.name}.h5ad")
    with warnings.catch_warnings(action="ignore"):  # about repeated names, which the reader judges
        plain_data = anndata.AnnData(data.X, _as_categories(data.obs), _as_categories(data.var), layers=data.layers)
        plain_data.write_h5ad(path)
    return path


def _of_polars(frame: pl.DataFrame) -> pa.Table:
    spans = pl.format("{} days", pl.col(pl.Duration).dt.total_days(fractional=True)).name.keep()
    frame = frame.with_columns(spans).drop(pl.selectors.object())
    return frame.cast({pl.selectors.categorical() | pl.selectors.enum(): pl.String}).rechunk().to_arrow()


def _of_pandas(frame: pd.DataFrame, index_heading: IndexHeading) -> pa.Table:
    if frame.columns.nlevels > 1:
        raise FusionError("its columns have several levels. Keep one, as `frame.droplevel(0, axis=1)` does.")
    names = list(map(str, frame.columns))
    if frame.dtypes.nunique() == 1 and _is_plain_number(frame.dtypes.iloc[0]):  # pandas is slow to give many columns
        columns = [pa.array(values, from_pandas=True) for values in np.ascontiguousarray(frame.to_numpy().T)]
    else:
        columns = [_as_array(cells) for _, cells in frame.items()]
    for level in reversed(range(frame.index.nlevels)):
        index = frame.index.get_level_values(level)
        ids, name = _as_array(index.to_series()), None if index.name is None else str(index.name)
        numbers_the_rows = name is None and pd.api.types.is_integer_dtype(index)
        is_a_column_too = any(
            ids.equals(one) for heading, one in zip(names, columns, strict=True) if name in (None, heading)
        )
        if not (numbers_the_rows or is_a_column_too):
            has_others = name is not None and frame.index.nlevels > 1
            heading = str(name) if has_others else index_heading(name, list(map(str, index)), names)
            names, columns = [heading, *names], [ids, *columns]
    return pa.Table.from_arrays(columns, names)


def _as_array(cells: pd.Series) -> pa.Array:
    """Numbers stay numbers. All else becomes the text that a CSV file of it would hold."""
    if not _is_plain_number(cells.dtype):
        cells = cells.astype(object).where(cells.notna(), None).infer_objects()
    if _is_plain_number(cells.dtype):
        return pa.array(cells.to_numpy(), from_pandas=True)
    return pa.array(_as_text(cells), pa.string())


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def _as_text(cells: pd.Series) -> list[str | None]:
    text = cells.astype(str).tolist()
    return [None if is_gap else cell for cell, is_gap in zip(text, cells.isna(), strict=True)]


def _as_categories(frame: pd.DataFrame) -> pd.DataFrame:
    """Of Python's strings, since AnnData cannot write pandas' own type for text."""
    texts = {str(name): as_text(pl.Series(_as_array(cells))) for name, cells in frame.items()}
    columns = {
        name: pd.Categorical(text.to_list(), pd.Index(text.drop_nulls().unique().sort().to_list(), dtype=object))
        for name, text in texts.items()
    }
    return pd.DataFrame(columns, pd.Index(list(map(str, frame.index)), dtype=object))
