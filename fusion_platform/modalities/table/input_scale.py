"""Refuses a new sample whose values are in other units than the training data."""

from typing import Self

import numpy as np

from fusion_platform.core.column_blocks import some_columns
from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.part import Part
from fusion_platform.omics.units import LARGEST_LOG2, LARGEST_SCORE, UNIT_NAMES, is_background_subtracted


class InputScale(Part):
    """Checks a new sample's units. It refuses only on signs that no training sample shows, so outliers pass."""

    def __init__(self, units: str | None) -> None:
        self.units = units

    def fit(self, values: np.ndarray) -> Self:
        """Record the range and roundness of the training `values` (samples x features)."""
        self.has_gaps_ = bool(np.isnan(values).any()) or self.units == "beta"
        values = _some_columns(values)
        whole, peaks = _is_whole(values), values.max(axis=1)
        self.always_whole_, self.ever_whole_ = bool(whole.all()), bool((whole & (peaks > 1)).any())
        self.lowest_peak_, self.highest_ = float(peaks.min()), float(peaks.max())
        self.most_negative_ = float((values < 0).mean(axis=1).max())
        self.highest_median_ = float(np.median(values, axis=1).max())
        return self

    def check(self, values: np.ndarray, names: np.ndarray) -> None:
        """Raise if `values` (samples x features) are infinite, too often missing, or in other units."""
        if not np.isfinite(values).all():
            self._check_gaps(values, names)
        if fault := self.fault(values):
            raise FusionError(f"wrong units: the model was trained on {UNIT_NAMES[str(self.units)]}, but {fault}")

    def _check_gaps(self, values: np.ndarray, names: np.ndarray) -> None:
        if (infinite := np.isinf(values).any(axis=0)).any():
            raise FusionError(f"the values of {some_of(names[infinite])} are infinite")
        gaps = np.isnan(values)
        if gaps.mean(axis=1).max() > (0.5 if self.has_gaps_ else 0):
            raise FusionError(f"the input has no value for {some_of(names[gaps.any(axis=0)])}, which the model needs")

    def fault(self, values: np.ndarray) -> str | None:
        """What shows the values to be in other units, if anything."""
        if self.units not in UNIT_NAMES:
            return None
        lowest, highest = np.nanmin(values), np.nanmax(values)
        if self.units in ("counts", "linear", "beta") and lowest < 0 and not self._may_be_negative(values):
            return "the input has negative values"
        if highest > {"beta": 1, "log2": LARGEST_LOG2}.get(self.units, np.inf):
            return f"the input has values up to {highest:.6g}"
        if self.units == "beta":
            return None

        values = _some_columns(values)
        whole, peaks = _is_whole(values), values.max(axis=1)
        if self.units == "discrete":
            if not whole.all():
                return "the input has fractions"
            is_large = np.median(values, axis=1).max() > max(LARGEST_SCORE, self.highest_)
            return "most of the input is larger than any training value, like counts" if is_large else None
        if self.units in ("counts", "linear"):
            if self.lowest_peak_ > 2 * LARGEST_LOG2 and (~whole & (peaks <= LARGEST_LOG2 / 2)).any():
                return "the input is small fractions throughout, like log2 values"
            if self.units == "counts":
                return "the input has fractions, like TPM or log2" if self.always_whole_ and not whole.all() else None
        looks_counted = whole & (peaks > (1 if self.units == "linear" else self.highest_))
        if not self.ever_whole_ and values.shape[1] >= 3 and looks_counted.any():
            return "the input is whole numbers throughout, like counts"
        if self.units == "log2" and (values < 0).mean(axis=1).max() > self.most_negative_ + 0.3:
            return "much of the input is negative, like z-scores"
        if self.units == "zscore" and np.median(values, axis=1).max() > max(4, 2 * self.highest_median_):
            return "the input is not centred on zero"
        return None

    def _may_be_negative(self, values: np.ndarray) -> bool:
        """Linear intensities are, where the background has been subtracted."""
        return self.units == "linear" and (self.most_negative_ > 0 or is_background_subtracted(values))


def _some_columns(values: np.ndarray) -> np.ndarray:
    """Enough to tell the units by, with gaps as zero."""
    return np.nan_to_num(some_columns(values))


def _is_whole(values: np.ndarray) -> np.ndarray:
    return (values == np.round(values)).all(axis=1)
