"""Early fusion: one classifier on the modalities' joined features."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveInt

from fusion_platform.fusion.probabilities import MeanRule, starting_point, with_prior
from fusion_platform.learners.tabular.forest import Forest
from fusion_platform.learners.tabular.reduction import Pca, Reduced


class EarlyRule(MeanRule):
    """A joint model answers for samples that have every modality, and the plain mean for the rest.

    Filling in a missing modality's features would let the forest learn from its absence.
    """

    needs = "features"
    in_words = "a random forest on principal components of the joined features, or by their mean where one was missing"

    def __init__(
        self,
        trees: PositiveInt = 50,
        components: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] | PositiveInt = (1, 2, 4, 8, 16, 32),
        folds: Annotated[int, Field(ge=2)] = 3,
        seed: int = 0,
    ) -> None:
        self.trees = trees
        self.components = components
        self.folds = folds
        self.seed = seed

    def level(self, scores: np.ndarray, has: np.ndarray, y: np.ndarray, joint: np.ndarray | None = None) -> Self:
        super().level(scores, has, y)
        if joint is not None:
            self.joint_typical_ = starting_point(joint[self.joins(has)], y[self.joins(has)], self.prior_)
        return self

    def joint_learner(self, widths: list[int]) -> Reduced:
        """Scaling, PCA with its size chosen on inner folds, and a random forest."""
        return Reduced(Pca(self.components, self.folds), Forest(self.trees, seed=self.seed), self.seed)

    def _levelled_joint(self, joint: np.ndarray) -> np.ndarray:
        return joint if self.typical_ is None else with_prior(joint, self.joint_typical_, self.prior_)
