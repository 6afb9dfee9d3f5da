"""A random forest on single tiles."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from fusion_platform.core.part import clone
from fusion_platform.learners.bags.pooling import Bag, BagLearner, TileScores, sample_tiles
from fusion_platform.learners.base import Context
from fusion_platform.learners.tabular.forest import Forest, Share, search_space
from fusion_platform.learners.tuning import tune


class TileForest(BagLearner):
    """Tiles inherit their sample's label, and a sample's score is the mean of its tiles' scores.

    With `trials`, Optuna chooses the leaf size, depth and features by the AUC of whole samples on inner folds.
    """

    def __init__(
        self,
        trees: PositiveInt = 100,
        max_features: Literal["sqrt"] | Share = "sqrt",
        min_samples_leaf: PositiveInt = 5,
        max_depth: PositiveInt | None = None,
        balanced: bool = False,
        tiles_per_sample: PositiveInt = 32,
        trials: NonNegativeInt = 0,
        folds: Annotated[int, Field(ge=2)] = 5,
        seed: int = 0,
    ) -> None:
        self.trees = trees
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.max_depth = max_depth
        self.balanced = balanced
        self.tiles_per_sample = tiles_per_sample
        self.trials = trials
        self.folds = folds
        self.seed = seed

    def fit(self, bags: Sequence[Bag], y: np.ndarray, context: Context) -> Self:
        tiles, bag = sample_tiles(bags, self.tiles_per_sample, self.seed)
        self.tuned_: dict[str, Any] = {}
        if self.trials:
            untuned, space = clone(self).set_params(trials=0), search_space(*tiles.shape)
            self.tuned_ = tune(untuned, space, bags, y, context, self.trials, self.folds, self.seed)
        settings = {name: value for name, value in self.get_params().items() if name in Forest().get_params()}
        forest = Forest(**settings).set_params(trials=0, **self.tuned_)
        self.forest_ = forest.fit(tiles, y[bag], context.of(bag))
        self.classes_ = self.forest_.classes_
        return self

    def predict(self, bags: Sequence[Bag]) -> np.ndarray:
        return np.stack([self.predict_tiles(bag).probabilities.mean(axis=0) for bag in bags])

    def predict_tiles(self, bag: Bag) -> TileScores:
        return TileScores(self.forest_.predict(bag.features()))

    def choices(self) -> dict[str, Any]:
        return self.tuned_
