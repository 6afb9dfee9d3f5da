"""Trains a modality whose samples are bags of tiles, and scores the held-out tiles."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.core.keys import key_of
from fusion_platform.core.part import clone
from fusion_platform.learners.bags.pooling import TileScores
from fusion_platform.learners.base import over_all_columns
from fusion_platform.modalities.base import Modality
from fusion_platform.modalities.data import FeatureSet, Fold, Samples
from fusion_platform.modalities.tiles.details import TileDetails, slide_id
from fusion_platform.modalities.tiles.model import BagModel
from fusion_platform.modalities.training import Trainer
from fusion_platform.outcomes.base import Outcome
from fusion_platform.store.bags import StoredBag
from fusion_platform.store.steps import Step, complete

TILES_IN_MEMORY = 128
"""Of each training sample: about the most that a learner holds on its defaults."""


class BagTrainer(Trainer):
    has_pixels: ClassVar[bool] = False
    modality: Any

    def __init__(self, modality: Modality, outcome: type[Outcome]) -> None:
        super().__init__(modality, outcome)
        self.choice = self.chosen_learner(outcome.bag_learners)
        self.learner = self.build(outcome.bag_learners, self.choice, "learner")
        self.learner.check_settings(f"modalities.{self.name}.learner")
        self.costly, self.takes_prior = self.learner.costly, self.learner.takes_prior
        if self.learner.needs_pixels and not self.has_pixels:
            raise FusionError(f'modalities.{self.name}: {self.choice.method} needs pixels, so kind = "slides".')

    def in_words(self, features: FeatureSet) -> str:
        return self._learner_in_words(self.outcome.bag_learners, features)

    def settings(self, variant: str) -> Any:
        return self.choice

    def fit(self, fold: Fold[TileDetails], variant: str) -> BagModel:
        return BagModel(fold.features.dimensions, self.fit_learner(fold), fold.features.details.encoder)

    def fit_learner(self, fold: Fold[TileDetails]) -> Any:
        unlabelled = [StoredBag([fold.features.details.bags[name]]) for name in fold.unlabelled]
        bags = self.modality.load(fold.features, fold.train)
        return clone(self.learner).fit(bags, fold.train.y, replace(fold.context_with_prior(), unlabelled=unlabelled))

    def memory(self, fold: Fold[TileDetails]) -> int:
        return TILES_IN_MEMORY * super().memory(fold)

    def validation_patients(self, fold: Fold[TileDetails]) -> set[str]:
        return set(fold.train.patients[self.learner.validation_rows(fold.context)].tolist())

    def predict_tiles(self, folds: Sequence[Fold]) -> list[Path]:
        """Store the held-out tiles' class probabilities, where the learner has any."""
        steps = [self.tile_scores(fold) for fold in self.with_tile_scores(folds)]
        return complete(steps, f"Scoring the tiles of {self.name}")

    def with_tile_scores(self, folds: Sequence[Fold]) -> list[Fold]:
        if not self.learner.scores_tiles:
            return []
        return [fold for fold in folds if fold.test and fold.scheme not in ("site", "inner")]

    def tile_scores(self, fold: Fold[TileDetails]) -> Step:
        """A row per held-out tile. `probabilities` has the study's classes, NaN for those that the model never saw."""
        model = self.model(fold)
        key = key_of(model.path.stem, fold.test.ids, fold.test.items)
        return self.step("tile_predictions", key, ".parquet", fold, partial(self._write_tile_scores, fold), model)

    def score_tiles(self, fold: Fold[TileDetails], model: BagModel) -> Iterator[TileScores]:
        """For each held-out sample, the scores of its slides' tiles, in order."""
        return map(model.learner.predict_tiles, self.modality.load(fold.features, fold.test))

    def tables(self, features: FeatureSet[TileDetails], folds: Sequence[Fold]) -> dict[str, pl.LazyFrame]:
        tables = {"tiles": self.modality.tile_index(features)}
        if scored := self.with_tile_scores(folds):
            self.predict_tiles(scored)
            wide = pl.concat(
                pl.scan_parquet(self.tile_scores(fold).path, glob=False).with_columns(fold=pl.lit(fold.name))
                for fold in scored
            )
            tables["tile_predictions"] = by_class(wide, scored[0].outcome.columns)
        return tables

    def _write_tile_scores(self, fold: Fold[TileDetails], path: Path) -> None:
        model, columns = self.load_model(fold), len(fold.outcome.columns)
        write_tile_scores(
            path, fold.features.details, fold.test, self.score_tiles(fold, model), model.classes_, columns
        )


def write_tile_scores(
    path: Path, details: TileDetails, samples: Samples, scores: Iterable[TileScores], seen: np.ndarray, columns: int
) -> None:
    """`scores` has one entry for each sample, over those of the outcome's `columns` that the model has `seen`."""
    slides = [(sample_id, name) for sample_id, items in zip(samples.ids, samples.items, strict=True) for name in items]
    positions = [pl.read_parquet(details.bags[name], columns=["tile", "x", "y"], glob=False) for _, name in slides]
    names = pl.DataFrame(
        [(name, slide_id(name), sample_id) for sample_id, name in slides],
        ["item", "slide_id", "sample_id"],
        orient="row",
    )
    scores = list(scores)
    probabilities = over_all_columns(np.concatenate([own.probabilities for own in scores]), seen, columns)
    attention = [own.attention for own in scores if own.attention is not None]
    tiles = pl.concat(positions).hstack(names[np.repeat(np.arange(len(slides)), [len(one) for one in positions])])
    tiles.with_columns(
        probabilities=pl.Series(probabilities.astype(np.float32)),
        attention=pl.lit(np.concatenate(attention) if attention else None).cast(pl.Float32),
    ).write_parquet(path)


def by_class(tile_scores: pl.LazyFrame, columns: list[str]) -> pl.LazyFrame:
    """Stored tile scores as the rows of `tile_predictions`."""
    return pl.concat(
        tile_scores.with_columns(pl.lit(name).alias("class"), probability=pl.col("probabilities").arr.get(number))
        for number, name in enumerate(columns)
    ).filter(pl.col("probability").is_not_nan())
