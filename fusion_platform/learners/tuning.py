"""Chooses a learner's settings on inner folds of its training patients."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fusion_platform.core.part import clone
from fusion_platform.evaluation.metrics import aucs, mean_over_columns
from fusion_platform.learners.base import Context

Space = Mapping[str, tuple[int, int] | tuple[float, float] | list[Any]]
"""For each setting a positive range, searched on a logarithmic scale, or a list of choices."""


def tune(
    learner: Any, space: Space, values: Any, y: np.ndarray, context: Context, trials: int, folds: int, seed: int
) -> dict[str, Any]:
    """The settings with the best mean AUC. `values` is a matrix, or a list such as of bags.

    None are returned where the patients are too few to hold any out.
    """
    splits = scorable_splits(context, folds, seed)

    def score(settings: dict[str, Any]) -> float:
        scores = []
        for train, test in splits:
            model = clone(learner).set_params(**settings).fit(_rows(values, train), y[train], context.of(train))
            scores.append(mean_auc(model.predict(_rows(values, test)), y[test], model.classes_))
        return float(np.mean(scores))

    return maximise(score, space, trials, seed) if splits else {}


def maximise(score: Callable[[dict[str, Any]], float], space: Space, trials: int, seed: int) -> dict[str, Any]:
    """Bayesian optimisation by Optuna's tree-structured Parzen estimator."""
    import optuna

    def suggest(trial: optuna.Trial, name: str) -> Any:
        options = space[name]
        if isinstance(options, list):
            return trial.suggest_categorical(name, options)
        low, high = options
        if isinstance(low, int) and isinstance(high, int):
            return trial.suggest_int(name, low, high, log=True)
        return trial.suggest_float(name, low, high, log=True)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=min(10, max(2, trials // 3)), seed=seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for _ in range(trials):  # not `optimize`, which logs a traceback for an error that is meant for the user
        trial = study.ask()
        study.tell(trial, score({name: suggest(trial, name) for name in space}))
    return study.best_params


def scorable_splits(context: Context, folds: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The inner splits whose held-out side has an AUC."""
    return [(train, test) for train, test in context.splits(folds, seed) if len(set(context.groups[test])) > 1]


def mean_auc(scores: np.ndarray, y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """One class against the rest, averaged over those in `y`, for any number of models: ... x samples x classes."""
    columns = np.moveaxis(scores, -2, 0).reshape(len(y), -1)
    areas = aucs(np.tile(y[:, None] == classes, columns.shape[1] // len(classes)), columns, np.ones((1, len(y))))
    return mean_over_columns(areas.reshape(-1, len(classes))).reshape(scores.shape[:-2])


def _rows(values: np.ndarray | Sequence[Any], rows: np.ndarray) -> Any:
    return values[rows] if isinstance(values, np.ndarray) else [values[row] for row in rows]
