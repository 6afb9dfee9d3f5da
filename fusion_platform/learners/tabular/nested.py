"""Chooses how many features to use, and which classifier, by nested cross-validation."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import Field, PositiveInt

from fusion_platform.core.part import build
from fusion_platform.learners.base import Context, Learner
from fusion_platform.learners.scaling import Scaling
from fusion_platform.learners.selection.rankings import SELECTIONS
from fusion_platform.learners.tabular.simple import DiagonalLda, Discriminant, FixedLogistic, Knn, Lda, NearestCentroid
from fusion_platform.learners.tabular.svm import Svm, natural_gamma
from fusion_platform.learners.terms import Terms
from fusion_platform.learners.tuning import mean_auc, scorable_splits

Classifier = Literal["nearest-centroid", "diagonal-lda", "lda", "knn", "logistic", "svm"]
Sizes = PositiveInt | Annotated[tuple[PositiveInt, ...], Field(min_length=1)]


class NestedChoice(Learner):
    """Every inner fold ranks the features afresh. The best mean AUC wins; among equals, the fewest features.

    `sizes` is a list, or the largest of 1, 2, 3, ...
    """

    def __init__(
        self,
        sizes: Sizes = 100,
        classifiers: Annotated[tuple[Classifier, ...], Field(min_length=1)] = get_args(Classifier),
        ranking: Literal["mrmr", "mrmr-f", "f-test"] = "mrmr",
        folds: Annotated[int, Field(ge=2)] = 5,
        seed: int = 0,
    ) -> None:
        self.sizes = sizes
        self.classifiers = classifiers
        self.ranking = ranking
        self.folds = folds
        self.seed = seed

    def fit(self, values: np.ndarray, y: np.ndarray, context: Context) -> Self:
        asked = range(1, self.sizes + 1) if isinstance(self.sizes, int) else self.sizes
        sizes = sorted({min(size, values.shape[1]) for size in asked})

        def best_features(rows: np.ndarray, size: int) -> np.ndarray:
            offered = context.chosen_on(rows, values)
            return offered[:, self._rank(offered[rows], y[rows], size)].astype(np.float64)

        splits = scorable_splits(context, self.folds, self.seed)
        self.aucs_ = np.zeros((len(sizes), len(self.classifiers)))
        for train, test in splits:
            ranked = best_features(train, sizes[-1])
            for index, name in enumerate(self.classifiers):
                scores = _scores_by_size(self._make(name), ranked[train], y[train], ranked[test], sizes)
                self.aucs_[:, index] += mean_auc(scores, y[test], np.unique(y)) / len(splits)
        size, classifier = np.unravel_index(np.argmax(self.aucs_.round(9)), self.aucs_.shape)

        self.classifier_ = self.classifiers[classifier]
        self.columns_ = self._rank(values, y, sizes[size])
        narrowed = replace(context, reselect=partial(best_features, size=sizes[size]))
        self._wrap(self._make(self.classifier_).fit(values[:, self.columns_].astype(np.float64), y, narrowed))
        if self.learner_.importances_ is not None:
            self.importances_ = np.zeros(values.shape[1])
            self.importances_[self.columns_] = self.learner_.importances_
        return self

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.learner_.predict(values[:, self.columns_].astype(np.float64))

    @property
    def slopes(self) -> np.ndarray | None:
        """Of the chosen columns, which once it is narrowed are all."""
        return self.learner_.slopes

    def terms(self, values: np.ndarray) -> Terms | None:
        terms = self.learner_.terms(values[:, self.columns_].astype(np.float64))
        return terms and terms.placed(self.columns_, values.shape[1])

    def narrow(self) -> np.ndarray:
        """Give up the chosen columns. From now on it takes only those, so a new sample needs no others."""
        columns, self.columns_ = self.columns_, np.arange(len(self.columns_))
        if self.importances_ is not None:
            self.importances_ = self.importances_[columns]
        return columns

    def choices(self) -> dict[str, Any]:
        return {"classifier": self.classifier_, "features": len(self.columns_)}

    def _rank(self, values: np.ndarray, y: np.ndarray, size: int) -> np.ndarray:
        return build(SELECTIONS, self.ranking, {}, "ranking").rank(values, y, size)

    def _make(self, name: Classifier) -> Any:
        return {
            "nearest-centroid": NearestCentroid(),
            "diagonal-lda": DiagonalLda(),
            "lda": Lda(),
            "knn": Knn(),
            "logistic": FixedLogistic(),
            "svm": Svm(costs=(1.0,), gammas="scale", scaling="standard", seed=self.seed),
        }[name]


def _scores_by_size(learner: Any, train: np.ndarray, y: np.ndarray, test: np.ndarray, sizes: Sequence[int]) -> Any:
    """Sizes x held-out samples x classes, from the first features of each size, sharing work between the sizes."""
    import sklearn
    from sklearn.svm import SVC

    if isinstance(learner, Discriminant):
        return learner.fit(train, y, Context(y, y)).proba_by_size(test)[np.subtract(sizes, 1)]
    scaling = Scaling().fit(train)
    train, test = scaling.transform(train), scaling.transform(test)
    if isinstance(learner, Knn):
        learner.fit(train, y, Context(y, y))
        return np.stack([learner.vote(distances) for distances in _distances_by_size(test, train, sizes)])
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        if isinstance(learner, FixedLogistic):
            return np.stack([learner.regression().fit(train[:, :n], y).predict_proba(test[:, :n]) for n in sizes])
        margins = []
        for distances in _distances_by_size(np.concatenate([train, test]), train, sizes):
            kernel = np.exp(-natural_gamma(distances[: len(y)]) * distances)
            machine = SVC(C=learner.costs[0], kernel="precomputed").fit(kernel[: len(y)], y)
            margin = machine.decision_function(kernel[len(y) :])
            margins.append(margin if margin.ndim == 2 else np.c_[-margin, margin])
        return np.stack(margins)


def _distances_by_size(rows: np.ndarray, others: np.ndarray, sizes: Sequence[int]) -> Iterator[np.ndarray]:
    """Squared distances, in one array that grows by a feature at a time."""
    distances = np.zeros((len(rows), len(others)))
    for column in range(sizes[-1]):
        distances += np.subtract.outer(rows[:, column], others[:, column]) ** 2
        if column + 1 in sizes:
            yield distances
