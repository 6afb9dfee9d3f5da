"""Rules for log hazard ratios. A missing modality counts as that of an average patient."""

from typing import Self

import numpy as np

from fusion_platform.evaluation.cox import weigh_risks
from fusion_platform.fusion.rule import Rule, is_scored

_PULL = 40.0
"""The precision with which a weight is held at 1, where each modality's evidence counts in full."""


class MeanHazardRule(Rule):
    """The mean over the modalities that a sample has."""

    in_words = "the mean of their log hazard ratios"
    centres_: np.ndarray | float = 0.0

    def level(self, scores: np.ndarray, has: np.ndarray, y: np.ndarray, joint: np.ndarray | None = None) -> Self:
        """Risks from elsewhere have any origin. Without centring, having the modality would shift the answer."""
        known = np.isfinite(scores).sum(axis=1, keepdims=True)
        self.centres_ = np.nansum(scores, axis=1, keepdims=True) / np.maximum(known, 1)
        return self

    def _levelled(self, scores: np.ndarray) -> np.ndarray:
        return scores - self.centres_


class CoxRule(MeanHazardRule):
    """A weighted sum, so that modalities which agree add up."""

    needs, may_be_the_mean = "out-of-fold scores", True
    in_words = "a sum of their log hazard ratios, with weights from a Cox model of out-of-fold training scores"

    def as_a_sum(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        return self._levelled(scores), self.coefficients_[:, None] * is_scored(scores), 0.0

    def _weigh(self, scores: np.ndarray, y: np.ndarray, patients: np.ndarray) -> np.ndarray:
        # The floor lets a modality that the others make needless still rank the samples that have no other.
        self.coefficients_ = np.maximum(weigh_risks(np.nan_to_num(scores[:, :, 0]).T, y, 1.0, _PULL), 1e-6)
        return self.coefficients_ / self.coefficients_.sum()

    def _combine(self, scores: np.ndarray) -> np.ndarray:
        total = np.tensordot(self.coefficients_, np.nan_to_num(scores), 1)
        return np.where(np.isnan(scores).all(axis=0), np.nan, total)
