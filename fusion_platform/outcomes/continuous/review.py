"""An amount study's answers, for the viewer."""

import polars as pl

from fusion_platform.evaluation.estimates import FUSED
from fusion_platform.outcomes.review import SAMPLE, Review, as_text

USUAL_ERRORS = 0.9
"""Where there is no interval, the margin is the error that this share of the fused estimates stay within."""


class AmountReview(Review):
    score_heading, group_heading = "Error", "Amount"
    wrong_means = (
        "is further from the label than the fused interval reaches or, without an interval, than nine in ten are"
    )
    disagree_means = "differ by more than that margin"

    def answers(self) -> pl.DataFrame:
        error, is_fused = pl.col("estimate") - pl.col("value"), pl.col("model") == FUSED
        reach = ((pl.col("high") - pl.col("low")) / 2).filter(is_fused).first().over(SAMPLE)
        usual = error.abs().filter(is_fused).quantile(USUAL_ERRORS).over("scheme")
        low, high = (pl.col("value").filter(is_fused).quantile(share).over("scheme") for share in (1 / 3, 2 / 3))
        lowest = pl.when(pl.col("value") <= low).then(pl.lit("lowest third"))
        third = lowest.when(pl.col("value") <= high).then(pl.lit("middle third")).otherwise(pl.lit("highest third"))
        rows = self.table("estimates").collect().with_columns(margin=pl.coalesce(reach, usual), group=third)
        return rows.with_columns(
            label=as_text("value", "g"),
            label_order="value",
            call=as_text("estimate", ".4g"),
            call_order="estimate",
            score=error,
            miss=error.abs(),
            wrong=error.abs() > pl.col("margin"),
        )

    def disagree(self) -> pl.Expr:
        return pl.col("estimate").max() - pl.col("estimate").min() > pl.col("margin").first()

    def figures(self, sample: pl.Expr) -> pl.DataFrame:
        rows = self.table("estimates").filter(sample).collect()
        error = as_text(pl.col("estimate") - pl.col("value"), "+.4g")
        return rows.select("model", figure=pl.lit("Error (the call less the label)"), text=error)

    def remark(self, sample: pl.Expr) -> str:
        low, high = self.table("estimates").filter(sample, model=FUSED).select("low", "high").collect().row(0)
        return "It gives no interval." if low is None else f"Values that it does not rule out: {low:.4g} to {high:.4g}."
