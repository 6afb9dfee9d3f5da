"""Compares the classes' means, feature by feature."""

from dataclasses import dataclass

import numpy as np

from fusion_platform.core.column_blocks import column_blocks


@dataclass(frozen=True)
class ClassMeans:
    sizes: np.ndarray
    means: np.ndarray
    """Classes x features."""
    variances: np.ndarray
    """Pooled within the classes."""

    @classmethod
    def of(cls, values: np.ndarray, y: np.ndarray) -> "ClassMeans":
        """The class means and pooled variances of `values` (samples x features), for the labels `y`."""
        _, y, sizes = np.unique(y, return_inverse=True, return_counts=True)
        averaging = (y == np.arange(len(sizes))[:, None]) / sizes[:, None]
        means, squares = np.empty((len(sizes), values.shape[1])), np.empty(values.shape[1])
        for block in column_blocks(values):
            # Measured from one of the samples, so that a large mean cannot swamp a small variance.
            origin = values[0, block].astype(np.float64)
            offsets = values[:, block] - origin
            centres = averaging @ offsets
            squares[block] = np.einsum("ij,ij->j", offsets, offsets) - sizes @ centres**2
            means[:, block] = centres + origin
        return cls(sizes, means, np.maximum(squares, 0) / max(len(y) - len(sizes), 1))

    @property
    def degrees_of_freedom(self) -> int:
        return int(self.sizes.sum() - len(self.sizes))

    def f_statistics(self, variances: np.ndarray | None = None) -> np.ndarray:
        """Each feature's ANOVA F statistic, or 0 if it is constant. `variances` replaces the pooled variances."""
        overall = np.average(self.means, axis=0, weights=self.sizes)
        between = self.sizes @ (self.means - overall) ** 2 / (len(self.sizes) - 1)
        within = self.variances if variances is None else variances
        return np.where(np.ptp(self.means, axis=0) > 0, between / np.maximum(within, 1e-100), 0)
