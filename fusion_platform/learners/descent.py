"""Limited-memory BFGS (Nocedal 1980) for many small problems at once, such as a model for each inner fold.

SciPy's would take them as one problem. That needs more steps, and its bookkeeping takes as long as our losses do.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

MOST_STEPS, REMEMBERED = 500, 5

Loss = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From problems x unknowns, to each problem's loss and the gradients."""


def descend(loss: Loss, start: np.ndarray, tolerance: float) -> np.ndarray:
    """Problems x unknowns at their minima: where the next step promises less than `tolerance` of the loss.

    The unknowns should be scaled so that the loss's curvature is about 1 in each.
    """
    point, (value, gradient) = start, loss(start)
    history: deque[tuple[np.ndarray, np.ndarray, np.ndarray]] = deque(maxlen=REMEMBERED)
    scale = reach = np.ones((len(start), 1), start.dtype)
    for _ in range(MOST_STEPS):
        move = -reach * _direction(gradient, history, scale)
        if -_dots(move, gradient).sum() <= tolerance * max(value.sum(), 1):
            break
        new_value, new_gradient = loss(point + move)
        change = new_gradient - gradient
        curvature, size = _dots(move, change), _dots(change, change)
        is_convex = curvature > 1e-10 * size + 1e-30  # any other move is remembered with no weight
        history.append((move, change, np.divide(1, curvature, out=np.zeros_like(scale), where=is_convex)))
        scale = np.divide(curvature, size, out=scale.copy(), where=is_convex)
        # A problem whose move went too far stays where it is, and tries a shorter one.
        is_lower = (new_value < value)[:, None]
        point, gradient = np.where(is_lower, point + move, point), np.where(is_lower, new_gradient, gradient)
        value, reach = np.fmin(value, new_value), np.where(is_lower, 1, reach / 2)
    return point


def _direction(
    gradient: np.ndarray, history: deque[tuple[np.ndarray, np.ndarray, np.ndarray]], scale: np.ndarray
) -> np.ndarray:
    """The gradient times the inverse of the curvature that the last moves showed, by the two-loop recursion."""
    direction, shares = gradient.copy(), []
    for move, change, weight in reversed(history):
        shares.append(weight * _dots(move, direction))
        direction -= shares[-1] * change
    direction *= scale
    for move, change, weight in history:
        direction += (shares.pop() - weight * _dots(change, direction)) * move
    return direction


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.vecdot(first, second)[:, None]
