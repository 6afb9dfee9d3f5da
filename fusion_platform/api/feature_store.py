"""The feature store, for analysts."""

import re
from collections.abc import Sequence
from typing import Any

import duckdb
import polars as pl

from fusion_platform.api.stored_features import StoredFeatures, table_file
from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.store import catalogue, runs
from fusion_platform.store.objects import Store
from fusion_platform.store.quick_parquet import QuickParquet, as_frame


class FeatureStore:
    """Reads what is under FUSION_HOME as Polars frames. It takes no lock, so it never holds up a run.

    Wherever there is a `version`, None means the study's latest run, and a number means exactly what that version
    of its model saw.
    """

    def __init__(self) -> None:
        self._store = Store.open()
        # A run's tables never change, and a loop over samples would spend most of its time reading them again.
        self._features: dict[tuple[str, str, str], StoredFeatures] = {}
        self._run_keys: dict[bytes, str] = {}

    def sql(self, query: str, parameters: Sequence[Any] = ()) -> pl.DataFrame:
        """Query the catalogue's views; each `?` takes one of the parameters."""
        try:
            with catalogue.connect_for(self._store, query) as connection:
                if (rows := connection.sql(query, params=list(parameters))) is None:
                    return pl.DataFrame()
                has_namesakes = len({name.lower() for name in rows.columns}) < len(rows.columns)
                return rows.pl() if has_namesakes else as_frame(rows.to_arrow_table())  # `pl` numbers them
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
        return run_table(self._store, name, cancer_type, self._run_key(cancer_type, version))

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
        if wanted not in self._features:
            self._features[wanted] = StoredFeatures(self._store, *wanted)
        return self._features[wanted].read(_listed(samples), _listed(columns))

    def _run_key(self, cancer_type: str, version: int | None) -> str:
        if (latest := self._latest_run_key(cancer_type)) is None:
            known = some_of(runs.published_keys(self._store)) or "none"
            raise FusionError(f"No study {cancer_type!r} has finished a run. The store has {known}.")
        if version is None:
            return latest
        keys = dict(self.sql("SELECT model_version, run_key FROM versions WHERE cancer_type = ?", [cancer_type]).rows())
        if version not in keys:
            raise FusionError(f"The store has no version {version!r} of {cancer_type}. It has {sorted(keys)}.")
        return str(keys[version])

    def _latest_run_key(self, cancer_type: str) -> str | None:
        """The pointer is checked on every call, and decoded whenever its bytes are new."""
        is_key = re.fullmatch(r"[a-z0-9-]{1,200}", str(cancer_type))  # and so no path
        if not (pointer := is_key and self._store.sound(f"current/{cancer_type}.parquet")):
            return None
        with open(pointer, "rb", buffering=0) as file:  # noqa: PTH123
            content = file.read()
        if content not in self._run_keys:
            [[self._run_keys[content]]] = QuickParquet(content).lists("run_key")
        return self._run_keys[content]


def run_table(store: Store, name: str, cancer_type: str, run_key: str) -> pl.DataFrame:
    if name not in runs.all_schemas():
        raise FusionError(f"There is no table {name!r}. Choose from {', '.join(runs.all_schemas())}.")
    path = table_file(store, name, cancer_type, run_key)
    return pl.scan_parquet(path, glob=False).drop("cancer_type", "run_key").collect()


def _listed(names: Sequence[str] | None) -> list[str] | None:
    if names is None:
        return None
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))
