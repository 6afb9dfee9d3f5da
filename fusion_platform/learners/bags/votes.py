"""A tile classifier on stored features, whose tiles vote."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import PositiveInt

from fusion_platform.core.softmax import softmax
from fusion_platform.learners.bags.pooling import Bag, BagLearner, TileScores, sample_tiles, spread_of, vote_shares
from fusion_platform.learners.base import Context

STRENGTHS = np.logspace(0, 3, 4)
"""Values of C, for tiles of length 1 and samples of weight 1."""


class TileVotes(BagLearner):
    """Logistic regression on tiles that inherit their sample's label. A sample's scores are its shares of votes.

    Every class weighs the same, and within a class every sample: else a rare class would never win a tile.
    """

    def __init__(self, tiles_per_sample: PositiveInt = 128, seed: int = 0) -> None:
        self.tiles_per_sample = tiles_per_sample
        self.seed = seed

    def fit(self, bags: Sequence[Bag], y: np.ndarray, context: Context) -> Self:
        from sklearn.linear_model import LogisticRegression

        self.classes_, y = np.unique(y, return_inverse=True)
        tiles, bag = sample_tiles(bags, self.tiles_per_sample, self.seed)
        self.centre_ = tiles.mean(axis=0)
        spread = spread_of(tiles) * tiles.shape[1] ** 0.5
        tiles -= self.centre_
        tiles /= spread
        weight = (len(y) / len(self.classes_) / np.bincount(y)[y] / np.bincount(bag))[bag]

        self.strength_ = float(STRENGTHS[1])
        if split := next(iter(context.splits(4, self.seed)), None):
            self.strength_ = _best_strength(tiles, y[bag], weight, np.isin(bag, split[0]))
        model = LogisticRegression(C=self.strength_, max_iter=500).fit(tiles, y[bag], weight)
        self.weights_, self.intercept_ = (model.coef_ / spread).T, model.intercept_
        if len(self.classes_) == 2:
            self.weights_, self.intercept_ = self.weights_ * [-0.5, 0.5], self.intercept_ * [-0.5, 0.5]
        return self

    def predict(self, bags: Sequence[Bag]) -> np.ndarray:
        return np.stack([vote_shares(self.predict_tiles(bag).probabilities) for bag in bags])

    def in_words(self, features: int) -> str:
        return "the shares of a tile classifier's votes"

    def predict_tiles(self, bag: Bag) -> TileScores:
        return TileScores(softmax((bag.features() - self.centre_) @ self.weights_ + self.intercept_, axis=1))


def _best_strength(tiles: np.ndarray, y: np.ndarray, weight: np.ndarray, train: np.ndarray) -> float:
    """Weaken the penalty for as long as that lowers the log loss of the tiles that are not in `train`."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(max_iter=500, warm_start=True)
    fitting, checking = tiles[train], tiles[~train]
    best, lowest = STRENGTHS[0], np.inf
    for strength in STRENGTHS:
        model.set_params(C=strength).fit(fitting, y[train], weight[train])
        given = model.predict_proba(checking)[np.arange(len(checking)), y[~train]]
        loss = -weight[~train] @ np.log(np.maximum(given, 1e-12))
        if loss >= lowest:
            break
        best, lowest = strength, loss
    return float(best)
