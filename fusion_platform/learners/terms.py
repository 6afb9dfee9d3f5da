"""Takes a learner's scores apart, into a term for each feature."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

MOST_PROBED = 64
"""Features. Probing takes a few predictions for each feature of each sample."""
_ORDERS = 3


class Terms(NamedTuple):
    """`start`, `limit` and the sum of `parts` add up to each sample's score on the `scale`."""

    parts: np.ndarray
    """Samples x columns x features."""
    start: np.ndarray
    """For each column, the score of a sample that is typical in every feature."""
    scale: Literal["log odds", "probability", "score"]
    """A class's log odds are against the geometric mean of the other classes. `score` is the outcome's only one."""
    limit: np.ndarray | float = 0.0
    """Samples x columns: what a learner takes off so as never to be certain."""

    @property
    def totals(self) -> np.ndarray:
        """Samples x columns."""
        return self.parts.sum(axis=2) + self.start + self.limit

    def placed(self, features: np.ndarray, width: int) -> "Terms":
        """Among `width` features, where ours have these numbers. Parts with the same number are added."""
        parts = np.zeros((*self.parts.shape[:2], width))
        np.add.at(parts.T, features, self.parts.T)
        return self._replace(parts=parts)


def against_the_rest(evidence: np.ndarray) -> np.ndarray:
    """Each class's evidence, on the last axis, less the mean of the others'. A single score stays as it is."""
    evidence, others = np.asarray(evidence, float), evidence.shape[-1] - 1
    return evidence - (evidence.sum(axis=-1, keepdims=True) - evidence) / others if others else evidence


def linear_terms(scaled: np.ndarray, slopes: np.ndarray, intercept: np.ndarray | float = 0.0) -> Terms:
    """Exact: each scaled value times its slope. `slopes` is features x columns, as `Learner.slopes` gives it."""
    start = against_the_rest(intercept + np.zeros(slopes.shape[1]))
    parts = scaled[:, None] * np.ascontiguousarray(slopes.T)
    return Terms(parts, start, "log odds" if slopes.shape[1] > 1 else "score")


def probed_terms(predict: Callable[[np.ndarray], np.ndarray], values: np.ndarray, typical: np.ndarray) -> Terms | None:
    """Shapley values, estimated: the change in the answer as each feature goes from its typical value to the sample's.

    The features go in a few fixed orders and their reverses. In any order the changes add up to the whole.
    """
    if (width := values.shape[1]) > MOST_PROBED:
        return None
    turns = np.random.default_rng(0).permuted(np.tile(np.arange(width), (_ORDERS, 1)), axis=1)
    turns = np.vstack([turns, width - 1 - turns])
    has_gone = (turns[:, None] < np.arange(width + 1)[:, None]).reshape(-1, width)
    answers = np.stack([predict(np.where(has_gone, row, typical).astype(values.dtype)) for row in values])
    changes = np.diff(answers.reshape(len(values), len(turns), width + 1, -1), axis=2)
    parts = np.take_along_axis(changes, turns[None, :, :, None], axis=2).mean(axis=1).mT
    return Terms(parts, answers[0, 0], "probability" if parts.shape[1] > 1 else "score")
