"""The default learner."""

from collections.abc import Iterator
from itertools import cycle
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from fusion_platform.core.softmax import softmax
from fusion_platform.learners.base import Context, Learner
from fusion_platform.learners.calibration import confidence_of
from fusion_platform.learners.descent import descend
from fusion_platform.learners.scaling import PivotedRowSpace, RowSpace, Scaling
from fusion_platform.learners.sites.correction import correct_for_sites
from fusion_platform.learners.tabular.designs import Designs
from fusion_platform.learners.terms import Terms, against_the_rest, linear_terms

STRENGTHS = np.logspace(-1, 3.5, 10)
"""Values of C, for features scaled so that a typical sample has length 1."""
SHARPNESS = np.geomspace(1 / 16, 8, 29)
"""Factors on the evidence, of which calibration takes one."""
MISLABELLED = 0.02
"""The share of labels taken to be drawn at random. Without it one wrong label has unbounded pull on the fit."""
_PATIENCE, _TOLERANCE = 3, 3e-6
MANY_SAMPLES = 2000
"""From here on, finding the principal axes takes longer than the solver's steps that they save."""
FOCUS = 100
"""The features that a focused fit leans on."""


class Logistic(Learner):
    """L2 logistic regression on winsorised, standardised features.

    Inner folds choose the penalty together with a temperature, by log loss, so the probabilities are calibrated.
    Where features outnumber samples, an even penalty drowns a signal that lies in a few of them. There the inner folds
    may also choose a focused fit, whose penalty is lighter the better a feature separates the classes.
    """

    def __init__(self, folds: Annotated[int, Field(ge=2)] = 5, seed: int = 0) -> None:
        self.folds = folds
        self.seed = seed

    def fit(self, values: np.ndarray, y: np.ndarray, context: Context) -> Self:
        self.classes_, y = np.unique(y, return_inverse=True)
        tests = [test for _, test in context.splits(self.folds, self.seed)]
        trains = np.ones((len(tests) + 1, len(y)))  # the last model is fitted on all rows
        for train, test in zip(trains, tests, strict=False):
            train[test] = 0
        # One matrix serves all the models, unless each chooses its own features.
        matrices = [context.reselect(np.flatnonzero(train)) for train in trains[:-1]] if context.reselect else []
        matrices.append(values)
        scalings = [Scaling("robust").fit(matrix) for matrix in matrices]
        self.scaling_ = scalings[-1]

        axes = PivotedRowSpace if MANY_SAMPLES <= len(values) < values.shape[1] else RowSpace
        spaces = [axes(scaling, matrix) for scaling, matrix in zip(scalings, matrices, strict=True)]
        length = np.sqrt(values.shape[1])
        best = _best_on_path(_stacked([space.coordinates / length for space in spaces]), y, trains)
        self.weights_ = spaces[-1].to_features(best.weights[: spaces[-1].coordinates.shape[1]] / length)
        self.focused_ = False
        if tests and min(matrix.shape[1] for matrix in matrices) > max(len(values), FOCUS):
            focused, columns = _best_focused(scalings, matrices, y, trains)
            if focused.loss < best.loss:
                best, self.weights_, self.focused_ = focused, np.zeros_like(self.weights_), True
                self.weights_[columns] = focused.weights[: len(columns)]
        self.strength_ = best.strength

        designs, indicators = Designs(values, self.scaling_, spaces[-1]), np.eye(len(self.classes_))[y]
        indicators = indicators[:, 1:] if len(self.classes_) == 2 else indicators  # one column says it all
        self.site_choice_, weights, held_out = correct_for_sites(designs, self.focused_, indicators, context, self.seed)
        if weights is not None:  # calibrated on scores from other sites, since new samples may come from one
            best = _best_on_path(held_out[None], y, trains)
            self.weights_ = weights @ best.weights
        self.intercept_, self.confidence_ = best.intercept, best.confidence
        lengths = np.linalg.norm(self.weights_, axis=1)
        self.importances_ = lengths / (lengths.sum() or 1)
        return self

    def predict(self, values: np.ndarray) -> np.ndarray:
        return _with_noise(softmax(self.scaling_.project(values, self.weights_) + self.intercept_, axis=1))

    @property
    def slopes(self) -> np.ndarray:
        return against_the_rest(self.weights_)

    def terms(self, values: np.ndarray) -> Terms:
        terms = linear_terms(self.scaling_.transform(values), self.slopes, self.intercept_)
        log_odds, classes = terms.totals, len(self.classes_)
        answers = _with_noise(softmax(log_odds * (classes - 1) / classes, axis=1))
        return terms._replace(limit=against_the_rest(np.log(answers)) - log_odds)

    def in_words(self, features: int) -> str:
        focused = (
            "; where features outnumbered training samples, inner folds chose by log loss between that fit and one on "
            f"the {FOCUS} features that best separated the classes in training, penalised less the better they did so"
        )
        plain = "L2 logistic regression on winsorised, scaled features, penalised and calibrated on inner folds"
        return plain + focused * (features > FOCUS)

    def choices(self) -> dict[str, Any]:
        return {"strength": float(self.strength_), "focused": self.focused_} | self._site_choices()


