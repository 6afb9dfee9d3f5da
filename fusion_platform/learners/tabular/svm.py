"""The support vector machine with a Gaussian kernel."""

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import scipy
from pydantic import Field, PositiveFloat

from fusion_platform.learners.base import Context, Learner
from fusion_platform.learners.calibration import confidence_of
from fusion_platform.learners.scaling import Scaling, ScalingKind
from fusion_platform.learners.terms import Terms, probed_terms

if TYPE_CHECKING:
    from sklearn.svm import SVC

GRID = (2.0**-7, 2.0**-5, 2.0**-2, 2.0, 2.0**4, 2.0**7)
Grid = Annotated[tuple[PositiveFloat, ...], Field(min_length=1)]


class _InnerFold(NamedTuple):
    train: np.ndarray
    test: np.ndarray
    among: np.ndarray
    """Squared distances, training rows x training rows."""
    across: np.ndarray
    """Squared distances, test rows x training rows."""


class Svm(Learner):
    """Inner folds choose the cost and gamma by accuracy. Probabilities are pairwise sigmoids, coupled.

    `gammas="scale"` is one over the features' total variance. By default it joins `GRID` where there are so many
    features that all of `GRID` is too large.
    """

    keeps_training_rows = True

    def __init__(
        self,
        costs: Grid = GRID,
        gammas: Grid | Literal["scale"] | None = None,
        scaling: ScalingKind = "range",
        folds: Annotated[int, Field(ge=2)] = 5,
        seed: int = 0,
    ) -> None:
        self.costs = costs
        self.gammas = gammas
        self.scaling = scaling
        self.folds = folds
        self.seed = seed

    def fit(self, values: np.ndarray, y: np.ndarray, context: Context) -> Self:
        import sklearn

        self.classes_, y = np.unique(y, return_inverse=True)
        self.scaling_ = Scaling(self.scaling).fit(values)
        scaled = self.scaling_.transform(values)
        distances = _distances(scaled)
        folds = []
        for train, test in context.splits(self.folds, self.seed):
            own = context.reselect(train) if context.reselect else None
            seen = distances if own is None else _distances(Scaling(self.scaling).fit(own).transform(own))
            folds.append(_InnerFold(train, test, seen[np.ix_(train, train)], seen[np.ix_(test, train)]))
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            gammas = self._gammas(distances)
            self.cost_, self.gamma_ = _search(folds, y, self.costs, gammas, natural_gamma(distances))
            kernel = np.exp(-self.gamma_ * distances)
            pairs = [self._fit_pair(kernel, y, folds, pair) for pair in combinations(range(y.max() + 1), 2)]
        weights, self.intercepts_, unseen = (np.array(part).T for part in zip(*pairs, strict=True))
        self.confidence_ = confidence_of(self._coupled(unseen))
        support = weights.any(axis=1) | (np.arange(len(y)) == 0)  # never none
        self.vectors_, self.weights_ = scaled[support], weights[support]
        return self

    def predict(self, values: np.ndarray) -> np.ndarray:
        from sklearn.metrics.pairwise import euclidean_distances

        distances = euclidean_distances(self.scaling_.transform(values), self.vectors_, squared=True)
        return self._coupled(np.exp(-self.gamma_ * distances.astype(np.float64)) @ self.weights_ + self.intercepts_)

    def terms(self, values: np.ndarray) -> Terms | None:
        return probed_terms(self.predict, values, self.scaling_.centre_)

    def choices(self) -> dict[str, Any]:
        return {"cost": self.cost_, "gamma": self.gamma_}

    def _gammas(self, distances: np.ndarray) -> Sequence[float]:
        scale = natural_gamma(distances)
        if self.gammas is None:
            return GRID if scale >= GRID[0] else (scale, *GRID)
        return (scale,) if self.gammas == "scale" else self.gammas

    def _coupled(self, log_odds: np.ndarray) -> np.ndarray:
        """Samples x classes, from samples x pairs of classes."""
        return couple(np.clip(scipy.special.expit(log_odds), 1e-7, 1 - 1e-7), len(self.classes_))

    def _fit_pair(
        self, kernel: np.ndarray, y: np.ndarray, folds: list[_InnerFold], pair: tuple[int, int]
    ) -> tuple[np.ndarray, float, np.ndarray]:
        """The log odds of the pair's first class: as a weight per sample and an intercept, and each sample's unseen."""
        in_pair, first = np.isin(y, pair), y == pair[0]
        rows = np.flatnonzero(in_pair)
        machine = _machine(self.cost_).fit(kernel[np.ix_(rows, rows)], first[rows])
        # A row keeps its in-sample margin only where holding it out would leave its class empty.
        margins = machine.decision_function(kernel[:, rows])
        for train, test, among, across in folds:
            used = in_pair[train]
            inner = _machine(self.cost_).fit(np.exp(-self.gamma_ * among[np.ix_(used, used)]), first[train[used]])
            margins[test] = inner.decision_function(np.exp(-self.gamma_ * across[:, used]))
        slope, intercept = _sigmoid(margins[rows], first[rows])
        weights = np.zeros(len(y))
        weights[rows[machine.support_]] = slope * machine.dual_coef_[0]
        return weights, slope * machine.intercept_[0] + intercept, slope * margins + intercept


