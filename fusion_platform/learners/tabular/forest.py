"""Ensembles of trees."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from fusion_platform.core.part import clone
from fusion_platform.learners.base import Context, Learner
from fusion_platform.learners.terms import Terms, against_the_rest
from fusion_platform.learners.tuning import Space, tune

if TYPE_CHECKING:
    from sklearn.ensemble import RandomForestClassifier

Share = Annotated[float, Field(gt=0, le=1)]
_PATHS_AT_ONCE = 200_000


class Forest(Learner):
    """A random forest, which takes missing values. With `trials`, Optuna chooses its leaf size, depth and features.

    The trees are kept as a few flat arrays, which are stored and loaded far faster than hundreds of objects.
    """

    importances_: np.ndarray

    def __init__(
        self,
        trees: PositiveInt = 200,
        max_features: Literal["sqrt"] | Share = "sqrt",
        min_samples_leaf: PositiveInt = 1,
        max_depth: PositiveInt | None = None,
        balanced: bool = False,
        trials: NonNegativeInt = 0,
        folds: Annotated[int, Field(ge=2)] = 3,
        seed: int = 0,
    ) -> None:
        self.trees = trees
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.max_depth = max_depth
        self.balanced = balanced
        self.trials = trials
        self.folds = folds
        self.seed = seed

    def fit(self, values: np.ndarray, y: np.ndarray, context: Context) -> Self:
        from sklearn.ensemble import RandomForestClassifier

        self.settings_ = {name: getattr(self, name) for name in ("max_features", "min_samples_leaf", "max_depth")}
        if self.trials:
            untuned, space = clone(self).set_params(trials=0), search_space(*values.shape)
            self.settings_ |= tune(untuned, space, values, y, context, self.trials, self.folds, self.seed)
        weights = "balanced" if self.balanced else None
        forest = RandomForestClassifier(self.trees, class_weight=weights, random_state=self.seed, **self.settings_)
        if values.shape[1] > len(values):  # a split reads a column, which across wide rows misses the cache every time
            values = np.asfortranarray(values, dtype=np.float32)
        trees = [estimator.tree_ for estimator in forest.fit(values, y).estimators_]
        self.classes_ = forest.classes_
        self.importances_ = _mean_importances(forest)
        self.roots_ = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        self.children_ = np.concatenate(
            [np.c_[t.children_left, t.children_right] + root for t, root in zip(trees, self.roots_, strict=True)]
        ).astype(np.int32)
        self.features_ = np.concatenate([tree.feature for tree in trees]).astype(np.int32)  # negative at a leaf
        self.thresholds_ = np.concatenate([tree.threshold for tree in trees])
        self.missing_right_ = np.concatenate([tree.missing_go_to_left for tree in trees]) == 0
        self.shares_ = np.concatenate([tree.value[:, 0] for tree in trees])
        return self

    def predict(self, values: np.ndarray) -> np.ndarray:
        values = np.asarray(values, dtype=np.float32)  # as the trees saw them
        batches = np.array_split(values, len(values) * len(self.roots_) // _PATHS_AT_ONCE + 1)
        return np.concatenate([self.shares_[self._leaves(batch)].mean(axis=1) for batch in batches])

    def terms(self, values: np.ndarray) -> Terms:
        """Each split on a sample's paths credits its feature with the change in the classes' shares."""
        values, trees = np.asarray(values, dtype=np.float32), len(self.roots_)
        parts = np.zeros((*values.shape, len(self.classes_)))
        for paths, before, after in self._steps(values):
            np.add.at(parts, (paths // trees, self.features_[before]), self.shares_[after] - self.shares_[before])
        return Terms(parts.mT / trees, self.shares_[self.roots_].mean(axis=0), "probability")

    def choices(self) -> dict[str, Any]:
        return self.settings_ if self.trials else {}

    def _leaves(self, values: np.ndarray) -> np.ndarray:
        """Samples x trees."""
        nodes = np.tile(self.roots_, len(values))
        for paths, _, after in self._steps(values):
            nodes[paths] = after
        return nodes.reshape(len(values), len(self.roots_))

    def _steps(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Every sample descends every tree at once. Yields each level's paths, with their nodes before and after."""
        at = np.tile(self.roots_, len(values))
        paths = np.arange(len(at))
        while (goes_on := self.features_[at] >= 0).any():
            paths, before = paths[goes_on], at[goes_on]
            seen = values[paths // len(self.roots_), self.features_[before]]
            right = np.where(np.isnan(seen), self.missing_right_[before], seen > self.thresholds_[before])
            at = self.children_[before, right.view(np.int8)]
            yield paths, before, at


class AdaBoost(Learner):
    """Boosted decision stumps."""

    def __init__(self, rounds: PositiveInt = 50, learning_rate: PositiveFloat = 1.0, seed: int = 0) -> None:
        self.rounds = rounds
        self.learning_rate = learning_rate
        self.seed = seed

    def fit(self, values: np.ndarray, y: np.ndarray, context: Context) -> Self:
        from sklearn.ensemble import AdaBoostClassifier
        from sklearn.tree import DecisionTreeClassifier

        model = AdaBoostClassifier(n_estimators=self.rounds, learning_rate=self.learning_rate, random_state=self.seed)
        if np.ptp(values, axis=0).any():
            self.model_ = model.fit(values, y)
            self.importances_ = model.feature_importances_
        else:  # AdaBoost refuses to start where no stump beats chance
            self.model_ = DecisionTreeClassifier().fit(values, y)
        self.classes_ = self.model_.classes_
        return self

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.model_.predict_proba(values)

    def terms(self, values: np.ndarray) -> Terms | None:
        """Exact, since each stump votes on one feature. A stump starts from its mean vote in training."""
        from sklearn.ensemble import AdaBoostClassifier

        if not isinstance(self.model_, AdaBoostClassifier):
            return None
        classes, weights = len(self.classes_), self.model_.estimator_weights_
        votes = against_the_rest(np.eye(classes)) * classes / (classes - 1) ** 2 / weights.sum()
        parts, start = np.zeros((len(values), classes, values.shape[1])), np.zeros(classes)
        for stump, weight in zip(self.model_.estimators_, weights, strict=False):
            tree = stump.tree_
            by_node, sizes = weight * votes[tree.value[:, 0].argmax(axis=1)], tree.n_node_samples
            mean = np.average(by_node, axis=0, weights=sizes * (tree.feature < 0))
            parts[:, :, max(tree.feature[0], 0)] += by_node[stump.apply(values)] - mean
            start += mean
        return Terms(parts, start, "log odds")


def search_space(samples: int, features: int) -> Space:
    """A forest's settings for `tune`. Features per split stay near their square root, which bounds the cost."""
    usual = features**-0.5
    return {
        "max_features": (usual / 3, min(usual * 3, 1.0)),
        "min_samples_leaf": (1, max(2, samples // 20)),
        "max_depth": (2, 32),
    }


def _mean_importances(forest: "RandomForestClassifier") -> np.ndarray:
    """`feature_importances_`, which would hold trees x features values at once."""
    total = sum(tree.feature_importances_ for tree in forest.estimators_)
    return np.asarray(total) / (np.sum(total) or 1)