class _Fit(NamedTuple):
    loss: float
    strength: float
    weights: np.ndarray
    intercept: np.ndarray
    confidence: np.ndarray | None


def _stacked(matrices: list[np.ndarray]) -> np.ndarray:
    """Matrices x rows x columns, the narrower ones filled with zeros."""
    width = max(matrix.shape[1] for matrix in matrices)
    return np.stack([np.pad(matrix, ((0, 0), (0, width - matrix.shape[1]))) for matrix in matrices])


def _best_focused(
    scalings: list[Scaling], matrices: list[np.ndarray], y: np.ndarray, trains: np.ndarray
) -> tuple[_Fit, np.ndarray]:
    """The best focused fit, and the columns of the last matrix that its weights belong to."""
    coordinates, shares = [], []
    for scaling, matrix, its_trains in zip(scalings, matrices, np.split(trains, len(matrices)), strict=True):
        of_all = _focus(scaling, matrix, y, its_trains)
        columns = np.flatnonzero(of_all.any(axis=0))
        coordinates.append(scaling.transform(matrix, columns))
        shares.append(of_all[:, columns])
    return _best_on_path(_stacked(coordinates), y, trains, np.concatenate(_stacked(shares))), columns


def _focus(scaling: Scaling, values: np.ndarray, y: np.ndarray, trains: np.ndarray) -> np.ndarray:
    """Models x features: shares of the prior variance, by the variance between classes in each model's own rows."""
    members = trains[:, None] * np.eye(y.max() + 1)[:, y]
    sizes = members.sum(axis=2, keepdims=True)
    contrasts = (members - trains[:, None] * sizes / sizes.sum(axis=1, keepdims=True)) / np.sqrt(sizes.clip(1))
    between = (scaling.combine(values, contrasts.reshape(-1, len(y)).T).T ** 2).reshape(*members.shape[:2], -1).sum(1)
    excess = (between - np.partition(between, -FOCUS - 1)[:, [-FOCUS - 1]]).clip(0)
    return excess / excess.sum(axis=1, keepdims=True).clip(1e-12)


