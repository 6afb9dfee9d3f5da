"""Scores from a model that was trained elsewhere."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.items import Exclusion, Item
from fusion_platform.core.keys import key_of
from fusion_platform.core.rows import is_named
from fusion_platform.modalities.base import Modality
from fusion_platform.modalities.data import FINAL, FeatureSet, Fold, Samples
from fusion_platform.modalities.label_columns import NAMED_LIKE_OUTCOME, READ_BY_LABELS, LabelColumns
from fusion_platform.modalities.model import ModalityModel
from fusion_platform.modalities.training import Side, Trainer
from fusion_platform.outcomes.base import find_outcome
from fusion_platform.sources.labels.outcome_names import OUTCOME
from fusion_platform.sources.scores import Scores, read_scores, read_single_score
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.store.steps import Step

READER_VERSION = 3


class ScoresModel(ModalityModel):
    """Passes on the other model's probabilities. Raw input is a mapping from class name to probability."""

    def __init__(self, names: list[str], classes: np.ndarray) -> None:
        self.names = names
        self.classes_ = classes

    def read(self, path: Path) -> dict[str, Any]:
        scores = self._read(path)
        if scores.rows["sample_id"].is_duplicated().any():
            raise FusionError(f"{path} scores samples in several folds. Give one row per sample.")
        return {
            sample: dict(zip(scores.classes, row, strict=True))
            for sample, row in zip(scores.rows["sample_id"], scores.probabilities, strict=True)
        }

    def prepare(self, inputs: Sequence[Mapping[str, float]]) -> np.ndarray:
        if any(not is_named(given) or set(given.keys()) != set(self.names) for given in inputs):
            raise FusionError(f"scores are needed for exactly these classes: {', '.join(self.names)}")
        try:
            values = np.array([[given[name] for name in self.names] for given in inputs], dtype=float)
        except (TypeError, ValueError):
            raise FusionError("scores must be numbers") from None
        if values.ndim != 2 or not ((values >= 0).all() and np.allclose(values.sum(axis=1), 1, atol=0.02)):
            raise FusionError("scores must be probabilities that sum to 1")
        return values / values.sum(axis=1, keepdims=True)  # as a file's are, which may have been rounded

    def example(self) -> dict[str, float]:
        return dict.fromkeys(self.names, 1 / len(self.names))

    def predict(self, values: np.ndarray) -> np.ndarray:
        return values

    def _read(self, path: Path) -> Scores:
        return read_scores(path, is_aside=lambda column: column not in self.names)


class SingleScoreModel(ScoresModel):
    """Puts the other model's risk or estimate on our scale. Raw input is the number, or a mapping from its name."""

    def __init__(self, names: list[str], centre: float, slope: float) -> None:
        super().__init__(names, np.zeros(1, int))
        self.centre = centre
        self.slope = slope

    def prepare(self, inputs: Sequence[Any]) -> np.ndarray:
        name = self.names[0]
        numbers = [given.get(name) if is_named(given) else given for given in inputs]
        if not all(isinstance(one, Real) and not isinstance(one, bool) and math.isfinite(one) for one in numbers):
            raise FusionError(f"the other model's {name} is needed, as one number")
        return np.array(numbers, dtype=float)[:, None]

    def predict(self, values: np.ndarray) -> np.ndarray:
        return (values - self.centre) * self.slope

    def _read(self, path: Path) -> Scores:
        return read_single_score(path, self.names[0], OUTCOME.is_in)


class ScoresTrainer(Trainer):
    def settings(self, variant: str) -> Any:
        return None

    def is_tied_to_folds(self, features: FeatureSet) -> bool:
        return pl.read_parquet(features.outputs[0], columns=["fold"], glob=False)["fold"].is_not_null().any()

    def scores(self, fold: Fold, variant: str, side: Side) -> Step:
        # Which rows are read depends on the fold's name, which no trained modality's scores do.
        step = super().scores(fold, variant, side)
        return replace(step, path=step.path.with_stem(key_of(step.path.stem, fold.name)))

    def fit(self, fold: Fold, variant: str) -> ScoresModel:
        names = fold.features.details
        if fold.outcome.given_column():
            given = self.modality.load(fold.features, fold.train)[:, 0]
            # The other folds' models trained on this fold's held-out patients, so their scores teach no slope.
            y = None if self.is_tied_to_folds(fold.features) else fold.train.y
            return SingleScoreModel(names, *fold.outcome.rescaling(given, y))
        if unknown := set(names) - set(fold.outcome.columns):
            raise FusionError(f"{self.spec.path} has columns that are no class of the study: {some_of(unknown)}.")
        return ScoresModel(names, np.array([fold.outcome.columns.index(name) for name in names]))

    def _rows_of_fold(self, rows: pl.DataFrame, fold: Fold) -> pl.DataFrame:
        if fold.name == FINAL:
            # The other model has no final fold. The mean over its folds stands in: in-sample, to weigh the modality.
            in_sample = rows.filter(part="train")
            return in_sample if len(in_sample) else rows
        this_fold = pl.col("fold").cast(pl.String) == fold.name
        held_out = _rows(fold.features, fold.test).filter(this_fold, part="test")["sample_id"]
        if misplaced := {items[0] for items in fold.test.items} - set(held_out):
            raise FusionError(
                f"{self.spec.path} has no held-out score in this fold for {some_of(misplaced, 3)}. "
                "Set evaluation.folds to the fold file that the other model was trained with."
            )
        return rows.filter(this_fold)

    def predict(self, fold: Fold, variant: str, samples: Samples) -> np.ndarray:
        model, rows = self.fit(fold, variant), _rows(fold.features, samples)
        if rows["fold"].count():
            rows = self._rows_of_fold(rows, fold)
        return model.score(_by_sample(rows, samples, model.names), len(fold.outcome.columns))

    def in_words(self, features: FeatureSet) -> str:
        return "given as the scores of a model that was trained elsewhere"


