"""The feature store, for analysts."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.slides.formats import slide_stem
from fusion_platform.sources.identity.barcodes import canonical_id
from fusion_platform.store import catalogue, runs
from fusion_platform.store.matrices import StoredMatrix
from fusion_platform.store.objects import Store

Contents = tuple[str, pl.DataFrame, pl.DataFrame]
"""The key of a modality's features, its `sample_id` and `item` pairs, and its rows of `stored_files`."""


class FeatureStore:
    """Reads what is under FUSION_HOME as Polars frames. It takes no lock, so it never holds up a run.

    Wherever there is a `version`, None means the study's latest run, and a number means exactly what that version
    of its model saw.
    """

    def __init__(self) -> None:
        self._store = Store.open()
        # A run's tables never change, and a loop over samples would spend most of its time reading them again.
        self._contents: dict[tuple[str, str, str], Contents] = {}

    def sql(self, query: str, parameters: Sequence[Any] = ()) -> pl.DataFrame:
        """Query the catalogue's views; each `?` takes one of the parameters."""
        try:
            with catalogue.connect(self._store, query) as connection:
                return connection.sql(query, params=list(parameters)).pl()
        except duckdb.Error as error:
            raise FusionError(str(error)) from None

    def feature_sets(self, cancer_type: str | None = None, version: int | None = None) -> pl.DataFrame:
        """A row per modality, of one study or of all."""
        if cancer_type is None and version is None:
            return self.sql("FROM feature_sets ORDER BY cancer_type, modality")
        if cancer_type is None:
            raise FusionError("A version belongs to a cancer type. Give both.")
        sets = self.table("feature_sets", cancer_type, version)
        return sets.insert_column(0, pl.lit(cancer_type).alias("cancer_type"))

    def table(self, name: str, cancer_type: str, version: int | None = None) -> pl.DataFrame:
        """One of a run's published tables, such as `samples`, `files` or `predictions`."""
        return self._table(name, cancer_type, self._run_key(cancer_type, version))

    def features(
        self,
        cancer_type: str,
        modality: str,
        samples: Sequence[str] | None = None,
        columns: Sequence[str] | None = None,
        version: int | None = None,
    ) -> pl.DataFrame:
        """The stored, label-free features, with `sample_id` first: a row per sample, or for slides per tile."""
        wanted = cancer_type, self._run_key(cancer_type, version), modality
        if wanted not in self._contents:
            self._contents[wanted] = self._read_contents(*wanted)
        key, members, files = self._contents[wanted]
        if samples is not None:
            members = _of_samples(members, _listed(samples), modality)
        columns = None if columns is None else _listed(columns)

        if len(bags := files.filter(role="bag")):
            return _select(self._tiles(members.join(bags, on="item", maintain_order="left"), bags), columns, 3)
        matrix = StoredMatrix(self._store, key)
        if matrix.exists():
            return _matrix_rows(matrix, members, columns)
        table = pl.scan_parquet(self._existing(files.filter(role="features")["path"][0]), glob=False)
        table = table.rename({"name" if "name" in table.collect_schema() else "sample_id": "item"})
        return _select(members.lazy().join(table, on="item", maintain_order="left_right").drop("item"), columns, 1)

    def _read_contents(self, cancer_type: str, run_key: str, modality: str) -> Contents:
        sets = self._table("feature_sets", cancer_type, run_key)
        if modality not in sets["modality"]:
            raise FusionError(f"{cancer_type} has no modality {modality!r}. It has {some_of(sets['modality'], 10)}.")
        members = self._table("members", cancer_type, run_key).filter(modality=modality).select("sample_id", "item")
        files = self._table("stored_files", cancer_type, run_key).filter(modality=modality)
        return sets.filter(modality=modality)["key"].item(), members, files

    def _tiles(self, chosen: pl.DataFrame, every: pl.DataFrame) -> pl.LazyFrame:
        rows = chosen.select("sample_id", "item", "path").rows() or [("", "", every["path"][0])]
        sample_ids, items, paths = zip(*rows, strict=True)
        # One scan of many files is several times faster than a scan of each, but they must have the same columns.
        alike = groupby(map(self._existing, paths), lambda path: pl.scan_parquet(path, glob=False).collect_schema())
        scans = [pl.scan_parquet(list(files), glob=False) for _, files in alike]
        slide = (pl.col("tile") == 0).cum_sum() - 1  # each file numbers its tiles from 0
        tiles = pl.concat(scans, how="diagonal_relaxed").select(
            pl.lit(pl.Series("sample_id", sample_ids)).gather(slide),
            pl.lit(pl.Series("slide_id", [slide_stem(item) for item in items])).gather(slide),
            "tile",
            pl.exclude("tile"),
        )
        return tiles if len(chosen) else tiles.clear()

    def _existing(self, relative: str) -> Path:
        if not self._store.has(path := self._store.root / relative):
            raise FusionError(f"{path} is gone from the store. Running the study on the same files makes it again.")
        return path

    def _run_key(self, cancer_type: str, version: int | None) -> str:
        known = sorted({path.stem for path in self._store.root.glob("current/*.parquet")} - {"_empty"})
        current = runs.current_run(self._store, cancer_type) if cancer_type in known else None
        if current is None:
            raise FusionError(f"No study {cancer_type!r} has finished a run. The store has {some_of(known) or 'none'}.")
        if version is None:
            return str(current["run_key"])
        keys = dict(self.sql("SELECT model_version, run_key FROM versions WHERE cancer_type = ?", [cancer_type]).rows())
        if version not in keys:
            raise FusionError(f"The store has no version {version!r} of {cancer_type}. It has {sorted(keys)}.")
        return str(keys[version])

    def _table(self, name: str, cancer_type: str, run_key: str) -> pl.DataFrame:
        return run_table(self._store, name, cancer_type, run_key)


