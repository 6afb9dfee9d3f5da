"""Cox's partial likelihood, with Efron's correction for tied times as in R's `survival`."""

import numpy as np
import scipy

_MOST_STEPS, _MOST_HALVINGS = 50, 20


class PartialLikelihood:
    """Of several models at once. `risks` is samples x models, in log hazards; `rows` marks each model's samples."""

    def __init__(self, time: np.ndarray, event: np.ndarray, strata: np.ndarray | None = None) -> None:
        numbers = np.zeros(len(time), int) if strata is None else np.unique(strata, return_inverse=True)[1]
        # With the latest time first, those at risk are the rows from the stratum's first to the time's last.
        self._order = np.lexsort((-time, numbers))
        self.event_share = float(event.mean())
        numbers, time = numbers[self._order], time[self._order]
        self._strata, self._places = np.flatnonzero(np.diff(numbers)) + 1, np.argsort(self._order)
        moments = np.cumsum(np.r_[False, (np.diff(time) != 0) | (np.diff(numbers) != 0)])
        # Most sums are needed at the events only: their rows, which of them are tied, and each one's last row at risk.
        self._events = np.flatnonzero(event[self._order])
        _, self._starts, self._tie = np.unique(moments[self._events], return_index=True, return_inverse=True)
        self._last = np.searchsorted(moments, moments[self._events], "right") - 1

    def loss(self, risks: np.ndarray, rows: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each model's negative log partial likelihood, and its gradient in the risks."""
        risks, hazards, events, share, at_risk = self._risk_sets(risks, rows)
        gradient = self._expected(hazards, events, share, at_risk)
        gradient[:, self._events] -= events
        losses = (events * (np.log(at_risk) - risks[:, self._events])).sum(axis=1)
        return losses, gradient.take(self._places, axis=1).T

    def information(self, risks: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Features x features: the loss's second derivative in the coefficients of one model."""
        _, hazards, events, share, at_risk = self._risk_sets(risks[:, None], None)
        values = values[self._order].T
        means = self._sum_at_risk(hazards * values, share) / at_risk
        return (self._expected(hazards, events, share, at_risk) * values) @ values.T - means @ means.T

    def _risk_sets(self, risks: np.ndarray, rows: np.ndarray | None) -> tuple[np.ndarray, ...]:
        """Models x sorted samples: risks and hazards.

        Then models x events: whether the model has the event, Efron's share of the tied ones, and the hazard at risk.
        """
        risks = risks.T.take(self._order, axis=1).astype(float, copy=False)
        risks = np.maximum(risks - risks.max(axis=1, keepdims=True), -500)
        counted = np.ones((1, len(self._order)), bool) if rows is None else rows.T.take(self._order, axis=1)
        hazards, events = np.exp(risks) * counted, counted[:, self._events].astype(float)
        before = np.cumsum(events, axis=1) - events
        share = (before - before[:, self._starts[self._tie]]) / np.maximum(self._sum_tied(events), 1)
        return risks, hazards, events, share, np.where(events > 0, self._sum_at_risk(hazards, share), 1)

    def _expected(self, hazards: np.ndarray, events: np.ndarray, share: np.ndarray, at_risk: np.ndarray) -> np.ndarray:
        """Models x sorted samples: the expected number of events."""
        steps, so_far = events / at_risk, np.zeros(hazards.shape)
        so_far[:, self._last] = self._sum_tied(steps)
        for part in np.hsplit(so_far, self._strata):
            np.cumsum(part[:, ::-1], axis=1, out=part[:, ::-1])
        so_far[:, self._events] -= self._sum_tied(steps * share)
        return hazards * so_far

    def _sum_at_risk(self, amounts: np.ndarray, share: np.ndarray) -> np.ndarray:
        totals = np.hstack([np.cumsum(part, axis=1) for part in np.hsplit(amounts, self._strata)])
        return totals[:, self._last] - share * self._sum_tied(amounts[:, self._events])

    def _sum_tied(self, amounts: np.ndarray) -> np.ndarray:
        """For each event, the sum over the events at its time."""
        return np.add.reduceat(amounts, self._starts, axis=1)[:, self._tie]


def fit_cox(
    values: np.ndarray, time: np.ndarray, event: np.ndarray, penalty: float = 0.0, strata: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients of a few features and their covariance, by Newton's method.

    `values` is samples x features. The loss gains `penalty` / 2 times the squared length of the coefficients.
    """
    likelihood, values = PartialLikelihood(time, event, strata), values - values.mean(axis=0)

    def loss_at(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = likelihood.loss((values @ coefficients)[:, None])
        return loss[0] + penalty * coefficients @ coefficients / 2, values.T @ gradient[:, 0] + penalty * coefficients

    coefficients = np.zeros(values.shape[1])
    for _ in range(_MOST_STEPS):
        loss, gradient = loss_at(coefficients)
        information = likelihood.information(values @ coefficients, values) + penalty * np.eye(len(coefficients))
        covariance = np.linalg.pinv(information, hermitian=True)
        step = covariance @ gradient
        if step @ gradient < 1e-12:
            break
        halved = (step / 2**halvings for halvings in range(_MOST_HALVINGS))
        coefficients = coefficients - next((s for s in halved if loss_at(coefficients - s)[0] <= loss), 0)
    return coefficients, covariance


def weigh_risks(
    risks: np.ndarray, y: np.ndarray, start: float, pull: float, offset: np.ndarray | float = 0.0
) -> np.ndarray:
    """A weight from 0 up for each column of samples x log hazards, held towards `start` with the precision `pull`."""
    likelihood = PartialLikelihood(y[:, 0], y[:, 1])
    unit = 1 / np.sqrt(y[:, 1].sum() * risks.var(axis=0) + pull)  # so that risks of any scale converge alike

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        weights = scaled * unit
        total, gradient = likelihood.loss((offset + risks @ weights)[:, None])
        slope = risks.T @ gradient[:, 0] + pull * (weights - start)
        return total[0] + pull * ((weights - start) ** 2).sum() / 2, slope * unit

    return scipy.optimize.minimize(loss, np.zeros(len(unit)), jac=True, bounds=[(0, None)] * len(unit)).x * unit
