"""SciPy's `rankdata`, without the import of `scipy.stats`, which would add a third of a second to every worker."""

import numpy as np
from numpy.typing import ArrayLike


def mean_ranks(values: ArrayLike, axis: int = 0) -> np.ndarray:
    """Ranks from 1 along `axis`. Ties share their mean rank, and one NaN makes all that it is ranked with NaN."""
    rows = np.ascontiguousarray(np.moveaxis(np.asarray(values), axis, -1))
    order = rows.argsort(axis=-1)
    ordered = np.take_along_axis(rows, order, axis=-1)
    starts_a_tie = np.ones(rows.shape, bool)
    starts_a_tie[..., 1:] = ordered[..., 1:] != ordered[..., :-1]
    starts = np.flatnonzero(starts_a_tie)
    sizes = np.diff(starts, append=rows.size)
    ranks = np.empty(rows.shape)
    in_order = np.repeat(starts % max(1, rows.shape[-1]) + (sizes + 1) / 2, sizes)
    np.put_along_axis(ranks, order, in_order.reshape(rows.shape), axis=-1)
    ranks[np.isnan(rows).any(axis=-1)] = np.nan
    return np.moveaxis(ranks, -1, axis)
