"""What the pipeline and a modality hand each other."""

import pickle
from collections.abc import Container
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import cloudpickle
import numpy as np

from fusion_platform.core import persistence
from fusion_platform.core.items import Exclusion, Item
from fusion_platform.core.keys import key_of
from fusion_platform.learners.base import Context
from fusion_platform.outcomes.base import Outcome
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.store.steps import Step

FINAL = "final"
"""The fold that trains on all patients, and whose model is registered."""
Details = TypeVar("Details")


def item_of(file: SourceFile) -> Item:
    """For a file that holds one measurement."""
    return Item(file.name, file.source_id or Path(file.name).stem, file.patient_id)


@dataclass(frozen=True)
class FeatureSet(Generic[Details]):
    """A modality's stored, label-free features."""

    key: str
    items: list[Item]
    dimensions: int
    outputs: list[Path]
    """Every file that it is stored in."""
    left_out: list[Exclusion]
    details: Details
    """Whatever else the kind needs to read it back."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Every task takes it to a worker, and a thousand files' paths are slow to pickle. So that is done once."""
        return _feature_set, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        return cloudpickle.dumps([getattr(self, one.name) for one in fields(self)])


@lru_cache(maxsize=8)
def _feature_set(pickled: bytes) -> FeatureSet:
    return FeatureSet(*pickle.loads(pickled))


@dataclass(frozen=True)
class Samples:
    """Labelled samples that have a given modality."""

    ids: list[str]
    items: list[list[str]]
    y: np.ndarray
    """As the outcome's `targets` gives it."""
    patients: np.ndarray
    """Who each sample is from. Patient ids that the data shows to be one person are one id here."""
    sites: np.ndarray
    """Empty text where the site is not known."""
    batches: np.ndarray | None = None

    @classmethod
    def unlabelled(cls, items: dict[str, list[str]]) -> "Samples":
        """From each sample's item names, for scoring."""
        return cls(
            list(items), list(items.values()), np.full(len(items), -1), np.array(list(items)), np.full(len(items), "")
        )

    def __len__(self) -> int:
        return len(self.ids)

    def context(self, outcome: Outcome) -> Context:
        return Context(self.patients, outcome.group_numbers(self.y), self.sites, batches=self.batches)

    def without_sites(self) -> "Samples":
        """With neither sites nor batches, so that no learner corrects for them."""
        return replace(self, sites=np.full(len(self), ""), batches=None)

    def of_patients(self, patients: Container[str]) -> "Samples":
        return self.where(np.array([patient in patients for patient in self.patients.tolist()], dtype=bool))

    def where(self, chosen: np.ndarray) -> "Samples":
        rows = np.flatnonzero(chosen)
        ids, items = [self.ids[row] for row in rows], [self.items[row] for row in rows]
        batches = None if self.batches is None else self.batches[rows]
        return Samples(ids, items, self.y[rows], self.patients[rows], self.sites[rows], batches)


@dataclass(frozen=True)
class Fold(Generic[Details]):
    """One modality's side of one split. Whatever learns is given `train` only."""

    scheme: str
    name: str
    outcome: Outcome
    features: FeatureSet[Details]
    train: Samples
    test: Samples
    unlabelled: list[str] = field(default_factory=list)
    """Items of patients who have no label, for methods that want a reference set."""
    prior: Step | None = None
    """Stores what other studies teach about the modality."""

    @cached_property
    def context(self) -> Context:
        return self.train.context(self.outcome)

    def context_with_prior(self, columns: np.ndarray | slice = slice(None)) -> Context:
        """For a learner that is given these of the stored features."""
        if self.prior is None:
            return self.context
        return replace(self.context, prior=persistence.load(self.prior.run())["weights"][columns])

    @cached_property
    def training_key(self) -> str:
        return key_of(
            self.features.key,
            self.outcome.name,
            self.outcome.columns,
            self.train,
            self.unlabelled,
            self.prior and self.prior.path.stem,
        )


@dataclass(frozen=True)
class Picture:
    """Something to look at, for the web UI and the report."""

    caption: str
    path: Path
    """A PNG or JPEG file."""
