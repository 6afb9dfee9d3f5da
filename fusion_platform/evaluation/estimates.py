"""Held-out predictions as figures with intervals: overall, by fold, by subgroup, and between two models.

`rows` are predictions: `sample_id`, `person` (who is drawn as one), `fold`, `stratum` (within which an AUC compares
samples), `y`, `called` (a class number), `probabilities`, and `in_set`, which is null without conformal sets.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fusion_platform.evaluation.bootstrap import estimate, p_value, patient_weights
from fusion_platform.evaluation.metrics import class_aucs, confusions, f1, mean_over_classes, ratio

Row = dict[str, Any]
Draws = dict[tuple[str, str | None], tuple[np.ndarray, float | None]]
"""By metric and class (None for the whole model): the figure in each draw and, for a share, its number of people."""

POOLED = "pooled"
_OF_POSITIVE = ("sensitivity", "specificity", "ppv", "npv")
_COMPARED = ("auc", "accuracy", "errors", "brier")


@dataclass(frozen=True)
class Scorer:
    classes: list[str]
    positive: str | None = None
    resamples: int = 1000
    seed: int = 0

    def figures(self, rows: pl.DataFrame, intervals: bool = True) -> Iterator[Row]:
        weights = self._weights(rows) if intervals else np.ones((1, len(rows)))
        for (metric, name), (draws, trials) in self._draws(rows, weights).items():
            yield {"metric": metric, "class": name} | estimate(draws[:1] if metric == "samples" else draws, trials)

    def compare(self, rows: pl.DataFrame, others: pl.DataFrame) -> Iterator[Row]:
        """The first model's figures less the second's, on the samples that both scored."""
        keys = ["fold", "sample_id"]
        rows, others = (a.join(b, on=keys, how="semi").sort(keys) for a, b in ((rows, others), (others, rows)))
        if rows.is_empty():
            return
        weights = self._weights(rows)
        first, second = self._draws(rows, weights), self._draws(others, weights)
        for metric in _COMPARED:
            differences = first[metric, None][0] - second[metric, None][0]
            found = estimate(differences)
            found["difference"] = found.pop("value")
            yield {"metric": metric, "samples": rows["sample_id"].n_unique(), "p": p_value(differences)} | found

    def error_of_auc_difference(self, rows: pl.DataFrame, others: pl.DataFrame) -> float:
        """The standard error of the difference between two AUCs, which may be of different folds of the same people."""
        weights = self._weights(pl.concat([rows, others]))
        first, second = (
            mean_over_classes(_aucs(part, drawn))
            for part, drawn in zip((rows, others), np.hsplit(weights, [len(rows)]), strict=True)
        )
        return float(np.nanstd(first - second))

    def _weights(self, rows: pl.DataFrame) -> np.ndarray:
        return patient_weights(rows["person"].rank("dense").to_numpy(), self.resamples, self.seed)

    def _draws(self, rows: pl.DataFrame, weights: np.ndarray) -> Draws:
        y, probabilities = rows["y"].to_numpy(), rows["probabilities"].to_numpy()
        truth = np.eye(len(self.classes))[y]
        matrices = confusions(y, rows["called"].to_numpy(), len(self.classes), weights)
        right, true, called = matrices.diagonal(axis1=1, axis2=2), matrices.sum(axis=2), matrices.sum(axis=1)
        total = true.sum(axis=1, keepdims=True)
        rejected = total - true - called + right
        is_true, is_called = truth > 0, np.eye(len(self.classes), dtype=bool)[rows["called"].to_numpy()]
        # Each share's part, its whole, and which samples make up the whole.
        shares = {
            "sensitivity": (right, true, is_true),
            "specificity": (rejected, total - true, ~is_true),
            "ppv": (right, called, is_called),
            "npv": (rejected, total - called, ~is_called),
        }
        samples, areas = total[:, 0], _aucs(rows, weights)
        people = rows["person"]
        accuracy = right.sum(axis=1) / samples
        draws: Draws = {
            ("samples", None): (samples, None),
            ("errors", None): (np.round((1 - accuracy) * len(y), 9), None),
            ("accuracy", None): (accuracy, people.n_unique()),
            ("macro_f1", None): (f1(matrices, "macro"), None),
            ("weighted_f1", None): (f1(matrices, "weighted"), None),
            ("auc", None): (mean_over_classes(areas), None),
            # Halved, so that it runs from 0 to 1 and is the usual Brier score for two classes.
            ("brier", None): (weights @ ((probabilities - truth) ** 2).sum(axis=1) / 2 / samples, None),
        }
        if not rows["in_set"].null_count():
            sets = rows["in_set"].to_numpy()
            shares["coverage"] = (weights @ (sets * truth), true, is_true)
            draws["coverage", None] = shares["coverage"][0].sum(axis=1) / samples, people.n_unique()
            draws["set_size", None] = weights @ sets.sum(axis=1) / samples, None
        for number, name in enumerate(self.classes):
            draws["samples", name] = true[:, number], None
            for metric, (part, whole, members) in shares.items():
                trials = people.filter(members[:, number]).n_unique()
                draws[metric, name] = ratio(part[:, number], whole[:, number]), trials
            draws["auc", name] = areas[:, number], None
        if self.positive:
            draws |= {(metric, None): draws[metric, self.positive] for metric in _OF_POSITIVE}
        return draws


def _aucs(rows: pl.DataFrame, weights: np.ndarray) -> np.ndarray:
    return class_aucs(rows["y"].to_numpy(), rows["probabilities"].to_numpy(), weights, rows["stratum"].to_numpy())


def by_model_and_fold(scorer: Scorer, predictions: pl.DataFrame) -> Iterator[Row]:
    """Pooled figures with intervals, then each fold's. A fold of one patient has none worth giving."""
    for (scheme, model), rows in predictions.group_by("scheme", "model", maintain_order=True):
        where = {"scheme": scheme, "model": model}
        yield from (where | {"fold": POOLED} | row for row in scorer.figures(rows))
        if 1 < rows["fold"].n_unique() < rows.n_unique(["fold", "person"]):
            for (fold,), part in rows.group_by("fold", maintain_order=True):
                yield from (where | {"fold": fold} | row for row in scorer.figures(part, intervals=False))


def by_subgroup(scorer: Scorer, rows: pl.DataFrame, groupings: list[str]) -> Iterator[Row]:
    for grouping in groupings:
        for (group,), part in rows.drop_nulls(grouping).sort(grouping).group_by(grouping, maintain_order=True):
            where = {"grouping": grouping, "subgroup": group}
            yield from (where | row for row in scorer.figures(part) if row["class"] is None)
