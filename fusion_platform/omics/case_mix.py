"""Estimates the shares of the classes in a cohort that has no labels, and whose features each have another scale.

Three things show the mix, whatever was added to each feature and however it was stretched. Markers of the classes rise
and fall together only if several classes are there, and the samples then form clusters. The markers' means follow the
training means of the right mix more closely than those of another, and so do their spreads.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

NOISE_SHARES = (0.02, 0.15, 0.5, 1.5)
"""How much noise another platform may add, as a share of a feature's variance in training."""
TAIL_FREEDOM = 8
"""Of the t distribution that stands for a class, so that a stray sample does not decide."""
MOST_SAMPLES = 300
SHAPE_WEIGHT, SHAPE_SAMPLES = 0.5, 60
"""No class is truly t-distributed, so samples count for less than they would, and never as more than this many."""
PRIOR_WEIGHT = 4.0
"""The log-likelihood that it takes to move the mix from the training one to one that shares no class with it."""
_SHARES = (0, 0.04, 0.1, 0.17, 0.25, 0.33, 0.41, 0.5, 0.59, 0.67, 0.75, 0.83, 0.9, 0.96, 1)
_ROUNDS = 12


def mixed(mix: np.ndarray, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's mean and variance in this mix. The classes' `means` and `variances` are classes x features."""
    mean = mix @ means
    return mean, mix @ (variances + (means - mean) ** 2)


@dataclass(frozen=True)
class MixSearch:
    values: np.ndarray
    """The cohort's samples x markers, with no gaps. Every marker varies."""
    shares: np.ndarray
    """Of the classes in training."""
    means: np.ndarray
    """Classes x markers, in training."""
    covariances: np.ndarray
    """Classes x markers x markers, in training."""

    def best(self) -> np.ndarray:
        """The most probable mix, found by changing one class's share at a time."""
        mix, support = self.shares, self._support(self.shares)
        for _ in range(_ROUNDS):
            others = [other for number in range(len(mix)) for other in self._with_other_shares(mix, number)]
            supports = list(map(self._support, others))
            if max(supports) <= support + 1e-6:
                break
            mix, support = others[int(np.argmax(supports))], max(supports)
        return mix

    def _with_other_shares(self, mix: np.ndarray, number: int) -> list[np.ndarray]:
        alone = np.eye(len(mix))[number]
        rest = (mix if mix[number] < 1 else self.shares) * (1 - alone)
        return [share * alone + (1 - share) * rest / rest.sum() for share in _SHARES]

    def _support(self, mix: np.ndarray) -> float:
        """The log-probability of the mix, up to a constant."""
        mean, variance = mixed(mix, self.means, self._variances)
        shape = max(self._shape(mix, mean, variance, noise) for noise in NOISE_SHARES)
        spreads, ours = self.values.std(axis=0), np.sqrt(variance)
        stretch = float(np.exp(np.median(np.log(spreads / ours))))
        count = len(self.values)
        levels = _agreement(self.values.mean(axis=0), mean, stretch, 1 / self._total_variance, stretch**2 / count / 4)
        widths = _agreement(np.log(spreads), np.log(ours), 1, np.ones(len(ours)), 1 / count / 4)
        prior = -PRIOR_WEIGHT * np.abs(mix - self.shares).sum() / 2
        return SHAPE_WEIGHT * min(count, SHAPE_SAMPLES) * shape + levels + widths + prior

    def _shape(self, mix: np.ndarray, mean: np.ndarray, variance: np.ndarray, noise: float) -> float:
        """The mean log-density of the standardised samples, were they of this mix."""
        spread = np.sqrt(variance + noise * self._total_variance)
        placed, densities = mean + spread * self._standardised, []
        for number in np.flatnonzero(mix):
            whitener = self._whiteners[noise][number]
            distances = (((placed - self.means[number]) @ whitener) ** 2).sum(axis=1)
            tails = (TAIL_FREEDOM + len(mean)) / 2 * np.log1p(distances / (TAIL_FREEDOM - 2))
            densities.append(np.log(mix[number]) + np.log(whitener.diagonal()).sum() - tails)
        return float(np.logaddexp.reduce(densities).mean() + np.log(spread).sum())

    @cached_property
    def _standardised(self) -> np.ndarray:
        rows = self.values[:: -(-len(self.values) // MOST_SAMPLES)]
        return (rows - self.values.mean(axis=0)) / self.values.std(axis=0)

    @cached_property
    def _variances(self) -> np.ndarray:
        return self.covariances.diagonal(axis1=1, axis2=2)

    @cached_property
    def _total_variance(self) -> np.ndarray:
        return mixed(self.shares, self.means, self._variances)[1]

    @cached_property
    def _whiteners(self) -> dict[float, np.ndarray]:
        added = {noise: self.covariances + noise * np.diag(self._total_variance) for noise in NOISE_SHARES}
        return {noise: np.linalg.cholesky(np.linalg.inv(covariances)) for noise, covariances in added.items()}


def line_through(theirs: np.ndarray, ours: np.ndarray, weights: np.ndarray, slope: float | None = None) -> np.ndarray:
    """The weighted least-squares line from `ours` to `theirs`, at `ours`. A slope that is fitted is never negative."""
    centred, level = ours - np.average(ours, weights=weights), np.average(theirs, weights=weights)
    if slope is None:
        slope = max(0.0, (weights * centred) @ theirs / ((weights * centred) @ centred + 1e-12))
    return level + slope * centred


def _agreement(theirs: np.ndarray, ours: np.ndarray, slope: float, weights: np.ndarray, floor: float) -> float:
    """The log-likelihood of a line from `ours` to `theirs`, with this slope or, at a price, with any."""
    misfits = np.array(
        [np.mean(weights * (theirs - line_through(theirs, ours, weights, s)) ** 2) for s in (slope, None)]
    )
    return float(scipy.special.logsumexp(-max(len(ours) - 2, 0) / 2 * np.log(misfits + floor) - [0, 2]))
