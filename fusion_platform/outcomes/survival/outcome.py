"""Survival. `y` is samples x (time, event), and the one score is a log hazard ratio: higher is worse."""

import re
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.core.part import located
from fusion_platform.outcomes.base import FEWEST_PATIENTS, Outcome
from fusion_platform.outcomes.survival.concordance import harrell_c
from fusion_platform.outcomes.survival.curves import martingale_residuals
from fusion_platform.outcomes.survival.times import LABEL, checked_times, default_times, parse, unit_of


class Survival(Outcome):
    name = "survival"
    evaluation_keys = ("times",)

    learners: ClassVar = {"cox": "fusion_platform.learners.tabular.cox:PenalisedCox"}
    bag_learners = located("learners.bags", mean="risk_pooling:MeanRisk", attention="attention:HazardAttention")
    rules = located(
        "fusion", cox="hazards:CoxRule", mean="hazards:MeanHazardRule", intermediate="intermediate:IntermediateHazards"
    )
    prior_fitter = "fusion_platform.learners.tabular.cox:shared_weights"

    headings: ClassVar = {"samples": "Samples", "c_index": "C-index"}
    headline = ("samples", "c_index")
    compared = ("c_index",)
    score_word = "risk"

    def __init__(self, columns: list[str], unit: str | None = None, times: list[float] | None = None) -> None:
        """`times` are in `unit`, the labels' own. A registered model's decision holds both, and its outcome neither."""
        super().__init__(columns)
        self.unit = unit
        self.times = times

    @classmethod
    def of(cls, labels: list[str], **settings: Any) -> Self:
        return cls(["risk"], unit_of(labels[0]) if labels else None, **settings)

    def for_cohort(self, labels: pl.Series) -> Self:
        y, unit = self.targets(labels), str(self.unit)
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

    # The answer

    def tables(self, rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
        y = pl.col("y").arr
        risks = rows.with_columns(
            time=y.get(0), event=y.get(1), risk=pl.col("scores").arr.get(0), time_unit=pl.lit(self.unit)
        )
        return {"risks": risks}
