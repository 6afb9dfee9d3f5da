"""Every metric of a survival model's predictions, in each bootstrap draw.

Censoring is made up for by weighting each patient by the inverse of the chance of being followed so long.
"""

import numpy as np
import polars as pl

from fusion_platform.evaluation.estimates import Draws
from fusion_platform.evaluation.metrics import aucs, ratio
from fusion_platform.outcomes.survival.concordance import ordered_pairs
from fusion_platform.outcomes.survival.curves import LifeTable
from fusion_platform.outcomes.survival.times import grid_to, time_in_words

HEADINGS = {
    "samples": "Samples",
    "c_index": "C-index",
    "uno_c": "Uno's C",
    "time_auc": "Time-dependent AUC",
    "integrated_brier": "Integrated Brier score",
    "calibration_slope": "Calibration slope",
    "observed_expected": "Observed / expected events",
    "brier": "Brier score",
    "observed_survival": "Observed survival",
    "predicted_survival": "Predicted survival",
}
_NEWTON_STEPS = 12


def draws(rows: pl.DataFrame, weights: np.ndarray, times: list[float], unit: str) -> Draws:
    """The figures of one of the `times` are under its name, such as `36 months`. The others reach to the last."""
    y, strata, curves = (rows[name].to_numpy() for name in ("y", "stratum", "curve"))
    risk, time, is_event, grid = rows["scores"].to_numpy()[:, 0], y[:, 0], y[:, 1] > 0, grid_to(times)
    table, samples = LifeTable.of(y, weights), weights.sum(axis=1, keepdims=True)
    followed = table.followed()
    per_event = np.nan_to_num(ratio(np.ones(1), followed.at(time[is_event], "left")))
    event_weights = np.zeros(weights.shape)
    event_weights[:, is_event] = weights[:, is_event] * per_event

    right, pairs = ordered_pairs(y, risk, weights, strata)
    uno = per_event**2 * (time[is_event] <= times[-1])

    # Past the end of follow-up nothing is known, which the ratios turn into NaN.
    beyond, still_followed = time[:, None] > grid, followed.at(grid)
    errors = event_weights @ (~beyond * curves**2) + ratio(weights @ (beyond * (1 - curves) ** 2), still_followed)
    brier, predicted = errors / samples, weights @ curves / samples
    observed = np.where(still_followed > 0, table.survival().at(grid), np.nan)

    at_times: Draws = {}
    areas = []
    for column in np.searchsorted(grid, times):
        name, survived = time_in_words(grid[column], unit), beyond[:, column]
        counted = np.where(survived, weights, event_weights)
        areas.append(aucs(~survived[:, None], risk.round(12)[:, None], counted, strata)[:, 0])
        at_times["time_auc", name] = areas[-1], None
        for metric, figures in {"brier": brier, "observed_survival": observed, "predicted_survival": predicted}.items():
            at_times[metric, name] = figures[:, column], None
    overall = {
        "samples": samples[:, 0],
        "c_index": ratio(right.sum(axis=1), pairs.sum(axis=1)),
        "uno_c": ratio((right * uno).sum(axis=1), (pairs * uno).sum(axis=1)),
        "time_auc": np.mean(areas, axis=0),
        "integrated_brier": np.trapezoid(brier, grid) / grid[-1],
        "calibration_slope": calibration_slope(y, curves[:, -1], weights, strata),
        "observed_expected": ratio(1 - observed[:, -1], 1 - predicted[:, -1]),
    }
    found: Draws = {(metric, None): (figures, None) for metric, figures in overall.items()}
    return found | at_times


def calibration_slope(y: np.ndarray, chances: np.ndarray, weights: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """For each draw, Cox's coefficient (with Breslow's ties) of the log hazards that these chances of surviving imply.

    It is 1 where they are spread as widely as they should be, and less where they are too bold.
    """
    log_hazards = np.log(-np.log(chances.clip(1e-300, 1 - 1e-15)))
    parts = []
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        members = members[np.argsort(-y[members, 0], kind="stable")]
        events = np.flatnonzero(y[members, 1])
        last_at_risk = np.searchsorted(-y[members, 0], -y[members[events], 0], "right") - 1
        values = log_hazards[members] - log_hazards[members].mean()
        parts.append((values[:, None], weights.T[members], events, last_at_risk))

    # Newton's method, in all draws at once.
    slope = np.ones(len(weights))
    for _ in range(_NEWTON_STEPS):
        gradient, information = np.zeros((2, len(weights)))
        for values, counts, events, last_at_risk in parts:
            hazards = counts * np.exp((values * slope).clip(-300, 300))
            total, first, second = ((hazards * values**power).cumsum(axis=0)[last_at_risk] for power in range(3))
            mean, square = first / (total + 1e-300), second / (total + 1e-300)
            gradient += (counts[events] * (values[events] - mean)).sum(axis=0)
            information += (counts[events] * (square - mean**2)).sum(axis=0)
        step = ratio(gradient, np.where(information > 1e-9, information, 0))
        reach = np.maximum(np.abs(slope), 0.5)  # a full step can overshoot
        slope = slope + np.nan_to_num(step).clip(-reach, reach)
        if not (np.abs(step) > 1e-4).any():
            break
    return np.where(np.abs(step) < 1e-2, slope, np.nan)
