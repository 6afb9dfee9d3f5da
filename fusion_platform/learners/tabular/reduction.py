"""Reduces many features to a few before a learner sees them."""

import warnings
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PositiveInt

from fusion_platform.core.part import Part, clone
from fusion_platform.learners.base import Context, Learner
from fusion_platform.learners.scaling import RowSpace, Scaling
from fusion_platform.learners.tabular.forest import Forest, Share
from fusion_platform.learners.tabular.nested import Sizes
from fusion_platform.learners.terms import Terms, probed_terms


class Projection(Part):
    """Linear components of the standardised features. `components` is a number, or a list to choose from."""

    def __init__(self, components: Sizes = (2, 5, 10, 20), folds: Annotated[int, Field(ge=2)] = 5) -> None:
        self.components = components
        self.folds = folds

    @property
    def sizes(self) -> list[int]:
        return sorted(set(np.atleast_1d(self.components).tolist()))

    def fit(self, values: np.ndarray, y: np.ndarray, context: Context) -> Self:
        self.scaling_ = Scaling().fit(values)
        space = RowSpace(self.scaling_, values)
        count = min(self.sizes[-1], len(values) - 1, space.coordinates.shape[1])
        self.weights_ = space.to_features(self._directions(space.coordinates, y, count)).astype(np.float32)
        return self

    def transform(self, values: np.ndarray) -> np.ndarray:
        return self.scaling_.project(values, self.weights_)

    def importances(self, of_outputs: np.ndarray) -> np.ndarray:
        """Each component's importance, shared among the features by their squared weights."""
        squares = self.weights_**2
        return squares @ (of_outputs / np.maximum(squares.sum(axis=0), 1e-30))

    def slopes(self, learner: Any) -> np.ndarray:
        return self.weights_ @ (learner.slopes / learner.scaling_.spread_[:, None])

    def terms(self, values: np.ndarray, learner: Any) -> Terms | None:
        """Each component's term, measured from 0, is shared among the features by what each adds to the component."""
        components = self.transform(values)
        origin = np.zeros(components.shape[1])
        if learner.slopes is None:
            terms = probed_terms(learner.predict, components, origin)
        else:
            terms, at_origin = learner.terms(components), learner.terms(origin[None]).parts[0]
            terms = terms._replace(parts=terms.parts - at_origin, start=terms.start + at_origin.sum(axis=1))
        if terms is None:
            return None
        per_unit = terms.parts / np.where(components == 0, 1, components)[:, None]
        return terms._replace(parts=per_unit @ self.weights_.T * self.scaling_.transform(values)[:, None])

    def _directions(self, coordinates: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
        raise NotImplementedError


class Pca(Projection):
    def _directions(self, coordinates: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
        from sklearn.decomposition import PCA

        return PCA(count, svd_solver="full").fit(coordinates).components_.T


class Pls(Projection):
    """Partial least squares, against an indicator of each class."""

    def _directions(self, coordinates: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
        from sklearn.cross_decomposition import PLSRegression

        with warnings.catch_warnings():
            # With more features than samples, a few components explain the classes fully; the rest are then zero.
            warnings.filterwarnings("ignore", "y residual is constant")
            return PLSRegression(count, scale=False).fit(coordinates, y[:, None] == np.unique(y)).x_rotations_


class ImportanceFilter(Part):
    """The features to which a first forest gives at least the mean importance."""

    def __init__(self, trees: PositiveInt = 200, max_features: Share | None = None, seed: int = 0) -> None:
        self.trees = trees
        self.max_features = max_features
        self.seed = seed

    def fit(self, values: np.ndarray, y: np.ndarray, context: Context) -> Self:
        forest = Forest(self.trees, self.max_features or "sqrt", seed=self.seed).fit(values, y, context)
        self.kept_ = forest.importances_ >= forest.importances_.mean() * (1 - 1e-9)
        return self

    def transform(self, values: np.ndarray) -> np.ndarray:
        return values[:, self.kept_]

    def importances(self, of_outputs: np.ndarray) -> np.ndarray:
        importances = np.zeros(len(self.kept_))
        importances[self.kept_] = of_outputs
        return importances

    def slopes(self, learner: Any) -> np.ndarray:
        return np.column_stack([self.importances(column) for column in learner.slopes.T])

    def terms(self, values: np.ndarray, learner: Any) -> Terms | None:
        terms = learner.terms(self.transform(values))
        return terms and terms.placed(np.flatnonzero(self.kept_), len(self.kept_))


class Reduced(Learner):
    """A learner after a reduction. Inner folds, each with its own reduction, choose the number of components."""

    def __init__(self, reduction: Any, learner: Any, seed: int = 0) -> None:
        self.reduction = reduction
        self.learner = learner
        self.seed = seed

    def fit(self, values: np.ndarray, y: np.ndarray, context: Context) -> Self:
        reduction = clone(self.reduction)
        if isinstance(reduction, Projection) and len(reduction.sizes) > 1:
            reduction.set_params(components=self._best_size(values, y, context))
        self.reduction_ = reduction.fit(values, y, context)
        reduced = self.reduction_.transform(values)
        self.width_ = reduced.shape[1]

        def reduce_again(rows: np.ndarray) -> np.ndarray:
            chosen = context.chosen_on(rows, values)
            return clone(reduction).fit(chosen[rows], y[rows], context.of(rows)).transform(chosen)

        saw_labels = context.reselect or not isinstance(reduction, Pca)
        self._wrap(clone(self.learner).fit(reduced, y, replace(context, reselect=reduce_again if saw_labels else None)))
        if self.learner_.importances_ is not None:
            self.importances_ = self.reduction_.importances(self.learner_.importances_)
        return self

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.learner_.predict(self.reduction_.transform(values))

    @property
    def slopes(self) -> np.ndarray | None:
        return None if self.learner_.slopes is None else self.reduction_.slopes(self.learner_)

    def terms(self, values: np.ndarray) -> Terms | None:
        return self.reduction_.terms(values, self.learner_)

    def choices(self) -> dict[str, Any]:
        return {"reduced to": self.width_} | self.learner_.choices()

    def _best_size(self, values: np.ndarray, y: np.ndarray, context: Context) -> int:
        """By Brier score, which unlike AUC means something for a held-out side of two or three samples."""
        sizes = self.reduction.sizes
        losses = np.zeros(len(sizes))
        for train, test in context.splits(self.reduction.folds, self.seed):
            chosen = context.chosen_on(train, values)
            reduced = clone(self.reduction).fit(chosen[train], y[train], context.of(train)).transform(chosen)
            for index, size in enumerate(sizes):
                model = clone(self.learner).fit(reduced[train, :size], y[train], context.of(train))
                truth = y[test, None] == model.classes_
                losses[index] += ((model.predict(reduced[test, :size]) - truth) ** 2).sum()
        return sizes[np.argmin(losses)]
