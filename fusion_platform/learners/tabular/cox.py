"""The default learner of survival."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field
from scipy.optimize import minimize
from scipy.special import softmax

from fusion_platform.core.column_blocks import column_blocks
from fusion_platform.evaluation.cox import PartialLikelihood, weigh_risks
from fusion_platform.learners.base import Context, Learner
from fusion_platform.learners.calibration import confidence_of
from fusion_platform.learners.scaling import Ranks, RowSpace, Scaling, Unscaled

PENALTIES = np.geomspace(100, 0.03, 8)
"""For features scaled so that a typical sample has length 1."""
_LOG_PRIOR = -(np.log(PENALTIES / 2) ** 2) / 2
"""Over the penalties. It steadies the choice where there are few events."""
MOST_CALLS = 5
"""A feature with no more distinct values is a call, and not a measurement."""
MANY_FEATURES = 100
"""With more, features are ranked, and a fit on the best few is tried."""
FOCUS, CLEARLY_BETTER = 30, 4.0
"""The features of a focused fit, and the gain in held-out log likelihood for which it is preferred."""
PRIOR_WEIGHT, PRIOR_PULL = 0.5, 16.0
"""Where the weight of other cohorts' score starts, and the precision with which it is held there."""


class _Fit(NamedTuple):
    gain: float
    """In held-out log likelihood, over a model that knows nothing."""
    shares: np.ndarray
    """Of each penalty in the average."""
    weights: np.ndarray
    """Features x 1."""
    out_of_fold: np.ndarray


class PenalisedCox(Learner):
    """Ridge Cox regression. Its penalties are averaged, each by its cross-validated partial likelihood.

    An even penalty drowns a signal that lies in a few of many features. There the inner folds may choose a focused
    fit, on the features that go most with survival in training.
    """

    takes_prior = True

    def __init__(self, folds: Annotated[int, Field(ge=2)] = 5, seed: int = 0) -> None:
        self.folds = folds
        self.seed = seed

    def fit(self, values: np.ndarray, y: np.ndarray, context: Context) -> Self:
        self.scaling_ = _scaling(values)
        scaled = np.hstack([self.scaling_.transform(values, block) for block in column_blocks(values)])
        likelihood, trains = PartialLikelihood(y[:, 0], y[:, 1]), _trains(context, self.folds, self.seed)
        fits, self.focused_ = [_even(scaled, columns, likelihood, trains) for columns in self._sorts()], False
        if values.shape[1] > MANY_FEATURES:
            focused = _focused(scaled, likelihood, trains)
            if focused.gain > sum(fit.gain for fit in fits) + CLEARLY_BETTER:
                fits, self.focused_ = [focused], True
        self.shares_ = np.stack([fit.shares for fit in fits])
        self.weights_, self.prior_weight_ = np.sum([fit.weights for fit in fits], axis=0), None
        own = np.sum([fit.out_of_fold for fit in fits], axis=0)
        if context.prior is not None:
            prior = context.prior[:, None]
            self.prior_weight_ = float(weigh_risks(scaled @ prior, y, PRIOR_WEIGHT, PRIOR_PULL, own)[0])
            self.weights_ = self.weights_ + self.prior_weight_ * prior
            own = own + self.prior_weight_ * (scaled @ context.prior)
        self.confidence_ = confidence_of(own[:, None])
        self.importances_ = np.abs(self.weights_[:, 0]) / (np.abs(self.weights_).sum() or 1)
        return self

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.scaling_.project(values, self.weights_)

    def in_words(self, features: int) -> str:
        if features <= MANY_FEATURES:
            return "ridge Cox regression on winsorised, scaled features, penalised on inner folds"
        return (
            "ridge Cox regression on each feature's rank among the training samples, with one penalty for measurements "
            "and one for calls such as mutations, both set on inner folds, which could also choose a fit on the "
            f"{FOCUS} features that went most with survival in training"
        )

    def choices(self) -> dict[str, Any]:
        transfer = {} if self.prior_weight_ is None else {"weight of other cohorts": self.prior_weight_}
        return {"penalty": float(np.exp(self.shares_[0] @ np.log(PENALTIES))), "focused": self.focused_} | transfer

    def _sorts(self) -> list[np.ndarray]:
        """Masks of the columns that share a penalty: measurements, and calls such as mutations or copy numbers."""
        if not isinstance(self.scaling_, Ranks):
            return [np.ones(len(self.scaling_.centre_), bool)]
        are_calls = np.count_nonzero(np.diff(self.scaling_.knots_, axis=0), axis=0) < MOST_CALLS
        return [columns for columns in (~are_calls, are_calls) if columns.any()]


