"""The blocks of the report that only classes have."""

import polars as pl

from fusion_platform.evaluation.blocks import Block, Image, Table
from fusion_platform.evaluation.estimates import EXTERNAL, FUSED, POOLED, Estimates
from fusion_platform.evaluation.plots import draw
from fusion_platform.outcomes.classes import plots

_OF_A_CLASS = ("samples", "sensitivity", "specificity", "ppv", "npv", "auc")


def blocks(estimates: Estimates, classes: list[str], shown: int, coverage: float | None) -> dict[str, list[Block]]:
    """By section. With two classes, the curves are those of the class numbered `shown`."""
    models = estimates.main_models
    main = estimates.figures.filter(pl.col("model").is_in(list(models)), scheme="cv", fold=POOLED)
    count = pl.col("value").filter(pl.col("metric") == "samples").first().over("model", "class")
    by_class, overall = main.drop_nulls("class").filter(count > 0), main.filter(pl.col("class").is_null()).drop("class")
    doubts = (
        "Held-out samples on which all modalities contradict the label, which is worth checking, or the fused call "
        "is wrong, or the modalities disagree."
    )
    return {
        "Results": [
            estimates.table("classes", "Each class against the rest.", by_class, ["model", "class"], _OF_A_CLASS),
            Image("ROC curves of each class against the rest, with the AUC.", draw(plots.roc, models, classes, shown)),
            Image("Confusion matrices, shaded by the share of the true class.", draw(plots.confusion, models, classes)),
        ],
        "Calibration": [
            Image(
                "Calibration, in five bins of predicted probability.", draw(plots.calibration, models, classes, shown)
            ),
            estimates.table(
                "calibration", "Brier score, from 0 (best) to 1.", overall, ["model"], ("samples", "brier")
            ),
            *(_conformal_sets(estimates, coverage) if coverage else []),
        ],
        "Wrong calls": [_wrong_calls(estimates)],
        "Doubtful samples": [Table("doubtful_samples", doubts, doubtful(estimates), most=25, on_paper=12)],
    }


def doubtful(estimates: Estimates) -> pl.DataFrame:
    """Samples with any wrong call: each modality's, and fusion's."""
    wide = _calls(estimates.of_familiar_input, estimates.modalities)
    said = pl.concat_list(f"{name} calls" for name in estimates.modalities).list.drop_nulls()
    finding = (
        pl.when(~said.list.contains(pl.col("label")))
        .then(pl.lit("all contradict the label"))
        .when(pl.col(f"{FUSED} calls") != pl.col("label"))
        .then(pl.lit("fused call is wrong"))
        .when(said.list.n_unique() > 1)
        .then(pl.lit("modalities disagree"))
    )
    found = wide.with_columns(finding=finding, voices=said.list.len()).drop_nulls("finding")
    return found.sort("finding", -pl.col("voices").cast(pl.Int64), "sample_id").drop("voices")


def _calls(predictions: pl.DataFrame, modalities: list[str]) -> pl.DataFrame:
    """A row per sample and fold, with a column for each model's call."""
    names = [*modalities, FUSED]
    calls = predictions.filter(pl.col("model").is_in(names)).with_columns(pl.format("{} calls", "model").alias("model"))
    index = ["sample_id", "patient_id", "fold", "label"]
    return calls.pivot("model", on_columns=[f"{name} calls" for name in names], index=index, values="predicted")


def _wrong_calls(estimates: Estimates) -> Block:
    """On the study's own splits, and in external cohorts."""
    parts = []
    for scheme in ("cv", EXTERNAL):
        wrong = estimates.fused(scheme).filter(pl.col("predicted") != pl.col("label"))
        wrong = wrong.select("sample_id", "fold", probability_of_label=pl.col("scores").arr.get(pl.col("y")))
        calls = _calls(estimates.predictions.filter(scheme=scheme), estimates.modalities)
        parts.append(
            calls.join(wrong, on=["sample_id", "fold"])
            .sort("probability_of_label", "sample_id")
            .with_columns(scheme=pl.lit(scheme))
        )
    if (rows := pl.concat(parts)).is_empty():
        return "No held-out call is wrong."
    display = rows.select(
        pl.col("patient_id").alias("Patient"),
        pl.col("sample_id").alias("Sample"),
        pl.col("fold").alias("Fold"),
        pl.col("label").alias("Label"),
        pl.col(f"{FUSED} calls").alias("Called"),
        pl.col("probability_of_label").alias("Chance given to the label"),
        *(f"{name} calls" for name in estimates.modalities * (len(estimates.modalities) > 1)),
    )
    return Table(
        "wrong_calls", f"All {len(rows)} wrong calls of the fused model, the worst first.", rows, display, len(rows)
    )


def _conformal_sets(estimates: Estimates, coverage: float) -> list[Block]:
    fused = estimates.figures.filter(model=FUSED, fold=POOLED).with_columns(pl.col("class").fill_null("(all)"))
    sizes = estimates.fused()["in_set"].arr.sum().alias("size").value_counts().sort("size")
    counted = ", ".join(
        f"{count} hold{'s' * (count == 1)} {size} class{'es' * (size > 1)}" for size, count in sizes.iter_rows()
    )
    return [
        f"The model also answers with a set of classes, meant to hold the true one for {coverage:.0%} of each class's "
        f"samples. Of the held-out sets, {counted}. A class with too few training samples is never ruled out.",
        estimates.table(
            "conformal_sets", "Conformal sets.", fused, ["scheme", "class"], ("samples", "coverage", "set_size")
        ),
    ]
