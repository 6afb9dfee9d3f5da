"""Estimates over time. `y` is samples x (time, event), and `weights` draws x samples."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

Z_95 = 1.959964
"""The standard errors on each side of a 95% interval."""


@dataclass(frozen=True)
class Steps:
    """A step function of time, in each draw."""

    times: np.ndarray
    values: np.ndarray
    """Draws x (1 + times): before the first time, and from each time on."""

    def at(self, times: ArrayLike, side: Literal["left", "right"] = "right") -> np.ndarray:
        """Draws x times. The `left` side is the value just before."""
        return self.values[:, np.searchsorted(self.times, np.asarray(times), side)]


@dataclass(frozen=True)
class LifeTable:
    """Draws x distinct times: the weight of those still followed at each time, and of their events and censorings."""

    times: np.ndarray
    at_risk: np.ndarray
    events: np.ndarray
    censored: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray, weights: np.ndarray | None = None) -> "LifeTable":
        order = np.argsort(y[:, 0], kind="stable")
        times, starts = np.unique(y[order, 0], return_index=True)
        counts = np.ones((1, len(y))) if weights is None else weights[:, order]
        leaving, events = (np.add.reduceat(part, starts, axis=1) for part in (counts, counts * y[order, 1]))
        return cls(times, leaving[:, ::-1].cumsum(axis=1)[:, ::-1], events, leaving - events)

    def survival(self) -> Steps:
        """Kaplan and Meier's estimate."""
        return self._product(self.events, self.at_risk)

    def band(self) -> Steps:
        """The low and high ends of the first draw's 95% interval of survival, by Greenwood's log-log formula."""
        survival, events, at_risk = self.survival().values[0], self.events[0], self.at_risk[0]
        with np.errstate(divide="ignore", invalid="ignore"):
            error = np.sqrt(np.append(0, events / (at_risk * (at_risk - events))).cumsum()) / -np.log(survival)
            return Steps(self.times, survival ** np.exp(np.outer([Z_95, -Z_95], error)))

    def followed(self) -> Steps:
        """The chance of not yet being censored. At a tied time, the events come first."""
        return self._product(self.censored, self.at_risk - self.events)

    def _product(self, leaving: np.ndarray, among: np.ndarray) -> Steps:
        staying = 1 - np.divide(leaving, among, out=np.zeros(among.shape), where=among > 0)
        return Steps(self.times, np.insert(staying.cumprod(axis=1), 0, 1, axis=1))


def cumulative_hazard(y: np.ndarray, log_hazards: np.ndarray, weights: np.ndarray) -> Steps:
    """Breslow's estimate for a log hazard of 0, from one weight a sample. With all 0, it is Nelson and Aalen's."""
    table = LifeTable.of(y, np.vstack([weights, weights * np.exp(log_hazards)]))
    return Steps(table.times, np.append(0, table.events[0] / table.at_risk[1]).cumsum()[None])


def martingale_residuals(y: np.ndarray) -> np.ndarray:
    """Each sample's event, less the events expected of anyone who is followed as long. An early event is near 1."""
    return y[:, 1] - cumulative_hazard(y, np.zeros(len(y)), np.ones(len(y))).at(y[:, 0])[0]