def run_table(store: Store, name: str, cancer_type: str, run_key: str) -> pl.DataFrame:
    if name not in runs.all_schemas():
        raise FusionError(f"There is no table {name!r}. Choose from {', '.join(runs.all_schemas())}.")
    table = runs.read_run_table(store, name, cancer_type, run_key)
    if table is None:
        raise FusionError(f"The table {name} of this run of {cancer_type} is gone from the store.")
    return table.collect()


def _listed(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _of_samples(members: pl.DataFrame, samples: list[str], modality: str) -> pl.DataFrame:
    known = set(members["sample_id"])
    ids = [name if name in known else canonical_id(name) for name in samples]
    if unknown := set(ids) - known:
        raise FusionError(f"These samples have no {modality}: {some_of(unknown)}.")
    return pl.DataFrame({"sample_id": ids}, {"sample_id": pl.String}).join(members, "sample_id", maintain_order="left")


def _select(table: pl.LazyFrame, columns: list[str] | None, identifying: int) -> pl.DataFrame:
    names = table.collect_schema().names()
    if unknown := set(columns or []) - set(names):
        raise FusionError(f"There is no column {some_of(unknown)}. There are {some_of(names, 12)}.")
    chosen = names if columns is None else list(dict.fromkeys(names[:identifying] + columns))
    return table.select(pl.selectors.by_name(chosen)).collect()


def _matrix_rows(matrix: StoredMatrix, members: pl.DataFrame, columns: list[str] | None) -> pl.DataFrame:
    """The members' rows of a stored matrix. `columns` are feature ids, or gene symbols that only one feature has."""
    features = matrix.features().with_row_index("position")
    values = matrix.read_rows(members["item"].to_list())
    if columns is not None:
        by_symbol = features.filter(pl.col("symbol").is_unique()).select("symbol", "position")
        positions = dict(by_symbol.iter_rows()) | dict(features.select("feature", "position").iter_rows())
        if unknown := set(columns) - set(positions):
            raise FusionError(f"These name no feature, or more than one: {some_of(unknown)}.")
        values = values[:, [positions[name] for name in columns]]
    names = features["feature"].to_list() if columns is None else columns
    if not names:
        return members.select("sample_id")
    # Polars splits one array column quickly; building 60,000 columns one by one takes seconds.
    rows = pl.Series(values.ravel(), nan_to_null=True).reshape((-1, len(names)))
    return rows.arr.to_struct(names).struct.unnest().insert_column(0, members["sample_id"])
