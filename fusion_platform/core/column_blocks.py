"""Works through a wide matrix a few columns at a time, so that temporary arrays stay in the processor's cache."""

from collections.abc import Iterator

import numpy as np

BLOCK_VALUES = 120_000


def column_blocks(values: np.ndarray, size: int = BLOCK_VALUES) -> Iterator[slice]:
    """Yield slices of the columns of a rows x columns array, each covering about `size` values."""
    width = max(16, size // max(1, len(values)))
    for start in range(0, values.shape[1], width):
        yield slice(start, start + width)


def some_columns(values: np.ndarray, most: int = 2000) -> np.ndarray:
    """At most `most` evenly spaced columns, as a quick sample of a wide matrix."""
    return values[:, :: -(-values.shape[1] // most)]
