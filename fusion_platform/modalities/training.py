"""Fits a modality's model in each fold, and stores its scores."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from fusion_platform.core import persistence
from fusion_platform.core.errors import FusionError
from fusion_platform.core.fitting_code import fitting_key
from fusion_platform.core.keys import key_of
from fusion_platform.core.part import build
from fusion_platform.modalities.base import Modality
from fusion_platform.modalities.data import FeatureSet, Fold, Samples
from fusion_platform.modalities.model import ModalityModel
from fusion_platform.outcomes.base import Outcome
from fusion_platform.store.steps import Step, complete
from fusion_platform.study.fields import Choice, in_words

Side = Literal["train", "test", "validation"]
MAIN = ""
"""The variant that the registered model uses. Others, such as other signature sizes, are only evaluated."""


class Trainer(ABC):
    """It holds only settings, so that it can be sent to a worker."""

    costly = False
    """Too slow to refit on inner folds. Its scores on `validation_patients` stand in for out-of-fold ones."""
    takes_prior = False
    """Whether its main learner can use what other studies teach."""

    def __init__(self, modality: Modality, outcome: type[Outcome]) -> None:
        """Subclasses check their settings here, before any work is done."""
        self.modality, self.outcome = modality, outcome
        self.name, self.spec, self.store, self.seed = modality.name, modality.spec, modality.store, modality.seed
        self._code_keys: dict[str, str] = {}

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

    def on_fewer(self, features: int) -> "Trainer":
        """The trainer of the main variant alone, for when only so many of the features are left."""
        return self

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

    def tables(self, features: FeatureSet, folds: Sequence[Fold]) -> dict[str, pl.LazyFrame]:
        """Rows for the published tables, by table name. The pipeline adds the `modality` column."""
        return {}

    def fit_all(self, folds: Sequence[Fold]) -> list[Path]:
        """Fit the folds' models in parallel, and return their files."""
        return complete(self.models(folds), f"Training {self.name}")

    def score_all(self, folds: Sequence[Fold], sides: Sequence[Side]) -> list[Path]:
        """Score these sides of the folds in parallel, and return the files."""
        return complete(self.score_steps(folds, sides), f"Scoring {self.name}")

    def models(self, folds: Sequence[Fold]) -> list[Step]:
        return [self.model(fold, variant) for fold in folds for variant in self.variants_in(fold)]

    def score_steps(self, folds: Sequence[Fold], sides: Sequence[Side]) -> list[Step]:
        return [self.scores(fold, one, side) for side in sides for fold in folds for one in self.variants_in(fold)]

    def model(self, fold: Fold, variant: str = MAIN) -> Step:
        fit = partial(self.fit, fold, variant)
        needs = [*self.model_needs(fold, variant), *filter(None, [fold.prior])]
        return self.fitted("models", fold, self.settings(variant), fit, *needs)

    def model_needs(self, fold: Fold, variant: str) -> list[Step]:
        """The steps whose results `fit` loads."""
        return []

    def load_model(self, fold: Fold, variant: str = MAIN) -> Any:
        """The fold's `ModalityModel`, which is fitted now if it is not stored."""
        return persistence.load(self.model(fold, variant).run())

    def site_choice(self, fold: Fold) -> dict[str, Any] | None:
        """What the fold's model chose in site-robust training, if it was open to it."""
        return self.load_model(fold).site_choice

    def samples(self, fold: Fold, side: Side) -> Samples:
        return fold.train.of_patients(self.validation_patients(fold)) if side == "validation" else getattr(fold, side)

    def scores(self, fold: Fold, variant: str, side: Side) -> Step:
        """A table of `sample_id` and `scores`."""
        samples, model = self.samples(fold, side), self.model(fold, variant)
        key = key_of(model.path.stem, samples.ids, samples.items)
        return self.step("scores", key, ".parquet", fold, partial(self._write_scores, fold, variant, samples), model)

    def predict(self, fold: Fold, variant: str, samples: Samples) -> np.ndarray:
        return self.load_model(fold, variant).score(
            self.modality.load(fold.features, samples), len(fold.outcome.columns)
        )

    def represented_training(self, fold: Fold, model: Any) -> np.ndarray | None:
        """The fold's training samples as its `model` represents them."""
        return model.represent(self.modality.load(fold.features, fold.train))

    def fitted(self, kind: str, fold: Fold, settings: Any, fit: Callable[[], Any], *needs: Step) -> Step:
        """A step that stores what `fit` learns from the fold's training samples."""
        # Kept on the trainer, so that a worker takes the keys over and does not work them out from its own install.
        if (chosen := key_of(settings)) not in self._code_keys:
            self._code_keys[chosen] = fitting_key([type(self), type(self.modality), self.outcome], settings)
        key = key_of(fold.training_key, self.spec.kind, self.seed, chosen, self._code_keys[chosen])
        return self.step(kind, key, ".skops", fold, lambda path: persistence.save(fit(), path), *needs)

    def step(self, kind: str, key: str, suffix: str, fold: Fold, write: Callable[[Path], object], *needs: Step) -> Step:
        """A step that may read the fold's features, and the results of `needs`."""
        path, about = self.store.path(kind, key, suffix), f"{self.name}, fold {fold.name}"
        return Step(self.store, path, write, [fold.features, *needs], about, self.memory(fold))

    def _write_scores(self, fold: Fold, variant: str, samples: Samples, path: Path) -> None:
        scores = self.predict(fold, variant, samples) if samples else np.empty((0, len(fold.outcome.columns)))
        write_scores(path, samples.ids, scores, None if self.costly else self.load_model(fold, variant).confidence)

    def check_features(self, features: FeatureSet) -> None:  # noqa: B027
        """Raise for settings that do not suit the features, before any fold is fitted."""

    def check(self, fold: Fold) -> None:  # noqa: B027
        """Raise what a fit on this fold is sure to, before its data is at hand."""

    def in_words(self, features: FeatureSet) -> str:
        """Ends the methods' sentence "The modality was"."""
        return "modelled"

    def build(self, table: Mapping[str, str], choice: Choice, key: str) -> Any:
        return build(table, choice.method, choice.settings, f"modalities.{self.name}.{key}", self.seed)

    def _learner_in_words(self, table: Mapping[str, str], features: FeatureSet) -> str:
        choice = self.chosen_learner(table)
        words = self.build(table, choice, "learner").in_words(features.dimensions)
        return f"modelled by {words if words and not choice.settings else in_words(choice.model_dump())}"

    def chosen_learner(self, table: Mapping[str, str]) -> Choice:
        """The study's, or else the outcome's default."""
        if not table:
            raise FusionError(f"modalities.{self.name}: no learner predicts {self.outcome.name} from {self.spec.kind}.")
        return self.spec.learner if "learner" in self.spec.model_fields_set else Choice(method=next(iter(table)))


def write_scores(path: Path, sample_ids: list[str], scores: np.ndarray, confidence: np.ndarray | None = None) -> None:
    schema = {"sample_id": pl.String(), "scores": pl.Array(pl.Float64, scores.shape[1])}
    about = {} if confidence is None else {"confidence": json.dumps(confidence.tolist())}
    pl.DataFrame({"sample_id": sample_ids, "scores": scores}, schema=schema).write_parquet(path, metadata=about)


def stored_confidence(path: Path) -> np.ndarray | None:
    """That of the model whose scores these are, if it calibrates itself."""
    text = pl.read_parquet_metadata(path).get("confidence")
    return np.array(json.loads(text)) if text else None
