"""From an estimate to a conformal interval."""

from collections.abc import Callable
from copy import copy
from itertools import product
from typing import Self

import numpy as np

from fusion_platform.outcomes.base import Calls

MOST_MODALITIES_FOR_ALL_SUBSETS = 7
EXPECTED_MISSES = 3
"""Samples with just the same modalities set a width alone once this many of them would fall outside it."""


class Intervals(Calls):
    """The estimate, give or take the distance within which `coverage` of the out-of-fold training estimates fell.

    That distance is NaN without a `coverage`, or where the training samples are too few to promise it.
    """

    baseline_ = 0.0
    """The mean of the training labels, from which the model's estimates start."""

    def __init__(self, coverage: float | None = None) -> None:
        self.coverage = coverage

    def fit(self, scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Self:
        self.margin_: float | np.ndarray = _margin(np.abs(scores[:, 0] - y), weights, self.coverage)
        self.by_subset_: dict[str, float] = {}
        return self

    def fit_subsets(self, y: np.ndarray, has: np.ndarray, scores_from: Callable[[np.ndarray], np.ndarray]) -> None:
        """A margin for each subset of the modalities, since an estimate from a weak one alone is far less sure."""
        subsets = np.vstack([np.unique(has.T, axis=0), np.eye(len(has), dtype=bool)])
        if len(has) <= MOST_MODALITIES_FOR_ALL_SUBSETS:
            subsets = np.array(list(product([False, True], repeat=len(has))))
        for subset in subsets[subsets.any(axis=1)] if self.coverage else ():
            errors = np.abs(scores_from(subset)[:, 0] - y)
            known = ~np.isnan(errors)
            alike = known & (subset == has.T).all(axis=1)
            errors = errors[alike if alike.sum() * (1 - (self.coverage or 1)) >= EXPECTED_MISSES else known]
            self.by_subset_[_name(subset)] = _margin(errors, np.ones(len(errors)), self.coverage)

    def for_samples(self, has: np.ndarray) -> Self:
        """With a margin for each of these samples. A subset that training could not judge gets the widest."""
        known = {name: margin for name, margin in self.by_subset_.items() if not np.isnan(margin)}
        widest, own = max(known.values(), default=self.margin_), copy(self)
        own.margin_ = np.array([known.get(_name(subset), widest) for subset in has.T])
        return own

    def bounds(self, estimates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return estimates - self.margin_, estimates + self.margin_


def _name(subset: np.ndarray) -> str:
    return "".join(map(str, subset.astype(int)))


def _margin(errors: np.ndarray, weights: np.ndarray, coverage: float | None) -> float:
    if not coverage or not len(errors):
        return np.nan
    order = np.argsort(errors)
    # The new sample counts too, with the weight of a typical one, and may be the worst.
    reached = weights[order].cumsum() / (weights.sum() + np.average(weights, weights=weights))
    enough = errors[order][reached >= coverage - 1e-9]
    return float(enough[0]) if len(enough) else np.nan
