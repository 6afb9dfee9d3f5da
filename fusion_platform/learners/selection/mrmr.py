"""Minimum redundancy, maximum relevance (Ding and Peng 2005)."""

import numpy as np
import scipy

from fusion_platform.core.column_blocks import column_blocks
from fusion_platform.omics.anova import ClassMeans


def by_information(values: np.ndarray, y: np.ndarray, size: int, pool: int | None = None) -> np.ndarray:
    """Greedily, by mutual information with the class less the mean with the features already chosen."""
    y = np.unique(y, return_inverse=True)[1]
    relevance = np.concatenate([_information(_binned(values[:, block]), y) for block in column_blocks(values)])
    columns = _most_relevant(relevance, size, pool)
    relevance, bins = relevance[columns], _binned(values[:, columns])
    # A constant feature is redundant with nothing, which must not count in its favour.
    chosen, redundancy = [_first_best(relevance)], np.where(bins.any(axis=0), 0, 1e6)
    while len(chosen) < size:
        last = bins[:, chosen[-1]]
        redundancy += np.concatenate([_information(bins[:, block], last) for block in column_blocks(bins)])
        redundancy[chosen[-1]] = np.inf
        chosen.append(_first_best(relevance - redundancy / len(chosen)))
    return columns[chosen]


def by_correlation(values: np.ndarray, y: np.ndarray, size: int, pool: int | None = None) -> np.ndarray:
    """Greedily, by the F statistic over the mean absolute correlation with the features already chosen."""
    relevance = ClassMeans.of(values, y).f_statistics()
    columns = _most_relevant(relevance, size, pool)
    relevance, unit = relevance[columns], values[:, columns].astype(np.float64)
    unit -= unit.mean(axis=0)
    unit /= np.maximum(np.linalg.norm(unit, axis=0), 1e-100)
    # Correlations below this are chance, and dividing by them would promote features at random.
    chance = 1 / np.sqrt(len(values))
    chosen, redundancy = [int(np.argmax(relevance))], np.zeros(len(columns))
    while len(chosen) < size:
        redundancy += np.maximum(np.abs(unit[:, chosen[-1]] @ unit), chance)
        merit = relevance / redundancy
        merit[chosen] = -1
        chosen.append(int(np.argmax(merit)))
    return columns[chosen]


def _most_relevant(relevance: np.ndarray, size: int, pool: int | None) -> np.ndarray:
    return np.sort(np.argsort(-relevance, kind="stable")[: max(size, pool or len(relevance))])


def _first_best(merit: np.ndarray) -> int:
    """Rounding must not decide between equals."""
    return int(np.argmax(merit >= merit.max() - 1e-12))


def _binned(values: np.ndarray) -> np.ndarray:
    """Ten bins of equal width, or fewer so that a bin has three samples on average. The edges are R's praznik's."""
    count = min(max(len(values) // 3, 2), 10)
    lowest, highest = values.min(axis=0), values.max(axis=0)
    span = np.maximum(highest - lowest, 1e-30)
    margin = np.where((lowest == 0) | (highest == 0), 0, 0.001).astype(span.dtype)
    scaled = values - (lowest - margin * span)
    scaled *= count / (span * (1 + margin) ** 2)
    return np.minimum(scaled, count - 1, out=scaled).astype(np.uint8)


def _information(bins: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Each column's mutual information with `other`, in nats. One `bincount` fills all their contingency tables."""
    samples, features = bins.shape
    rows, columns = int(bins.max()) + 1, int(other.max()) + 1
    cells = (bins + (other[:, None].astype(np.int32) * rows)) * np.int32(features)
    cells += np.arange(features, dtype=np.int32)
    joint = np.bincount(cells.ravel(), minlength=rows * columns * features).reshape(columns, rows, features)
    counts = np.arange(samples + 1)
    n_log_n = scipy.special.xlogy(counts, counts)
    marginals = n_log_n[joint.sum(axis=0)].sum(axis=0) + n_log_n[np.bincount(other)].sum()
    return (n_log_n[joint].sum(axis=(0, 1)) - marginals + n_log_n[samples]) / samples
