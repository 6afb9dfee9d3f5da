"""Scores for sets of features, such as the genes of a pathway, and a learner on those scores."""

from collections.abc import Collection
from typing import Any, Self

import numpy as np
import scipy

from fusion_platform.core.column_blocks import column_blocks
from fusion_platform.core.part import clone
from fusion_platform.learners.base import Context, Learner
from fusion_platform.learners.scaling import Scaling
from fusion_platform.learners.terms import Terms


def averaging(sets: Collection[np.ndarray], features: int) -> "scipy.sparse.csr_array":
    """Features x sets: a product with it gives each set's mean. A set is its features' numbers."""
    sizes = np.array([len(members) for members in sets])
    owners = np.repeat(np.arange(len(sets)), sizes)
    return scipy.sparse.csr_array((1 / sizes[owners], (np.concatenate([*sets]), owners)), shape=(features, len(sets)))


def set_scores(scaling: Scaling, values: np.ndarray, means: "scipy.sparse.csr_array") -> np.ndarray:
    """Samples x sets: the mean of each set's scaled values."""
    return np.asarray(
        sum(scaling.transform(values, block) @ means[block] for block in column_blocks(values, 4_000_000))
    )


class OnSetScores(Learner):
    """A learner on each set's mean z-score. Its `terms` and `slopes` are of sets, its importances of features."""

    def __init__(self, learner: Any, names: np.ndarray, sizes: np.ndarray, members: np.ndarray) -> None:
        """`members` holds each set's feature numbers in turn."""
        self.learner = learner
        self.names = names
        self.sizes = sizes
        self.members = members

    def fit(self, values: np.ndarray, y: np.ndarray, context: Context) -> Self:
        self.scaling_ = Scaling("robust").fit(values)
        self._wrap(clone(self.learner).fit(self.transform(values), y, context))
        if self.learner_.importances_ is not None:
            self.importances_ = self._means() @ self.learner_.importances_
        return self

    def transform(self, values: np.ndarray) -> np.ndarray:
        return set_scores(self.scaling_, values, self._means()).astype(np.float32)

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.learner_.predict(self.transform(values))

    @property
    def slopes(self) -> np.ndarray | None:
        return self.learner_.slopes

    def terms(self, values: np.ndarray) -> Terms | None:
        return self.learner_.terms(self.transform(values))

    def choices(self) -> dict[str, Any]:
        return {"gene sets": len(self.names)} | self.learner_.choices()

    def _means(self) -> "scipy.sparse.csr_array":
        return averaging(np.split(self.members, self.sizes.cumsum()[:-1]), len(self.scaling_.centre_))
