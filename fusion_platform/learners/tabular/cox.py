"""The default learner of survival."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field
from scipy.optimize import minimize

from fusion_platform.evaluation.cox import PartialLikelihood, weigh_risks
from fusion_platform.learners.base import Context, Learner
from fusion_platform.learners.scaling import Ranks, RowSpace, Scaling, Unscaled

PENALTIES = np.geomspace(100, 0.03, 8)
"""For features scaled so that a typical sample has length 1."""
MANY_FEATURES = 100
"""With more, features are ranked, and a fit on the best few is tried."""
FOCUS, CLEARLY_BETTER = 30, 4.0
"""The features of a focused fit, and the gain in held-out log likelihood for which it is preferred."""
PRIOR_WEIGHT, PRIOR_PULL = 0.5, 16.0
"""Where the weight of other cohorts' score starts, and the precision with which it is held there."""


class _Fit(NamedTuple):
    loss: float
    penalty: float
    weights: np.ndarray
    """Features x 1."""
    out_of_fold: np.ndarray


class PenalisedCox(Learner):
    """Ridge Cox regression. Inner folds choose the penalty, by the cross-validated partial likelihood.

    An even penalty drowns a signal that lies in a few of many features. There the inner folds may choose a focused
    fit, on the features that go most with survival in training.
    """

    takes_prior = True

    def __init__(self, folds: Annotated[int, Field(ge=2)] = 5, seed: int = 0) -> None:
        self.folds = folds
        self.seed = seed

    def fit(self, values: np.ndarray, y: np.ndarray, context: Context) -> Self:
        self.scaling_ = _scaling(values)
        likelihood, trains = PartialLikelihood(y[:, 0], y[:, 1]), _trains(context, self.folds, self.seed)
        best, self.focused_ = _even(RowSpace(self.scaling_, values), likelihood, trains), False
        if values.shape[1] > MANY_FEATURES:
            focused = _focused(self.scaling_, values, likelihood, trains)
            if focused.loss < best.loss - CLEARLY_BETTER:
                best, self.focused_ = focused, True
        self.penalty_, self.weights_, self.prior_weight_ = best.penalty, best.weights, None
        if context.prior is not None:
            prior = self.scaling_.project(values, context.prior[:, None])
            self.prior_weight_ = float(weigh_risks(prior, y, PRIOR_WEIGHT, PRIOR_PULL, best.out_of_fold)[0])
            self.weights_ = self.weights_ + self.prior_weight_ * context.prior[:, None]
        self.importances_ = np.abs(self.weights_[:, 0]) / (np.abs(self.weights_).sum() or 1)
        return self

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.scaling_.project(values, self.weights_)

    def in_words(self, features: int) -> str:
        if features <= MANY_FEATURES:
            return "ridge Cox regression on winsorised, scaled features, penalised on inner folds"
        return (
            "ridge Cox regression on each feature's rank among the training samples, penalised on inner folds, which "
            f"could also choose a fit on the {FOCUS} features that went most with survival in training"
        )

    def choices(self) -> dict[str, Any]:
        transfer = {} if self.prior_weight_ is None else {"weight of other cohorts": self.prior_weight_}
        return {"penalty": self.penalty_, "focused": self.focused_} | transfer


def shared_weights(cohorts: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]], seed: int) -> np.ndarray:
    """A `Context.prior`: one ridge fit to several cohorts, each with its own scaling and its own baseline hazard.

    A cohort is its samples x features without gaps, its `y` and its patients. A feature that it lacks is constant.
    """
    values = np.vstack([_scaling(values).transform(values) for values, _, _ in cohorts])
    y, patients = (np.concatenate([cohort[part] for cohort in cohorts]) for part in (1, 2))
    strata = np.repeat(np.arange(len(cohorts)), [len(cohort[1]) for cohort in cohorts])
    trains = _trains(Context(patients, 2 * strata + y[:, 1].astype(int)), 3, seed)
    space = RowSpace(Unscaled().fit(values), values)
    return _even(space, PartialLikelihood(y[:, 0], y[:, 1], strata), trains).weights[:, 0]


