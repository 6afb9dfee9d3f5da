"""What every kind of modality offers. Its `training.Trainer` and its `pictures.Pictures` stand beside it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from fusion_platform.core.errors import FusionError
from fusion_platform.modalities.data import FeatureSet, Samples, item_of
from fusion_platform.modalities.model import ModalityModel
from fusion_platform.outcomes.base import Outcome
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.store.objects import Store

Family = Literal["omics", "clinical", "radiographs", "tiles"]
"""Which assets serve a kind."""


class Modality(ABC):
    """Turns one modality's files into stored features, without the labels. It is sent to workers."""

    family: ClassVar[Family]
    suffixes: ClassVar[tuple[str, ...]]
    """The endings of its files in a folder or cart."""
    pools: ClassVar[bool] = False
    """Several files of one sample are used together; otherwise one is chosen."""
    describes_patient: ClassVar[bool] = False
    """It holds for every sample of a patient, as clinical data does."""
    streams: ClassVar[bool] = False
    """Its files are too large to read ahead of a run, and remote ones are fetched as they are encoded."""
    has_features: ClassVar[bool] = True
    """Whether its model can `represent` a sample."""
    trainer_type: ClassVar[Any]
    pictures_type: ClassVar[Any] = None
    max_set_aside = 0.1
    """The share of its files that may be unusable without a warning."""
    keeps_depth = False
    """Whether its normalisation may leave the `depths` in the values."""

    def __init__(self, name: str, spec: Any, store: Store, seed: int) -> None:
        self.name = name
        self.spec = spec
        self.store = store
        self.seed = seed

    @abstractmethod
    def extract(self, files: list[SourceFile]) -> FeatureSet:
        """Store the files' features, unless they are stored already."""

    @abstractmethod
    def load(self, features: FeatureSet, samples: Samples) -> Any:
        """The samples' stored features, in the form that the model takes."""

    def read_shared(self, files: list[SourceFile], others: Sequence[tuple["Modality", list[SourceFile]]]) -> None:
        """Called before `extract`, so that a file which other modalities need too can be read once for all of them."""
        return None

    def unfinished(self, files: list[SourceFile]) -> list[SourceFile]:
        """The files that `extract` would have to read."""
        return files

    def training_needs(self, files: list[SourceFile]) -> tuple[list[SourceFile], int]:
        """The files that training may open again after `extract`, and about how many more bytes it will store."""
        return [], 0

    def units(self, features: FeatureSet) -> str | None:
        """A short phrase on the units that the values were taken to be in, for `fusion check` and the report."""
        return None

    def depths(self, features: FeatureSet, samples: Samples) -> np.ndarray | None:
        """Each sample's sequencing depth or overall level as stored, for the audit. None where it has no meaning."""
        return None

    def notes(self, features: FeatureSet) -> list[dict[str, Any]]:
        """Rows of quality figures, for the web UI and the report."""
        return []

    def preview(self, files: list[SourceFile]) -> FeatureSet:
        """The items that `extract` would give, as far as is known without reading the files. It has no key."""
        return FeatureSet("", [item_of(file) for file in files], 0, [], [], None)

    def bag_files(self, features: FeatureSet) -> dict[str, Path]:
        """By item, for a kind that stores a file of tiles for each."""
        return {}

    def profiles(self, features: FeatureSet, samples: Samples) -> np.ndarray:
        """Samples x features, by which two samples of one person can be told."""
        return np.empty((len(samples), 0))

    def named_values(self, features: FeatureSet, samples: Samples) -> tuple[np.ndarray, list[str]]:
        """Samples x the features that have names, and those names, for the audit."""
        return np.empty((len(samples), 0)), []

    def shareable(self, features: FeatureSet, samples: Samples) -> tuple[np.ndarray, list[str]]:
        """Samples x features, and the names by which they meet another study's."""
        raise NotImplementedError

    def closest_to_label(self, features: FeatureSet, samples: Samples, outcome: Outcome) -> dict[str, float]:
        """The named features that explain most of the label, each with its share."""
        values, names = self.named_values(features, samples)
        explained = outcome.explained_by(values, samples.y) if names else np.empty(0)
        return {names[column]: float(explained[column]) for column in np.argsort(explained)[-5:].tolist()}

    def values_for(self, model: ModalityModel, features: FeatureSet, files: list[SourceFile], samples: Samples) -> Any:
        """Today's features in the form that an earlier model takes. Raises if they no longer mean what it learned."""
        raise FusionError(f"the features of {self.name} are now made in another way")
