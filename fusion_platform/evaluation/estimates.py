"""Held-out predictions as estimates with intervals: overall, by fold, by subgroup, and between two models.

`rows` are predictions. Beside the outcome's own columns they have `sample_id`, `person` (who is drawn as one), `fold`
and `stratum` (within which the primary metric compares samples).
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np
import polars as pl

from fusion_platform.evaluation.blocks import Table, with_interval
from fusion_platform.evaluation.bootstrap import estimate, p_value, patient_weights

Row = dict[str, Any]
Draws = dict[tuple[str, str | None], tuple[np.ndarray, float | None]]
"""By metric and class (None for the whole model): the figure in each draw and, for a share, its number of people."""

FUSED, POOLED = "fused", "pooled"
"""The name of the registered model, and that of the fold that stands for all folds."""
EXTERNAL = "external"
"""The scheme whose folds are whole cohorts."""
COUNTS = ("samples", "errors")
"""The metrics that are whole numbers."""
_NUMBERS = ("value", "low", "high", "difference", "p")


class Metrics(Protocol):
    """The part of an `Outcome` that is needed here."""

    headings: ClassVar[Mapping[str, str]]
    compared: ClassVar[tuple[str, ...]]

    def draws(self, rows: pl.DataFrame, weights: np.ndarray) -> Draws: ...

    def primary_draws(self, rows: pl.DataFrame, weights: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Scorer:
    metrics: Metrics
    resamples: int = 1000
    seed: int = 0

    def figures(self, rows: pl.DataFrame, intervals: bool = True) -> Iterator[Row]:
        """A row per metric and class, with its `value`, `low` and `high`."""
        weights = self._weights(rows) if intervals else np.ones((1, len(rows)))
        for (metric, name), (draws, trials) in self.metrics.draws(rows, weights).items():
            yield {"metric": metric, "class": name} | estimate(draws[:1] if metric == "samples" else draws, trials)

    def compare(self, rows: pl.DataFrame, others: pl.DataFrame) -> Iterator[Row]:
        """The first model's figures less the second's, on the samples that both scored."""
        keys = ["fold", "sample_id"]
        rows, others = (a.join(b, on=keys, how="semi").sort(keys) for a, b in ((rows, others), (others, rows)))
        if rows.is_empty():
            return
        weights = self._weights(rows)
        first, second = self.metrics.draws(rows, weights), self.metrics.draws(others, weights)
        for metric in self.metrics.compared:
            differences = first[metric, None][0] - second[metric, None][0]
            found = estimate(differences)
            found["difference"] = found.pop("value")
            yield {"metric": metric, "samples": rows["sample_id"].n_unique(), "p": p_value(differences)} | found

    def error_of_difference(self, rows: pl.DataFrame, others: pl.DataFrame) -> float:
        """The standard error of a difference in the primary metric, between two schemes' folds of the same people."""
        first, second = np.hsplit(self._weights(pl.concat([rows, others])), [len(rows)])
        return float(np.nanstd(self.metrics.primary_draws(rows, first) - self.metrics.primary_draws(others, second)))

    def _weights(self, rows: pl.DataFrame) -> np.ndarray:
        return patient_weights(rows["person"].rank("dense").to_numpy(), self.resamples, self.seed)


class Estimates:
    """Of every model of a study, in every scheme."""

    def __init__(self, scorer: Scorer, predictions: pl.DataFrame, modalities: list[str]) -> None:
        self.scorer = scorer
        self.predictions = predictions
        self.modalities = modalities

    def rows(self, model: str, scheme: str = "cv") -> pl.DataFrame:
        return self.predictions.filter(model=model, scheme=scheme)

    def fused(self, scheme: str = "cv") -> pl.DataFrame:
        return self.rows(FUSED, scheme)

    @property
    def of_familiar_input(self) -> pl.DataFrame:
        """The predictions that may cast doubt on a label, since nothing is strange about their input."""
        return self.predictions.filter(scheme="cv")

    @property
    def main_models(self) -> dict[str, pl.DataFrame]:
        """The predictions of each modality, if there are several, and last of the fused model."""
        return {model: self.rows(model) for model in (*self.modalities * (len(self.modalities) > 1), FUSED)}

    @cached_property
    def figures(self) -> pl.DataFrame:
        """Pooled figures with intervals, then each fold's or cohort's. `class` is null in those of a whole model."""
        found: list[Row] = []
        for (scheme, model), rows in self.predictions.group_by("scheme", "model", maintain_order=True):
            where = {"scheme": scheme, "model": model}
            found += (where | {"fold": POOLED} | row for row in self.scorer.figures(rows))
            is_external = scheme == EXTERNAL
            if is_external or 1 < rows["fold"].n_unique() < rows.n_unique(["fold", "person"]):  # not folds of one
                for (fold,), part in rows.group_by("fold", maintain_order=True):
                    found += (where | {"fold": fold} | row for row in self.scorer.figures(part, intervals=is_external))
        return as_frame(found, "scheme model fold metric value low high class")

    def pooled(self, model: str, metric: str, scheme: str = "cv") -> Row:
        """`value`, `low` and `high`, which are None where there is no such figure."""
        return self._pooled.get((scheme, model, metric), dict.fromkeys(("value", "low", "high")))

    def shown(self, metric: str, scheme: str = "cv", style: str = ".3f") -> str:
        """A figure of the fused model with its interval, as text."""
        figure = self.pooled(FUSED, metric, scheme)
        return with_interval(figure["value"], figure["low"], figure["high"], style) or "unknown"

    def table(
        self,
        name: str,
        caption: str,
        figures: pl.DataFrame,
        keys: list[str],
        metrics: Sequence[str],
        folded: bool = False,
    ) -> Table:
        """A row for each value of `keys`, and a column per metric."""
        figures = figures.filter(pl.col("metric").is_in(metrics))
        rows: dict[tuple[str, ...], dict[str, str]] = {}
        for *key, metric, value, low, high in figures.select(*keys, "metric", "value", "low", "high").iter_rows():
            row = rows.setdefault(tuple(key), dict(zip(map(str.capitalize, keys), key, strict=True)))
            row[self.scorer.metrics.headings[metric]] = with_interval(
                value, low, high, ".0f" if metric in COUNTS else ".3f"
            )
        return Table(name, caption, figures, pl.DataFrame(list(rows.values()), infer_schema_length=None), 200, folded)

    @cached_property
    def _pooled(self) -> dict[tuple[str, str, str], Row]:
        rows = self.figures.filter(pl.col("class").is_null(), fold=POOLED).iter_rows(named=True)
        return {(row["scheme"], row["model"], row["metric"]): row for row in rows}


def as_frame(rows: Iterable[Row], columns: str) -> pl.DataFrame:
    kinds = dict.fromkeys(_NUMBERS, pl.Float64) | {"samples": pl.Int64}
    return pl.DataFrame(list(rows), {name: kinds.get(name, pl.String) for name in columns.split()})
