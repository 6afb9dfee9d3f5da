"""Survival. `y` is samples x (time, event), and the one score is a log hazard ratio: higher is worse."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.core.part import located
from fusion_platform.evaluation.blocks import Block, Table
from fusion_platform.evaluation.estimates import Draws, Estimates
from fusion_platform.evaluation.shortcuts import errors_removed, variance_explained
from fusion_platform.outcomes.base import FEWEST_PATIENTS, Outcome, opposite_sides
from fusion_platform.outcomes.survival import metrics
from fusion_platform.outcomes.survival.concordance import harrell_c
from fusion_platform.outcomes.survival.curves import martingale_residuals
from fusion_platform.outcomes.survival.prognosis import Prognosis, hazard_slope
from fusion_platform.outcomes.survival.times import (
    LABEL,
    checked_times,
    default_times,
    grid_to,
    parse,
    time_in_words,
    unit_of,
)

_USUAL_SPREAD = 0.5
"""The SD of the log hazards of a risk with a C-index of about 0.64."""


class Survival(Outcome):
    name = "survival"
    evaluation_keys = ("times",)

    learners = located("learners.tabular", cox="cox:PenalisedCox", pairs="pairs:RiskPairs")
    bag_learners = located("learners.bags", mean="risk_pooling:MeanRisk", attention="attention:HazardAttention")
    rules = located(
        "fusion", cox="hazards:CoxRule", mean="hazards:MeanHazardRule", intermediate="intermediate:IntermediateHazards"
    )
    selections, signature = located("outcomes.survival", cox="signature:CoxScore"), "cox"
    prior_fitter = "fusion_platform.learners.tabular.cox:shared_weights"

    headings: ClassVar = metrics.HEADINGS
    headline = ("samples", "integrated_brier", "time_auc", "uno_c", "c_index")
    compared = ("c_index", "integrated_brier", "uno_c", "time_auc", "calibration_slope", "observed_expected")
    score_word = "risk"
    review = "fusion_platform.outcomes.survival.review:SurvivalReview"

    def __init__(self, columns: list[str], unit: str = "", times: list[float] | None = None) -> None:
        """`times` are in `unit`, the labels' own. A registered model's decision holds both, and its outcome neither."""
        super().__init__(columns)
        self.unit = unit
        self.times = times or []

    @classmethod
    def of(cls, labels: list[str], **settings: Any) -> Self:
        return cls(["risk"], unit_of(labels[0]) if labels else "", **settings)

    def for_cohort(self, labels: pl.Series) -> Self:
        y, unit = self.targets(labels), self.unit
        if (events := int(y[:, 1].sum())) < FEWEST_PATIENTS:
            raise FusionError(
                f"Only {events} of the {len(y)} patients with data had the event, and a survival model needs "
                f"{FEWEST_PATIENTS}. Check labels.event_column, or choose an earlier endpoint, such as progression."
            )
        if not self.can_fit(y):
            raise FusionError("No patient outlived another's event, so there is no order to learn. Check the times.")
        return type(self)(
            self.columns, unit, checked_times(self.times, y, unit) if self.times else default_times(y, unit)
        )

    # The target

    def targets(self, labels: pl.Series) -> np.ndarray:
        return parse(labels, self.unit or unit_of(labels[0])) if len(labels) else np.empty((0, 2))

    def knows(self, label: str) -> bool:
        return bool(re.match(LABEL, label))

    def contradicts(self, earlier: str, later: str) -> bool:
        """Longer follow-up of a censored patient does not, whether or not it ends in the event."""
        if not (self.knows(earlier) and self.knows(later)):
            return earlier != later
        (time, event), (later_time, later_event) = self.targets(pl.Series([earlier, later]))
        return not (later_event == event and np.isclose(later_time, time)) and bool(event or later_time < time)

    @property
    def groups(self) -> list[str]:
        return ["censored", "event"]

    @property
    def needed_groups(self) -> list[str]:
        return ["event"]

    def group_numbers(self, y: np.ndarray) -> np.ndarray:
        return y[:, 1].astype(int)

    def learnable(self, patients: np.ndarray) -> np.ndarray:
        return np.full(2, patients[1] >= FEWEST_PATIENTS)

    def can_fit(self, y: np.ndarray) -> bool:
        """Whether anyone outlived the first event."""
        first = y[y[:, 1] > 0, 0].min(initial=np.inf)
        return bool(((y[:, 0] > first) | ((y[:, 0] == first) & (y[:, 1] == 0))).any())

    # The evaluation

    def indicators(self, y: np.ndarray) -> np.ndarray:
        return martingale_residuals(y)[:, None]

    def discrimination(
        self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray, strata: np.ndarray | None = None
    ) -> np.ndarray:
        return harrell_c(y, scores[:, 0], weights, strata)[:, None]

    def draws(self, rows: pl.DataFrame, weights: np.ndarray) -> Draws:
        return metrics.draws(rows, weights, self.times, self.unit)

    def explained_by(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The event is half of the label. The audit finds a copy of the time by its order."""
        return np.maximum(super().explained_by(values, y), variance_explained(values, self.group_numbers(y)))

    def explained_by_variable(self, variable: np.ndarray, y: np.ndarray) -> float:
        return max(super().explained_by_variable(variable, y), errors_removed(variable, self.group_numbers(y)))

    def rescaling(self, given: np.ndarray, y: np.ndarray | None) -> tuple[float, float]:
        """To log hazard ratios. The slope stays above 0, so that the other model's order is what is judged."""
        spread = float(given.std()) or 1.0
        slope = _USUAL_SPREAD / spread if y is None else max(hazard_slope(given, y), 0.01 / spread)
        return float(given.mean()), slope

    # The answer

    @property
    def needs_out_of_fold(self) -> bool:
        return True

    def decision(self) -> Prognosis:
        return Prognosis(self.unit, self.times)

    def calls(self, decision: Prognosis, scores: np.ndarray, with_sets: bool = True) -> pl.DataFrame:
        risk = scores[:, 0]
        return pl.DataFrame(
            [
                pl.Series("predicted", decision.groups(risk), pl.String),
                pl.Series("percentile", decision.percentiles(risk), nan_to_null=True),
                pl.Series("curve", decision.curves(risk), pl.Array(pl.Float64, len(decision.grid_))),
            ]
        )

    def answer(self, decision: Prognosis, scores: np.ndarray) -> dict[str, Any]:
        risk = scores[:, 0]
        names = (f"survival_{time:g}_{decision.unit}" for time in decision.times)
        found = {"risk": risk, "percentile": decision.percentiles(risk), "risk_group": decision.groups(risk)}
        return found | dict(zip(names, decision.chances(risk).T, strict=True))

    def in_words(self, answer: Mapping[str, Any]) -> tuple[str, str, int]:
        chances = (
            f"{chance:.0%} at {time_in_words(float(found[1]), found[2])}"
            for name, chance in answer.items()
            if (found := re.fullmatch(r"survival_(.+)_(\w+)", name))
        )
        sentence = (
            f"The risk is {answer['risk']:+z.2f}, as a log hazard ratio against the average training patient, and "
            f"higher than that of {answer['percentile']:.0f}% of them. "
            f"The chance of surviving without the event is {', '.join(chances)}."
        )
        return answer["risk_group"], sentence, 0

    def reasons(self, decision: Prognosis, answer: Mapping[str, Any]) -> list[Block]:
        if not len(decision.quantiles_):
            return []
        risk, (low, high) = answer["risk"], np.quantile(decision.quantiles_, [1 / 3, 2 / 3])
        chances = {
            "Time": [time_in_words(time, decision.unit) for time in decision.times],
            "Average patient": decision.chances(np.array([decision.centre_]))[0],
            "This patient": decision.chances(np.array([risk]))[0],
        }
        return [
            f"The groups are the thirds of the training patients: low risk is below about {low:+z.3f}, and high risk "
            f"above about {high:+z.3f}. Training gave risks a mean of {decision.centre_:+z.3f} and a calibration "
            f"slope of {decision.slope_:.3f}. So the hazard is exp(slope \N{MULTIPLICATION SIGN} (risk - mean)) = "
            f"{np.exp(decision.slope_ * (risk - decision.centre_)):.3f} times the average patient's, and the chance of "
            "surviving is theirs to that power.",
            Table("scores", "", pl.DataFrame(chances)),
        ]

    def conflict(self, decision: Prognosis, scores: Mapping[str, np.ndarray]) -> str | None:
        return opposite_sides(scores, decision.centre_)

    def tables(self, rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
        y, risk = pl.col("y").arr, pl.col("scores").arr.get(0)
        columns = np.searchsorted(grid_to(self.times), self.times)
        return {
            "risks": rows.with_columns(
                time=y.get(0), event=y.get(1), risk=risk, risk_group="predicted", time_unit=pl.lit(self.unit)
            ),
            "survival_chances": pl.concat(
                rows.with_columns(time=time, probability=pl.col("curve").arr.get(column).fill_nan(None))
                for time, column in zip(self.times, columns.tolist(), strict=True)
            ),
        }

    def summary(self, rows: pl.DataFrame) -> dict[str, Any]:
        return {"events": int(rows["y"].arr.get(1).sum())} | super().summary(rows)

    # The report

    def verdict(self, estimates: Estimates, scheme: str = "cv") -> str:
        from fusion_platform.outcomes.survival import report

        return report.verdict(estimates, scheme)

    def blocks(self, estimates: Estimates) -> dict[str, list[Block]]:
        from fusion_platform.outcomes.survival import report

        return report.blocks(estimates, self.times, self.unit)

    def picture(self, estimates: Estimates) -> bytes | None:
        from fusion_platform.evaluation.plots import png
        from fusion_platform.outcomes.survival import plots, report

        patients = report.patients_of(estimates)
        return png(plots.kaplan_meier, patients, self.unit) if len(patients) else None

    def methods(self) -> list[str]:
        return [
            "Risk groups (thirds), a recalibration slope and Breslow's baseline hazard were fitted on out-of-fold "
            "risks of the training patients.",
            f"The C-index is Harrell's. The cumulative/dynamic AUC is the mean at {_listed(self.times, self.unit)}; "
            f"Uno's C and the integrated Brier score reach to {time_in_words(self.times[-1], self.unit)}. These three "
            "weight patients by the inverse of the Kaplan-Meier chance of remaining uncensored.",
            "Hazard ratios are from Cox models of the held-out patients, with Efron's ties and Wald intervals.",
        ]

    def card(self, decision: Prognosis) -> str:
        return (
            "It gives a risk (a log hazard ratio against the average training patient; higher is worse), its "
            "percentile and third among the training patients, and the chance of surviving without the event to "
            f"{_listed(decision.times, decision.unit)}. Those chances hold for patients who were treated and followed "
            "as the training cohort was."
        )


def _listed(times: list[float], unit: str) -> str:
    *first, last = times
    return f"{', '.join(f'{time:g}' for time in first)} and {last:g} {unit}" if first else time_in_words(last, unit)
