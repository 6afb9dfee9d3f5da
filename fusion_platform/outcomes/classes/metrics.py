"""Every metric of a classifier's predictions, in each bootstrap draw."""

import numpy as np
import polars as pl

from fusion_platform.evaluation.estimates import Draws
from fusion_platform.evaluation.metrics import class_aucs, confusions, f1, mean_over_columns, ratio

HEADINGS = {
    "samples": "Samples",
    "errors": "Errors",
    "accuracy": "Accuracy",
    "macro_f1": "Macro F1",
    "weighted_f1": "Weighted F1",
    "auc": "AUC",
    "brier": "Brier score",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "coverage": "Coverage",
    "set_size": "Mean set size",
}
_OF_POSITIVE = ("sensitivity", "specificity", "ppv", "npv")


def draws(rows: pl.DataFrame, weights: np.ndarray, classes: list[str], positive: str | None) -> Draws:
    y, probabilities = rows["y"].to_numpy(), rows["scores"].to_numpy()
    truth = np.eye(len(classes))[y]
    matrices = confusions(y, rows["called"].to_numpy(), len(classes), weights)
    right, true, called = matrices.diagonal(axis1=1, axis2=2), matrices.sum(axis=2), matrices.sum(axis=1)
    total = true.sum(axis=1, keepdims=True)
    rejected = total - true - called + right
    is_true, is_called = truth > 0, np.eye(len(classes), dtype=bool)[rows["called"].to_numpy()]
    # Each share's part, its whole, and which samples make up the whole.
    shares = {
        "sensitivity": (right, true, is_true),
        "specificity": (rejected, total - true, ~is_true),
        "ppv": (right, called, is_called),
        "npv": (rejected, total - called, ~is_called),
    }
    samples, areas = total[:, 0], class_aucs(y, probabilities, weights, rows["stratum"].to_numpy())
    people = rows["person"]
    accuracy = right.sum(axis=1) / samples
    found: Draws = {
        ("samples", None): (samples, None),
        ("errors", None): (np.round((1 - accuracy) * len(y), 9), None),
        ("accuracy", None): (accuracy, people.n_unique()),
        ("macro_f1", None): (f1(matrices, "macro"), None),
        ("weighted_f1", None): (f1(matrices, "weighted"), None),
        ("auc", None): (mean_over_columns(areas), None),
        # Halved, so that it runs from 0 to 1 and is the usual Brier score for two classes.
        ("brier", None): (weights @ ((probabilities - truth) ** 2).sum(axis=1) / 2 / samples, None),
    }
    if not rows["in_set"].null_count():
        sets = rows["in_set"].to_numpy()
        shares["coverage"] = (weights @ (sets * truth), true, is_true)
        found["coverage", None] = shares["coverage"][0].sum(axis=1) / samples, people.n_unique()
        found["set_size", None] = weights @ sets.sum(axis=1) / samples, None
    for number, name in enumerate(classes):
        found["samples", name] = true[:, number], None
        for metric, (part, whole, members) in shares.items():
            trials = people.filter(members[:, number]).n_unique()
            found[metric, name] = ratio(part[:, number], whole[:, number]), trials
        found["auc", name] = areas[:, number], None
    if positive:
        found |= {(metric, None): found[metric, positive] for metric in _OF_POSITIVE}
    return found
