"""Learners that ask only which of two features is higher within a sample, whatever its units or platform."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from fusion_platform.core.errors import FusionError
from fusion_platform.core.leading_axes import leading_axes
from fusion_platform.core.part import Part
from fusion_platform.core.ranks import mean_ranks
from fusion_platform.evaluation.cox import PartialLikelihood
from fusion_platform.learners.base import Context, Learner
from fusion_platform.learners.tabular.cox import PenalisedCox
from fusion_platform.learners.tabular.logistic import Logistic
from fusion_platform.learners.tabular.ridge import Ridge
from fusion_platform.learners.terms import Terms

MOST_PAIRS = 2000
MOST_FACTORS = 10


class PairOrders(Part):
    """For each pair of columns: 1 if the first is higher, 0 if it is lower, and a half for a tie.

    Where a sample lacks one of the two, it gets the order that its other pairs lead one to expect.
    """

    def __init__(self, pairs: np.ndarray) -> None:
        """`pairs` is 2 x pairs."""
        self.pairs = pairs

    def fit(self, values: np.ndarray) -> Self:
        """Describe how the orders vary together, by probabilistic PCA."""
        orders = _orders(values, self.pairs)
        self.means_ = np.nanmean(orders, axis=0)
        centred = np.nan_to_num(orders - self.means_).astype(np.float64)
        # Far fewer factors than rows, so that no row can be rebuilt from them.
        count = max(1, min(MOST_FACTORS, len(centred) // 10, centred.shape[1] - 1))
        lengths, axes = leading_axes(centred, count)
        self.loadings_ = axes * lengths[:, None] / np.sqrt(len(centred))
        self.noise_ = max(float((centred**2).mean() - (self.loadings_**2).sum(axis=0).mean()), 1e-3)
        return self

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Samples x pairs, without gaps."""
        orders = _orders(values, self.pairs)
        for row in orders:
            if not (known := ~np.isnan(row)).all():
                seen = self.loadings_[:, known]
                # Pairs that share a feature share its noise, so they count only for as many as their features.
                noise = self.noise_ * max(1, known.sum() / max(1, len(np.unique(self.pairs[:, known]))))
                factors = np.linalg.solve(seen @ seen.T + noise * np.eye(len(seen)), seen @ (row - self.means_)[known])
                row[~known] = (self.means_ + factors @ self.loadings_)[~known].clip(0, 1)
        return orders


class Pairs(Learner):
    """The outcome's default learner, on the orders of the pairs that best follow the label. It takes gaps.

    The pairs are among the `features` whose ranks within a sample rise or fall most with the label.
    """

    within_sample = True
    learner_type: ClassVar[Any] = Logistic

    def __init__(
        self,
        features: Annotated[int, Field(ge=2, le=500)] = 100,
        folds: Annotated[int, Field(ge=2)] = 5,
        seed: int = 0,
    ) -> None:
        self.features = features
        self.folds = folds
        self.seed = seed

    def fit(self, values: np.ndarray, y: np.ndarray, context: Context) -> Self:
        if values.shape[1] < 2:
            raise FusionError("the learner pairs needs at least two features")
        ranks = _ranks(values)

        def chosen_on(rows: np.ndarray) -> PairOrders:
            targets = self._targets(y[rows])
            rising = _correlations(ranks[rows], targets)
            columns = _in_turn(np.vstack([rising, -rising]), self.features)  # a good pair has one of each
            return PairOrders(_best_pairs(values[rows], columns, targets)).fit(values[rows])

        self.orders_ = chosen_on(np.arange(len(y)))
        inner = replace(context, reselect=lambda rows: chosen_on(rows).transform(values), prior=None)
        self._wrap(self.learner_type(self.folds, self.seed).fit(self.orders_.transform(values), y, inner))
        halves = np.tile(np.asarray(self.learner_.importances_), 2) / 2
        self.importances_ = np.bincount(self.orders_.pairs.ravel(), halves, values.shape[1])
        return self

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.learner_.predict(self.orders_.transform(values))

    @property
    def slopes(self) -> np.ndarray:
        """A feature's rise puts it above the others in its pairs."""
        halves = np.asarray(self.learner_.slopes) / 2
        slopes = np.zeros((len(np.asarray(self.importances_)), halves.shape[1]))
        np.add.at(slopes, self.orders_.pairs.ravel(), np.vstack([halves, -halves]))
        return slopes

    def terms(self, values: np.ndarray) -> Terms | None:
        return self.terms_of_orders(self.orders_.transform(values))

    def terms_of_orders(self, orders: np.ndarray) -> Terms | None:
        """Each pair's term is shared equally by its two features."""
        terms = self.learner_.terms(orders)
        halves = terms and terms._replace(parts=np.tile(terms.parts, 2) / 2)
        return halves and halves.placed(self.orders_.pairs.ravel(), len(np.asarray(self.importances_)))

    def narrow(self) -> np.ndarray:
        """Returns the columns that its pairs use. From now on it takes just those."""
        columns, places = np.unique(self.orders_.pairs, return_inverse=True)
        self.orders_.pairs = places.reshape(self.orders_.pairs.shape)
        self.importances_ = np.asarray(self.importances_)[columns]
        return columns

    def in_words(self, features: int) -> str:
        return (
            f"{self.learner_type().in_words(0)}, where each feature was which of two measurements is higher within a "
            f"sample before any normalisation, for up to {MOST_PAIRS} pairs among the "
            f"{min(features, self.features)} measurements whose ranks went most with the label in training"
        )

    def choices(self) -> dict[str, Any]:
        return {"pairs": self.orders_.pairs.shape[1]} | self.learner_.choices()

    def _targets(self, y: np.ndarray) -> np.ndarray:
        """Samples x columns: numbers that a useful feature follows."""
        return (y[:, None] == np.unique(y)).astype(float)


