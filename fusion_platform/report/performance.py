"""The sections on how well the models do."""

from collections.abc import Sequence

import polars as pl

from fusion_platform.evaluation.estimates import POOLED
from fusion_platform.modalities.data import FINAL
from fusion_platform.pipeline.results.cohort_checks import site_word
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.pipeline.training.compared_models import FUSED
from fusion_platform.report import plots
from fusion_platform.report.page import Block, Image, Table, with_interval
from fusion_platform.workflows.champion import prospective_summary

HEADINGS = {
    "samples": "Samples",
    "errors": "Errors",
    "accuracy": "Accuracy",
    "macro_f1": "Macro F1",
    "weighted_f1": "Weighted F1",
    "auc": "AUC",
    "brier": "Brier score",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "coverage": "Coverage",
    "set_size": "Mean set size",
}
_MAIN = ("samples", "errors", "accuracy", "macro_f1", "weighted_f1", "auc")
_OF_A_CLASS = ("samples", "sensitivity", "specificity", "ppv", "npv", "auc")


def held_out(results: Results) -> list[Block]:
    pooled, classes = results.figures.filter(fold=POOLED), results.run.cohort.classes
    main = pooled.filter(pl.col("model").is_in(list(main_models(results))))
    by_class = _by_class(results).filter(pl.col("model").is_in(list(main_models(results))))
    areas = main.filter(metric="auc").drop_nulls("value")
    names = {"cv": "the study's splits", "site": f"{site_word(results.run)}s held out", "external": "external cohort"}
    schemes = {scheme: name for scheme, name in names.items() if scheme in areas["scheme"]}
    blocks: list[Block] = [
        _table(
            "results",
            "Held-out results, pooled, with 95% intervals. A modality is scored on the samples that have it.",
            main.filter(scheme="cv"),
            ["model"],
            _MAIN,
        ),
        _over_folds(results),
        _table("classes", "Each class against the rest.", by_class, ["model", "class"], _OF_A_CLASS),
        Image(
            "ROC curves of each class against the rest, with the AUC.", plots.draw(plots.roc, *curve_inputs(results))
        ),
        Image(
            "Confusion matrices, shaded by the share of the true class.",
            plots.draw(plots.confusion, main_models(results), classes),
        ),
    ]
    others = {"site": f"With whole {names['site']}.", "external": "The external cohort, scored by the final model."}
    for scheme, caption in others.items():
        blocks.append(_table(f"results_{scheme}", caption, main.filter(scheme=scheme), ["model"], _MAIN))
    if len(schemes) > 1:
        blocks.append(
            Image(
                "AUC with its 95% interval, by how patients are held out.", plots.draw(plots.intervals, areas, schemes)
            )
        )
    caption = (
        "Prospective test: each champion scored the patients who arrived after it, before the study was retrained."
    )
    return [
        *blocks,
        Table("prospective", caption, prospective_summary(results.run.store, results.run.study.cancer_type)),
    ]


def fusion(results: Results) -> list[Block]:
    others = results.figures.filter(~pl.col("model").is_in(list(results.run.trained)), scheme="cv", fold=POOLED)
    paired = results.comparisons
    shown = paired.filter(scheme="cv")
    texts = [with_interval(row["difference"], row["low"], row["high"], "+.3f") for row in shown.iter_rows(named=True)]
    shown = shown.with_columns(text=pl.Series(texts, dtype=pl.String))
    display = shown.group_by(Model="model", Against="against", Samples="samples", maintain_order=True).agg(
        pl.col(column).filter(pl.col("metric") == metric).first().alias(heading)
        for metric, name in (("auc", "AUC"), ("accuracy", "Accuracy"))
        for column, heading in (("text", f"{name} difference"), ("p", f"p, {name}"))
    )
    weights = results.tables["fusion_weights"].collect().filter(scheme="cv")
    final, folds = (
        pl.col("weight").filter(pl.col("fold") == FINAL),
        pl.col("weight").filter(pl.col("fold") != FINAL),
    )
    spread = (
        weights.filter(pl.len().over("model", "fold") == len(results.run.trained))
        .group_by(Model="model", Modality="modality", maintain_order=True)
        .agg(
            final.first().alias("Final model"),
            folds.mean().alias("Mean over folds"),
            Least=folds.min(),
            Most=folds.max(),
        )
    )
    return [
        Table(
            "comparisons",
            "Paired differences on the samples that both models scored. The p-values are not adjusted "
            "for the number of comparisons.",
            paired,
            display,
        ),
        _table(
            "candidates",
            "Every candidate. A name such as a+b fuses those modalities only; a name after a modality "
            "is a variant of it.",
            others,
            ["model"],
            _MAIN,
        ),
        Table(
            "fusion_weights",
            "Each modality's weight, fitted on training patients.",
            weights,
            spread,
            folded=len(spread) > 12,
        ),
        _training_times(results),
    ]


