"""Tests on labels that are times or amounts, which are seldom equal and so are compared by rank."""

from collections.abc import Sequence

import numpy as np
import polars as pl

_MOST_WITHIN = 0.3
"""The share of the variance that may lie within the groups, for them to be like patients."""
_SHUFFLES = 4000


def chance_of_closeness(groups: Sequence[Sequence[float]]) -> float:
    """The p-value, under shuffled amounts, of groups whose own lie so close together. It is 1 unless they are close."""
    ranks = _ranks([amount for group in groups for amount in group])
    sizes = np.array([len(group) for group in groups])
    starts = sizes.cumsum() - sizes

    def within(values: np.ndarray) -> float:
        return float(values @ values - (np.add.reduceat(values, starts) ** 2 / sizes).sum())

    if (found := within(ranks)) >= _MOST_WITHIN * ranks.var() * (sizes - 1).sum():
        return 1.0
    random = np.random.default_rng(0)
    return float(np.mean([within(random.permutation(ranks)) <= found + 1e-6 for _ in range(_SHUFFLES)]))


def rank_correlation(amounts: Sequence[float]) -> float:
    """Spearman's, with their place in the sequence."""
    ranks = _ranks(amounts)
    return float(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) if ranks.any() else 0.0


def _ranks(amounts: Sequence[float]) -> np.ndarray:
    """Centred on 0. Tied amounts share a rank."""
    return pl.Series(amounts, dtype=pl.Float64).rank().to_numpy() - (len(amounts) + 1) / 2
