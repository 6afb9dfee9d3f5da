"""A survival study's answers, for the viewer."""

import numpy as np
import polars as pl

from fusion_platform.evaluation.estimates import FUSED
from fusion_platform.outcomes.review import Review, as_text, number_as_text
from fusion_platform.outcomes.survival.concordance import misordered_shares
from fusion_platform.outcomes.survival.prognosis import RISK_GROUPS
from fusion_platform.outcomes.survival.times import time_in_words

SMALLEST_FOLD = 10
"""In smaller folds, as when one is left out at a time, a sample is compared with those of every fold."""


class SurvivalReview(Review):
    score_heading, group_heading = "Risk", "Follow-up"
    wrong_means = "ranks the patient the wrong way round against most of those with whom the follow-up can be compared"
    disagree_means = "give both a low and a high risk"
    miss_heading = "Ranked the wrong way round against"

    def answers(self) -> pl.DataFrame:
        is_large = (pl.len().over("scheme", "model", "fold") >= SMALLEST_FOLD) | (pl.col("scheme") == "external")
        rows = self.table("risks").with_columns(own=is_large).collect().with_row_index("row")
        y, risk, miss = rows.select("time", "event").to_numpy(), rows["risk"].to_numpy(), np.full(len(rows), np.nan)
        for scheme in rows.partition_by("scheme", "model"):
            for fold in scheme.filter("own").partition_by("fold"):
                own = fold["row"].to_numpy()
                miss[own] = misordered_shares(y[own], risk[own], y[own], risk[own])
            small, everyone = scheme.filter(~pl.col("own"))["row"].to_numpy(), scheme["row"].to_numpy()
            miss[small] = misordered_shares(y[small], risk[small], y[everyone], risk[everyone])
        status = pl.when(pl.col("event") > 0).then(pl.lit("event")).otherwise(pl.lit("censored"))
        return rows.with_columns(miss=pl.Series(miss, nan_to_null=True)).with_columns(
            label=pl.format("{} at {} {}", status, as_text("time", "g"), "time_unit"),
            group=status,
            label_order="time",
            call="risk_group",
            score="risk",
            wrong=pl.col("miss") > 0.5,
        )

    def disagree(self) -> pl.Expr:
        return (pl.col("call") == RISK_GROUPS[0]).any() & (pl.col("call") == RISK_GROUPS[-1]).any()

    def figures(self, sample: pl.Expr) -> pl.DataFrame:
        risks, chances = (self.table(name).filter(sample).collect() for name in ("risks", "survival_chances"))
        times = [time_in_words(time, risks["time_unit"][0]) for time in chances["time"]]
        event_free = pl.Series([f"Chance of no event by {time}" for time in times], dtype=pl.String)
        return pl.concat(
            [
                risks.select("model", figure=pl.lit("Risk (log hazard ratio)"), text=as_text("risk", "+.2f")),
                risks.select("model", figure=pl.lit("Percentile of risk"), text=as_text("percentile", ".0f")),
                chances.select("model", figure=event_free, text=as_text("probability", ".0%")),
            ]
        )

    def remark(self, sample: pl.Expr) -> str:
        row = self.table("risks").filter(sample, model=FUSED).collect().row(0, named=True)
        text = f"The risk is {number_as_text(row['risk'], '+.2f')}, as a log hazard ratio against the average patient"
        if row["percentile"] is None:
            return f"{text}."
        return f"{text}, and higher than that of {row['percentile']:.0f}% of the training patients."
