"""The first few singular vectors, by random projection (Halko et al. 2011).

scikit-learn has this too, but its import would add half a second to every process of a run.
"""

import numpy as np

_SPARE_AXES = 10


def leading_axes(values: np.ndarray, count: int, passes: int = 7) -> tuple[np.ndarray, np.ndarray]:
    """About the largest `count` singular values of samples x features, and their axes: count x features."""
    is_wide = values.shape[1] > len(values)
    tall = values.T if is_wide else values
    basis = np.random.RandomState(0).normal(size=(tall.shape[1], count + _SPARE_AXES)).astype(values.dtype)
    for _ in range(passes):
        basis = np.linalg.qr(tall.T @ (tall @ basis))[0]  # or all would drift towards the first axis
    basis = np.linalg.qr(tall @ basis)[0]
    left, lengths, right = np.linalg.svd(basis.T @ tall, full_matrices=False)
    return lengths[:count], (basis @ left).T[:count] if is_wide else right[:count]
