"""Bags of tiles, what their learners share, and the default one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from fusion_platform.core.errors import FusionError
from fusion_platform.evaluation.splits import hold_out
from fusion_platform.learners.base import Context, Learner
from fusion_platform.learners.tabular.logistic import Logistic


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


class BagLearner(Learner):
    scores_tiles: ClassVar[bool] = True
    needs_pixels: ClassVar[bool] = False

    def predict_tiles(self, bag: Any) -> TileScores:
        raise NotImplementedError

    def check_settings(self, where: str) -> None:
        """Raise, before any work is done, for settings that name other parts wrongly."""


class EarlyStopped(BagLearner):
    """A network that is checked on the `validation` share of its training patients."""

    costly = True
    validation: float
    seed: int

    def validation_rows(self, context: Context) -> np.ndarray:
        shuffle = np.random.default_rng(self.seed).permutation
        if not (chosen := hold_out(context.groups, context.patients, self.validation, shuffle, fewest=1)):
            raise FusionError("early stopping needs a class with at least two training patients")
        return np.isin(context.patients.astype(str), list(chosen))


class MeanPooling(BagLearner):
    """Logistic regression on the mean of a sample's tile features."""

    table_learner: ClassVar[Any] = Logistic

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def fit(self, bags: Sequence[Bag], y: np.ndarray, context: Context) -> Self:
        self._wrap(self.table_learner(seed=self.seed).fit(means(bags), y, context))
        return self

    def predict(self, bags: Sequence[Bag]) -> np.ndarray:
        return self.learner_.predict(means(bags))

    def in_words(self, features: int) -> str:
        return f"the mean of each sample's tile features, and {self.table_learner().in_words(features)}"

    def predict_tiles(self, bag: Bag) -> TileScores:
        """What the model would say of a slide that looked like the tile all over."""
        return TileScores(self.learner_.predict(bag.features()))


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
