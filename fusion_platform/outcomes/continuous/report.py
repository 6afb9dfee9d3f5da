"""The blocks of the report that only amounts have."""

import polars as pl

from fusion_platform.evaluation.blocks import Block, Image, Table
from fusion_platform.evaluation.estimates import FUSED, POOLED, Estimates
from fusion_platform.evaluation.plots import draw
from fusion_platform.outcomes.continuous.plots import scatter

WORST_SHOWN = 10


def blocks(estimates: Estimates, coverage: float | None) -> dict[str, list[Block]]:
    """By section."""
    rows = estimates.fused().select("sample_id", "patient_id", "fold", value="y", estimate=pl.col("scores").arr.get(0))
    worst = rows.sort(-(pl.col("estimate") - pl.col("value")).abs(), "sample_id").head(WORST_SHOWN)
    doubts = "The held-out samples whose label is furthest from the estimate, which is worth checking."
    return {
        "Results": [Image("Held-out estimates against the measured values.", draw(scatter, estimates.main_models))],
        "Calibration": _intervals(estimates, coverage) if coverage else [],
        "Doubtful samples": [Table("doubtful_samples", doubts, worst)],
    }


def _intervals(estimates: Estimates, coverage: float) -> list[Block]:
    text = f"The model also answers with an interval, meant to hold the measured value for {coverage:.0%} of samples."
    if without := estimates.fused()["low"].null_count():
        text += f" {without} held-out samples have none, because their training sets were too small to promise that."
    if without == len(estimates.fused()):
        return [text]
    fused, metrics = estimates.figures.filter(model=FUSED, fold=POOLED).drop("class"), ("samples", "coverage", "width")
    return [text, estimates.table("conformal_intervals", "Conformal intervals.", fused, ["scheme"], metrics)]
