"""Breiman's permutation importance, for variables that may span several columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def out_of_bag_importance(
    values: np.ndarray, y: np.ndarray, variables: np.ndarray, settings: Mapping[str, Any], seed: int
) -> dict[str, float]:
    """How much accuracy a tree loses, on the rows that it did not see, when a variable is shuffled among them.

    `variables` names each column's variable. The levels of a category move together. `y` holds class numbers or, as
    floats, amounts. For those it is the squared error gained, as a share of their variance.
    """
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    is_amount = y.dtype.kind == "f"
    forest_type = RandomForestRegressor if is_amount else RandomForestClassifier
    forest = forest_type(**{**settings, "bootstrap": True, "random_state": seed}).fit(values, y)
    values, y = values.astype(np.float32), y if is_amount else np.searchsorted(forest.classes_, y)
    names = list(dict.fromkeys(variables.tolist()))
    moved = np.array([np.zeros(len(variables), dtype=bool), *(variables == name for name in names)])
    random, losses = np.random.default_rng(seed), []
    for tree, seen in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        unseen = np.setdiff1d(np.arange(len(y)), seen)
        if len(unseen):
            copies = np.where(moved[:, None], values[random.permutation(unseen)], values[unseen])
            said = tree.predict(np.concatenate(copies), check_input=False).reshape(len(moved), -1)
            right = -((said - y[unseen]) ** 2) / y.var() if is_amount else said == y[unseen]
            losses.append(right[0].mean() - right[1:].mean(axis=1))
    return dict(zip(names, np.mean(losses, axis=0).tolist(), strict=True))
