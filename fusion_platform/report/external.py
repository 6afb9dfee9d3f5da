"""The section on external cohorts."""

from dataclasses import replace

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from fusion_platform.evaluation import plots
from fusion_platform.evaluation.blocks import Block, Image, Table, with_interval
from fusion_platform.evaluation.estimates import EXTERNAL, FUSED, POOLED, Row
from fusion_platform.pipeline.external.answers import UNCORRECTED
from fusion_platform.pipeline.results.external import ExternalResults
from fusion_platform.pipeline.results.tables import Results

_FROM_THE_OUTCOME = ("Results", "Calibration")
_MOST_LEVELS = 12


def cohorts(results: Results) -> list[Block]:
    if not (externals := results.external_results):
        return []
    heading = results.evaluation.heading
    names = [f"{plots.wrapped(one.name, 20)}\n(n = {len(one.predictions.filter(model=FUSED))})" for one in externals]
    series = {
        "the study's folds": [one.internal(FUSED) for one in externals],
        "external": [one.alone().pooled(FUSED, one.study.outcome.primary, EXTERNAL) for one in externals],
    }
    blocks: list[Block] = [
        "Nothing was trained on these patients, and their labels had no part in any correction or prediction.",
        _baseline(results),
        _figures(results),
        _shifts(results),
        Image(
            f"The fused model's {heading} in each cohort, with its 95% interval. Beside it is the same model, with "
            "that cohort's modalities and features, on the study's own folds.",
            plots.draw(_forest, names, series, heading, results.run.outcome.chance),
        ),
    ]
    return blocks + [block for one in externals for block in _of_one(one)]


def verdict(one: ExternalResults) -> str:
    """The cohort's main figures, and what was done to it, as sentences."""
    outcome, internal = one.study.outcome, one.internal(FUSED)
    title = f"External cohort {one.name}" if one.external.spec else "The external cohort"
    sentences = [f"{title}.", outcome.verdict(one.alone(), EXTERNAL) if len(one.predictions) else "None is scored."]
    if internal["value"] is not None and (one.validation.narrowed or len(one.modalities) < len(one.study.modalities)):
        shown = with_interval(internal["value"], internal["low"], internal["high"])
        sentences.append(
            f"With only what this cohort has, the {one.study.heading} on the study's own folds is {shown}."
        )
    return " ".join([*sentences, *(f"As to {name}: {one.finding(name)}" for name in one.modalities)])


def _of_one(one: ExternalResults) -> list[Block]:
    blocks: list[Block] = [verdict(one), *(f"Warning: {warning}" for warning in one.external.cohort.warnings)]
    for name, shift in one.validation.shifts.items():
        caption = f"{one.name}, {name}: the first two principal components of the cohort and the training samples."
        blocks.append(Image(caption, plots.draw(_before_and_after, shift.points, one.name, shift.correction.moves)))
    own = one.study.outcome.blocks(one.alone("cv")) if len(one.predictions) else {}
    for block in (block for section in _FROM_THE_OUTCOME for block in own.get(section, [])):
        if isinstance(block, Table):
            data, display = (rows.drop("scheme", "Scheme", "fold", strict=False) for rows in (block.data, block.shown))
            blocks.append(
                Table(f"external_{one.name}_{block.name}", f"{one.name}: {block.caption}", data, display, folded=True)
            )
        elif isinstance(block, Image):
            blocks.append(replace(block, caption=f"{one.name}: {block.caption}"))
    return blocks


