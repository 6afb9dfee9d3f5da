"""Feature scaling, and the linear algebra of wide matrices without a second copy of them."""

from typing import Literal, Self

import numpy as np
import scipy

from fusion_platform.core.column_blocks import column_blocks
from fusion_platform.core.leading_axes import leading_axes
from fusion_platform.core.part import Part

ScalingKind = Literal["standard", "robust", "range"]
KNOTS = 24
TAIL, CLIP = 0.01, 4.0
# Wide enough for matrix products to run at full speed.
_PRODUCT_BLOCK = 500_000
_RANK_UPDATE = 1024
"""Columns at a time, so that a large matrix of products is passed over only a few dozen times."""


class Scaling(Part):
    """`standard` gives mean 0 and standard deviation 1, and `range` makes the training values run from -1 to 1.

    `robust` standardises after winsorising, since one wild value would otherwise flatten all the rest.
    """

    def __init__(self, kind: ScalingKind = "standard") -> None:
        self.kind = kind

    def fit(self, values: np.ndarray) -> Self:
        described = np.hstack([self._describe(values[:, block]) for block in column_blocks(values)])
        lowest, highest, centre, spread = described.astype(np.result_type(values, np.float32))
        varies = highest > lowest
        self.centre_: np.ndarray = np.asarray(np.where(varies, centre, lowest))
        self.spread_: np.ndarray = np.where(varies, spread, 1)
        self.limits_ = None
        if self.kind == "robust":
            self.limits_ = np.clip([lowest, highest], self.centre_ - CLIP * spread, self.centre_ + CLIP * spread)
        return self

    def transform(self, values: np.ndarray, columns: slice | np.ndarray = slice(None)) -> np.ndarray:
        if self.limits_ is None:
            scaled = values[:, columns] - self.centre_[columns]
        else:
            scaled = np.maximum(values[:, columns], self.limits_[0, columns])
            np.minimum(scaled, self.limits_[1, columns], out=scaled)
            scaled -= self.centre_[columns]
        scaled /= self.spread_[columns]
        return scaled

    def project(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`transform(values) @ weights`, in double precision."""
        blocks = column_blocks(values, _PRODUCT_BLOCK)
        return np.sum([self.transform(values, block).astype(np.float64) @ weights[block] for block in blocks], axis=0)

    def combine(self, values: np.ndarray, on_samples: np.ndarray) -> np.ndarray:
        """`transform(values).T @ on_samples`."""
        blocks, on_samples = column_blocks(values, _PRODUCT_BLOCK), on_samples.astype(self.centre_.dtype)
        return np.concatenate([self.transform(values, block).T @ on_samples for block in blocks])

    def _describe(self, values: np.ndarray) -> np.ndarray:
        """Each column's lowest value, highest value, centre and spread."""
        columns = np.array(values.T, dtype=np.result_type(values, np.float32), order="C")
        if self.kind == "robust" and len(values) >= 10:
            columns.sort()
            cut = int(np.ceil(TAIL * len(values)))
            lowest, highest = columns[:, cut].copy(), columns[:, -1 - cut].copy()
            rare = lowest == highest  # such as a mutation with a few carriers, which winsorising would erase
            lowest[rare], highest[rare] = columns[rare, 0], columns[rare, -1]
            np.clip(columns, lowest[:, None], highest[:, None], out=columns)
        else:
            lowest, highest = values.min(axis=0), values.max(axis=0)
        if self.kind == "range":
            return np.stack([lowest, highest, lowest / 2 + highest / 2, highest / 2 - lowest / 2])
        centre = columns.mean(axis=1)
        columns -= centre[:, None]
        return np.stack([lowest, highest, centre, np.sqrt(np.vecdot(columns, columns) / len(values))])


class Ranks(Scaling):
    """Each value's place among `KNOTS` training quantiles, with a spread of 1 if there are no ties.

    No outlier counts for more than the top rank. A feature with a few carriers keeps them apart, with a small spread.
    """

    def __init__(self) -> None:
        self.kind = "standard"

    def fit(self, values: np.ndarray) -> Self:
        places = ((np.arange(KNOTS) + 0.5) / KNOTS * len(values)).astype(int)
        self.knots_ = np.hstack([np.sort(values[:, block].T, axis=1)[:, places].T for block in column_blocks(values)])
        self.centre_ = np.zeros(values.shape[1], np.float32)
        self.centre_ = np.concatenate([self.transform(values, block).mean(axis=0) for block in column_blocks(values)])
        return self

    def transform(self, values: np.ndarray, columns: slice | np.ndarray = slice(None)) -> np.ndarray:
        chosen = np.ascontiguousarray(values[:, columns])
        balance = np.zeros(chosen.shape, np.int8)
        for knot in np.ascontiguousarray(self.knots_[:, columns]):
            balance += (chosen > knot).view(np.int8) - (chosen < knot).view(np.int8)
        return balance * np.float32(np.sqrt(3) / KNOTS) - self.centre_[columns]


class Unscaled(Scaling):
    """For values that are scaled already."""

    def fit(self, values: np.ndarray) -> Self:
        self.centre_, self.spread_ = np.zeros(values.shape[1], np.float32), np.ones(values.shape[1], np.float32)
        self.limits_ = None
        return self


class RowSpace:
    """Scaled samples on their principal axes, of which there are never more than samples. Lengths and angles stay."""

    def __init__(self, scaling: Scaling, values: np.ndarray) -> None:
        self._scaling, self._values = scaling, values
        self._wide = values.shape[1] > len(values)
        if self._wide:
            products = np.zeros((len(values), len(values)))
            for block in column_blocks(values, _PRODUCT_BLOCK):
                scaled = scaling.transform(values, block)
                products += scaled @ scaled.T
        else:
            scaled = scaling.transform(values).astype(np.float64)
            products = scaled.T @ scaled
        eigenvalues, vectors = scipy.linalg.eigh(products.astype(np.float32), driver="evd")  # twice as fast as double
        keep = eigenvalues >= eigenvalues[-1] * 1e-6  # the rest is the rounding of single precision
        vectors, lengths = vectors[:, keep].astype(float), np.sqrt(np.maximum(eigenvalues[keep], 1e-12))
        self.coordinates: np.ndarray = vectors * lengths if self._wide else scaled @ vectors
        self._basis: np.ndarray = vectors / lengths if self._wide else vectors

    def to_features(self, weights: np.ndarray) -> np.ndarray:
        """Weights on the coordinates (a column per output), as weights on the scaled features."""
        weights = self._basis @ weights
        return self._scaling.combine(self._values, weights) if self._wide else weights

    def main_axes(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Samples x the `count` axes of most variance, and coordinates x those axes."""
        width = self.coordinates.shape[1]
        return self.coordinates[:, -count:], np.eye(width, min(width, count), -max(width - count, 0))


class PivotedRowSpace:
    """As `RowSpace` for a wide matrix, but on the axes of a pivoted Cholesky factor. They are not the principal ones.

    With thousands of samples it needs a fraction of the time and the memory.
    """

    def __init__(self, scaling: Scaling, values: np.ndarray) -> None:
        self._scaling, self._values = scaling, values
        products = np.zeros((len(values), len(values)), np.float32, order="F")
        for block in column_blocks(values, _RANK_UPDATE * len(values)):
            scaled = scaling.transform(values, block)
            products = scipy.linalg.blas.ssyrk(1, scaled.T, 1, products, trans=True, lower=True, overwrite_c=True)
        rounding = 1e-5 * products.diagonal().max()
        factor, pivots, rank, _ = scipy.linalg.lapack.spstrf(products, rounding, lower=True, overwrite_a=True)
        self._pivots = pivots[:rank] - 1
        self._main_axes: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self.coordinates: np.ndarray = np.tril(factor[:, :rank])[np.argsort(pivots)]

    def to_features(self, weights: np.ndarray) -> np.ndarray:
        on_samples = np.zeros((len(self._values), weights.shape[1]))
        on_samples[self._pivots] = scipy.linalg.solve_triangular(
            self.coordinates[self._pivots], weights, trans="T", lower=True
        )
        return self._scaling.combine(self._values, on_samples)

    def main_axes(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """As in `RowSpace`, but found approximately."""
        if count not in self._main_axes:
            turn = leading_axes(self.coordinates, count, passes=2)[1].T
            self._main_axes[count] = (self.coordinates @ turn).astype(np.float64), turn
        return self._main_axes[count]
