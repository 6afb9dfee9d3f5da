"""Makes one row of the several that a sample may have."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fusion_platform.core.errors import FusionError
from fusion_platform.core.grouping import lists_by_key
from fusion_platform.core.items import Exclusion, Item
from fusion_platform.core.matrix import Matrix
from fusion_platform.sources.identity.barcodes import id_key
from fusion_platform.sources.identity.sheets import Sheets


def mean_of(rows: np.ndarray) -> np.ndarray:
    """The mean of each column's known values, or NaN if it has none."""
    counts = np.count_nonzero(~np.isnan(rows), axis=0)
    return (np.nansum(rows, axis=0, dtype=np.float64) / np.where(counts, counts, np.nan)).astype(rows.dtype)


def one_row_each(
    matrix: Matrix, sheets: Sheets | None = None, combine: Callable[[np.ndarray], np.ndarray] = mean_of
) -> Matrix:
    """The matrix with each sample's rows combined under its first item. A sample with no value at all is left out."""

    def sample_of(item: Item) -> str:
        facts = sheets.facts_for(item.name) if sheets else {}
        return id_key(facts.get("source_id") or facts.get("patient_id") or item.source_id)

    items, rows, left_out = [], [], list(matrix.left_out)
    for members in lists_by_key((sample_of(item), row) for row, item in enumerate(matrix.items)).values():
        first = matrix.items[members[0]]
        if len({id_key(owner) for row in members if (owner := matrix.items[row].patient_id)}) > 1:
            raise FusionError(f"The sample {first.source_id} is given to several patients. Give each its own id.")
        values = matrix.values[members[0]] if len(members) == 1 else combine(matrix.values[members])
        if np.isnan(values).all():
            left_out.append(Exclusion(None, first.name, "it has no values"))
        else:
            items.append(first)
            rows.append(values)
    if len(items) == len(matrix.items):
        return matrix
    values = np.array(rows, np.float32).reshape(len(rows), len(matrix.features))
    return replace(matrix, items=items, values=values, summaries=None, left_out=left_out)