def _baseline(results: Results) -> Table:
    """A column for the training patients, and one for each cohort."""
    run, externals = results.run, results.external_results
    tables = {"(training)": run.cohort.internal} | {one.name: one.external.cohort.table for one in externals}
    everyone = pl.concat(tables.values())

    def row(what: str, cell: pl.Expr) -> dict[str, str | None]:
        return {"Characteristic": what} | {
            name: table.select(cell.cast(pl.String)).item() for name, table in tables.items()
        }

    def share(column: str, level: str) -> pl.Expr:
        is_level = pl.col(column) == level
        return pl.format("{} ({}%)", is_level.sum(), (100 * is_level.mean()).round().cast(pl.Int64))

    rows = [row("Patients", pl.col("patient_id").n_unique()), row("Samples", pl.len())]
    rows += [row(group, share("group", group)) for group in run.outcome.groups * (len(run.outcome.groups) > 1)]
    if everyone["age"].count():
        age = pl.col("age")
        rows.append(
            row(
                "Age, median (range)",
                pl.format(
                    "{} ({} to {})", *(part.round().cast(pl.Int64) for part in (age.median(), age.min(), age.max()))
                ),
            )
        )
    for column in ("sex", "stage"):
        levels = everyone[column].drop_nulls().unique().sort().head(_MOST_LEVELS)
        rows += [row(f"{column.capitalize()} {level}", share(column, level)) for level in levels]
    in_training: dict[str, str | None] = {one.name: str(len(one.external.in_training)) for one in externals}
    rows.append({"Characteristic": "Patients also in training, not scored", **in_training})
    return Table(
        "external_baseline",
        "Who is in each cohort. Shares are of the known values.",
        pl.DataFrame(rows, infer_schema_length=None),
    )


def _figures(results: Results) -> Table:
    evaluation, externals = results.evaluation, results.external_results
    figures = results.figures.filter(pl.col("fold") != POOLED, scheme=EXTERNAL).rename({"fold": "cohort"})
    figures = pl.concat(
        figures.filter(cohort=one.name, model=model) for one in externals for model in (*one.main_models, UNCORRECTED)
    )
    caption = f"Results in each cohort, with 95% intervals. {UNCORRECTED} is of the values as they came."
    return evaluation.table("results_external", caption, figures, ["cohort", "model"], results.run.outcome.headline)


def _shifts(results: Results) -> Table:
    rows = results.tables["external_cohorts"].collect()
    internal = [with_interval(*figure) for figure in rows.select("internal", "internal_low", "internal_high").rows()]
    display = rows.select(
        pl.col("cohort").alias("Cohort"),
        pl.col("model").alias("Model"),
        pl.format("{} of {}", "shared_features", "features").alias("Features"),
        pl.when("refitted").then(pl.lit("yes")).otherwise(pl.lit("no")).alias("Refitted"),
        pl.Series(f"{results.evaluation.heading} on the study's folds", internal, pl.String),
        pl.col("shift").alias("Shift, SD"),
        pl.col("correction").alias("Correction"),
        pl.col("far_before").alias("Far before"),
        pl.col("far_after").alias("Far after"),
    )
    caption = "Overlap and shift. The last two columns are the shares of samples that are far from the training data."
    return Table("external_cohorts", caption, rows, display)


def _forest(names: list[str], series: dict[str, list[Row]], metric: str, chance: float) -> Figure:
    figure = Figure((plots.PHONE_WIDTH, 1.1 + 0.42 * len(names)), layout="constrained")
    axes = figure.subplots()
    for index, (label, rows) in enumerate(series.items()):
        value, low, high = (np.array([row[key] for row in rows], float) for key in ("value", "low", "high"))
        heights = np.arange(len(rows)) + 0.3 * (index - 0.5)
        axes.hlines(heights, low, high, color=plots.COLOURS[index])
        axes.plot(value, heights, "os"[index], color=plots.COLOURS[index], markersize=4 + index, label=label)
    axes.axvline(chance, color="0.6", linestyle=":")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel=metric, ylim=(len(names) - 0.5, -0.5))
    axes.grid(axis="x", color="0.9")
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def _before_and_after(points: dict[str, np.ndarray], name: str, moved: bool) -> Figure:
    titles = {"before": "As it came", "after": "Corrected"} if moved else {"before": "As it came"}
    figure, panels = plots.panels(len(titles), 3.0)
    for axes, (when, title) in zip(panels, titles.items(), strict=True):
        axes.plot(*points["training"].T, ".", markersize=3.5, color="0.7", label="training")
        axes.plot(*points[when].T, ".", markersize=4.5, color=plots.COLOURS[1], label=name)
        axes.set(title=title, xlabel="Component 1", ylabel="Component 2")
    for axes in panels[1:]:
        axes.sharex(panels[0])
        axes.sharey(panels[0])
        axes.autoscale()
    panels[-1].legend()
    return figure
