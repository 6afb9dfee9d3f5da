"""A class study's answers, for the viewer."""

import polars as pl

from fusion_platform.evaluation.estimates import FUSED
from fusion_platform.outcomes.review import ANSWER, Review, as_text


class ClassReview(Review):
    score_heading, group_heading = "Probability", "Class"
    wrong_means, disagree_means = "names another class than the label", "name different classes"

    def answers(self) -> pl.DataFrame:
        of_label = pl.col("probability").filter(pl.col("class") == pl.col("label")).sum().over(ANSWER)
        called = (
            self.table("predictions").with_columns(miss=1 - of_label).filter(pl.col("class") == pl.col("predicted"))
        )
        wrong = pl.col("predicted") != pl.col("label")
        return called.with_columns(call="predicted", score="probability", group="label", wrong=wrong).collect()

    def figures(self, sample: pl.Expr) -> pl.DataFrame:
        # A modality that had no patients of a class is stored with 0 for it throughout, which is no evidence.
        is_unknown = pl.col("probability").max().over("scheme", "model", "class") == 0
        rows = self.table("predictions").with_columns(is_unknown=is_unknown).filter(sample).collect()
        text = pl.when("is_unknown").then(pl.lit("not learned")).otherwise(as_text("probability", ".3f"))
        return rows.select("model", figure=pl.format("Probability of {}", "class"), text=text)

    def remark(self, sample: pl.Expr) -> str:
        is_call, probability = pl.col("class") == pl.col("predicted"), pl.col("probability")
        every = self.table("predictions").filter(sample).collect()
        rows = every.filter(model=FUSED)
        sentences = [f"Its probability is {rows.filter(is_call)['probability'][0]:.3f}."]
        if not every.filter(is_call, probability < probability.max().over("model") - 1e-9).is_empty():
            sentences.append("The study's threshold decides each call, which need not be the most probable class.")
        if kept := rows.filter("in_set")["class"].to_list():
            sentences.append(f"Classes that it does not rule out: {'; '.join(kept)}.")
            if (rows.filter(~pl.col("in_set"))["probability"] > rows.filter("in_set")["probability"].min()).any():
                sentences.append(
                    "Each class has its own bar, and one with too few training samples is never ruled out."
                )
        return " ".join(sentences)
