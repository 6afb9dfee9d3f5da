"""Reads a run's published answers for the viewer: what was said of each sample, and whether it was wrong."""

from collections.abc import Callable
from typing import ClassVar

import polars as pl

SAMPLE = ["scheme", "fold", "sample_id"]
"""The columns that tell one held-out sample from another. Repeated splits hold a sample out in several folds."""
ANSWER = [*SAMPLE, "model"]


class Review:
    """Each outcome names its own. This one shows the answers, and judges none."""

    score_heading: ClassVar[str] = "Score"
    group_heading: ClassVar[str] = "Label"
    wrong_means: ClassVar[str] = "is not defined for this outcome"
    """Ends the sentence "An answer is wrong if it"."""
    disagree_means: ClassVar[str] = "give different answers"
    """Ends the sentence "The modalities"."""
    miss_heading: ClassVar[str | None] = None
    """Where `miss` is a share that a reader could not work out from the other figures."""

    def __init__(self, table: Callable[[str], pl.LazyFrame]) -> None:
        """`table` gives one of the run's published tables."""
        self.table = table

    def answers(self) -> pl.DataFrame:
        """A row per `ANSWER`, with `patient_id`, `label`, `scored`, the `call` as text and its `score`, and with:

        `group`, the label coarsely, to filter by; `miss`, which rises with how far off the answer is; and `wrong`.
        A label or call that does not sort as text also has a `label_order` or `call_order`.
        """
        rows = self.table("predictions").unique(ANSWER, keep="first", maintain_order=True)
        unjudged = {"miss": pl.lit(None, pl.Float64), "wrong": pl.lit(None, pl.Boolean)}
        return rows.with_columns(call="predicted", score="probability", group="label", **unjudged).collect()

    def disagree(self) -> pl.Expr:
        """Over one sample's rows of `answers`, a row for each modality: whether they are at odds."""
        return pl.col("call").n_unique() > 1

    def figures(self, sample: pl.Expr) -> pl.DataFrame:
        """What each `model` said of one sample: a row per `figure`, with its value as `text`."""
        rows = self.table("predictions").filter(sample).collect()
        return rows.select("model", figure="class", text=as_text("probability", ".3f"))

    def remark(self, sample: pl.Expr) -> str:
        """Sentences on the fused answer, beyond the call."""
        return ""


def as_text(column: str | pl.Expr, form: str) -> pl.Expr:
    values = pl.col(column) if isinstance(column, str) else column
    return values.map_batches(
        lambda numbers: pl.Series([None if n is None else number_as_text(n, form) for n in numbers], dtype=pl.String),
        pl.String,
    )


def number_as_text(number: float, form: str) -> str:
    """As `format` gives it, but never `-0.000`."""
    text = format(number, form)
    return text if text.strip("+-0.%") else text.lstrip("+-")
