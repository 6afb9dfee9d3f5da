"""The omics matrix that every reader returns."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from fusion_platform.core.items import Exclusion, Item


@dataclass(frozen=True)
class Matrix:
    items: list[Item]
    features: np.ndarray
    values: np.ndarray
    """Items x features, float32; NaN is missing."""
    units: str | None = None
    """None unless the file format states them."""
    symbols: np.ndarray | None = None
    """A readable name per feature, where the format has one."""
    summaries: list[dict[str, float]] | None = None
    """For each item, the counts of unassigned reads by summary row, such as `N_unmapped`."""
    left_out: list[Exclusion] = field(default_factory=list)
    """Files, rows and columns that were not used. Their `modality` is None."""


def as_names(names: pl.Series) -> np.ndarray:
    return names.to_numpy().astype(str)
