"""How far the classes lie apart in each feature, and whether the features move together."""

from typing import NamedTuple, Self

import numpy as np
import scipy

from fusion_platform.core.false_discoveries import q_values
from fusion_platform.omics.anova import ClassMeans

SD_PER_MAD = 1.48
FALSE_DISCOVERIES = 0.01


class ClassShifts(NamedTuple):
    shifts: np.ndarray
    """Classes x features: each class's mean less the mean of the other samples."""
    errors: np.ndarray
    """Their standard errors."""
    spreads: np.ndarray
    """Each feature's standard deviation within a class."""
    freedom: int

    @classmethod
    def of(cls, values: np.ndarray, y: np.ndarray) -> Self:
        """Compare each class in `y` with the rest, in every column of `values` (samples x features)."""
        found = ClassMeans.of(values, y)
        sizes, means, others = found.sizes, found.means, len(y) - found.sizes
        spreads = np.sqrt(np.maximum(found.variances, 1e-12))
        shifts = (means - sizes @ means / len(y)) * (len(y) / others)[:, None]
        return cls(shifts, np.outer(np.sqrt(1 / sizes + 1 / others), spreads), spreads, found.degrees_of_freedom)

    @property
    def scores(self) -> np.ndarray:
        """The t statistics."""
        return self.shifts / self.errors

    def are_within(self, *ends: np.ndarray | float) -> np.ndarray:
        """Whether each feature's shifts are not significantly outside the range that `ends` span."""
        stacked = np.stack(np.broadcast_arrays(*ends))
        beyond = np.abs(self.shifts - self.shifts.clip(stacked.min(axis=0), stacked.max(axis=0))) / self.errors
        return self._adjusted_p(beyond) > FALSE_DISCOVERIES

    def show_any_difference(self) -> bool:
        """A lenient test of whether the classes differ at all: clearly in a few features, or a little in many."""
        scores = self.scores
        by_chance = 1.1 + 3 * np.sqrt(2 / scores.shape[1])
        return bool(self._adjusted_p(np.abs(scores)).min() < 0.1 or (scores**2).mean() > by_chance)

    def _adjusted_p(self, scores: np.ndarray) -> np.ndarray:
        """The Benjamini-Hochberg adjusted p-value of each feature's largest score."""
        p_values = 2 * scipy.special.stdtr(self.freedom, -scores.max(axis=0)) * (len(scores) - 1)
        return q_values(p_values.clip(max=1))


def differs(measure: np.ndarray, y: np.ndarray, p_value: float, least: float = 0) -> bool:
    """Whether some class differs from the rest in a measure of each sample, by `least` standard deviations or more."""
    found = ClassShifts.of(measure[:, None], y)
    chances = 2 * scipy.special.stdtr(found.freedom, -np.abs(found.scores)) * (len(found.shifts) - 1)
    return bool(((chances < p_value) & (np.abs(found.shifts) >= least * found.spreads)).any())


def are_usual(shifts: np.ndarray, errors: np.ndarray | float) -> np.ndarray:
    """Whether each feature is no outlier in `shifts` (classes x features). At least half are always True."""
    distances = (np.abs(shifts - np.median(shifts, axis=1, keepdims=True)) / errors).max(axis=0)
    return distances <= 3 * max(1, SD_PER_MAD * np.median(distances))
