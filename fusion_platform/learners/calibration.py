"""How bold a model's answers are."""

import numpy as np

from fusion_platform.core.softmax import softmax


def confidence_of(probabilities: np.ndarray) -> np.ndarray:
    """2 x classes: the mean and the standard deviation of the log odds in a model's answers for unseen samples."""
    log_odds = _log_odds(probabilities)
    return np.stack([log_odds.mean(axis=0), log_odds.std(axis=0)])


def with_confidence(probabilities: np.ndarray, own: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """A model's answers, as bold or as timid as another model's. Both are described by `confidence_of`."""
    stretch = np.linalg.norm(wanted[1]) / (np.linalg.norm(own[1]) + 1e-9)
    moved = wanted[0] + stretch * (_log_odds(probabilities) - own[0])
    return moved if moved.shape[1] == 1 else softmax(moved, axis=1)


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    if probabilities.shape[1] == 1:  # a log hazard ratio is on such a scale already
        return probabilities
    logs = np.log(probabilities.clip(1e-12))
    return logs - logs.mean(axis=1, keepdims=True)
