"""The default learner of survival."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field
from scipy.optimize import minimize

from fusion_platform.evaluation.cox import PartialLikelihood
from fusion_platform.learners.base import Context, Learner
from fusion_platform.learners.scaling import RowSpace, Scaling

PENALTIES = np.geomspace(30, 0.01, 8)
"""For features scaled so that a typical sample has length 1."""


class PenalisedCox(Learner):
    """Ridge Cox regression, whose penalty is chosen on inner folds."""

    def __init__(self, folds: Annotated[int, Field(ge=2)] = 5, seed: int = 0) -> None:
        self.folds = folds
        self.seed = seed

    def fit(self, values: np.ndarray, y: np.ndarray, context: Context) -> Self:
        self.scaling_ = Scaling("robust").fit(values)
        space, length = RowSpace(self.scaling_, values), np.sqrt(values.shape[1])
        coordinates, likelihood = space.coordinates / length, PartialLikelihood(y[:, 0], y[:, 1])
        trains = [np.isin(np.arange(len(y)), train) for train, _ in context.splits(self.folds, self.seed)]
        rows = np.repeat(np.stack([*trains, np.ones(len(y), bool)], axis=1), len(PENALTIES), axis=1)
        weights = ridge_cox(coordinates, likelihood, y[:, 1].mean(), np.tile(PENALTIES, len(trains) + 1), rows)
        risks = coordinates @ weights
        held_out = (likelihood.loss(risks)[0] - likelihood.loss(risks, rows)[0]).reshape(-1, len(PENALTIES)).sum(axis=0)
        best = int(held_out.argmin())
        self.penalty_ = PENALTIES[best]
        self.weights_ = space.to_features(weights[:, [best - len(PENALTIES)]] / length)
        self.importances_ = np.abs(self.weights_[:, 0]) / (np.abs(self.weights_).sum() or 1)
        return self

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.scaling_.project(values, self.weights_)

    def choices(self) -> dict[str, Any]:
        return {"penalty": float(self.penalty_)}


def ridge_cox(
    coordinates: np.ndarray, likelihood: PartialLikelihood, event_share: float, penalties: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Coordinates x models: a fit for each penalty, on its column of `rows`. The coordinates are principal axes."""
    # On such axes the loss's curvature is nearly diagonal, so dividing it out leaves the solver few steps to take.
    unit = 1 / np.sqrt(event_share * (coordinates**2).sum(axis=0)[:, None] + penalties)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(unit.shape) * unit
        losses, gradient = likelihood.loss(coordinates @ weights, rows)
        total = losses.sum() + (penalties * weights**2).sum() / 2
        return total, ((coordinates.T @ gradient + penalties * weights) * unit).ravel()

    found = minimize(loss, np.zeros(unit.size), jac=True, method="L-BFGS-B", options={"ftol": 1e-7, "maxcor": 5})
    return found.x.reshape(unit.shape) * unit
