"""Early fusion: one classifier on the modalities' joined features."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveInt

from fusion_platform.fusion.rule import MeanRule, starting_point, with_prior


class EarlyRule(MeanRule):
    """A joint model answers for samples that have every modality, and the plain mean for the rest.

    Filling in a missing modality's features would let the forest learn from its absence.
    """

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

    def level_joint(self, joint: np.ndarray, y: np.ndarray) -> None:
        """As `level`, from the joint model's scores of the samples that have every modality."""
        self.joint_typical_ = starting_point(joint, y, self.prior_)

    def levelled_joint(self, joint: np.ndarray) -> np.ndarray:
        return joint if self.typical_ is None else with_prior(joint, self.joint_typical_, self.prior_)

    def joint_learner(self) -> Any:
        """Scaling, PCA with its size chosen on inner folds, and a random forest."""
        from fusion_platform.learners.tabular.forest import Forest
        from fusion_platform.learners.tabular.reduction import Pca, Reduced

        return Reduced(Pca(self.components, self.folds), Forest(self.trees, seed=self.seed), self.seed)


def joint_scores(learner: Any, values: np.ndarray, class_count: int) -> np.ndarray:
    scores = np.zeros((len(values), class_count))
    scores[:, learner.classes_] = learner.predict_proba(values)
    return scores
