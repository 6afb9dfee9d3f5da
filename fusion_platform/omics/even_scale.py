"""Puts values on a scale on which another platform mostly adds to a feature and stretches it."""

from typing import Self

import numpy as np

from fusion_platform.core.column_blocks import some_columns
from fusion_platform.core.part import Part
from fusion_platform.omics.normalizer import NORMAL_SCORES, NormalScores

SKEWED = 1.0
"""The median skewness of the features from which only their order is trusted."""
PER_LIBRARY = "counts per library"
"""The units of counts that were divided by their totals over more genes than a model uses."""
_LOGGED = ("counts", "linear", PER_LIBRARY)
_WELL_MEASURED = 5
"""Reads in a typical sample, from which a gene tells a sample's depth."""


class EvenScale(Part):
    """Logarithms of counts and linear values, normal scores of other skewed values, and the rest as they are."""

    scores_: NormalScores | None = None

    def __init__(self, units: str | None) -> None:
        self.units = units

    def fit(self, values: np.ndarray) -> Self:
        """`values` are samples x features. Here and below, a gap is NaN and stays so."""
        if self.units == "counts":
            self.profile_ = typical_counts(values)
        elif self.units in ("zscore", "numbers") and _skewness(some_columns(values)) > SKEWED:
            self.scores_ = NormalScores(most_missing=0.99).fit(values, np.zeros(len(values)))
        return self

    def forward(self, values: np.ndarray) -> np.ndarray:
        if self.units == "counts":
            values = values / relative_depths(values, self.profile_)[:, None]
        if self.units in _LOGGED:
            return np.log2(values.clip(0) + 1)
        if self.scores_ is None:
            return values
        scores = values.astype(np.float32)
        scores[:, self.scores_.kept_] = self.scores_.transform(scores)
        return np.where(np.isnan(values), np.nan, scores)

    def back(self, even: np.ndarray) -> np.ndarray:
        """The inverse of `forward`. Counts are those of a sample of the usual depth, and are not rounded."""
        if self.units in _LOGGED:
            return np.exp2(even.clip(0, 60)) - 1
        if self.scores_ is None:
            return even.clip(0, 1) if self.units == "beta" else even
        values = even.copy()
        for column, knots in zip(self.scores_.kept_, self.scores_.knots_.T, strict=True):
            values[:, column] = np.interp(even[:, column], NORMAL_SCORES, knots)
        return values


def per_library(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Samples x features, as if each sample had ten million reads in all."""
    return (counts * (1e7 / totals.clip(1))[:, None]).astype(np.float32)


def typical_counts(counts: np.ndarray) -> np.ndarray:
    """Each feature's geometric mean, which is 0 for one that is never measured; shape (features,)."""
    return np.expm1(known_mean(np.log1p(counts.clip(0))))


def relative_depths(counts: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Each sample's median ratio to the `typical` counts, over the genes that it has; shape (samples,)."""
    telling = np.flatnonzero(typical >= min(_WELL_MEASURED, np.median(typical)))
    ratios = ((row[telling].clip(0) + 0.5) / (typical[telling] + 0.5) for row in counts)
    return np.array([np.median(known) if len(known := row[~np.isnan(row)]) else 1 for row in ratios], np.float32)


def known_mean(values: np.ndarray) -> np.ndarray:
    """Each column's mean over its known values, or 0 if it has none."""
    return np.nansum(values, axis=0, dtype=np.float64) / np.count_nonzero(~np.isnan(values), axis=0).clip(1)


def _skewness(values: np.ndarray) -> float:
    centred = values - known_mean(values)
    variances = known_mean(centred**2)
    varies = variances > 0
    return float(np.median(np.abs(known_mean(centred**3)[varies]) / variances[varies] ** 1.5)) if varies.any() else 0
