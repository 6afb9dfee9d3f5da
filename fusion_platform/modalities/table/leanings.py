"""What a fitted model of a table leans on, and which way."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from fusion_platform.learners.tabular.set_scores import OnSetScores
from fusion_platform.modalities.table.model import TableModel
from fusion_platform.outcomes.base import Outcome

TOP = 30
"""`in_top` is the share of folds that rank a feature among this many."""
SAMPLES_TRIED = 60
"""A learner that is not linear is described by its terms in this many training samples."""


class Leanings(NamedTuple):
    importances: np.ndarray
    """Of each feature, or of each set where the learner has set scores."""
    slopes: np.ndarray
    """Those x the model's `classes_`."""


def leanings(model: TableModel, training: Callable[[], np.ndarray]) -> Leanings | None:
    """`training` returns the training samples' stored values. None if the learner cannot say."""
    learner, scored = model.learner, isinstance(model.learner, OnSetScores)
    inner = learner.learner_ if scored else learner
    if (slopes := inner.slopes) is not None:
        return Leanings(inner.importances_, slopes)
    stored = training()
    values = model.represent(stored[np.unique(np.linspace(0, len(stored) - 1, SAMPLES_TRIED).astype(int))])
    values = learner.transform(values) if scored else values
    z_scores = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)
    products, sizes = 0.0, 0.0
    for rows in np.array_split(np.arange(len(values)), min(len(values), 1 + values.size // 500_000)):
        if (terms := inner.terms(values[rows])) is None:
            unsigned = np.full((values.shape[1], len(model.classes_)), np.nan)
            return None if inner.importances_ is None else Leanings(inner.importances_, unsigned)
        products += np.einsum("scf,sf->fc", terms.parts, z_scores[rows])
        sizes += np.abs(terms.parts).sum(axis=(0, 1))
    importances = sizes / (np.sum(sizes) or 1) if inner.importances_ is None else inner.importances_
    return Leanings(np.asarray(importances), np.asarray(products) / len(values))


def ranked(found: Leanings, names: pl.DataFrame, classes: np.ndarray, outcome: Outcome) -> pl.DataFrame:
    """A row for each feature that counts, by importance. Its `weight` is for the `class` that it moves most."""
    order = np.argsort(-found.importances, kind="stable")[: np.count_nonzero(found.importances)]
    slopes = found.slopes[order]
    columns = np.abs(slopes).argmax(axis=1)
    if len(classes) == 2:  # the two mirror each other, so one class serves for every feature
        columns[:] = classes[0] not in outcome.telling_columns or classes[1] in outcome.telling_columns
    return (
        names[order]
        .with_row_index("rank", offset=1)
        .with_columns(
            pl.Series("class", outcome.columns).gather(classes[columns]),
            importance=found.importances[order].astype(float),
            weight=pl.Series(slopes[np.arange(len(order)), columns].astype(float), nan_to_null=True),
        )
    )


class OverFolds:
    """Gathers the folds' weights. A feature that a fold's model lacks has a weight of 0 there."""

    def __init__(self) -> None:
        self._folds: list[tuple[pl.Series, np.ndarray, Leanings]] = []

    def add(self, features: pl.Series, classes: np.ndarray, found: Leanings) -> None:
        self._folds.append((features, classes, found))

    def beside(self, names: pl.DataFrame, classes: np.ndarray, final: Leanings, columns: list[str]) -> pl.DataFrame:
        """A row for each class and each feature that counts in the final model."""
        counts = np.flatnonzero(final.importances)
        names, weights = names[counts], final.slopes[counts].astype(float)
        total, squares, agreeing, seen = np.zeros((4, *weights.shape))
        in_top = np.zeros(len(names))
        for features, its_classes, found in self._folds:
            rows = names["feature"].replace_strict(features, np.arange(len(features)), default=-1).to_numpy()
            own = np.zeros((len(features) + 1, len(columns)))  # the last row is for a feature that it lacks
            own[:-1, its_classes] = found.slopes
            own = own[rows][:, classes]
            total, squares, agreeing = total + own, squares + own**2, agreeing + (own * weights > 0)
            seen += np.isin(classes, its_classes)
            top = np.argsort(-found.importances, kind="stable")[: min(TOP, np.count_nonzero(found.importances))]
            in_top += np.isin(rows, top)
        with np.errstate(invalid="ignore", divide="ignore"):
            figures = {
                "weight": weights,
                "fold_mean": total / seen,
                "fold_sd": np.sqrt((squares - total**2 / seen).clip(0) / np.where(seen > 1, seen - 1, np.nan)),
                "same_sign": np.where(np.isnan(weights), np.nan, agreeing / seen),
                "in_top": np.broadcast_to(in_top[:, None] / len(self._folds), weights.shape),
            }
        return pl.concat(
            names.with_columns(
                pl.lit(columns[column]).alias("class"),
                *(pl.Series(name, figure[:, at], nan_to_null=True) for name, figure in figures.items()),
            )
            for at, column in enumerate(classes.tolist())
        )
