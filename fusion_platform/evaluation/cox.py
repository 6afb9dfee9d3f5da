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
        self._event = event[self._order, None].astype(float)
        numbers, time = numbers[self._order], time[self._order]
        self._strata = np.flatnonzero(np.diff(numbers)) + 1
        is_first = np.r_[True, (np.diff(time) != 0) | (np.diff(numbers) != 0)]
        self._starts, self._tie = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        self._first, self._last = self._starts[self._tie], np.r_[self._starts[1:], len(time)][self._tie] - 1

    def loss(self, risks: np.ndarray, rows: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each model's negative log partial likelihood, and its gradient in the risks."""
        risks, hazards, events, share, at_risk = self._risk_sets(risks, rows)
        gradient = np.empty_like(risks)
        gradient[self._order] = self._expected(hazards, events, share, at_risk) - events
        return (events * (np.log(at_risk) - risks)).sum(axis=0), gradient

    def information(self, risks: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Features x features: the loss's second derivative in the coefficients of one model."""
        _, hazards, events, share, at_risk = self._risk_sets(risks[:, None], None)
        values = values[self._order]
        means = events * self._sum_at_risk(hazards * values, events, share) / at_risk
        return values.T @ (self._expected(hazards, events, share, at_risk) * values) - means.T @ means

    def _risk_sets(self, risks: np.ndarray, rows: np.ndarray | None) -> tuple[np.ndarray, ...]:
        """In sorted order: risks, hazards, events, Efron's share of the tied events, and the hazard at risk."""
        risks = np.maximum(risks[self._order] - risks.max(axis=0), -500)
        counted = 1.0 if rows is None else rows[self._order]
        hazards, events = np.exp(risks) * counted, self._event * counted
        before = np.cumsum(events, axis=0) - events
        share = (before - before[self._first]) / np.maximum(self._sum_tied(events), 1)
        return risks, hazards, events, share, np.where(events > 0, self._sum_at_risk(hazards, events, share), 1)

    def _expected(self, hazards: np.ndarray, events: np.ndarray, share: np.ndarray, at_risk: np.ndarray) -> np.ndarray:
        """Each sample's expected number of events."""
        steps = events / at_risk
        so_far = np.vstack([np.cumsum(part[::-1], axis=0)[::-1] for part in np.split(steps, self._strata)])
        return hazards * (so_far[self._first] - events * self._sum_tied(steps * share))

    def _sum_at_risk(self, amounts: np.ndarray, events: np.ndarray, share: np.ndarray) -> np.ndarray:
        totals = np.vstack([np.cumsum(part, axis=0) for part in np.split(amounts, self._strata)])
        return totals[self._last] - share * self._sum_tied(amounts * events)

    def _sum_tied(self, amounts: np.ndarray) -> np.ndarray:
        return np.add.reduceat(amounts, self._starts)[self._tie]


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
