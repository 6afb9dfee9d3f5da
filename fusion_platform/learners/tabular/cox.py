"""The default learner of survival."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from fusion_platform.core.column_blocks import column_blocks
from fusion_platform.core.part import clone
from fusion_platform.core.softmax import softmax
from fusion_platform.evaluation.cox import PartialLikelihood, weigh_risks
from fusion_platform.learners.base import Context, Learner
from fusion_platform.learners.calibration import confidence_of
from fusion_platform.learners.descent import descend
from fusion_platform.learners.scaling import Ranks, RowSpace, Scaling, Unscaled
from fusion_platform.learners.sites.correction import correct_for_sites
from fusion_platform.learners.tabular.designs import Designs
from fusion_platform.learners.terms import Terms, linear_terms

PENALTIES = np.geomspace(100, 0.03, 8)
"""For features scaled so that a typical sample has length 1."""
_LOG_PRIOR = -(np.log(PENALTIES / 2) ** 2) / 2
"""Over the penalties. It steadies the choice where there are few events."""
_TOLERANCE = 1e-7
MOST_CALLS = 5
"""A feature with no more distinct values is a call, and not a measurement."""
MANY_FEATURES = 100
"""With more, features are ranked, and a fit on the best few is tried."""
FOCUS, CLEARLY_BETTER = 30, 4.0
"""The features of a focused fit, and the gain in held-out log likelihood for which it is preferred."""
PRIOR_WEIGHT, PRIOR_PULL = 0.5, 16.0
"""Where the weight of other cohorts' score starts, and the precision with which it is held there."""
CLEAR_SITE_GAIN = 2.5
"""In standard errors. It is more than other outcomes ask: a correction for sites sees only each patient's residual, so
one that is chosen by chance does worse than Cox regression."""
SLOPE_PULL = 4.0
"""The precision with which the log hazard ratio per standard deviation of a site-robust score is held towards 0."""


class _Scaled(NamedTuple):
    """Samples x scaled features. Measurements share one penalty, and calls such as mutations another."""

    values: np.ndarray
    are_calls: np.ndarray

    def of_sort(self, calls: bool | None) -> np.ndarray:
        """A mask of the calls, of the measurements, or for None of both."""
        return np.ones_like(self.are_calls) if calls is None else self.are_calls == calls

    def columns(self, calls: bool | None) -> np.ndarray:
        """Their values. An inner fold that chose none of them gets a column of zeros."""
        mask = self.of_sort(calls)
        return self.values if mask.all() else self.values[:, mask] if mask.any() else 0 * self.values[:, :1]


class _Fit(NamedTuple):
    gain: float
    """In held-out log likelihood, over a model that knows nothing."""
    shares: np.ndarray
    """Of each penalty in the average."""
    weights: np.ndarray
    """Features x 1."""
    out_of_fold: np.ndarray
    space: RowSpace | None = None
    """Of the features of an even fit."""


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
        likelihood, trains = PartialLikelihood(y[:, 0], y[:, 1]), _trains(context, self.folds, self.seed)
        # One matrix serves all the models, unless each chooses its own features.
        reselect = context.reselect
        matrices = [self._rescaled(reselect(np.flatnonzero(train))) for train in trains.T[:-1]] if reselect else []
        matrices.append(_scaled(self.scaling_, values))
        scaled, sorts = matrices[-1].values, [sort for sort in (False, True) if matrices[-1].of_sort(sort).any()]
        fits, self.focused_ = [_even(matrices, sort, likelihood, trains) for sort in sorts], False
        if min(matrix.values.shape[1] for matrix in matrices) > MANY_FEATURES:
            focused = _focused(matrices, likelihood, trains)
            if focused.gain > sum(fit.gain for fit in fits) + CLEARLY_BETTER:
                fits, self.focused_ = [focused], True
        fits[0] = self._for_any_site(fits, matrices[-1], None if self.focused_ else sorts[0], y, context)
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

    @property
    def slopes(self) -> np.ndarray:
        return self.weights_

    def terms(self, values: np.ndarray) -> Terms:
        return linear_terms(self.scaling_.transform(values), self.weights_)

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
        penalty = float(np.exp(self.shares_[0] @ np.log(PENALTIES)))
        return {"penalty": penalty, "focused": self.focused_} | self._site_choices() | transfer

    def _rescaled(self, values: np.ndarray) -> _Scaled:
        """An inner fold's own features, scaled in the same way as the model's."""
        return _scaled(clone(self.scaling_).fit(values), values)

    def _for_any_site(
        self, fits: list[_Fit], scaled: _Scaled, sort: bool | None, y: np.ndarray, context: Context
    ) -> _Fit:
        """The first fit, which is on features of that `sort`, with site-robust weights if those do clearly better."""
        values, reselect = scaled.columns(sort), context.reselect
        if reselect:
            context = replace(context, reselect=lambda rows: self._rescaled(reselect(rows)).columns(sort))
        residuals = -PartialLikelihood(y[:, 0], y[:, 1]).loss(np.zeros((len(y), 1)))[1]
        designs = Designs(values, Unscaled().fit(values), fits[0].space)
        self.site_choice_, robust, held_out = correct_for_sites(
            designs, self.focused_, residuals, context, self.seed, CLEAR_SITE_GAIN
        )
        if robust is None:
            return fits[0]
        slope = weigh_risks(held_out, y, 0, SLOPE_PULL, sum(fit.out_of_fold for fit in fits[1:]))[0]
        weights = np.zeros_like(fits[0].weights)
        weights[scaled.of_sort(sort)] = slope * robust
        return fits[0]._replace(weights=weights, out_of_fold=slope * held_out[:, 0])


