"""Whether held-out scores tell the classes apart better than chance would."""

import numpy as np
import polars as pl
from scipy.special import ndtr
from scipy.stats import rankdata

CROSS_VALIDATION = np.sqrt(2)
"""In cross-validation each of two patients helps to train the model that scores the other, so a chance likeness
between them counts twice. On noise, that widens an AUC's spread by up to this much over that of independent scores."""


def p_above_chance(y: np.ndarray, probabilities: np.ndarray, strata: pl.Series, units: pl.Series) -> float:
    """One-sided, for the mean over classes of the cross-validated AUC among samples of one stratum.

    Samples of one unit (a patient, or a site) count as one piece of evidence. 1 if no stratum holds two classes.
    """
    table = pl.DataFrame({"stratum": strata, "unit": units})
    size, members = pl.len().over("stratum"), pl.col("unit").n_unique().over("stratum")
    own = pl.col("own") - pl.col("own").mean().over("stratum")
    rank = pl.col("score").rank().over("stratum") - (size + 1) / 2
    # Summed over the samples, a class's `gain` is its AUC less 0.5.
    gain = (own * rank / (size * own**2).sum()).fill_nan(0)
    gains = sum(
        table.with_columns(own=(y == number) * 1.0, score=scores).select(gain).to_series()
        for number, scores in enumerate(np.round(probabilities, 12).T)
    )
    # A stratum's own means were taken from its units, which leaves their gains too small a spread.
    widened = pl.col("gain") * (members / (members - 1).clip(1)).sqrt()
    by_unit = (
        table.with_columns(gain=gains).with_columns(widened=widened).group_by("unit").agg(pl.sum("gain", "widened"))
    )
    spread = CROSS_VALIDATION * np.linalg.norm(by_unit["widened"])
    return float(ndtr(-by_unit["gain"].sum() / spread)) if spread > 1e-12 else 1.0


def within_strata(probabilities: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Samples x classes: each probability's place among its stratum's, from 0 to 1. These compare across strata."""
    places = np.empty_like(probabilities)
    for stratum in np.unique(strata):
        rows = strata == stratum
        places[rows] = (rankdata(np.round(probabilities[rows], 12), axis=0) - 0.5) / rows.sum()
    return places
