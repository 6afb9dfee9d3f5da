"""Ways to rank features for a signature."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from fusion_platform.core.errors import FusionError
from fusion_platform.core.part import Part, located
from fusion_platform.learners.selection import mrmr
from fusion_platform.learners.selection.limma import moderated_t
from fusion_platform.omics.anova import ClassMeans

SELECTIONS = located(
    "learners.selection",
    limma_mrmr="rankings:LimmaMrmr",
    limma="rankings:Limma",
    mrmr="rankings:Mrmr",
    mrmr_f="rankings:CorrelationMrmr",
    f_test="rankings:FTest",
)


class Ranking(Part):
    ranking_: np.ndarray
    """The `size` best columns, best first."""

    def fit(self, values: np.ndarray, y: np.ndarray, size: int) -> Self:
        if size > values.shape[1]:
            raise FusionError(
                f"the selection asks for {size} features, and only {values.shape[1]} are usable in training. "
                'Lower `size` and `compare_sizes`, or give a share such as "25%".'
            )
        self.ranking_ = self.rank(values, y, size)
        return self

    def rank(self, values: np.ndarray, y: np.ndarray, size: int) -> np.ndarray:
        raise NotImplementedError

    def reselect(self, values: np.ndarray, y: np.ndarray, size: int, rows: np.ndarray) -> np.ndarray:
        """Samples x `size`: all rows of `values`, in the columns that rank best on `rows` alone."""
        try:
            return values[:, self.rank(values[rows], y[rows], size)]
        except FusionError:  # with an inner fold's fewer samples, too few genes may pass a significance filter
            return values[:, FTest().rank(values[rows], y[rows], size)]


class FTest(Ranking):
    """By one-way analysis of variance."""

    def rank(self, values: np.ndarray, y: np.ndarray, size: int) -> np.ndarray:
        return np.argsort(-ClassMeans.of(values, y).f_statistics(), kind="stable")[:size]


class Mrmr(Ranking):
    """mRMR by mutual information, among the `pool` most relevant features."""

    def __init__(self, pool: PositiveInt = 1000) -> None:
        self.pool = pool

    def rank(self, values: np.ndarray, y: np.ndarray, size: int) -> np.ndarray:
        return mrmr.by_information(values, y, size, self.pool)


class CorrelationMrmr(Mrmr):
    """mRMR by F statistic and correlation. It needs no bins, so it suits small cohorts too."""

    def rank(self, values: np.ndarray, y: np.ndarray, size: int) -> np.ndarray:
        return mrmr.by_correlation(values, y, size, self.pool)


class Limma(Ranking):
    """The differentially expressed genes, by moderated F.

    A gene passes a contrast if its log2 fold change is over `log_fold_change` and its adjusted p under `p_value`. It
    must pass more than `coverage` contrasts, by default all. Two classes have one contrast, and ignore `coverage`.
    """

    def __init__(
        self,
        log_fold_change: NonNegativeFloat = 2,
        p_value: Annotated[float, Field(gt=0, le=1)] = 0.05,
        coverage: NonNegativeInt | None = None,
    ) -> None:
        self.log_fold_change = log_fold_change
        self.p_value = p_value
        self.coverage = coverage

    def rank(self, values: np.ndarray, y: np.ndarray, size: int) -> np.ndarray:
        return self.passing(values, y, size)[:size]

    def passing(self, values: np.ndarray, y: np.ndarray, least: int) -> np.ndarray:
        """Every gene that passes, strongest first."""
        contrasts = moderated_t(values, y)
        passed = (np.abs(contrasts.log_fold_changes) > self.log_fold_change) & (contrasts.adjusted_p < self.p_value)
        needed = len(passed) if self.coverage is None or len(passed) == 1 else self.coverage + 1
        genes = np.flatnonzero(passed.sum(axis=0) >= needed)
        if len(genes) < least:
            raise FusionError(
                f"only {len(genes)} genes pass limma, and the signature needs {least}. A gene passes with a "
                f"log_fold_change over {self.log_fold_change:g} and an adjusted p_value under {self.p_value:g} in "
                f"{needed} of {len(passed)} contrasts (coverage {needed - 1}). Relax these, or lower the size."
            )
        return genes[np.argsort(-contrasts.f[genes], kind="stable")]


class LimmaMrmr(Limma):
    """mRMR by mutual information, among all the differentially expressed genes."""

    def rank(self, values: np.ndarray, y: np.ndarray, size: int) -> np.ndarray:
        genes = np.sort(self.passing(values, y, size))
        return genes[mrmr.by_information(values[:, genes], y, size)]