def _scaling(values: np.ndarray) -> Scaling:
    return (Ranks() if values.shape[1] > MANY_FEATURES else Scaling("robust")).fit(values)


def _trains(context: Context, folds: int, seed: int) -> np.ndarray:
    """Samples x models: the rows of each inner fold's training set, and last all rows."""
    rows = np.arange(len(context.patients))
    return np.stack([*(np.isin(rows, train) for train, _ in context.splits(folds, seed)), rows >= 0], axis=1)


def _even(space: RowSpace, likelihood: PartialLikelihood, trains: np.ndarray) -> _Fit:
    coordinates = space.coordinates / (length := _typical_length(space.coordinates))
    weights = _path(coordinates, likelihood, trains)
    best = _best(np.tensordot(coordinates, weights, 1), weights[:, -1], likelihood, trains)
    return best._replace(weights=space.to_features(best.weights / length))


def _focused(scaling: Scaling, values: np.ndarray, likelihood: PartialLikelihood, trains: np.ndarray) -> _Fit:
    """Each training set picks its features by their score test, and penalises the better ones less."""
    tests = np.abs(scaling.combine(values, likelihood.loss(np.zeros(trains.shape), trains)[1])).astype(float)
    risks, weights = [], np.zeros((values.shape[1], len(PENALTIES)))
    for test, train in zip(tests.T, trains.T, strict=True):
        order = np.argsort(-test, kind="stable")
        columns, shares = order[:FOCUS], test[order[:FOCUS]] - test[order[FOCUS]]
        scaled = scaling.transform(values, columns) * shares
        axes = np.linalg.eigh(scaled.T @ scaled)[1] / _typical_length(scaled)
        on_chosen = axes @ _path(scaled @ axes, likelihood, train[:, None])[:, 0]
        risks.append(scaled @ on_chosen)
    weights[columns] = shares[:, None] * on_chosen  # the last fit is the one on all rows
    return _best(np.stack(risks, axis=1), weights, likelihood, trains)


def _typical_length(coordinates: np.ndarray) -> float:
    return float(np.sqrt((coordinates**2).sum() / len(coordinates))) or 1.0


def _best(risks: np.ndarray, weights: np.ndarray, likelihood: PartialLikelihood, trains: np.ndarray) -> _Fit:
    """`risks` is samples x models x penalties, and `weights` the last model's.

    A fold's held-out loss is what its patients add to the loss of its training set (Verweij and van Houwelingen).
    """
    flat, rows = risks.reshape(len(risks), -1), np.repeat(trains, len(PENALTIES), axis=1)
    losses = (likelihood.loss(flat)[0] - likelihood.loss(flat, rows)[0]).reshape(risks.shape[1:]).sum(axis=0)
    best = int(losses.argmin())
    return _Fit(losses[best], float(PENALTIES[best]), weights[:, [best]], (risks[:, :, best] * ~trains).sum(axis=1))


def _path(coordinates: np.ndarray, likelihood: PartialLikelihood, trains: np.ndarray) -> np.ndarray:
    """Coordinates x models x penalties, all solved at once. The coordinates are on principal axes."""
    penalties, rows = np.tile(PENALTIES, trains.shape[1]), np.repeat(trains, len(PENALTIES), axis=1)
    # On such axes the loss's curvature is nearly diagonal, so dividing it out leaves the solver few steps to take.
    unit = 1 / np.sqrt(likelihood.event_share * (coordinates**2).sum(axis=0)[:, None] + penalties)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(unit.shape) * unit
        losses, gradient = likelihood.loss(coordinates @ weights, rows)
        total = losses.sum() + (penalties * weights**2).sum() / 2
        return total, ((coordinates.T @ gradient + penalties * weights) * unit).ravel()

    found = minimize(loss, np.zeros(unit.size), jac=True, method="L-BFGS-B", options={"ftol": 1e-7, "maxcor": 5})
    return (found.x.reshape(unit.shape) * unit).reshape(len(unit), -1, len(PENALTIES))
