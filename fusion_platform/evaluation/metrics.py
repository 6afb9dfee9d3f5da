"""Figures of merit. `y` holds class numbers; `probabilities` is samples x classes.

`weights` is draws x samples: how often each sample counts in each bootstrap draw. A figure comes back once per draw,
and is NaN in a draw that cannot give it.
"""

import numpy as np


def decide(probabilities: np.ndarray) -> np.ndarray:
    """The most probable class; a tie, to within rounding, goes to the class listed first."""
    return np.argmax(np.round(np.nan_to_num(probabilities), 12), axis=-1)


def confusions(y: np.ndarray, predicted: np.ndarray, classes: int, weights: np.ndarray) -> np.ndarray:
    """Draws x true classes x predicted classes."""
    return (weights @ np.eye(classes**2)[y * classes + predicted]).reshape(-1, classes, classes)


def f1(matrices: np.ndarray, average: str) -> np.ndarray:
    """`macro` averages over the classes that are present or predicted, as scikit-learn does."""
    true, predicted = matrices.sum(axis=2), matrices.sum(axis=1)
    per_class = np.nan_to_num(ratio(2 * matrices.diagonal(axis1=1, axis2=2), true + predicted))
    shares = true if average == "weighted" else true + predicted > 0
    return ratio((per_class * shares).sum(axis=1), shares.sum(axis=1))


def class_aucs(
    y: np.ndarray, probabilities: np.ndarray, weights: np.ndarray, strata: np.ndarray | None = None
) -> np.ndarray:
    """Draws x classes: each class against the rest. Probabilities that differ only by rounding are tied."""
    return aucs(y[:, None] == np.arange(probabilities.shape[1]), np.round(probabilities, 12), weights, strata)


def aucs(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray, strata: np.ndarray | None = None) -> np.ndarray:
    """Draws x columns, from two arrays of samples x columns. With `strata`, only one stratum's samples are compared."""
    strata = np.zeros(len(scores), int) if strata is None else np.unique(strata, return_inverse=True)[1]
    by_sample, areas = np.ascontiguousarray(weights.T), []
    for is_positive, column in zip(positive.T, scores.T, strict=True):
        # One number orders the samples by stratum, and within it by score.
        places = strata * len(column) + np.unique(column, return_inverse=True)[1]
        negatives = np.flatnonzero(~is_positive)
        negatives = negatives[np.argsort(places[negatives])]
        before = np.zeros((len(negatives) + 1, len(weights)))
        np.cumsum(by_sample[negatives], axis=0, out=before[1:])
        own, first = places[is_positive], strata[is_positive] * len(column)
        # For each positive, how many negatives lie before its stratum, its score, the next score and the next stratum.
        ends = np.searchsorted(places[negatives], [first, own, own + 1, first + len(column)])
        counts = by_sample[is_positive]
        start, lower, not_higher, end = (np.einsum("ij,ij->j", counts, before[rows]) for rows in ends)
        areas.append(ratio((lower + not_higher) / 2 - start, end - start))
    return np.column_stack(areas)


def mean_over_columns(figures: np.ndarray) -> np.ndarray:
    return ratio(np.nansum(figures, axis=1), (~np.isnan(figures)).sum(axis=1))


def auc(y: np.ndarray, probabilities: np.ndarray, strata: np.ndarray | None = None) -> float:
    """One class against the rest, averaged over the classes present. NaN with only one."""
    return float(mean_over_columns(class_aucs(y, probabilities, np.ones((1, len(y))), strata))[0])


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.full(np.broadcast(part, whole).shape, np.nan), where=whole > 0)
