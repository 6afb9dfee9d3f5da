"""SciPy's `false_discovery_control`, without the import of `scipy.stats`, which every worker would pay for."""

import numpy as np


def q_values(p_values: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's adjustment, along the last axis."""
    order, count = np.argsort(p_values)[..., ::-1], p_values.shape[-1]
    raised = np.take_along_axis(p_values, order, axis=-1) * (count / np.arange(count, 0, -1))
    adjusted = np.empty_like(raised)
    np.put_along_axis(adjusted, order, np.minimum.accumulate(raised, axis=-1).clip(max=1), axis=-1)
    return adjusted