def shared_weights(cohorts: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]], seed: int) -> np.ndarray:
    """A `Context.prior`: one ridge fit to several cohorts, each with its own scaling and its own baseline hazard.

    A cohort is its samples x features without gaps, its `y` and its patients. A feature that it lacks is constant.
    """
    values = np.vstack([_scaling(values).transform(values) for values, _, _ in cohorts])
    y, patients = (np.concatenate([cohort[part] for cohort in cohorts]) for part in (1, 2))
    strata = np.repeat(np.arange(len(cohorts)), [len(cohort[1]) for cohort in cohorts])
    trains = _trains(Context(patients, 2 * strata + y[:, 1].astype(int)), 3, seed)
    return _even(values, np.ones(values.shape[1], bool), PartialLikelihood(y[:, 0], y[:, 1], strata), trains).weights[
        :, 0
    ]


def _scaling(values: np.ndarray) -> Scaling:
    return (Ranks() if values.shape[1] > MANY_FEATURES else Scaling("robust")).fit(values)


def _trains(context: Context, folds: int, seed: int) -> np.ndarray:
    """Samples x models: the rows of each inner fold's training set, and last all rows."""
    rows = np.arange(len(context.patients))
    return np.stack([*(np.isin(rows, train) for train, _ in context.splits(folds, seed)), rows >= 0], axis=1)


def _even(scaled: np.ndarray, columns: np.ndarray, likelihood: PartialLikelihood, trains: np.ndarray) -> _Fit:
    """One penalty on all of the `columns`, which is a mask."""
    chosen = scaled if columns.all() else scaled[:, columns]
    space = RowSpace(Unscaled().fit(chosen), chosen)
    length = _typical_length(space.coordinates)
    on_axes = _path(space.coordinates / length, likelihood, trains) / length
    weights = np.zeros((len(columns), len(PENALTIES)))
    weights[columns] = space.to_features(on_axes[:, -1])
    return _averaged(np.tensordot(space.coordinates, on_axes, 1), weights, likelihood, trains)


def _focused(scaled: np.ndarray, likelihood: PartialLikelihood, trains: np.ndarray) -> _Fit:
    """Each training set picks its features by their score test, and penalises the better ones less."""
    residuals = likelihood.loss(np.zeros(trains.shape), trains)[1].astype(scaled.dtype)
    risks, weights = [], np.zeros((scaled.shape[1], len(PENALTIES)))
    for test, train in zip(np.abs(residuals.T @ scaled).astype(float), trains.T, strict=True):
        order = np.argsort(-test, kind="stable")
        columns, shares = order[:FOCUS], test[order[:FOCUS]] - test[order[FOCUS]]
        chosen = scaled[:, columns] * shares
        axes = np.linalg.eigh(chosen.T @ chosen)[1] / _typical_length(chosen)
        on_chosen = axes @ _path(chosen @ axes, likelihood, train[:, None])[:, 0]
        risks.append(chosen @ on_chosen)
    weights[columns] = shares[:, None] * on_chosen  # the last fit is the one on all rows
    return _averaged(np.stack(risks, axis=1), weights, likelihood, trains)


def _typical_length(coordinates: np.ndarray) -> float:
    return float(np.sqrt((coordinates**2).sum() / len(coordinates))) or 1.0


def _averaged(risks: np.ndarray, weights: np.ndarray, likelihood: PartialLikelihood, trains: np.ndarray) -> _Fit:
    """`risks` is samples x models x penalties, and `weights` the last model's, as features x penalties."""

    def held_out(risks: np.ndarray) -> np.ndarray:
        """What each fold's patients add to the loss of its training set (Verweij and van Houwelingen), summed."""
        flat, rows = risks.reshape(len(risks), -1), np.repeat(trains, risks.shape[2], axis=1)
        return (likelihood.loss(flat)[0] - likelihood.loss(flat, rows)[0]).reshape(risks.shape[1:]).sum(axis=0)

    gains = held_out(np.zeros((*trains.shape, 1))) - held_out(risks)
    shares = softmax(gains / 2 + _LOG_PRIOR)  # halved, since the folds share their patients
    return _Fit(gains.max(), shares, weights @ shares[:, None], (risks @ shares * ~trains).sum(axis=1))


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
