"""Classifiers with nothing to tune, on standardised features."""

from typing import TYPE_CHECKING, Self

import numpy as np
import scipy
from pydantic import PositiveFloat, PositiveInt

from fusion_platform.core.errors import FusionError
from fusion_platform.core.softmax import softmax
from fusion_platform.learners.base import Context, Learner
from fusion_platform.learners.scaling import Scaling
from fusion_platform.learners.terms import Terms, against_the_rest, linear_terms, probed_terms
from fusion_platform.omics.anova import ClassMeans

if TYPE_CHECKING:
    from sklearn.linear_model import LogisticRegression

RIDGE = 0.01
"""Added to each standardised feature's variance within the classes, so that the covariance has an inverse."""
MOST_LDA_FEATURES = 5000


class Discriminant(Learner):
    """Bayes' rule for Gaussian classes with one covariance. Subclasses say what form that takes."""

    def fit(self, values: np.ndarray, y: np.ndarray, context: Context) -> Self:
        self.classes_, y = np.unique(y, return_inverse=True)
        self.scaling_ = Scaling().fit(values)
        scaled = self.scaling_.transform(values).astype(np.float64)
        classes = ClassMeans.of(scaled, y)
        self.root_ = self._covariance_root(scaled - classes.means[y], classes)
        self.centres_ = self._whiten(classes.means)
        self.log_priors_ = np.log(classes.sizes / len(y))
        self.importances_ = np.ptp(self._weights(), axis=0)
        return self

    def predict(self, values: np.ndarray) -> np.ndarray:
        evidence = self._whiten(self.scaling_.transform(values)) @ self.centres_.T - (self.centres_**2).sum(axis=1) / 2
        return softmax(evidence + self.log_priors_, axis=1)

    @property
    def slopes(self) -> np.ndarray:
        return against_the_rest(self._weights().T)

    def terms(self, values: np.ndarray) -> Terms:
        intercept = self.log_priors_ - (self.centres_**2).sum(axis=1) / 2
        return linear_terms(self.scaling_.transform(values), self.slopes, intercept)

    def proba_by_size(self, values: np.ndarray) -> np.ndarray:
        """Sizes x samples x classes: what it would say if fitted on only the first 1, 2, ... features.

        A triangular root whitens each feature by those before it alone, so one fit holds all the smaller ones.
        """
        whitened, centres = self._whiten(self.scaling_.transform(values)).T[:, :, None], self.centres_.T[:, None]
        return softmax(np.cumsum(whitened * centres - centres**2 / 2, axis=0) + self.log_priors_, axis=2)

    def _covariance_root(self, residuals: np.ndarray, classes: ClassMeans) -> np.ndarray:
        """The Cholesky factor, or only its diagonal."""
        raise NotImplementedError

    def _whiten(self, scaled: np.ndarray) -> np.ndarray:
        return (
            scaled / self.root_
            if self.root_.ndim == 1
            else scipy.linalg.solve_triangular(self.root_, scaled.T, lower=True).T
        )

    def _weights(self) -> np.ndarray:
        """Classes x scaled features."""
        if self.root_.ndim == 1:
            return self.centres_ / self.root_
        return scipy.linalg.solve_triangular(self.root_, self.centres_.T, lower=True, trans="T").T


class NearestCentroid(Discriminant):
    """Every feature counts alike, and so does every class."""

    def fit(self, values: np.ndarray, y: np.ndarray, context: Context) -> Self:
        super().fit(values, y, context).log_priors_.fill(0)
        return self

    def _covariance_root(self, residuals: np.ndarray, classes: ClassMeans) -> np.ndarray:
        return np.ones(residuals.shape[1])


class DiagonalLda(Discriminant):
    """Features are taken as independent within a class."""

    def _covariance_root(self, residuals: np.ndarray, classes: ClassMeans) -> np.ndarray:
        return np.sqrt(classes.variances + RIDGE)


class Lda(Discriminant):
    """Linear discriminant analysis."""

    def _covariance_root(self, residuals: np.ndarray, classes: ClassMeans) -> np.ndarray:
        if (features := residuals.shape[1]) > MOST_LDA_FEATURES:
            raise FusionError(f"lda takes up to {MOST_LDA_FEATURES} features, not {features}. Add a `selection`.")
        covariance = residuals.T @ residuals / max(classes.degrees_of_freedom, 1)
        return np.linalg.cholesky(covariance + RIDGE * np.eye(features))


class Knn(Learner):
    """The classes' shares among the nearest training samples."""

    keeps_training_rows = True

    def __init__(self, neighbors: PositiveInt = 5) -> None:
        self.neighbors = neighbors

    def fit(self, values: np.ndarray, y: np.ndarray, context: Context) -> Self:
        self.classes_, self.y_ = np.unique(y, return_inverse=True)
        self.scaling_ = Scaling().fit(values)
        self.rows_ = self.scaling_.transform(values)
        return self

    def predict(self, values: np.ndarray) -> np.ndarray:
        from sklearn.metrics.pairwise import euclidean_distances

        return self.vote(euclidean_distances(self.scaling_.transform(values), self.rows_, squared=True))

    def terms(self, values: np.ndarray) -> Terms | None:
        return probed_terms(self.predict, values, self.scaling_.centre_)

    def vote(self, distances: np.ndarray) -> np.ndarray:
        """Samples as near as the last neighbour all vote, so that the order of the training rows does not matter."""
        last = min(self.neighbors, len(self.y_)) - 1
        near = distances <= np.partition(distances, last, axis=1)[:, [last]]
        votes = near @ np.eye(len(self.classes_))[self.y_]
        return votes / votes.sum(axis=1, keepdims=True)


class FixedLogistic(Learner):
    """L2 logistic regression with a given penalty."""

    def __init__(self, cost: PositiveFloat = 1.0) -> None:
        self.cost = cost

    def fit(self, values: np.ndarray, y: np.ndarray, context: Context) -> Self:
        self.scaling_ = Scaling().fit(values)
        self.model_ = self.regression().fit(self.scaling_.transform(values).astype(np.float64), y)
        self.classes_, self.importances_ = self.model_.classes_, np.abs(self.model_.coef_).max(axis=0)
        return self

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.model_.predict_proba(self.scaling_.transform(values).astype(np.float64))

    @property
    def slopes(self) -> np.ndarray:
        return against_the_rest(self._of_every_class(self.model_.coef_).T)

    def terms(self, values: np.ndarray) -> Terms:
        return linear_terms(self.scaling_.transform(values), self.slopes, self._of_every_class(self.model_.intercept_))

    def _of_every_class(self, fitted: np.ndarray) -> np.ndarray:
        """With two classes, scikit-learn keeps the second's only."""
        return np.concatenate([0 * fitted, fitted]) if len(self.classes_) == 2 else fitted

    def regression(self) -> "LogisticRegression":
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression(C=self.cost, solver="newton-cholesky")
