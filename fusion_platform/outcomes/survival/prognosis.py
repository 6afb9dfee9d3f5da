"""From a risk to a prognosis: its percentile, its group, and the chance of surviving to stated times."""

from typing import Self

import numpy as np

from fusion_platform.evaluation.cox import fit_cox
from fusion_platform.outcomes.base import Calls
from fusion_platform.outcomes.survival.curves import cumulative_hazard
from fusion_platform.outcomes.survival.times import grid_to

RISK_GROUPS = ("low risk", "medium risk", "high risk")
"""The thirds of the training patients."""
_QUANTILES = 200


class Prognosis(Calls):
    """Fitted on the out-of-fold risks of training samples. Without any, its answers are NaN. `times` are in `unit`."""

    def __init__(self, unit: str, times: list[float]) -> None:
        self.unit = unit
        self.times = times

    def fit(self, scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Self:
        risk, self.grid_ = scores[:, 0], grid_to(self.times)
        self.centre_, self.slope_ = 0.0, 0.0
        self.quantiles_, self.baseline_ = np.empty(0), np.full(len(self.grid_), np.nan)
        if len(y):
            shares = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
            self.quantiles_ = np.quantile(risk.round(12), shares, method="inverted_cdf", weights=weights)
            self.centre_, self.slope_ = float(np.average(risk, weights=weights)), max(hazard_slope(risk, y), 0.0)
            self.baseline_ = cumulative_hazard(y, self._log_hazards(risk), weights).at(self.grid_)[0]
        return self

    def percentiles(self, risk: np.ndarray) -> np.ndarray:
        """The percentage of training samples with a lower risk. Those with the same count half."""
        if not len(self.quantiles_):
            return np.full(len(risk), np.nan)
        below, up_to = (np.searchsorted(self.quantiles_, risk.round(12), side) for side in ("left", "right"))
        return 50 * (below + up_to) / len(self.quantiles_)

    def groups(self, risk: np.ndarray) -> list[str]:
        thirds = np.digitize(np.nan_to_num(self.percentiles(risk), nan=50), [100 / 3, 200 / 3])
        return [RISK_GROUPS[third] for third in thirds]

    def curves(self, risk: np.ndarray) -> np.ndarray:
        """Samples x `grid_`: the chance of surviving."""
        return np.exp(-np.outer(np.exp(self._log_hazards(risk)), self.baseline_))

    def chances(self, risk: np.ndarray) -> np.ndarray:
        """Samples x `times`."""
        return self.curves(risk)[:, np.searchsorted(self.grid_, self.times)]

    def _log_hazards(self, risk: np.ndarray) -> np.ndarray:
        return (self.slope_ * (risk - self.centre_)).clip(-30, 30)


def hazard_slope(risk: np.ndarray, y: np.ndarray) -> float:
    """Cox's coefficient of one score. A light penalty keeps it finite where a few patients are in perfect order."""
    if risk.std() < 1e-9 or not y[:, 1].any():
        return 0.0
    return float(fit_cox(risk[:, None] / risk.std(), y[:, 0], y[:, 1], penalty=1.0)[0][0] / risk.std())
