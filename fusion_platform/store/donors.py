"""A finished study's labelled features, for another study to learn from."""

from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.store import runs
from fusion_platform.store.bags import StoredBag
from fusion_platform.store.matrices import StoredMatrix
from fusion_platform.store.objects import Store


@dataclass(frozen=True)
class Donor:
    """One modality of one study."""

    study: str
    matrix: StoredMatrix
    bags: dict[str, Path]
    """By item. Empty unless the modality has tiles, in which case it has no matrix."""
    samples: pl.DataFrame
    """`sample_id`, `patient_id`, `person`, `label` and a list of `item`."""

    @property
    def outputs(self) -> list[Path]:
        return list(self.bags.values()) or [self.matrix.values_path, self.matrix.features_path]

    def values(self) -> tuple[np.ndarray, list[str]]:
        """Samples x features, and their names. A bag is its mean, and counts are shares of their sample's total."""
        if not all(map(self.matrix.store.has, self.outputs)):
            raise FusionError(f"The features of {self.study} are gone from the store. Run that study again.")
        if self.bags:
            means = np.stack([StoredBag([self.bags[i] for i in items]).mean() for items in self.samples["item"]])
            return means.astype(np.float32), [str(number) for number in range(means.shape[1])]
        rows, features = self.matrix.read_rows(self.samples["item"].list.first().to_list()), self.matrix.features()
        values = np.stack([row.to_numpy() for row in rows])
        if features["units"][0] == "counts":
            values = values / np.nansum(values, axis=1, keepdims=True)
        return values, features["feature"].to_list()


def donors_in(store: Store, study: str, modalities: Container[str]) -> dict[str, Donor]:
    """Those of the study's latest run, by modality. Its external cohort, on which nothing is trained, is left out."""
    if not (run := runs.current_run(store, study)):
        known = {path.stem for path in store.root.glob("current/*.parquet")} - {"_empty"}
        raise FusionError(
            f"transfer.from: {study!r} has not been run in this home, which has {some_of(known) or 'none'}."
        )

    def read(name: str) -> pl.DataFrame:
        if (table := runs.read_run_table(store, name, study, run["run_key"])) is None:
            raise FusionError(f"transfer.from: the table {name} of {study} is gone from the store. Run it again.")
        return table.collect()

    samples, members, files, found = (
        read("samples").filter(~pl.col("external")),
        read("members"),
        read("stored_files"),
        {},
    )
    for name, key in read("feature_sets").select("modality", "key").iter_rows():
        bags = {
            item: store.root / path for item, path in files.filter(modality=name, role="bag")["item", "path"].rows()
        }
        has_matrix = files.filter(modality=name)["path"].str.ends_with(f"matrices/{key}.parquet").any()
        if name in modalities and (bags or has_matrix):
            items = members.filter(modality=name).group_by("sample_id").agg("item")
            found[name] = Donor(
                study, StoredMatrix(store, key), bags, samples.join(items, "sample_id").sort("sample_id")
            )
    return found
