"""An amount. `y` holds the numbers, and the one score is an estimate in their unit."""

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.part import located
from fusion_platform.evaluation.blocks import Block
from fusion_platform.evaluation.estimates import FUSED, Draws, Estimates
from fusion_platform.outcomes.base import Outcome, opposite_sides
from fusion_platform.outcomes.continuous import leaks, metrics
from fusion_platform.outcomes.continuous.intervals import Intervals


class Continuous(Outcome):
    name = "continuous"
    evaluation_keys = ("coverage",)
    learners = located("learners.tabular", ridge="ridge:Ridge", pairs="pairs:AmountPairs")
    bag_learners = located("learners.bags", mean="ridge:RidgePooling", attention="attention:AmountAttention")
    rules = located(
        "fusion",
        auto="amounts:WeightedAmounts",
        mean="amounts:MeanOfAmounts",
        intermediate="intermediate:IntermediateAmounts",
    )
    headings: ClassVar = metrics.HEADINGS
    headline = ("samples", "mae", "r2", "spearman", "pearson")
    compared = ("pearson", "mae", "spearman", "r2")
    chance = 0.0
    review = "fusion_platform.outcomes.continuous.review:AmountReview"
    score_word, has_units = "estimate", True

    @classmethod
    def of(cls, labels: list[str], **settings: Any) -> Self:
        if len(set(map(float, labels))) < 2:
            raise FusionError(
                f"A study needs two different amounts with data and folds, but has {some_of(labels) or 'none'}."
            )
        return cls(["estimate"], **settings)

    def targets(self, labels: pl.Series) -> np.ndarray:
        return labels.cast(pl.Float64).to_numpy()

    def knows(self, label: str) -> bool:
        try:
            return math.isfinite(float(label))
        except ValueError:
            return False

    def case_mix(self, y: np.ndarray) -> tuple[list[str], np.ndarray]:
        """By the thirds of the training amounts."""
        return ["low", "middling", "high"], np.searchsorted(np.quantile(y, [1 / 3, 2 / 3]), y)

    # The evaluation

    def indicators(self, y: np.ndarray) -> np.ndarray:
        return y[:, None]

    def discrimination(
        self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray, strata: np.ndarray | None = None
    ) -> np.ndarray:
        return metrics.correlation(y, scores[:, 0], weights, strata)[:, None]

    def primary_draws(self, rows: pl.DataFrame, weights: np.ndarray) -> np.ndarray:
        return metrics.correlation(rows["y"].to_numpy(), metrics.departures(rows), weights, rows["stratum"].to_numpy())

    def draws(self, rows: pl.DataFrame, weights: np.ndarray) -> Draws:
        return metrics.draws(rows, weights)

    def explained_by(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return leaks.shares_of_label(values, y)

    def explained_by_variable(self, variable: np.ndarray, y: np.ndarray) -> float:
        return leaks.share_of_label(variable if variable.dtype.kind == "f" else leaks.in_order_of_label(variable, y), y)

    # The answer

    @property
    def needs_out_of_fold(self) -> bool:
        return bool(self.coverage)

    def decision(self) -> Intervals:
        return Intervals(self.coverage)

    def fit_by_modalities(
        self,
        decision: Intervals,
        y: np.ndarray,
        has: np.ndarray,
        scores_from: Callable[[np.ndarray], np.ndarray] | None,
    ) -> None:
        decision.baseline_ = float(y[has.any(axis=0)].mean()) if has.any() else 0.0
        if scores_from:
            decision.fit_subsets(y, has, scores_from)

    def decision_for(self, decision: Intervals, has: np.ndarray) -> Intervals:
        return decision.for_samples(has)

    def calls(self, decision: Intervals, scores: np.ndarray, with_sets: bool = True) -> pl.DataFrame:
        low, high = decision.bounds(scores[:, 0] if with_sets else np.full(len(scores), np.nan))
        bounds = pl.DataFrame({"low": low, "high": high}, nan_to_null=True)
        called = super().calls(decision, scores).cast(pl.String).hstack(bounds)
        return called.with_columns(baseline=pl.lit(decision.baseline_))

    def answer(self, decision: Intervals, scores: np.ndarray) -> dict[str, Any]:
        """A missing bound is a null, since NaN is not JSON."""
        low, high = (np.ma.array(bound, mask=np.isnan(bound)) for bound in decision.bounds(scores[:, 0]))
        return {"estimate": scores[:, 0], "low": low, "high": high}

    def hedged(self, answer: dict[str, Any], far: np.ndarray) -> dict[str, Any]:
        return answer | {name: np.ma.masked_where(far, answer[name]) for name in ("low", "high")}

    def in_words(self, answer: Mapping[str, Any]) -> tuple[str, str, int]:
        sentence = "The model gives no interval."
        if answer["low"] is not None:
            sentence = f"Values that the model does not rule out: {answer['low']:.4g} to {answer['high']:.4g}."
        return f"{answer['estimate']:.4g}", sentence, 0

    def reasons(self, decision: Intervals, answer: Mapping[str, Any]) -> list[Block]:
        if answer["low"] is not None:
            return [
                f"The interval is the estimate give or take {answer['high'] - answer['estimate']:.4g}: the error "
                f"within which {100 * (decision.coverage or 0):g}% of held-out estimates from these modalities fell."
            ]
        if not decision.coverage:
            return ["The study set no coverage, so there is no interval."]
        why = (
            "the input is far from the training data" if answer["far_from_training"] else "training had too few samples"
        )
        return [f"There is no interval, since {why}."]

    def conflict(self, decision: Intervals, scores: Mapping[str, np.ndarray]) -> str | None:
        return opposite_sides(scores, decision.baseline_)

    def tables(self, rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
        return {"estimates": rows.with_columns(value="y", estimate=pl.col("scores").arr.get(0))}

    def summary(self, rows: pl.DataFrame) -> dict[str, Any]:
        error = float(np.abs(rows["scores"].to_numpy()[:, 0] - rows["y"].to_numpy()).mean())
        return {"mae": error} | super().summary(rows)

    # The report

    def verdict(self, estimates: Estimates, scheme: str = "cv") -> str:
        y = estimates.fused(scheme)["y"].to_numpy()
        text = (
            f"{super().verdict(estimates, scheme)} Its {self.headings['r2']} is {estimates.shown('r2', scheme)}. "
            f"It is off by {estimates.shown('mae', scheme, '.4g')} on average, against "
            f"{np.abs(y - np.median(y)).mean():.4g} for always naming the median."
        )
        if estimates.pooled(FUSED, "coverage", scheme)["value"] is not None:
            text += (
                f" Its {self.coverage:.0%} intervals hold {estimates.shown('coverage', scheme, '.1%')} of the values."
            )
        return text

    def blocks(self, estimates: Estimates) -> dict[str, list[Block]]:
        from fusion_platform.outcomes.continuous import report

        return report.blocks(estimates, self.coverage)

    def picture(self, estimates: Estimates) -> bytes:
        from fusion_platform.evaluation.plots import png
        from fusion_platform.outcomes.continuous.plots import scatter

        return png(scatter, estimates.main_models)

    def methods(self) -> list[str]:
        sentences = [
            "Correlations are of departures from each fold's own means; the mean absolute error (MAE) and "
            f"{self.headings['r2']} are over all held-out samples."
        ]
        if self.coverage:
            sentences.append(
                f"{self.coverage:.0%} conformal intervals were calibrated on out-of-fold training errors, for each "
                "combination of modalities."
            )
        return sentences

    def card(self, decision: Intervals) -> str:
        text = "It estimates an amount, in the unit of the training labels."
        if not np.isnan(decision.margin_):
            text += (
                f" The interval from `low` to `high` is meant to hold the measured value for {self.coverage:.0%} of "
                "samples like the training ones that have the same modalities."
            )
        return text