def natural_gamma(distances: np.ndarray) -> float:
    """One over the features' total variance, which is half the mean squared distance between samples."""
    return float(2 / (distances.mean() or 1))


def couple(pairwise: np.ndarray, classes: int) -> np.ndarray:
    """Class probabilities that best agree with each pair's: the second method of Wu, Lin and Weng (2004)."""
    first, second = np.triu_indices(classes, 1)
    wins = np.zeros((len(pairwise), classes, classes))
    wins[:, first, second], wins[:, second, first] = pairwise, 1 - pairwise
    # Minimise the sum of (wins[j, i] p[i] - wins[i, j] p[j])^2; the last row and column make p sum to 1.
    system = np.ones((len(pairwise), classes + 1, classes + 1))
    system[:, :-1, :-1] = np.eye(classes) * (wins**2).sum(axis=1)[:, None] - wins * wins.transpose(0, 2, 1)
    system[:, -1, -1] = 0
    return np.clip(np.linalg.solve(system, np.eye(classes + 1)[-1])[:, :-1], 0, 1)


def _distances(scaled: np.ndarray) -> np.ndarray:
    from sklearn.metrics.pairwise import euclidean_distances

    return euclidean_distances(scaled, squared=True).astype(np.float64)


def _machine(cost: float) -> "SVC":
    from sklearn.svm import SVC

    return SVC(C=cost, kernel="precomputed")


def _search(
    folds: list[_InnerFold], y: np.ndarray, costs: Sequence[float], gammas: Sequence[float], likely_gamma: float
) -> tuple[float, float]:
    """The pair with the best mean accuracy; among equals the lowest cost, then the lowest gamma.

    The result is a full grid search's, but a pair is dropped once its errors exceed the best pair's total.
    """
    if not folds or len(costs) * len(gammas) == 1:
        return costs[len(costs) // 2], gammas[len(gammas) // 2]
    best = (np.inf, 0.0, 0.0)
    # Likely winners go first, so that the rest are dropped early.
    for gamma in sorted(gammas, key=lambda gamma: abs(np.log(gamma / likely_gamma))):
        errors = dict.fromkeys(costs, 0.0)
        for train, test, among, across in folds:
            if not errors:
                break
            kernel, held_out = np.exp(-gamma * among), np.exp(-gamma * across)
            for cost in errors:
                errors[cost] += np.mean(_machine(cost).fit(kernel, y[train]).predict(held_out) != y[test])
            errors = {cost: error for cost, error in errors.items() if round(error, 9) <= best[0]}
        best = min([best, *((round(error, 9), cost, gamma) for cost, error in errors.items())])
    return best[1:]


def _sigmoid(margins: np.ndarray, first: np.ndarray) -> tuple[float, float]:
    """Platt's fit, whose targets stop short of 0 and 1 so that separable classes give a finite slope."""
    from sklearn.linear_model import LogisticRegression

    targets = np.where(first, (first.sum() + 1) / (first.sum() + 2), 1 / ((~first).sum() + 2))
    spread = margins.std() or 1
    model = LogisticRegression(C=1e6, tol=1e-8, max_iter=1000)
    model.fit(np.tile(margins / spread, 2)[:, None], np.repeat([1, 0], len(first)), np.r_[targets, 1 - targets])
    return float(model.coef_[0, 0] / spread), float(model.intercept_[0])
