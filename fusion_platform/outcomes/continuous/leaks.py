"""How much of an amount a single feature is."""

import numpy as np
import scipy

from fusion_platform.core.ranks import mean_ranks
from fusion_platform.evaluation.shortcuts import FEWEST_SAMPLES, most_concordant

ODDS = 1e10
"""Against a feature's levels falling into the label's order by luck, for that order to count among many features."""
WIDEST_GAP = 0.25
"""In standard deviations within levels. Levels that lie further apart were not made by cutting the label."""


def shares_of_label(values: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each column of samples x features, `share_of_label`. It is 0 for all but the few that may be close."""
    shares = np.zeros(values.shape[1])
    for column in most_concordant(values, y):
        shares[column] = share_of_label(values[:, column], y)
    return shares


def share_of_label(feature: np.ndarray, y: np.ndarray) -> float:
    """The squared rank correlation, or 1 for the label cut into ranges.

    Ranks see through a logarithm or a change of unit, and are not moved by one wild sample.
    """
    known = np.isfinite(feature)
    if known.sum() < max(FEWEST_SAMPLES, len(y) / 2) or not np.ptp(feature[known]) or not np.ptp(y[known]):
        return 0.0
    feature, y = feature[known], y[known]
    agreement = float(np.corrcoef(mean_ranks(feature), mean_ranks(y))[0, 1])
    return 1.0 if _is_cut_from(y, np.sign(agreement) * feature) else agreement**2


def in_order_of_label(variable: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A text variable as each level's mean label. NaN for a gap, and for a rare level, which would be its own label."""
    _, levels, counts = np.unique(variable, return_inverse=True, return_counts=True)
    common = (counts[levels] >= max(5, len(y) / 20)) & (variable != "")
    return np.where(common, (np.bincount(levels, y) / counts)[levels], np.nan)


def _is_cut_from(y: np.ndarray, feature: np.ndarray) -> bool:
    _, levels, counts = np.unique(feature, return_inverse=True, return_counts=True)
    steps = np.diff(y[np.lexsort((y, levels))])
    if (steps < 0).any() or scipy.special.gammaln(len(y) + 1) - scipy.special.gammaln(counts + 1).sum() < np.log(ODDS):
        return False
    within = (y - (np.bincount(levels, y) / counts)[levels]).std()
    return bool(steps[counts.cumsum()[:-1] - 1].min() <= WIDEST_GAP * within)
