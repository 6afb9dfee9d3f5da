"""SciPy's softmax, without the import of `scipy.special`, which would add a quarter to a prediction's time."""

import numpy as np
from numpy.typing import ArrayLike


def softmax(values: ArrayLike, axis: int | None = None) -> np.ndarray:
    """Shares that add up to 1 along `axis`, each in proportion to the exponential of its value."""
    raised = np.exp(values - np.max(values, axis=axis, keepdims=True))
    return raised / raised.sum(axis=axis, keepdims=True)
