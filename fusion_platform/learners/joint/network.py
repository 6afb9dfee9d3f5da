"""A small network that answers from any subset of the modalities. It predicts in NumPy, so serving needs no PyTorch."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from fusion_platform.learners.base import Context, Learner
from fusion_platform.learners.heads import HEADS
from fusion_platform.learners.joint.layers import summed, with_pairs
from fusion_platform.learners.levelling import earned_lean
from fusion_platform.learners.scaling import RowSpace, Scaling

MOST_AXES = 128
"""A modality is trained on its leading principal axes, so that a step costs the same however many features it has."""


class JointNetwork(Learner):
    """`values` has the modalities' features side by side, with NaN where a sample lacks one.

    A member is trained on each inner fold, and the answer is their mean. Training keeps the epoch with the lowest loss
    on the patients that they leave out. With too few patients to leave any out, it answers NaN.
    """

    def __init__(
        self, modality_widths: Sequence[int], head: str, hidden: int, dropout: float, epochs: int, folds: int, seed: int
    ) -> None:
        self.modality_widths = modality_widths
        self.head = head
        self.hidden = hidden
        self.dropout = dropout
        self.epochs = epochs
        self.folds = folds
        self.seed = seed

    def fit(self, values: np.ndarray, y: np.ndarray, context: Context) -> Self:
        from fusion_platform.learners.joint.network_torch import train

        head, (blocks, has) = HEADS[self.head], self._split(values)
        self.classes_, self.encoders_ = head.columns(y), []
        left_out = np.array([np.isin(np.arange(len(y)), test) for _, test in context.splits(self.folds, self.seed)])
        if not len(left_out):
            return self
        self.scalings_ = [Scaling("robust").fit(block) for block in blocks]
        spaces = [RowSpace(scaling, block) for scaling, block in zip(self.scalings_, blocks, strict=True)]
        axes = [_leading_axes(space.coordinates) for space in spaces]
        inputs = [_on_rows(space.coordinates @ own, rows) for space, own, rows in zip(spaces, axes, has, strict=True)]
        self.weights_, self.losses_ = train(self, inputs, has, head.targets(y), left_out)
        self.encoders_ = [
            space.to_features(own @ self.weights_.pop(f"encoders.{number}")).astype(np.float32)
            for number, (space, own) in enumerate(zip(spaces, axes, strict=True))
        ]
        self._level(self._terms(blocks, has), has, y, left_out, context.patients)
        return self

    def predict(self, values: np.ndarray) -> np.ndarray:
        if not self.encoders_:
            return np.full((len(values), len(self.classes_)), np.nan)
        blocks, has = self._split(values)
        outputs = self._outputs(self._terms(blocks, has), has).mean(axis=0)
        return HEADS[self.head].link(self.factor_ * outputs + self.offsets_)

    def _level(
        self, terms: np.ndarray, has: np.ndarray, y: np.ndarray, left_out: np.ndarray, patients: np.ndarray
    ) -> None:
        """Centre each term on all its training samples, give back the lean that it earns, and rescale the sum."""
        head, members, everyone = HEADS[self.head], left_out.argmax(axis=0), np.arange(len(y))
        indicators, checked = head.indicators(y), left_out.any(axis=0)
        self.centres_ = np.zeros_like(terms[:, :, :1])
        for centre, term, present in zip(self.centres_, terms, with_pairs(list(has)), strict=True):
            if (rows := present & checked).any():
                unseen, count = term[members, everyone][rows], len(set(patients[rows]))
                lean = earned_lean(unseen, indicators[rows], indicators.mean(axis=0), count)
                centre[:, 0] = term[:, present].mean(axis=1) - lean
        self.factor_, self.offsets_ = head.rescaling(self._outputs(terms, has).mean(axis=0), y)

    def _outputs(self, terms: np.ndarray, has: np.ndarray) -> np.ndarray:
        return summed(list(terms - self.centres_), has.astype(float), self.weights_["redundancy"])

    def _terms(self, blocks: list[np.ndarray], has: np.ndarray) -> np.ndarray:
        """Terms x members x samples x columns."""
        encodings = []
        for number, (block, rows) in enumerate(zip(blocks, has, strict=True)):
            projected = _on_rows(self.scalings_[number].project(block, self.encoders_[number]), rows)
            by_member = projected.reshape(len(rows), -1, self.hidden).transpose(1, 0, 2)
            encodings.append(np.tanh(by_member + self.weights_["biases"][number]) - self.weights_["means"][number])
        return np.stack(with_pairs(encodings)) @ self.weights_["readout"]

    def _split(self, values: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Each modality's features of the samples that have it, and modalities x samples of which those are."""
        blocks = np.hsplit(values, np.cumsum(self.modality_widths)[:-1])
        has = np.stack([~np.isnan(block[:, 0]) for block in blocks])
        return [block[rows] for block, rows in zip(blocks, has, strict=True)], has


def _leading_axes(coordinates: np.ndarray) -> np.ndarray:
    """Coordinates x axes: picks the last ones, which are the widest, and gives the very widest a spread of 1."""
    return np.eye(coordinates.shape[1])[:, -MOST_AXES:] / max(coordinates[:, -1].std(), 1e-6)


def _on_rows(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A row for every sample, of zeros outside the mask."""
    everyone = np.zeros((len(rows), values.shape[1]))
    everyone[rows] = values
    return everyone
