"""The patient-level bootstrap. Draw 0 is the cohort as it is, so a figure and its interval share one formula."""

from functools import lru_cache

import numpy as np

LEVEL = 0.95


def patient_weights(patients: np.ndarray, resamples: int, seed: int) -> np.ndarray:
    """Draws x samples. A patient's samples are drawn together, since they are not independent."""
    names, numbers = np.unique(patients, return_inverse=True)
    return _times_drawn(len(names), resamples, seed)[numbers].T


@lru_cache(maxsize=4)  # most of a study's models are scored on the same patients
def _times_drawn(count: int, resamples: int, seed: int) -> np.ndarray:
    """Patients x draws."""
    drawn = np.random.default_rng(seed).integers(count, size=(resamples, count)) + count * np.arange(resamples)[:, None]
    times = np.bincount(drawn.ravel(), minlength=resamples * count).reshape(resamples, count)
    return np.vstack([np.ones(count), times]).T.copy()


def estimate(draws: np.ndarray, trials: float | None = None) -> dict[str, float | None]:
    """The figure, with its percentile interval where the draws give one.

    41 right of 41 is 41 right in every draw, which is not certainty. A share of `trials` then gets the exact binomial
    interval, and any other figure none.
    """
    if np.isnan(draws[0]):
        return {"value": None, "low": None, "high": None}
    value, resampled, tail = float(draws[0]), _resampled(draws), (1 - LEVEL) / 2
    low, high = np.quantile(resampled, [tail, 1 - tail]).tolist() if len(resampled) else (None, None)
    if low == high:
        low = high = None
        if len(resampled) and trials and value in (0, 1):
            bound = tail ** (1 / trials)
            low, high = (bound, 1.0) if value else (0.0, 1 - bound)
    return {"value": value, "low": low, "high": high}


def p_value(differences: np.ndarray) -> float | None:
    """Two-sided, for the hypothesis that a paired difference is zero."""
    resampled = _resampled(differences)
    if not len(resampled):
        return None
    rarer = min((resampled <= 1e-12).sum(), (resampled >= -1e-12).sum())
    return float(min(1, 2 * (rarer + 1) / (len(resampled) + 1)))


def _resampled(draws: np.ndarray) -> np.ndarray:
    return draws[1:][~np.isnan(draws[1:])]
