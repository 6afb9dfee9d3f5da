"""The base class of normalisers, and those for values that need no scaling between samples."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, ClassVar, Self

import numpy as np
import scipy
from pydantic import Field

from fusion_platform.core.column_blocks import column_blocks
from fusion_platform.core.errors import FusionError
from fusion_platform.core.part import Part

NORMAL_SCORES = np.linspace(-2.5, 2.5, 11)


class FaultySample(FusionError):
    """One row cannot be normalised. `naming_samples` turns the row's number into its sample id."""

    def __init__(self, row: int, fault: str) -> None:
        super().__init__(row, fault)
        self.row, self.fault = row, fault

    def __str__(self) -> str:
        return f"a sample has {self.fault}"


@contextmanager
def naming_samples(ids: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except FaultySample as error:
        raise FusionError(f"{ids[error.row]} has {error.fault}. Correct its data, or remove its label.") from None


class Normalizer(Part):
    """Fitted on training samples, and then applicable to one new sample alone."""

    per_feature: ClassVar[bool] = True
    """Each output depends on its own feature only, so a new sample needs just those that the learner uses."""

    units: ClassVar[tuple[str, ...] | None] = None
    """The units that it can take, if not all."""

    kept_: np.ndarray
    """The input columns that `transform` returns."""

    def fit(self, values: np.ndarray, y: np.ndarray) -> Self:
        """Learn from the training `values` (samples x features) and their labels `y`."""
        raise NotImplementedError

    def transform(self, values: np.ndarray) -> np.ndarray:
        """The normalised values: samples x `kept_` features."""
        raise NotImplementedError

    def transform_training(self, values: np.ndarray) -> np.ndarray:
        """`transform` of the very rows that `fit` saw, which may reuse its work."""
        return self.transform(values)


class FilledValues(Normalizer):
    """Drops features that are constant or too often missing in training, and fills gaps with the training median."""

    def __init__(self, most_missing: Annotated[float, Field(ge=0, lt=1)] = 0.5) -> None:
        self.most_missing = most_missing

    def fit(self, values: np.ndarray, y: np.ndarray) -> Self:
        self.kept_, quantiles = _usable_quantiles(values, np.array([0.5]), self.most_missing)
        self.medians_ = quantiles[0]
        return self

    def transform(self, values: np.ndarray) -> np.ndarray:
        kept = values.take(self.kept_, axis=1)
        for row in kept:
            gaps = np.flatnonzero(np.isnan(row))
            row[gaps] = self.medians_[gaps]
        return kept


class LogValues(FilledValues):
    """log2(x + 1), for values such as TPM that are comparable between samples already.

    A negative value is an intensity below the background, and counts as 0.
    """

    units = ("counts", "linear")

    def transform(self, values: np.ndarray) -> np.ndarray:
        filled = super().transform(values)
        filled.clip(0, out=filled)
        filled += 1
        return np.log2(filled, out=filled)


class NormalScores(FilledValues):
    """Maps each feature's training quantiles onto a normal distribution's, which ends at 2.5 standard deviations.

    Only a value's place among the training values counts, so neither the scale nor the size of an outlier does.
    """

    def fit(self, values: np.ndarray, y: np.ndarray) -> Self:
        self.kept_, self.knots_ = _usable_quantiles(values, scipy.special.ndtr(NORMAL_SCORES), self.most_missing)
        self.medians_ = self.knots_[len(NORMAL_SCORES) // 2].copy()
        return self

    def transform(self, values: np.ndarray) -> np.ndarray:
        scores = super().transform(values)
        widths = np.diff(self.knots_, axis=0)
        for row in scores:
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                passed = np.clip((row - self.knots_[:-1]) / widths, 0, 1)
            # 0 / 0 is a value tied with both ends of a step, which like a tied rank goes half way.
            row[:] = NORMAL_SCORES[0] + np.diff(NORMAL_SCORES) @ np.nan_to_num(passed, nan=0.5)
        return scores


def _usable_quantiles(values: np.ndarray, levels: np.ndarray, most_missing: float) -> tuple[np.ndarray, np.ndarray]:
    """The columns that vary and are present often enough, and their quantiles (levels x columns) ignoring gaps.

    `np.nanquantile` loops over columns in Python, which takes half a minute on a methylation array.
    """
    usable = np.empty(values.shape[1], dtype=bool)
    quantiles = np.empty((len(levels), values.shape[1]), dtype=values.dtype)
    for block in column_blocks(values):
        ordered = values[:, block].T.copy()
        ordered.sort()  # gaps go last
        present = len(values) - np.count_nonzero(np.isnan(ordered), axis=1)
        columns, places = np.arange(len(ordered)), np.outer(levels, present - 1)
        below, above = ordered[columns, np.floor(places).astype(int)], ordered[columns, np.ceil(places).astype(int)]
        quantiles[:, block] = below + (above - below) * (places % 1)
        varies = ordered[columns, present - 1] > ordered[:, 0]
        usable[block] = varies & (len(values) - present <= most_missing * len(values))
    if not usable.any():
        raise FusionError(f"no feature varies among the training samples and is present in {1 - most_missing:.0%}")
    return np.flatnonzero(usable), quantiles[:, usable]
