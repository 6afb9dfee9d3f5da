"""Finds the training patients who are most like a held-out sample."""

import numpy as np

NEIGHBOURS = 5
MOST_FEATURES = 2000


def nearest(train: np.ndarray, patients: np.ndarray, test: np.ndarray) -> list[list[tuple[int, float]]]:
    """For each row of `test`, the nearest rows of `train` with their distances: one row for each of a few `patients`.

    Both are samples x features. The features that vary most in `train` are standardised by it. Two training samples
    are typically 1 apart.
    """
    spread = np.nan_to_num(np.nanstd(train, axis=0))
    used = np.argsort(-spread, kind="stable")[: min(MOST_FEATURES, np.count_nonzero(spread > 1e-9))]
    if not len(used):
        return [[] for _ in test]
    centre = np.nanmean(train[:, used], axis=0, dtype=np.float64)
    train, test = (np.nan_to_num((side[:, used] - centre) / spread[used]) for side in (train, test))
    squares = (test**2).sum(axis=1)[:, None] - 2 * test @ train.T + (train**2).sum(axis=1)
    found = []
    for distances in np.sqrt(squares.clip(0) / (2 * len(used))).round(6):
        closest: dict[str, tuple[int, float]] = {}
        for row in np.argsort(distances, kind="stable"):
            closest.setdefault(patients[row], (int(row), float(distances[row])))
            if len(closest) == NEIGHBOURS:
                break
        found.append(list(closest.values()))
    return found
