"""How much of the label can be had without any biology."""

import numpy as np

from fusion_platform.core.column_blocks import column_blocks
from fusion_platform.core.ranks import mean_ranks

FEWEST_SAMPLES = 20
"""With fewer, some variable matches the label by chance."""
SAME_ORDER = 0.9
"""The rank correlation with a survival time or a stage that no measurement of a tumour reaches."""
_COLUMNS_AT_ONCE = 8192
_SCREENING_PAIRS, _SUSPECTS = 400, 20
_MOST_FROM_A_CUT = 0.78
"""Cutting one hump of values in two explains up to three quarters of their variance. More takes two humps."""


def scores_from_fact(fact: np.ndarray, indicators: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Samples x columns, from nothing but the mean indicators of the `train` samples that share a sample's `fact`."""
    numbers = np.unique(fact, return_inverse=True)[1]
    sums, overall = np.zeros((numbers.max() + 1, indicators.shape[1])), indicators[train].mean(axis=0)
    np.add.at(sums, numbers[train], indicators[train])
    return ((sums + overall) / (np.bincount(numbers[train], minlength=len(sums))[:, None] + 1) - overall)[numbers]


def variance_explained(values: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each column, the share of its variance that lies between the classes. A gene leaves some within them."""
    members = np.eye(y.max() + 1)[y].T
    shares = []
    for start in range(0, values.shape[1], _COLUMNS_AT_ONCE):
        block = values[:, start : start + _COLUMNS_AT_ONCE].astype(np.float64)
        known = np.isfinite(block)
        block[~known] = 0
        block = (block - block.sum(axis=0) / np.maximum(known.sum(axis=0), 1)) * known
        between = ((members @ block) ** 2 / np.maximum(members @ known, 1)).sum(axis=0)
        total = (block**2).sum(axis=0)
        usable = (total > 1e-12) & (known.sum(axis=0) >= max(FEWEST_SAMPLES, len(y) / 2))
        shares.append(np.divide(between, total, out=np.zeros(len(total)), where=usable))
    return np.concatenate(shares)


def following(values: np.ndarray, source: np.ndarray, y: np.ndarray) -> dict[int, float]:
    """The columns that order the samples as `source` does, each with its rank correlation, which is over `SAME_ORDER`.

    The label `y` was made from `source`. A column must follow it within the classes too: a gene that merely separates
    them, as XIST does the sexes, does not.
    """
    found = {}
    for column in most_concordant(values, source):
        known = np.isfinite(values[:, column]) & np.isfinite(source)
        feature, origin, classes = values[known, column], source[known], y[known]
        if known.sum() < FEWEST_SAMPLES or not np.ptp(feature) or not np.ptp(origin):
            continue
        ranks, origin_ranks = mean_ranks(feature), mean_ranks(origin)
        # Ties, as among stages, cap the correlation. It is taken as a share of the most that they allow.
        most = np.corrcoef(np.sort(ranks), np.sort(origin_ranks))[0, 1]
        agreement = min(1, abs(np.corrcoef(ranks, origin_ranks)[0, 1]) / most)
        if agreement > SAME_ORDER and _deviate_within_classes(feature, origin, classes) > 3.5:
            found[column] = float(agreement)
    return found


def most_concordant(values: np.ndarray, source: np.ndarray) -> list[int]:
    """The few columns that order some random pairs of samples most like `source`. Ranking every column is slow."""
    first, second = np.random.default_rng(0).integers(len(source), size=(2, 20 * _SCREENING_PAIRS))
    differ = np.flatnonzero(np.abs(source[first] - source[second]) > 0)[:_SCREENING_PAIRS]
    first, second = first[differ], second[differ]
    order, deviates = np.sign(source[first] - source[second]).astype(np.float32), []
    for block in column_blocks(values, _COLUMNS_AT_ONCE * len(values)):
        signs = np.nan_to_num(np.sign(values[first, block] - values[second, block]))
        deviates.append(np.abs(order @ signs) / np.sqrt(np.abs(signs).sum(axis=0) + 1))
    return np.argsort(np.concatenate(deviates))[-_SUSPECTS:].tolist()


def _deviate_within_classes(feature: np.ndarray, origin: np.ndarray, y: np.ndarray) -> float:
    """Spearman's correlation within the classes, in its standard deviations under independence."""
    product = variance = 0.0
    for number in np.unique(y):
        first, second = (mean_ranks(part[y == number]) - ((y == number).sum() + 1) / 2 for part in (feature, origin))
        product += first @ second
        variance += (first @ first) * (second @ second) / max(len(first) - 1, 1)
    return abs(product) / np.sqrt(variance) if variance else 0.0


def errors_removed(variable: np.ndarray, y: np.ndarray) -> float:
    """The share of the errors of always guessing the commonest class that one recorded variable removes.

    Numbers are cut into as many ranges as there are classes, and one more for missing values. Text is judged
    leave-one-out, so that an id, which is unique to each sample, explains nothing. An amount with a hump for each
    of two classes was not cut into the label, but merely separates them, and gets its `variance_explained` instead.
    """
    counts = np.bincount(y)
    if len(y) < FEWEST_SAMPLES or counts.max() == len(y):
        return 0.0
    if variable.dtype.kind == "f" and len(counts) == 2 and not np.isnan(variable).any():
        explained = float(variance_explained(variable[:, None], y)[0])
        if explained > _MOST_FROM_A_CUT:
            return explained
    if variable.dtype.kind == "f":
        from sklearn.tree import DecisionTreeClassifier  # slow to import, and serving has no use for it

        leaves = len(counts) + int(np.isnan(variable).any())
        called = DecisionTreeClassifier(max_leaf_nodes=leaves).fit(variable[:, None], y).predict(variable[:, None])
    else:
        levels, own = np.unique(variable, return_inverse=True)[1], np.eye(len(counts))[y]
        table = np.zeros((levels.max() + 1, len(counts)))
        np.add.at(table, levels, own)
        called = (table[levels] - own + counts / (len(y) + 1)).argmax(axis=1)
    return max(0.0, float(1 - (called != y).sum() / (len(y) - counts.max())))