class GivenScores(Modality):
    """The `details` of its features are the names of the scores' columns."""

    trainer_type, has_features = ScoresTrainer, False
    family = "omics"
    suffixes = (".csv", ".tsv", ".parquet")

    def extract(self, files: list[SourceFile]) -> FeatureSet:
        if len(files) > 1:
            raise FusionError(f"modalities.{self.name}: `path` must name one table of scores.")
        labels = LabelColumns.of(self.spec)
        single = find_outcome(self.spec._labels.outcome).given_column() if self.spec._labels else None
        key = key_of(single or "scores", READER_VERSION, files[0].md5, labels.read)
        if single and labels.reads(single):
            raise FusionError(f"modalities.{self.name}: the labels read a column called {single!r}. Rename theirs.")

        def is_aside(column: str) -> bool:
            return labels.reads(column) or OUTCOME.is_in(column)

        def write(path: Path) -> None:
            source = files[0].path
            scores = read_single_score(source, single, is_aside) if single else read_scores(source, is_aside)
            files[0].check_unchanged()
            rows = scores.rows.hstack(pl.DataFrame(scores.probabilities, scores.classes, orient="row"))
            rows.write_parquet(
                path, metadata={"left_out": json.dumps(scores.left_out), "of_patients": json.dumps(scores.of_patients)}
            )

        path = self.store.ensure(self.store.path("given_scores", key), write)
        table = pl.read_parquet(path, glob=False)
        of_patients = json.loads(pl.read_parquet_metadata(path)["of_patients"])
        items = [
            Item(name, name, name if of_patients else None) for name in table["sample_id"].unique(maintain_order=True)
        ]
        left_out = [
            Exclusion(self.name, f"column {name}", READ_BY_LABELS if labels.reads(name) else NAMED_LIKE_OUTCOME)
            for name in json.loads(pl.read_parquet_metadata(path)["left_out"])
        ]
        return FeatureSet(key, items, table.width - 3, [path], left_out, table.columns[3:])

    def load(self, features: FeatureSet, samples: Samples) -> np.ndarray:
        """Averaged over the folds, where the scores came with any."""
        return _by_sample(_rows(features, samples), samples, features.details)

    def trained_on(self, features: FeatureSet, samples: Samples) -> set[str]:
        """Those of the samples that the other model says it trained on."""
        return set(_rows(features, samples).filter(part="train")["sample_id"])

    def named_values(self, features: FeatureSet, samples: Samples) -> tuple[np.ndarray, list[str]]:
        """One score may be the time or the amount under another name. Probabilities of classes cannot be."""
        if features.dimensions > 1:
            return super().named_values(features, samples)
        return self.load(features, samples), list(features.details)

    def values_for(self, model: ModalityModel, features: FeatureSet, files: list[SourceFile], samples: Samples) -> Any:
        if not isinstance(model, ScoresModel):
            return super().values_for(model, features, files, samples)
        scores = model.read(files[0].path)
        return model.prepare([scores[items[0]] for items in samples.items])


def _rows(features: FeatureSet, samples: Samples) -> pl.DataFrame:
    """Every fold's rows for these samples."""
    wanted = pl.col("sample_id").is_in([items[0] for items in samples.items])
    return pl.read_parquet(features.outputs[0], glob=False).filter(wanted)


def _by_sample(rows: pl.DataFrame, samples: Samples, classes: list[str]) -> np.ndarray:
    """The mean of each sample's rows; NaN for one that has none."""
    wanted = pl.DataFrame({"sample_id": [items[0] for items in samples.items]})
    means = rows.group_by("sample_id").agg(pl.col(classes).mean())
    return wanted.join(means, on="sample_id", how="left", maintain_order="left").select(classes).to_numpy()
