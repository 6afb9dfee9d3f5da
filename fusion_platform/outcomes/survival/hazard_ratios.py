"""What a clinical paper reports of a risk score: the log-rank test, and hazard ratios with and without adjustment."""

import numpy as np
import polars as pl
import scipy

from fusion_platform.evaluation.cox import fit_cox
from fusion_platform.evaluation.estimates import Row
from fusion_platform.outcomes.survival.curves import Z_95, LifeTable
from fusion_platform.outcomes.survival.prognosis import RISK_GROUPS

FEWEST_EVENTS = 5
_LARGEST_ERROR = 10
"""The standard error of a log hazard ratio that has run off to infinity, as when a group has no event."""


def log_rank(y: np.ndarray, groups: np.ndarray) -> tuple[float, int, float] | None:
    """Chi-square, its degrees of freedom and p, for groups that have one survival curve. None with nothing to test."""
    table = LifeTable.of(y, (np.unique(groups)[:, None] == groups).astype(float))
    at_risk, events = table.at_risk.sum(axis=0), table.events.sum(axis=0)
    shares, spread = table.at_risk / at_risk, events * (at_risk - events) / np.maximum(at_risk - 1, 1)
    excess = (table.events - shares * events).sum(axis=1)
    covariance = np.diag(shares @ spread) - (shares * spread) @ shares.T
    if not (freedom := int(np.linalg.matrix_rank(covariance, tol=1e-9))):
        return None
    statistic = float(excess @ np.linalg.pinv(covariance, rtol=1e-9, hermitian=True) @ excess)
    return statistic, freedom, float(scipy.special.chdtrc(freedom, statistic))


def hazard_ratios(patients: pl.DataFrame) -> list[Row]:
    """From one prediction a patient, a row for each contrast: alone, and adjusted for what is known of stage and age.

    Each stratum has its own baseline hazard, since each fold's risks come from another model.
    """
    known = [
        name
        for name in ("stage", "age")
        if patients[name].count() >= len(patients) / 2 and patients[name].drop_nulls().n_unique() > 1
    ]
    risk, (low, _, high) = patients["scores"].to_numpy()[:, 0], RISK_GROUPS
    contrasts = {
        "per SD of the risk": patients.with_columns(term=risk / max(risk.std(), 1e-9)),
        f"{high} against {low}": patients.filter(pl.col("predicted").is_in([low, high])).with_columns(
            term=pl.col("predicted") == high
        ),
    }
    return [
        {"contrast": contrast, "adjusted_for": " and ".join(others) or "nothing"} | found
        for contrast, rows in contrasts.items()
        for others in ([[], known] if known else [[]])
        if (found := _hazard_ratio(rows.drop_nulls(others) if others else rows, others))
    ]


def _hazard_ratio(rows: pl.DataFrame, others: list[str]) -> Row | None:
    """That of the column `term`, with Wald's interval and test. None where the data cannot give it."""
    y, columns = rows["y"].to_numpy(), rows.select("term", *others)
    if y[:, 1].sum() < FEWEST_EVENTS:
        return None
    values = (columns.to_dummies("stage", drop_first=True) if "stage" in others else columns).cast(pl.Float64)
    # The slight penalty gives a term that the others determine a vast error, where it would get a share of theirs.
    coefficients, covariance = fit_cox(values.to_numpy(), y[:, 0], y[:, 1], 1e-6, rows["stratum"].to_numpy())
    value, error = coefficients[0], np.sqrt(covariance[0, 0])
    if not 0 < error < _LARGEST_ERROR:
        return None
    ratio, low, high = np.exp([value, value - Z_95 * error, value + Z_95 * error]).tolist()
    counts = {"patients": len(y), "events": int(y[:, 1].sum())}
    return counts | {
        "hazard_ratio": ratio,
        "low": low,
        "high": high,
        "p": float(2 * scipy.special.ndtr(-abs(value) / error)),
    }
