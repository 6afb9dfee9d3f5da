"""Ranks features for a survival signature."""

import numpy as np

from fusion_platform.learners.scaling import Scaling
from fusion_platform.learners.selection.rankings import Ranking
from fusion_platform.outcomes.survival.curves import martingale_residuals


class CoxScore(Ranking):
    """By the score of each feature's own Cox model, once the features are winsorised and given one spread."""

    def rank(self, values: np.ndarray, y: np.ndarray, size: int) -> np.ndarray:
        scores = Scaling("robust").fit(values).combine(values, martingale_residuals(y))
        return np.argsort(-np.abs(scores), kind="stable")[:size]
