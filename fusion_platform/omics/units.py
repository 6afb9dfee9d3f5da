"""Tells what scale a matrix of expression values is on."""

import numpy as np

from fusion_platform.core.column_blocks import some_columns
from fusion_platform.core.errors import FusionError

UNIT_NAMES = {
    "counts": "raw counts",
    "linear": "linear values, such as TPM",
    "log2": "log2 values",
    "zscore": "z-scores",
    "discrete": "discrete values, such as mutation calls or copy numbers",
    "beta": "beta values",
}
# 2^40 is beyond any count, so no log2 value is larger.
LARGEST_LOG2 = 40
LARGEST_SCORE = 12
"""The top of the longest usual scale, the immunoreactive score."""
LARGEST_PANEL = 60
"""Up to this many features are taken for a chosen panel, whose features may all truly differ between classes."""


def settle_units(values: np.ndarray, declared: str | None, where: str, of_format: str | None = None) -> str:
    """The units of `values`: those `declared` or `of_format`, once checked against the values, or else a guess."""
    stated = declared or of_format
    lowest, highest = np.nanmin(values), np.nanmax(values)
    if np.isinf([lowest, highest]).any():
        raise FusionError(f"{where} has infinite values, as from the logarithm of 0. Use log2(x + 1), or raw values.")
    whole = all(np.array_equal(row, np.round(row), equal_nan=True) for row in values)
    is_intensity = lowest < 0 and is_background_subtracted(values)
    # What values with negatives can be. Every message offers only these, so that no advice leads to another refusal.
    may_be = (
        ["linear"] if is_intensity else ["discrete"] * whole + ["log2"] * bool(highest <= LARGEST_LOG2) + ["zscore"]
    )
    advice = " or ".join(f'units = "{units}"' for units in may_be) if lowest < 0 else "counts or linear"
    if lowest < 0 and (stated == "counts" or (stated == "linear" and not is_intensity)):
        raise FusionError(f"{where} has negative values, so its units are not {stated}. Try {advice}.")
    if stated == "counts" and not whole and highest <= LARGEST_LOG2:
        raise FusionError(f'{where} has fractions and nothing above {highest:.3g}: not counts. Set units = "log2".')
    if stated == "log2" and highest > LARGEST_LOG2:
        raise FusionError(f"{where} has values up to {highest:.3g}, too large for log2. Try {advice}.")
    if stated == "discrete" and not whole:
        raise FusionError(f"{where} has fractions, so its units are not discrete. Remove `units`.")
    if declared == "counts" and not of_format and whole and _is_discrete(values, may_be_shallow=True):
        raise FusionError(
            f"{where} holds small whole numbers, from {lowest:g} to {highest:g}, like mutation calls, copy numbers or "
            'scores. They are not read counts. Set units = "discrete", or remove `units`.'
        )
    if stated:
        return stated
    if whole and lowest >= -LARGEST_SCORE and _is_discrete(values, may_be_shallow=values.shape[1] > LARGEST_PANEL):
        return "discrete"
    if is_intensity:
        return "linear"
    if lowest < 0:
        raise FusionError(f"{where} has negative values. Say which they are: {advice}.")
    if not whole and highest <= LARGEST_LOG2:
        return "log2"
    return "counts" if whole or _is_estimated_counts(values) else "linear"


def is_background_subtracted(values: np.ndarray) -> bool:
    """Whether negatives are only the noise below large linear values. Z-scores and log ratios are balanced about 0."""
    low, high = np.nanquantile(some_columns(values), [0.1, 0.9])
    return bool(np.nanmax(values) > LARGEST_LOG2 and high > max(5, -3 * low))


def _is_discrete(values: np.ndarray, may_be_shallow: bool) -> bool:
    """Whether whole numbers are calls or scores, and not reads."""
    highest, some = np.nanmax(values), some_columns(values)
    some = some[:, ~np.isnan(some).all(axis=0)]
    levels, times = np.unique(some[~np.isnan(some)], return_counts=True)
    if highest <= 4 or not len(levels):
        return True
    if highest <= LARGEST_SCORE:
        # Scores often reach their maximum. Shallow counts seldom do, and have at least Poisson variance.
        thins_out = times[-1] < 0.005 * times.sum() and levels[0] >= 0
        as_poisson = np.nanvar(some, axis=0).sum() >= 0.9 * np.nanmean(some, axis=0).sum()
        return not (may_be_shallow and thins_out and as_poisson)
    # A few large values are amplifications among diploid genes, or a hypermutated tumour among wild types.
    commonest, share = levels[times.argmax()], times.max() / times.sum()
    if commonest != 0:
        return bool(commonest <= 4 and share > 0.4)  # no count but 0 is that likely
    return bool(share > 0.8 and np.nanmedian(some, axis=0).max() <= 2)


def _is_estimated_counts(values: np.ndarray) -> bool:
    """Whether fractional values are estimated counts, as Salmon's are: many small ones are whole, unlike TPM."""
    some = some_columns(values)
    small = some[(some > 0) & (some < 100)]
    return len(small) >= 100 and bool(np.mean(small == np.round(small)) > 0.25)
