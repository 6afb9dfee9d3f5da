"""Reduces many features to a few before a learner sees them."""

import warnings
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PositiveInt
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA

from fusion_platform.core.part import Part
from fusion_platform.evaluation.splits import inner_splits
from fusion_platform.learners.calibration import Reselect, fit_on_selected
from fusion_platform.learners.scaling import RowSpace, Scaling
from fusion_platform.learners.tabular.forest import Forest, Share
from fusion_platform.learners.tabular.nested import Sizes


class Projection(Part):
    """Linear components of the standardised features. `components` is a number, or a list to choose from."""

    def __init__(self, components: Sizes = (2, 5, 10, 20), folds: Annotated[int, Field(ge=2)] = 5) -> None:
        self.components = components
        self.folds = folds

    @property
    def sizes(self) -> list[int]:
        return sorted(set(np.atleast_1d(self.components).tolist()))

    def fit(self, values: np.ndarray, y: np.ndarray, patients: np.ndarray) -> Self:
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

    def _directions(self, coordinates: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
        raise NotImplementedError


class Pca(Projection):
    def _directions(self, coordinates: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
        return PCA(count, svd_solver="full").fit(coordinates).components_.T


class Pls(Projection):
    """Partial least squares, against an indicator of each class."""

    def _directions(self, coordinates: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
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

    def fit(self, values: np.ndarray, y: np.ndarray, patients: np.ndarray) -> Self:
        forest = Forest(self.trees, self.max_features or "sqrt", seed=self.seed).fit(values, y, patients)
        self.kept_ = forest.importances_ >= forest.importances_.mean() * (1 - 1e-9)
        return self

    def transform(self, values: np.ndarray) -> np.ndarray:
        return values[:, self.kept_]

    def importances(self, of_outputs: np.ndarray) -> np.ndarray:
        importances = np.zeros(len(self.kept_))
        importances[self.kept_] = of_outputs
        return importances


class Reduced(Part):
    """A learner after a reduction. Inner folds, each with its own reduction, choose the number of components."""

    def __init__(self, reduction: Any, learner: Any, seed: int = 0) -> None:
        self.reduction = reduction
        self.learner = learner
        self.seed = seed

    def fit(self, values: np.ndarray, y: np.ndarray, patients: np.ndarray, reselect: Reselect | None = None) -> Self:
        reduction = clone(self.reduction)
        if isinstance(reduction, Projection) and len(reduction.sizes) > 1:
            reduction.set_params(components=self._best_size(values, y, patients, reselect))
        self.reduction_ = reduction.fit(values, y, patients)
        reduced = self.reduction_.transform(values)
        self.width_ = reduced.shape[1]

        def reduce_again(rows: np.ndarray) -> np.ndarray:
            chosen = reselect(rows) if reselect else values
            return clone(reduction).fit(chosen[rows], y[rows], patients[rows]).transform(chosen)

        saw_labels = reselect or not isinstance(reduction, Pca)
        self.learner_ = fit_on_selected(clone(self.learner), reduced, y, patients, reduce_again if saw_labels else None)
        self.classes_, self.keeps_training_rows = self.learner_.classes_, self.learner_.keeps_training_rows
        if hasattr(self.learner_, "importances_"):
            self.importances_ = self.reduction_.importances(self.learner_.importances_)
        return self

    def predict_proba(self, values: np.ndarray) -> np.ndarray:
        return self.learner_.predict_proba(self.reduction_.transform(values))

    def choices(self) -> dict[str, Any]:
        return {"reduced to": self.width_} | self.learner_.choices()

    def _best_size(self, values: np.ndarray, y: np.ndarray, patients: np.ndarray, reselect: Reselect | None) -> int:
        """By Brier score, which unlike AUC means something for a held-out side of two or three samples."""
        sizes = self.reduction.sizes
        losses = np.zeros(len(sizes))
        for train, test in inner_splits(y, patients, self.reduction.folds, self.seed):
            chosen = reselect(train) if reselect else values
            reduced = clone(self.reduction).fit(chosen[train], y[train], patients[train]).transform(chosen)
            for index, size in enumerate(sizes):
                model = clone(self.learner).fit(reduced[train, :size], y[train], patients[train])
                truth = y[test, None] == model.classes_
                losses[index] += ((model.predict_proba(reduced[test, :size]) - truth) ** 2).sum()
        return sizes[np.argmin(losses)]