def _best_on_path(coordinates: np.ndarray, y: np.ndarray, trains: np.ndarray, shares: np.ndarray | float = 1) -> _Fit:
    """The last model, at the strength and sharpness that do best on the rows that the others leave out.

    `coordinates` is matrices x samples x columns: one matrix for all the models, or one for each.
    """
    designs, counts = np.dstack([coordinates, np.ones(coordinates.shape[:2])]), np.bincount(y)
    log_prior = np.log(counts / len(y))
    if len(trains) == 1:
        middle = STRENGTHS[len(STRENGTHS) // 2]
        [fitted] = next(solve_path(designs, y, trains, np.array([middle])))
        return _Fit(np.inf, middle, fitted[:-1], fitted[-1], None)

    # Platt's softened targets: a few samples that happen to separate are no ground for certainty.
    tests = [np.flatnonzero(train == 0) for train in trains[:-1]]
    unseen = [design[test] for design, test in zip(cycle(designs), tests)]
    held_out = y[np.concatenate(tests)]
    targets = (1 + np.eye(len(counts))[held_out] * counts) / (counts[held_out, None] + len(counts))
    tried = []
    for strength, fits in zip(STRENGTHS, solve_path(designs, y, trains, STRENGTHS, shares), strict=True):
        evidence = np.vstack([rows @ fit for rows, fit in zip(unseen, fits, strict=False)]) - log_prior
        logits = SHARPNESS[:, None, None].astype(np.float32) * np.array(evidence.T, np.float32, order="C")
        answers = _with_noise(softmax(log_prior[:, None].astype(np.float32) + logits, axis=1))
        losses = -np.log(answers).reshape(len(SHARPNESS), -1) @ targets.T.ravel()
        sharpness, fitted = SHARPNESS[losses.argmin()], fits[-1]
        weights, intercept = sharpness * fitted[:-1], log_prior + sharpness * (fitted[-1] - log_prior)
        confidence = confidence_of(answers[losses.argmin()].T.astype(float))
        tried.append(_Fit(losses.min(), float(strength), weights, intercept, confidence))
        best = int(np.argmin([fit.loss for fit in tried]))
        if len(tried) - best > _PATIENCE:
            break
    return tried[best]


def solve_path(
    designs: np.ndarray, y: np.ndarray, trains: np.ndarray, strengths: np.ndarray, shares: np.ndarray | float = 1
) -> Iterator[np.ndarray]:
    """For each strength, models x columns x classes: a multinomial model per row of the 0/1 matrix `trains`.

    `designs` is matrices x samples x columns: one matrix for all the models, or one for each.
    `shares` scales the strength by model and column, and a share of 0 leaves the column out.
    The last column is not penalised. Solving the models together, on columns rescaled by their curvature, is
    over ten times faster than a scikit-learn fit for each; that matters, with some sixty such searches per modality.
    """
    # Single precision halves the time, and the solver stops well above its noise.
    designs, trains = designs.astype(np.float32), trains.astype(np.float32)
    truth = np.eye(y.max() + 1, dtype=np.float32)[:, y]
    # The classes' weights add up to 0 at the minimum, so there is one contrast fewer to solve for than classes.
    contrasts = np.linalg.eigh(np.eye(len(truth), dtype=np.float32) - 1 / len(truth))[1][:, 1:]
    matrices, _, width = designs.shape
    weights = before = np.zeros((len(trains), len(truth) - 1, width), np.float32)
    curvature = 0.1 * np.einsum("mij,mij->mj", designs, designs)[:, None]

    def loss(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        trial = flat.reshape(weights.shape) * step
        evidence = (trial.reshape(matrices, -1, width) @ designs.mT).reshape(len(trains), -1, len(y))
        clean = softmax(contrasts @ evidence, axis=1)
        right = (1 - MISLABELLED) * (clean * truth).sum(axis=1)
        likelihood = right + MISLABELLED / len(truth)
        residuals = contrasts.T @ (clean - truth) * (trains * right / likelihood)[:, None]
        gradient = (residuals.reshape(matrices, -1, len(y)) @ designs).reshape(trial.shape) + penalty * trial
        value = (penalty * trial**2).sum(axis=(1, 2), dtype=float) / 2
        return value - (np.log(likelihood) * trains).sum(axis=1, dtype=float), (gradient * step).reshape(flat.shape)

    for strength in strengths:
        penalty = np.zeros((len(trains), 1, width), np.float32)
        penalty[:, 0, :-1] = 1 / np.maximum(strength * shares, 1e-30)
        step = 1 / np.sqrt(curvature + penalty)
        # The path is smooth, so the search starts where its last stretch points.
        start = (2 * weights - before if before.any() else weights) / step
        found = descend(loss, start.reshape(len(trains), -1), _TOLERANCE)
        before, weights = weights, found.reshape(start.shape) * step
        yield (contrasts @ weights).mT.astype(float)


def _with_noise(probabilities: np.ndarray) -> np.ndarray:
    """Classes are on axis 1, which is the fast one to reduce when it is short."""
    return (1 - MISLABELLED) * probabilities + MISLABELLED / probabilities.shape[1]
