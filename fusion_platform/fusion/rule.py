"""What every fusion rule offers.

`scores` is modalities x samples x columns, NaN where a sample lacks the modality. `has` is modalities x samples.
"""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self

import numpy as np

from fusion_platform.core.part import Part
from fusion_platform.learners.base import Learner


class Rule(Part):
    """The plain mean of the modalities that a sample has. Subclasses decide other weights, or combine otherwise."""

    needs: ClassVar[Literal["nothing", "in-sample scores", "out-of-fold scores", "features"]] = "nothing"
    """What it learns from. A rule that needs features has a `joint_learner`, whose scores it is then given."""
    may_be_the_mean: ClassVar[bool] = False
    """Whether the plain mean takes its place where there are no sound scores to learn from."""
    in_words: ClassVar[str] = "their plain mean"
    """Ends the sentence "The modalities were fused by"."""

    def level(self, scores: np.ndarray, has: np.ndarray, y: np.ndarray, joint: np.ndarray | None = None) -> Self:
        """Before `fit`, learn from all training samples what keeps having a modality from being evidence."""
        return self

    def fit(self, scores: np.ndarray, y: np.ndarray, patients: np.ndarray) -> Self:
        self.weights_ = self._weigh(self._levelled(scores), y, patients)
        return self

    def combine(self, scores: np.ndarray, joint: np.ndarray | None = None) -> np.ndarray:
        """Samples x columns. The joint learner's scores are taken where they are not NaN."""
        combined = self._combine(self._levelled(scores))
        return combined if joint is None else np.where(np.isnan(joint), combined, self._levelled_joint(joint))

    def shares(self, scores: np.ndarray) -> np.ndarray:
        """Modalities x samples: the weights, shared out among the modalities that a sample has."""
        return _shares(scores, self.weights_)

    def as_a_sum(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The scores as they are weighed, modalities x samples of weights, and a number to add to the weighted sum.

        That gives what `combine` does, unless a regression or a joint learner answers.
        """
        return self._levelled(scores), self.shares(scores), 0.0

    def joint_learner(self, widths: list[int]) -> Learner:
        """For the modalities' features side by side, of these widths, with NaN where a sample lacks one."""
        raise NotImplementedError

    def joins(self, has: np.ndarray) -> np.ndarray:
        """A mask of the samples that the joint learner takes."""
        return np.asarray(has.all(axis=0))

    def _weigh(self, scores: np.ndarray, y: np.ndarray, patients: np.ndarray) -> np.ndarray:
        return equal_weights(scores)

    def _levelled(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def _levelled_joint(self, joint: np.ndarray) -> np.ndarray:
        return joint

    def _combine(self, scores: np.ndarray) -> np.ndarray:
        return self._fuse(scores, self.weights_)

    def _fuse(self, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return average(scores, weights)


def side_by_side(parts: Sequence[np.ndarray | None], has: np.ndarray, widths: Sequence[int] = ()) -> np.ndarray:
    """Samples x all features, from each modality's features of the samples that have it.

    A modality that none of them has is None, and takes its width from `widths`.
    """
    filled = [np.empty((0, widths[n]), np.float32) if part is None else part for n, part in enumerate(parts)]
    ends = np.cumsum([part.shape[1] for part in filled])
    joined = np.full((has.shape[1], ends[-1]), np.nan, np.result_type(*filled))
    for block, part, rows in zip(np.hsplit(joined, ends[:-1]), filled, has, strict=True):
        block[rows] = part
    return joined


def equal_weights(scores: np.ndarray) -> np.ndarray:
    return np.full(len(scores), 1 / len(scores))


def is_scored(scores: np.ndarray) -> np.ndarray:
    """Whether there is any score along the last axis."""
    return np.asarray(~np.isnan(scores).all(axis=-1))


def _shares(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    # The floor lets a modality of weight zero still answer for a sample that has no other.
    present = is_scored(scores) * np.maximum(weights, 1e-12)[:, None]
    with np.errstate(invalid="ignore"):
        return present / present.sum(axis=0)


def average(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Over the modalities present; NaN for a sample with none."""
    return (np.where(np.isnan(scores), 0, scores) * _shares(scores, weights)[:, :, None]).sum(axis=0)