def shared_weights(cohorts: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]], seed: int) -> np.ndarray:
    """A `Context.prior`: one ridge fit to several cohorts, each with its own scaling and its own baseline hazard.

    A cohort is its samples x features without gaps, its `y` and its patients. A feature that it lacks is constant.
    """
    values = np.vstack([_scaling(values).transform(values) for values, _, _ in cohorts])
    y, patients = (np.concatenate([cohort[part] for cohort in cohorts]) for part in (1, 2))
    strata = np.repeat(np.arange(len(cohorts)), [len(cohort[1]) for cohort in cohorts])
    trains = _trains(Context(patients, 2 * strata + y[:, 1].astype(int)), 3, seed)
    likelihood = PartialLikelihood(y[:, 0], y[:, 1], strata)
    return _even([_Scaled(values, np.zeros(values.shape[1], bool))], False, likelihood, trains).weights[:, 0]


def _scaled(scaling: Scaling, values: np.ndarray) -> _Scaled:
    scaled = np.hstack([scaling.transform(values, block) for block in column_blocks(values)])
    if not isinstance(scaling, Ranks):
        return _Scaled(scaled, np.zeros(values.shape[1], bool))
    return _Scaled(scaled, np.count_nonzero(np.diff(scaling.knots_, axis=0), axis=0) < MOST_CALLS)


def _scaling(values: np.ndarray) -> Scaling:
    return (Ranks() if values.shape[1] > MANY_FEATURES else Scaling("robust")).fit(values)


def _trains(context: Context, folds: int, seed: int) -> np.ndarray:
    """Samples x models: the rows of each inner fold's training set, and last all rows."""
    rows = np.arange(len(context.patients))
    return np.stack([*(np.isin(rows, train) for train, _ in context.splits(folds, seed)), rows >= 0], axis=1)


def _even(matrices: list[_Scaled], calls: bool, likelihood: PartialLikelihood, trains: np.ndarray) -> _Fit:
    """One penalty on all of the calls, or on all of the measurements."""
    risks = []
    for matrix, its_trains in zip(matrices, np.split(trains, len(matrices), axis=1), strict=True):
        chosen = matrix.columns(calls)
        space = RowSpace(Unscaled().fit(chosen), chosen)
        length = _typical_length(space.coordinates)
        on_axes = _path(space.coordinates / length, likelihood, its_trains) / length
        risks.append(np.tensordot(space.coordinates, on_axes, 1))
    weights = np.zeros((matrix.values.shape[1], len(PENALTIES)))
    weights[matrix.of_sort(calls)] = space.to_features(on_axes[:, -1])  # the last fit is the one on all rows
    return _averaged(np.concatenate(risks, axis=1), weights, likelihood, trains)._replace(space=space)


def _focused(matrices: list[_Scaled], likelihood: PartialLikelihood, trains: np.ndarray) -> _Fit:
    """Each training set picks its features by their score test, and penalises the better ones less."""
    residuals = likelihood.loss(np.zeros(trains.shape), trains)[1].astype(matrices[-1].values.dtype)
    risks, weights = [], np.zeros((matrices[-1].values.shape[1], len(PENALTIES)))
    for residual, train, (scaled, _) in zip(residuals.T, trains.T, cycle(matrices)):
        test = np.abs(residual @ scaled).astype(float)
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
    # Single precision halves the time of the products, and the solver stops well above its noise.
    coordinates, penalties = coordinates.astype(np.float32), np.tile(PENALTIES, trains.shape[1]).astype(np.float32)
    penalties, rows = penalties[:, None], np.repeat(trains.T, len(PENALTIES), axis=0).T
    # On such axes the loss's curvature is nearly diagonal, so dividing it out leaves the solver few steps to take.
    unit = 1 / np.sqrt(likelihood.event_share * (coordinates**2).sum(axis=0) + penalties)

    def loss(scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = scaled * unit
        losses, gradient = likelihood.loss((weights @ coordinates.T).T, rows)
        losses += (penalties * weights**2).sum(axis=1, dtype=float) / 2
        return losses, (gradient.T.astype(np.float32) @ coordinates + penalties * weights) * unit

    found = descend(loss, np.zeros_like(unit), _TOLERANCE) * unit
    return found.T.astype(float).reshape(coordinates.shape[1], -1, len(PENALTIES))
