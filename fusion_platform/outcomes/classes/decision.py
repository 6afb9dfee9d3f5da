"""From probabilities to a call: one class, and a conformal set of classes."""

from typing import Literal, Self

import numpy as np

from fusion_platform.core.part import Part
from fusion_platform.evaluation.metrics import decide


class Decision(Part):
    """Fitted on the out-of-fold probabilities of training samples.

    `threshold` is "youden", or the sensitivity wanted for the class numbered `positive`. Without one the most probable
    class is called. Without a `coverage`, a set rules no class out.
    """

    def __init__(
        self,
        coverage: float | None = None,
        positive: int | None = None,
        threshold: Literal["youden"] | float | None = None,
    ) -> None:
        self.coverage = coverage
        self.positive = positive
        self.threshold = threshold

    def fit(self, probabilities: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> Self:
        """`weights` says how many of the samples to come each of these stands for."""
        weights = np.ones(len(y)) if weights is None else weights
        own = [(probabilities[y == number, number], weights[y == number]) for number in range(probabilities.shape[1])]
        self.floors_ = np.array([_floor(*given, self.coverage or 1) for given in own])
        self.cut_: float | None = None
        # A modality that never saw the class gives it 0 throughout, and any cut would call every sample positive.
        if self.threshold and self.positive is not None and own[self.positive][0].any() and len(set(y)) > 1:
            if self.threshold == "youden":
                self.cut_ = _youden(probabilities[:, self.positive], y == self.positive, weights)
            else:
                scores, counts = own[self.positive]
                self.cut_ = float(np.quantile(scores, 1 - self.threshold, method="inverted_cdf", weights=counts))
        return self

    def predict(self, probabilities: np.ndarray) -> np.ndarray:
        if self.cut_ is None:
            return decide(probabilities)
        moved = probabilities.copy()
        moved[:, self.positive] = np.where(probabilities[:, self.positive] >= self.cut_, 2, -1)
        return decide(moved)

    def sets(self, probabilities: np.ndarray) -> np.ndarray:
        sets = probabilities >= self.floors_
        for called in (decide(probabilities), self.predict(probabilities)):
            sets[np.arange(len(sets)), called] = True
        return sets


def _floor(given: np.ndarray, weights: np.ndarray, coverage: float) -> float:
    """The probability that a class's own samples reach that often. With too few of them it is never ruled out."""
    if not len(given):
        return 0.0
    order = np.argsort(given)
    # The new sample counts too, with the weight of a typical one.
    new = np.average(weights, weights=weights)
    missed = (weights[order].cumsum() - weights[order] + new) / (weights.sum() + new)
    allowed = given[order][missed <= 1 - coverage + 1e-9]
    return float(allowed[-1]) if len(allowed) else 0.0


def _youden(scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> float:
    """The cut with the greatest sensitivity plus specificity, midway between two scores."""
    seen, places = np.unique(scores, return_inverse=True)
    cuts = np.append(seen[0], (seen[1:] + seen[:-1]) / 2)
    positives, negatives = (np.bincount(places, weights * side) for side in (is_positive, ~is_positive))
    gains = (negatives / negatives.sum() - positives / positives.sum()).cumsum()
    return float(cuts[np.argmax(np.append(0, gains[:-1]).round(12))])
