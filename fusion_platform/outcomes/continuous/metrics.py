"""Every metric of estimated amounts. `weights` is draws x samples, and a figure comes back once for each draw."""

import numpy as np
import polars as pl

from fusion_platform.evaluation.estimates import Draws
from fusion_platform.evaluation.metrics import ratio

HEADINGS = {
    "samples": "Samples",
    "mae": "MAE",
    "r2": "R\N{SUPERSCRIPT TWO}",
    "spearman": "Spearman correlation",
    "pearson": "Pearson correlation",
    "coverage": "Coverage",
    "width": "Mean width",
}
_ROUNDING = 1e-9
"""Differences under this share of the labels' range are ties."""


def draws(rows: pl.DataFrame, weights: np.ndarray) -> Draws:
    y, strata, samples = rows["y"].to_numpy(), rows["stratum"].to_numpy(), weights.sum(axis=1)
    errors, own = rows["scores"].to_numpy()[:, 0] - y, departures(rows)
    spread = _products(y[None], y[None], weights)
    found: Draws = {
        ("samples", None): (samples, None),
        ("mae", None): (weights @ np.abs(errors) / samples, None),
        ("r2", None): (1 - ratio(weights @ errors**2, spread * (spread > (_ROUNDING * np.abs(y).max()) ** 2)), None),
        ("spearman", None): (correlation(y, own, weights, strata, ranked=True), None),
        ("pearson", None): (correlation(y, own, weights, strata), None),
    }
    if rows["low"].null_count() < len(rows):
        # Where no interval could be given, nothing was ruled out.
        inside = ((rows["low"] <= rows["y"]) & (rows["y"] <= rows["high"])).fill_null(True).to_numpy()
        found["coverage", None] = weights @ inside / samples, rows["person"].n_unique()
        widths = (rows["high"] - rows["low"]).to_numpy()
        found["width", None] = ratio(weights @ np.nan_to_num(widths), weights @ ~np.isnan(widths)), None
    return found


def departures(rows: pl.DataFrame) -> np.ndarray:
    """Each estimate less its model's training mean, where that is known.

    That mean falls as the held-out labels rise, so across folds, as in leave-one-out, noise would correlate at -1.
    """
    return rows["scores"].to_numpy()[:, 0] - (rows["baseline"].to_numpy() if "baseline" in rows.columns else 0)


def correlation(
    y: np.ndarray, scores: np.ndarray, weights: np.ndarray, strata: np.ndarray | None = None, ranked: bool = False
) -> np.ndarray:
    """Pearson's, or if `ranked` Spearman's, of departures from each stratum's own mean.

    It is 0 where the scores do not vary, and NaN where the labels do not.
    """
    if not np.ptp(y):
        return np.full(len(weights), np.nan)
    y, scores = (np.round((values - values[0]) / np.ptp(y) / _ROUNDING) for values in (y, scores))
    strata = np.zeros(len(y)) if strata is None else strata
    sums = np.zeros((3, len(weights)))
    for stratum in np.unique(strata):
        own = weights[:, strata == stratum]
        first, second = (
            _ranks(v[strata == stratum], own) if ranked else v[None, strata == stratum] for v in (y, scores)
        )
        sums += [_products(a, b, own) for a, b in ((first, second), (first, first), (second, second))]
    together, of_labels, of_scores = sums
    return np.where(of_labels > 1e-6, np.nan_to_num(ratio(together, np.sqrt(of_labels * of_scores))), np.nan)


def _products(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """In each draw, the sum of the products of departures from the mean. The values have one row, or one a draw."""
    totals = weights.sum(axis=1).clip(1e-12)
    first, second = (values - (np.vecdot(values, weights) / totals)[:, None] for values in (first, second))
    return np.vecdot(first * second, weights)


def _ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Draws x samples: each value's mid-rank in the draw, from 0 to 1."""
    order = np.argsort(values)
    _, starts, places = np.unique(values[order], return_index=True, return_inverse=True)
    counts = np.add.reduceat(weights[:, order], starts, axis=1)
    ranks = (counts.cumsum(axis=1) - counts / 2) / counts.sum(axis=1, keepdims=True).clip(1e-12)
    return ranks[:, places[np.argsort(order)]]
