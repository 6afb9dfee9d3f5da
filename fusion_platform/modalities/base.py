"""What every kind of modality offers."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl

from fusion_platform.core import persistence
from fusion_platform.core.errors import FusionError
from fusion_platform.core.keys import key_of
from fusion_platform.core.part import Part
from fusion_platform.learners.calibration import find_confidence
from fusion_platform.modalities.data import FeatureSet, Fold, Picture, Samples
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.store.objects import Store
from fusion_platform.store.steps import Step, complete

Family = Literal["omics", "clinical", "radiographs", "tiles"]
"""Which assets serve a kind."""
Side = Literal["train", "test", "validation"]
MAIN = ""
"""The variant that the registered model uses. Others, such as other signature sizes, are only evaluated."""


@dataclass(frozen=True)
class Unread:
    """Raw input that is large or slow to read, such as a slide. A cohort's are read one at a time."""

    load: Callable[[], Any]
    """Returns the raw input, or raises a FusionError that says why the file cannot be used."""


def loaded(raw: Any) -> Any:
    return raw.load() if isinstance(raw, Unread) else raw


class ModalityModel(Part):
    """Everything fitted for one modality, from raw input to class probabilities. Evaluated and served alike."""

    classes_: np.ndarray
    """The numbers of the classes that it saw."""

    def read(self, path: Path) -> dict[str, Any]:
        """The raw input in a file, by sample id. It may be `Unread`."""
        raise NotImplementedError

    def prepare(self, inputs: Sequence[Any]) -> Any:
        """Raw inputs, read from a file or given directly, in the form that `predict_proba` takes."""
        raise NotImplementedError

    def predict_proba(self, values: Any) -> np.ndarray:
        raise NotImplementedError

    def represent(self, values: Any) -> np.ndarray | None:
        """Prepared values as the learner sees them: a row of numbers per sample."""
        return None

    def pool(self, inputs: Sequence[Any]) -> Any:
        """Several raw inputs of one sample, such as its slides, as one."""
        raise FusionError(f"a sample takes one input, not {len(inputs)}")

    def example(self) -> Any:
        """A made-up raw input, in JSON's types, to store with the registered model."""
        return None

    def picture(self, given: Any, class_number: int) -> bytes | None:
        """A PNG that shows where in one raw input the evidence for a class lies."""
        return None

    def export(self, folder: Path) -> None:
        """Write the files that it needs to serve without the store or a model hub, such as encoder weights."""

    def attach(self, folder: Path) -> None:
        """Called on a registered model once it is loaded, with the folder that `export` filled."""

    def score(self, values: Any, class_count: int) -> np.ndarray:
        return self.over_all_classes(self.predict_proba(values), class_count)

    def over_all_classes(self, seen: np.ndarray, class_count: int) -> np.ndarray:
        """Probabilities over all of the study's classes, NaN for those that this model never saw."""
        scores = np.full((len(seen), class_count), np.nan)
        scores[:, self.classes_] = seen
        return scores