class RiskPairs(Pairs):
    learner_type = PenalisedCox

    def _targets(self, y: np.ndarray) -> np.ndarray:
        return PartialLikelihood(y[:, 0], y[:, 1]).loss(np.zeros((len(y), 1)))[1]


class AmountPairs(Pairs):
    learner_type = Ridge

    def _targets(self, y: np.ndarray) -> np.ndarray:
        return y[:, None]


def _orders(values: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    first, second = values[:, pairs[0]], values[:, pairs[1]]
    orders = (first > second) + np.float32(0.5) * (first == second)
    return np.where(np.isnan(first) | np.isnan(second), np.float32("nan"), orders)


def _ranks(values: np.ndarray) -> np.ndarray:
    """Each value's place within its sample, from 0 to 1. Gaps stay."""
    ranks = np.full(values.shape, np.nan, np.float32)
    for row, given in zip(ranks, values, strict=True):
        known = ~np.isnan(given)
        row[known] = (mean_ranks(given[known]) - 0.5) / known.sum()
    return ranks


def _correlations(values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Targets x columns. A gap counts as its column's mean."""
    gaps = np.isnan(values)
    centred = np.where(gaps, 0, values)
    centred -= centred.sum(axis=0) / (~gaps).sum(axis=0).clip(1)
    centred[gaps] = 0
    departures = (targets - targets.mean(axis=0)) / (targets.std(axis=0) + 1e-30)
    lengths = np.sqrt(np.einsum("ij,ij->j", centred, centred) * len(values))
    return departures.T.astype(np.float32) @ centred / (lengths + 1e-3)


def _in_turn(merits: np.ndarray, count: int) -> np.ndarray:
    """The best columns by each row of `merits` in turn, so that no class takes them all."""
    lists = np.argsort(-merits, axis=1, kind="stable")[:, :count].T.ravel()
    return lists[np.sort(np.unique(lists, return_index=True)[1])][:count]


def _best_pairs(values: np.ndarray, columns: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """2 x pairs, of those columns."""
    pairs = columns[np.stack(np.triu_indices(len(columns), 1))]
    orders = _orders(values, pairs)
    varies = np.fmax.reduce(orders) > np.fmin.reduce(orders)
    usable = varies if varies.any() else ~np.isnan(orders).all(axis=0)
    if not usable.any():
        raise FusionError("no training sample has two of the features that the learner pairs chose")
    return pairs[:, usable][:, _in_turn(np.abs(_correlations(orders[:, usable], targets)), MOST_PAIRS)]
