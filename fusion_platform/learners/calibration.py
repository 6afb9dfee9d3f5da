"""What the learners that calibrate on inner folds have in common."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.utils.validation import has_fit_parameter

Reselect = Callable[[np.ndarray], np.ndarray]
"""Takes the row numbers of an inner training set. Returns samples x features for all rows, with the features chosen on
that set alone. Features that were chosen with an inner fold's own labels would make noise look like signal there."""


def fit_on_selected(
    learner: Any, values: np.ndarray, y: np.ndarray, patients: np.ndarray, reselect: Reselect | None
) -> Any:
    """Fit a learner on features that were chosen by the labels. One that has inner folds chooses them anew in each."""
    if reselect and has_fit_parameter(learner, "reselect"):
        return learner.fit(values, y, patients, reselect=reselect)
    return learner.fit(values, y, patients)


def confidence_of(probabilities: np.ndarray) -> np.ndarray:
    """2 x classes: the mean and the standard deviation of the log odds in a model's answers for unseen samples."""
    log_odds = _log_odds(probabilities)
    return np.stack([log_odds.mean(axis=0), log_odds.std(axis=0)])


def with_confidence(probabilities: np.ndarray, own: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """A model's answers, as bold or as timid as another model's. Both are described by `confidence_of`."""
    stretch = np.linalg.norm(wanted[1]) / (np.linalg.norm(own[1]) + 1e-9)
    return softmax(wanted[0] + stretch * (_log_odds(probabilities) - own[0]), axis=1)


def find_confidence(model: Any) -> np.ndarray | None:
    """The `confidence_` of a model or of the learner inside it. None if it does not calibrate itself."""
    while model is not None and getattr(model, "confidence_", None) is None:
        model = getattr(model, "learner_", getattr(model, "learner", None))
    return None if model is None else model.confidence_


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    logs = np.log(probabilities.clip(1e-12))
    return logs - logs.mean(axis=1, keepdims=True)