def certainty(results: Results) -> list[Block]:
    main = results.figures.filter(pl.col("model").is_in(list(main_models(results))), scheme="cv", fold=POOLED)
    blocks: list[Block] = [
        Image(
            "Calibration, in five bins of predicted probability.", plots.draw(plots.calibration, *curve_inputs(results))
        ),
        _table("calibration", "Brier score, from 0 (best) to 1.", main, ["model"], ("samples", "brier")),
    ]
    if level := results.run.study.evaluation.coverage:
        fused = results.evaluation.figures.filter(model=FUSED, fold=POOLED).with_columns(
            pl.col("class").fill_null("(all)")
        )
        sizes = results.evaluation.rows(FUSED)["in_set"].arr.sum().alias("size").value_counts().sort("size")
        counted = ", ".join(f"{count} hold {size} class{'es' * (size > 1)}" for size, count in sizes.iter_rows())
        blocks += [
            f"The model also answers with a set of classes, meant to hold the true one for {level:.0%} of each class's "
            f"samples. Of the held-out sets, {counted}. A class with too few training samples is never ruled out.",
            _table(
                "conformal_sets", "Conformal sets.", fused, ["scheme", "class"], ("samples", "coverage", "set_size")
            ),
        ]
    return blocks


def subgroups(results: Results) -> list[Block]:
    figures, metrics = results.evaluation.subgroups, ("samples", "errors", "accuracy", "auc")
    sites = pl.col("grouping") == "site"
    return [
        _table(
            "subgroups",
            "The fused model by the modalities that a sample has, and by subgroup. An AUC needs two classes.",
            figures.filter(~sites),
            ["grouping", "subgroup"],
            metrics,
        ),
        _table(
            "sites",
            f"The fused model by {site_word(results.run)}.",
            figures.filter(sites),
            ["subgroup"],
            metrics,
            folded=True,
        ),
    ]


def main_models(results: Results) -> plots.Models:
    singles = list(results.run.trained) if len(results.run.trained) > 1 else []
    return {model: results.evaluation.rows(model) for model in (*singles, FUSED)}


def curve_inputs(results: Results) -> tuple[plots.Models, list[str], int]:
    classes = results.run.cohort.classes
    return main_models(results), classes, classes.index(results.run.study.evaluation.positive or classes[-1])


def _by_class(results: Results) -> pl.DataFrame:
    figures = results.evaluation.figures.drop_nulls("class").filter(scheme="cv", fold=POOLED)
    return figures.filter(pl.col("value").filter(pl.col("metric") == "samples").first().over("model", "class") > 0)


def _over_folds(results: Results) -> Table:
    folds = results.figures.filter(pl.col("fold") != POOLED, scheme="cv").drop("low", "high")
    spread = (
        folds.filter(
            pl.col("model").is_in(list(main_models(results))), pl.col("metric").is_in(_MAIN[2:] + _OF_A_CLASS[1:])
        )
        .drop_nulls()
        .group_by("model", "metric", maintain_order=True)
        .agg(mean=pl.col("value").mean(), sd=pl.col("value").std().fill_null(0))
    )
    rows: dict[str, dict[str, str]] = {}
    for model, metric, mean, sd in spread.iter_rows():
        rows.setdefault(model, {"Model": model})[HEADINGS[metric]] = f"{mean:.3f} ({sd:.3f})"
    return Table("folds", "Mean (SD) over the splits.", folds, pl.DataFrame(list(rows.values())))


def _training_times(results: Results) -> Table:
    times = results.tables["training_times"].collect()
    display = times.group_by(Modality="modality", Variant="variant", maintain_order=True).agg(
        pl.col("seconds").mean().alias("Mean seconds"),
        pl.col("chosen").filter(pl.col("fold") == FINAL).first().alias("Chosen on all patients"),
    )
    return Table("training_times", "Training time of one fit, and what inner folds chose.", times, display, folded=True)


def _table(
    name: str, caption: str, figures: pl.DataFrame, keys: list[str], metrics: Sequence[str], folded: bool = False
) -> Table:
    """A row for each value of `keys`, and a column per metric."""
    figures = figures.filter(pl.col("metric").is_in(metrics))
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for *key, metric, value, low, high in figures.select(*keys, "metric", "value", "low", "high").iter_rows():
        row = rows.setdefault(tuple(key), dict(zip(map(str.capitalize, keys), key, strict=True)))
        row[HEADINGS[metric]] = with_interval(value, low, high, ".0f" if metric in ("samples", "errors") else ".3f")
    return Table(name, caption, figures, pl.DataFrame(list(rows.values()), infer_schema_length=None), 200, folded)
