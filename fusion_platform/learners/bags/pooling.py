"""Classifiers for samples that are bags of tiles.

Each has `fit(bags, y, patients)`, `predict_proba(bags)` and `classes_`, like those that take a matrix. Those that
can score a single tile also have `predict_tiles(bag)`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from fusion_platform.core.part import Part
from fusion_platform.learners.tabular.logistic import Logistic

BAG_LEARNERS = {
    "mean": "fusion_platform.learners.bags.pooling:MeanPooling",
    "votes": "fusion_platform.learners.bags.votes:TileVotes",
    "attention": "fusion_platform.learners.bags.attention:GatedAttention",
    "forest": "fusion_platform.learners.bags.forest:TileForest",
    "histograms": "fusion_platform.learners.bags.histograms:TileHistograms",
    "finetune": "fusion_platform.learners.bags.fine_tuning:FineTunedVotes",
}


class Bag(Protocol):
    def features(self) -> np.ndarray:
        """Tiles x dimensions."""

    def mean(self) -> np.ndarray:
        """The mean over tiles."""

    def sample(self, count: int, seed: int) -> np.ndarray:
        """The features of at most `count` tiles, drawn at random."""


@dataclass(frozen=True)
class ArrayBag:
    tiles: np.ndarray

    def features(self) -> np.ndarray:
        return self.tiles

    def mean(self) -> np.ndarray:
        return self.tiles.mean(axis=0, dtype=np.float64)

    def sample(self, count: int, seed: int) -> np.ndarray:
        return self.tiles[draw(len(self.tiles), count, seed)]


@dataclass(frozen=True)
class PooledBag:
    """The tiles of several slides."""

    slides: Sequence[Bag]

    def features(self) -> np.ndarray:
        return np.concatenate([slide.features() for slide in self.slides])

    def mean(self) -> np.ndarray:
        return ArrayBag(self.features()).mean()

    def sample(self, count: int, seed: int) -> np.ndarray:
        return ArrayBag(self.features()).sample(count, seed)


@dataclass(frozen=True)
class TileScores:
    probabilities: np.ndarray
    """Tiles x the classes that the learner saw."""
    attention: np.ndarray | None = None
    """Each tile's share in its bag's answer."""


class MeanPooling(Part):
    """Logistic regression on the mean of a sample's tile features."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def fit(self, bags: Sequence[Bag], y: np.ndarray, patients: np.ndarray) -> Self:
        self.learner_ = Logistic(seed=self.seed).fit(means(bags), y, patients)
        self.classes_ = self.learner_.classes_
        return self

    def predict_proba(self, bags: Sequence[Bag]) -> np.ndarray:
        return self.learner_.predict_proba(means(bags))

    def predict_tiles(self, bag: Bag) -> TileScores:
        """What the model would say of a slide that looked like the tile all over."""
        return TileScores(self.learner_.predict_proba(bag.features()))


def means(bags: Sequence[Bag]) -> np.ndarray:
    return np.stack([bag.mean() for bag in bags])


def draw(total: int, count: int, seed: int) -> np.ndarray:
    """At most `count` of `total` row numbers, in order."""
    return np.sort(np.random.default_rng(seed).permutation(total)[:count])


def sample_tiles(bags: Sequence[Bag], count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` tiles of each bag as one matrix, and the number of each row's bag."""
    samples = [bag.sample(count, seed) for bag in bags]
    return np.concatenate(samples), np.repeat(np.arange(len(bags)), [len(tiles) for tiles in samples])


def spread_of(tiles: np.ndarray) -> np.ndarray:
    """Each feature's standard deviation, with a floor that keeps one that is almost never on from being blown up."""
    spread = tiles.std(axis=0)
    return np.maximum(spread, spread.mean() / 10 or 1)


def vote_shares(tile_probabilities: np.ndarray) -> np.ndarray:
    """The share of tiles that choose each class."""
    tiles, classes = tile_probabilities.shape
    return np.bincount(tile_probabilities.argmax(axis=1), minlength=classes) / tiles
