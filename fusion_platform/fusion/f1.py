"""The fusion rule of the `nsclc` paper."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt

from fusion_platform.evaluation.metrics import confusions, decide, f1
from fusion_platform.fusion.probabilities import MeanRule, with_prior
from fusion_platform.fusion.rule import equal_weights, is_scored


class F1Rule(MeanRule):
    """Weighs each modality by its mean F1 over stratified resamples of the training set, scored in-sample."""

    needs = "in-sample scores"
    in_words = "a mean weighted by each modality's F1 on resamples of the training samples"

    def __init__(
        self,
        resamples: PositiveInt = 10,
        share: Annotated[float, Field(gt=0, le=1)] = 0.9,
        average: Literal["weighted", "macro"] = "weighted",
        seed: int = 0,
    ) -> None:
        self.resamples = resamples
        self.share = share
        self.average = average
        self.seed = seed

    def _levelled(self, scores: np.ndarray) -> np.ndarray:
        """The paper weighs and fuses the scores as they are."""
        return scores

    def as_a_sum(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        return super().as_a_sum(self._moved(scores))

    def _combine(self, scores: np.ndarray) -> np.ndarray:
        return super()._combine(self._moved(scores))

    def _moved(self, scores: np.ndarray) -> np.ndarray:
        """The samples that lack a modality are moved to the class shares that the complete ones start from."""
        if self.typical_ is not None:
            typical = self.typical_[:, None]
            moved = with_prior(scores, typical, self._fuse(typical, self.weights_))
            scores = np.where(is_scored(scores)[:, :, None].all(axis=0), scores, moved)
        return scores

    def _weigh(self, scores: np.ndarray, y: np.ndarray, patients: np.ndarray) -> np.ndarray:
        means = np.array([self._mean_f1(modality, y) for modality in scores])
        return means / means.sum() if means.any() else equal_weights(scores)

    def _mean_f1(self, probabilities: np.ndarray, y: np.ndarray) -> float:
        present = is_scored(probabilities)
        if not present.any():
            return 0.0
        random = np.random.default_rng(self.seed)
        by_class = [np.flatnonzero(present & (y == number)) for number in np.unique(y[present])]
        draws = np.zeros((self.resamples, len(y)))
        for draw in draws:
            for rows in by_class:
                draw[random.permutation(rows)[: max(1, round(self.share * len(rows)))]] = 1
        return float(f1(confusions(y, decide(probabilities), probabilities.shape[1], draws), self.average).mean())
