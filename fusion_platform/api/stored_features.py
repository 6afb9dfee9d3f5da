"""One modality's stored features in one run, as the frames that `FeatureStore.features` returns."""

from itertools import groupby
from operator import attrgetter

import numpy as np
import polars as pl
import pyarrow as pa

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.grouping import lists_by_key
from fusion_platform.slides.formats import slide_stem
from fusion_platform.sources.identity.barcodes import canonical_id
from fusion_platform.store.matrices import StoredMatrix
from fusion_platform.store.objects import Store
from fusion_platform.store.quick_parquet import QuickParquet, as_frame
from fusion_platform.store.tables import table_name

Members = list[tuple[str, str]]
"""Pairs of a sample's id and an item of it: one of its slides, or its row of a matrix."""


class StoredFeatures:
    """Remembers only which items and files the run has. The files are checked and read on every call."""

    def __init__(self, store: Store, cancer_type: str, run_key: str, modality: str) -> None:
        self._store, self._modality = store, modality

        def columns(table: str, *names: str) -> list[list[str]]:
            with QuickParquet(table_file(store, table, cancer_type, run_key)) as file:
                return file.lists("modality", *names)

        members = zip(*columns("members", "sample_id", "item"), strict=True)
        self._members = [(sample_id, item) for name, sample_id, item in members if name == modality]
        self._items = lists_by_key(self._members)
        files = list(zip(*columns("stored_files", "role", "item", "path"), strict=True))
        self._bags = {item: path for name, role, item, path in files if name == modality and role == "bag"}
        self._tables = [path for name, role, _, path in files if name == modality and role == "features"]
        if not self._bags:
            keys = dict(zip(*columns("feature_sets", "key"), strict=True))
            if modality not in keys:
                raise FusionError(f"{cancer_type} has no modality {modality!r}. It has {some_of(keys, 10)}.")
            self._key = keys[modality]

    def read(self, samples: list[str] | None, columns: list[str] | None) -> pl.DataFrame:
        members = self._members if samples is None else self._members_of(samples)
        if self._bags:
            return _select(self._tiles(members, columns), columns, 3)
        if any(path.startswith("objects/matrices/") for path in self._tables):
            return self._matrix_rows(StoredMatrix(self._store, self._key), members, columns)
        table = pl.read_parquet(self._existing(self._tables[0]), glob=False)
        table = table.rename({"name" if "name" in table.columns else "sample_id": "item"})
        chosen = pl.DataFrame(members, {"sample_id": pl.String, "item": pl.String}, orient="row")
        return _select(chosen.join(table, on="item", maintain_order="left_right").drop("item"), columns, 1)

    def _members_of(self, samples: list[str]) -> Members:
        ids = [name if name in self._items else canonical_id(name) for name in samples]
        if unknown := {name for name in ids if name not in self._items}:
            raise FusionError(f"These samples have no {self._modality}: {some_of(unknown)}.")
        return [(name, item) for name in ids for item in self._items[name]]

    def _tiles(self, members: Members, columns: list[str] | None) -> pl.DataFrame:
        if not (members := [(name, item) for name, item in members if item in self._bags]):
            return self._tiles([("", next(iter(self._bags)))], columns).clear()
        with_features = columns is None or "features" in columns
        slides = [self._slide(*member, with_features) for member in members]
        if len(slides) == 1:
            return as_frame(slides[0])
        # Files from different tools have different columns.
        alike = [pa.Table.from_batches(group) for _, group in groupby(slides, attrgetter("schema"))]
        return as_frame(pa.concat_tables(alike, promote_options="permissive"))

    def _slide(self, sample_id: str, item: str, with_features: bool) -> pa.RecordBatch:
        with QuickParquet(self._existing(self._bags[item])) as file:
            names = ["tile", *(name for name in file.names if name not in ("tile", "features"))]
            arrays = file.arrays(*names)
            if with_features:
                copied = file.copy_floats("features")
                names.insert(1, "features")
                arrays.insert(1, file.arrays("features")[0] if copied is None else copied)
        ids = [_repeated(text, len(arrays[0])) for text in (sample_id, slide_stem(item))]
        return pa.RecordBatch.from_arrays(ids + arrays, ["sample_id", "slide_id", *names])

    def _matrix_rows(self, matrix: StoredMatrix, members: Members, columns: list[str] | None) -> pl.DataFrame:
        self._existing(f"objects/matrices/{matrix.key}.parquet")
        self._existing(f"objects/features/{matrix.key}.parquet")
        ids = pl.Series("sample_id", [name for name, _ in members], pl.String)
        names = matrix.features()["feature"].to_list() if columns is None else columns
        if not names:
            return ids.to_frame()
        rows = matrix.read_rows([item for _, item in members or self._members[:1]])
        if columns is not None:
            positions = pl.Series(_positions(matrix.features(), columns), dtype=pl.UInt32)
            rows = [row.gather(positions) for row in rows]
        rows = [row.fill_nan(None) if np.isnan(row.to_numpy()).any() else row for row in rows]
        # Polars turns a frame quickly; building 60,000 columns one by one takes seconds.
        turned = pl.DataFrame([row.alias(str(number)) for number, row in enumerate(rows)]).transpose(column_names=names)
        return (turned if members else turned.clear()).insert_column(0, ids)

    def _existing(self, name: str) -> str:
        if (path := self._store.sound(name)) is None:
            raise FusionError(
                f"{self._store.root / name} is gone from the store. Running the study on the same files makes it again."
            )
        return path


def table_file(store: Store, name: str, cancer_type: str, run_key: str) -> str:
    """The file of one of a run's tables. Raises if it is lost."""
    if (path := store.sound(table_name(name, cancer_type, run_key))) is None:
        raise FusionError(f"The table {name} of this run of {cancer_type} is gone from the store.")
    return path


def _repeated(text: str, times: int) -> pa.Array:
    """As `pa.repeat`, which would import pandas."""
    letters = text.encode()
    starts = np.arange(times + 1) * len(letters)
    return pa.Array.from_buffers(pa.large_string(), times, [None, pa.py_buffer(starts), pa.py_buffer(letters * times)])


def _positions(features: pl.DataFrame, names: list[str]) -> list[int]:
    """`names` are feature ids, or gene symbols that only one feature has."""
    positions = {name: place for place, name in enumerate(features["feature"].to_list())}
    if not all(name in positions for name in names):
        by_symbol = features.with_row_index("position").filter(pl.col("symbol").is_unique())
        positions = dict(by_symbol.select("symbol", "position").iter_rows()) | positions
    if unknown := set(names) - set(positions):
        raise FusionError(f"These name no feature, or more than one: {some_of(unknown)}.")
    return [positions[name] for name in names]


def _select(table: pl.DataFrame, columns: list[str] | None, identifying: int) -> pl.DataFrame:
    if columns is None:
        return table
    if unknown := set(columns) - set(table.columns):
        raise FusionError(f"There is no column {some_of(unknown)}. There are {some_of(table.columns, 12)}.")
    return pl.DataFrame([table.get_column(name) for name in dict.fromkeys(table.columns[:identifying] + columns)])
