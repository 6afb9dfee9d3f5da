"""Tells whether a new sample is far from the training data, without keeping any of that data."""

from typing import Self

import numpy as np

from fusion_platform.core.leading_axes import leading_axes
from fusion_platform.core.part import Part

FLAGGED_SHARE = 0.01
"""The false alarm rate among samples that are like the training data."""
FEWEST_PATIENTS = 10
_FOLDS = 5
_MOST_COLUMNS = 2000
_MOST_COMPONENTS = 10
# One wild feature should not decide alone, nor wild training values raise the limit out of reach.
_CLIP = 6.0


class Familiarity(Part):
    """The Mahalanobis distance under probabilistic PCA. Held-out training patients set the limit."""

    def fit(self, values: np.ndarray, patients: np.ndarray) -> Self:
        """Fit to `values` (samples x features). `patients` keeps each patient's samples in one held-out fold."""
        folds = np.unique(patients, return_inverse=True)[1] % _FOLDS
        held_out = [Familiarity()._describe(values[folds != n]).distances(values[folds == n]) for n in range(_FOLDS)]
        self.limit_ = float(np.quantile(np.concatenate(held_out), 1 - FLAGGED_SHARE, method="higher"))
        return self._describe(values)

    def is_far(self, values: np.ndarray) -> np.ndarray:
        return self.distances(values) > self.limit_

    def distances(self, values: np.ndarray) -> np.ndarray:
        """Each sample's squared Mahalanobis distance from the training mean; shape (samples,)."""
        scaled = self._scale(values)
        along = (scaled @ self.components_.T) ** 2
        rest = (scaled**2).sum(axis=1) - along.sum(axis=1)
        return (along / self.variances_).sum(axis=1) + rest / self.noise_

    def _describe(self, values: np.ndarray) -> Self:
        self.step_ = -(-values.shape[1] // _MOST_COLUMNS)
        chosen = values[:, :: self.step_].astype(np.float64)
        self.centre_ = np.nanmean(chosen, axis=0)
        spread = np.nanstd(chosen, axis=0)
        self.spread_ = np.where(spread > 0, spread, 1)
        scaled = self._scale(values)
        rows, columns = scaled.shape
        # Far fewer components than rows, so that no row can be rebuilt from them.
        count = max(1, min(_MOST_COMPONENTS, rows // 10, columns - 1))
        lengths, self.components_ = leading_axes(scaled, count)
        variances = lengths**2 / rows
        self.noise_ = max(float((scaled**2).sum() / rows - variances.sum()) / max(1, columns - count), 1e-3)
        self.variances_ = np.maximum(variances, self.noise_)
        return self

    def _scale(self, values: np.ndarray) -> np.ndarray:
        scaled = np.clip((values[:, :: self.step_] - self.centre_) / self.spread_, -_CLIP, _CLIP)
        return np.where(np.isnan(scaled), 0, scaled)
