"""The sections on how well the models do."""

import polars as pl

from fusion_platform.evaluation import plots
from fusion_platform.evaluation.blocks import Block, Image, Table, cell, with_interval
from fusion_platform.evaluation.estimates import COUNTS, POOLED
from fusion_platform.modalities.data import FINAL
from fusion_platform.pipeline.results.cohort_checks import site_word
from fusion_platform.pipeline.results.prospective import prospective_summary
from fusion_platform.pipeline.results.tables import Results


def held_out(results: Results) -> list[Block]:
    caption = "Held-out results, pooled, with 95% intervals. A modality is scored on the samples that have it."
    main = _by_model(results, "results", caption, _main_figures(results).filter(scheme="cv"))
    return [main, _over_folds(results), *_cuts(results)]


def elsewhere(results: Results) -> list[Block]:
    """With sites held out, and on patients who arrived later."""
    main, sites = _main_figures(results), f"{site_word(results.run)}s held out"
    blocks: list[Block] = [_by_model(results, "results_site", f"With whole {sites}.", main.filter(scheme="site"))]
    primary, heading = main.filter(metric=results.run.outcome.primary).drop_nulls("value"), results.evaluation.heading
    names = {"cv": "the study's splits", "site": sites}
    if len(schemes := {scheme: name for scheme, name in names.items() if scheme in primary["scheme"]}) > 1:
        caption = f"{heading} with its 95% interval, by how patients are held out."
        blocks.append(Image(caption, plots.draw(plots.intervals, primary, schemes, heading)))
    caption = "Prospective test: each champion scored the patients who arrived after it, before any retraining."
    return [*blocks, Table("prospective", caption, prospective_summary(results.run))]


def fusion(results: Results) -> list[Block]:
    others = results.figures.filter(~pl.col("model").is_in(list(results.run.trained)), scheme="cv", fold=POOLED)
    paired, outcome = results.comparisons, results.run.outcome
    shown = paired.filter(scheme="cv")
    texts = [with_interval(row["difference"], row["low"], row["high"], "+.3f") for row in shown.iter_rows(named=True)]
    shown = shown.with_columns(text=pl.Series(texts, dtype=pl.String))
    display = shown.group_by(Model="model", Against="against", Samples="samples", maintain_order=True).agg(
        pl.col(column).filter(pl.col("metric") == metric).first().alias(heading)
        for metric, name in ((metric, outcome.headings[metric]) for metric in outcome.compared[:2])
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
            "for the number of comparisons, and are somewhat too small, since the fitted models are held fixed.",
            paired,
            display,
        ),
        _by_model(
            results,
            "candidates",
            "Every candidate. A name such as a+b fuses those modalities only; a name after a modality "
            "is a variant of it.",
            others,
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


def subgroups(results: Results) -> list[Block]:
    evaluation, outcome = results.evaluation, results.run.outcome
    metrics, sites = (*outcome.headline[:3], outcome.primary), pl.col("grouping") == "site"
    caption = "The fused model by the modalities that a sample has, and by subgroup. Some figures need two labels."
    by_site = f"The fused model by {site_word(results.run)}."
    return [
        evaluation.table("subgroups", caption, evaluation.subgroups.filter(~sites), ["grouping", "subgroup"], metrics),
        evaluation.table("sites", by_site, evaluation.subgroups.filter(sites), ["subgroup"], metrics, folded=True),
    ]


def _main_figures(results: Results) -> pl.DataFrame:
    return results.figures.filter(pl.col("model").is_in(list(results.evaluation.main_models)), fold=POOLED)


def _by_model(results: Results, name: str, caption: str, figures: pl.DataFrame) -> Table:
    return results.evaluation.table(name, caption, figures, ["model"], results.run.outcome.headline)


def _over_folds(results: Results) -> Table:
    folds = results.figures.filter(pl.col("fold") != POOLED, scheme="cv").drop("low", "high")
    spread = (
        folds.filter(pl.col("model").is_in(list(results.evaluation.main_models)), ~pl.col("metric").is_in(COUNTS))
        .drop_nulls()
        .group_by("model", "metric", maintain_order=True)
        .agg(mean=pl.col("value").mean(), sd=pl.col("value").std().fill_null(0))
    )
    rows: dict[str, dict[str, str]] = {}
    for model, metric, mean, sd in spread.iter_rows():
        rows.setdefault(model, {"Model": model})[results.run.outcome.headings[metric]] = f"{mean:z.3f} ({sd:.3f})"
    return Table("folds", "Mean (SD) over the splits.", folds, pl.DataFrame(list(rows.values())))


def _cuts(results: Results) -> list[Block]:
    outcome, splits = results.run.outcome, results.run.own_splits
    if not (final := outcome.cuts(results.decision(splits[-1]))):
        return []
    rows = pl.DataFrame(
        {"fold": split.name, "class": name, "threshold": cut}
        for split in splits
        for name, cut in outcome.cuts(results.decision(split)).items()
    )
    calls = ", ".join(f"{name} from a {outcome.score_word} of {cell(cut)}" for name, cut in final.items())
    return [
        f"The registered model calls {calls}. Each split's model was judged with a threshold of its own, fitted on its "
        f"training patients: from {cell(rows['threshold'].min())} to {cell(rows['threshold'].max())}.",
        Table("thresholds", "The fitted thresholds.", rows, folded=True),
    ]


def _training_times(results: Results) -> Table:
    times = results.tables["training_times"].collect()
    display = times.group_by(Modality="modality", Variant="variant", maintain_order=True).agg(
        pl.col("seconds").mean().alias("Mean seconds"),
        pl.col("chosen").filter(pl.col("fold") == FINAL).first().alias("Chosen on all patients"),
    )
    return Table("training_times", "Training time of one fit, and what inner folds chose.", times, display, folded=True)