class Modality(ABC):
    """One modality of a study. It holds only settings, so that it can be sent to a worker."""

    family: ClassVar[Family]
    suffixes: ClassVar[tuple[str, ...]]
    """The endings of its files in a folder or cart."""
    pools: ClassVar[bool] = False
    describes_patient: ClassVar[bool] = False
    costly = False
    """Too slow to refit on inner folds. Its scores on `validation_patients` stand in for out-of-fold ones."""

    def __init__(self, name: str, spec: Any, store: Store, seed: int) -> None:
        """Subclasses check their settings here, before any work is done."""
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

    @abstractmethod
    def fit(self, fold: Fold, variant: str) -> ModalityModel: ...

    @abstractmethod
    def settings(self, variant: str) -> Any:
        """Every setting that the fitted model depends on."""

    def variants(self) -> list[str]:
        return [MAIN]

    def variants_in(self, fold: Fold) -> list[str]:
        """Variants are compared on the study's own splits only."""
        return self.variants() if fold.scheme == "cv" else [MAIN]

    def unfinished(self, files: list[SourceFile]) -> list[SourceFile]:
        """The files that `extract` would have to read."""
        return files

    def training_needs(self, files: list[SourceFile]) -> tuple[list[SourceFile], int]:
        """The files that training may open again after `extract`, and about how many more bytes it will store."""
        return [], 0

    def is_tied_to_folds(self, features: FeatureSet) -> bool:
        """Whether it can score the study's own splits only."""
        return False

    def for_serving(self, fold: Fold) -> ModalityModel:
        """The fold's model, with whatever more it needs to take raw input."""
        return self.load_model(fold)

    def memory(self, fold: Fold) -> int:
        """About how many bytes a fit holds at its peak: the training values, normalised, and a working copy."""
        return 3 * 4 * len(fold.train) * fold.features.dimensions

    def validation_patients(self, fold: Fold) -> set[str]:
        """The training patients that a costly learner kept out of its fit."""
        raise NotImplementedError

    def units(self, features: FeatureSet) -> str | None:
        """A short phrase on the units that the values were taken to be in, for `fusion check` and the report."""
        return None

    def depths(self, features: FeatureSet, samples: Samples) -> np.ndarray | None:
        """Each sample's sequencing depth or overall level as stored, for the audit. None where it has no meaning."""
        return None

    def notes(self, features: FeatureSet) -> list[dict[str, Any]]:
        """Rows of quality figures, for the web UI and the report."""
        return []

    def tables(self, features: FeatureSet, folds: Sequence[Fold]) -> dict[str, pl.LazyFrame]:
        """Rows for the published tables, by table name. The pipeline adds the `modality` column."""
        return {}

    def pictures(self, features: FeatureSet, folds: Sequence[Fold]) -> list[Picture]:
        """A few to show. With no folds, only those that need no model."""
        return []

    def fit_all(self, folds: Sequence[Fold]) -> list[Path]:
        steps = [self.model(fold, variant) for fold in folds for variant in self.variants_in(fold)]
        return complete(steps, f"Training {self.name}")

    def score_all(self, folds: Sequence[Fold], sides: Sequence[Side]) -> list[Path]:
        # Side by side in the list, a fold's two sides would each fit its model.
        steps = [
            self.scores(fold, variant, side) for side in sides for fold in folds for variant in self.variants_in(fold)
        ]
        return complete(steps, f"Scoring {self.name}")

    def model(self, fold: Fold, variant: str = MAIN) -> Step:
        return self.fitted("models", fold, self.settings(variant), partial(self.fit, fold, variant))

    def load_model(self, fold: Fold, variant: str = MAIN) -> Any:
        """The fold's `ModalityModel`, which is fitted now if it is not stored."""
        return persistence.load(self.model(fold, variant).run())

    def samples(self, fold: Fold, side: Side) -> Samples:
        return fold.train.of_patients(self.validation_patients(fold)) if side == "validation" else getattr(fold, side)

    def scores(self, fold: Fold, variant: str, side: Side) -> Step:
        """A table of `sample_id` and `probabilities`."""
        samples = self.samples(fold, side)
        key = key_of(self.model(fold, variant).path.stem, samples.ids, samples.items)
        return self.step("scores", key, ".parquet", fold, partial(self._write_scores, fold, variant, samples))

    def predict(self, fold: Fold, variant: str, samples: Samples) -> np.ndarray:
        return self.load_model(fold, variant).score(self.load(fold.features, samples), len(fold.classes))

    def fitted(self, kind: str, fold: Fold, settings: Any, fit: Callable[[], Any]) -> Step:
        """A step that stores what `fit` learns from the fold's training samples."""
        key = key_of(fold.training_key, self.spec.kind, self.seed, settings)
        return self.step(kind, key, ".skops", fold, lambda path: persistence.save(fit(), path))

    def step(self, kind: str, key: str, suffix: str, fold: Fold, write: Callable[[Path], object]) -> Step:
        path = self.store.path(kind, key, suffix)
        return Step(self.store, path, write, f"{self.name}, fold {fold.name}", self.memory(fold))

    def _write_scores(self, fold: Fold, variant: str, samples: Samples, path: Path) -> None:
        scores = self.predict(fold, variant, samples) if samples else np.empty((0, len(fold.classes)))
        write_scores(
            path, samples.ids, scores, None if self.costly else find_confidence(self.load_model(fold, variant))
        )


def write_scores(path: Path, sample_ids: list[str], scores: np.ndarray, confidence: np.ndarray | None = None) -> None:
    schema = {"sample_id": pl.String(), "probabilities": pl.Array(pl.Float64, scores.shape[1])}
    about = {} if confidence is None else {"confidence": json.dumps(confidence.tolist())}
    pl.DataFrame({"sample_id": sample_ids, "probabilities": scores}, schema=schema).write_parquet(path, metadata=about)


def stored_confidence(path: Path) -> np.ndarray | None:
    """That of the model whose scores these are, if it calibrates itself."""
    text = pl.read_parquet_metadata(path).get("confidence")
    return np.array(json.loads(text)) if text else None
