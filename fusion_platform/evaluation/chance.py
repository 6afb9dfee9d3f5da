"""Whether held-out scores order the samples better than chance would."""

import numpy as np
import polars as pl
import scipy

from fusion_platform.core.ranks import mean_ranks

CROSS_VALIDATION = np.sqrt(2)
"""In cross-validation each of two patients helps to train the model that scores the other, so a chance likeness
between them counts twice. On noise, that widens an AUC's spread by up to this much over that of independent scores."""


def p_above_chance(
    indicators: np.ndarray, scores: np.ndarray, strata: pl.Series, units: pl.Series, cross_validated: bool = True
) -> float:
    """One-sided, for held-out scores that rise with the indicators within strata. Both are samples x columns.

    Samples of one unit (a patient, or a site) count as one piece of evidence. 1 if no stratum's indicators vary.
    """
    numbers = strata.rank("dense").fill_null(0).to_numpy()
    groups = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
    unit_of = units.rank("dense").fill_null(0).to_numpy()
    owns = indicators.astype(float)
    ranks = np.empty(owns.shape)
    for rows in groups:
        owns[rows] -= owns[rows].mean(axis=0)
        ranks[rows] = mean_ranks(np.round(scores[rows], 12), axis=0) - (len(rows) + 1) / 2
    pairs = sum(len(rows) * (owns[rows] ** 2).sum(axis=0) for rows in groups)
    owns = np.divide(owns, pairs, out=np.zeros_like(owns), where=pairs > 0)
    # For a class's 0/1 indicator, the gains add up to its AUC less 0.5.
    gains = (owns * ranks).sum(axis=1)
    if not gains.any():
        return 1.0

    # The variance of that sum if the labels were shuffled within each stratum, with a unit of several samples as one.
    variance = 0.0
    for rows in (rows for rows in groups if len(rows) > 1):
        members = len(set(unit_of[rows]))
        shuffled = ((owns[rows].T @ owns[rows]) * (ranks[rows].T @ ranks[rows])).sum() / len(rows)
        variance += shuffled * members / max(members - 1, 1)
    variance *= (np.bincount(unit_of, gains) ** 2).sum() / (gains**2).sum()
    spread = np.sqrt(variance) * (CROSS_VALIDATION if cross_validated else 1)
    return float(scipy.special.ndtr(-gains.sum() / spread)) if spread > 1e-12 else 1.0


def within_strata(scores: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Samples x columns: each score's place among its stratum's, from 0 to 1. These compare across strata."""
    places = np.empty_like(scores)
    for stratum in np.unique(strata):
        rows = strata == stratum
        places[rows] = (mean_ranks(np.round(scores[rows], 12), axis=0) - 0.5) / rows.sum()
    return places


def p_independent(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's test that two columns of categories are unrelated, with Yates's correction for two of each."""
    rows, columns = (np.unique(side, return_inverse=True)[1] for side in (first, second))
    counts = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(counts, (rows, columns), 1)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(rows)
    freedom = rows.max() * columns.max()
    gaps = (np.abs(counts - expected) - 0.5 * (freedom == 1)).clip(0)
    return float(scipy.special.chdtrc(freedom, (gaps**2 / expected).sum())) if freedom else 1.0
