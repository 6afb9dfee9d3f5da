"""The default recipe on the three reference studies, as the mean over seeds: `python -m benchmarks.defaults`.

`--sites` runs them without site-robust training too.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path

import polars as pl

from benchmarks.timing import need_reference_data
from fusion_platform.cli.output import print_table
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.study.loading import load_study

HERE = Path(__file__).parent
STUDIES, SEEDS = ("nsclc", "kirc-grade-default", "skcm-braf-default"), (0, 1, 2)


def results_of(name: str, seed: int, site_robust: bool = True) -> Results:
    file = load_study(HERE / "studies" / f"{name}.toml")
    study = file.study.model_copy(update={"seed": seed, "site_robust": site_robust})
    return Results(StudyRun(replace(file, study=study)))


def mean_metrics(runs: list[Results]) -> pl.DataFrame:
    metrics = pl.concat(run.metrics for run in runs).filter(fold="pooled")
    return metrics.group_by("scheme", "model", maintain_order=True).agg(
        pl.col("samples").first(),
        pl.col("errors", "auc", "brier", "set_size").mean(),
        errors_by_seed=pl.col("errors").cast(pl.String).str.join(" "),
    )


def corrected_splits(runs: list[Results]) -> pl.DataFrame:
    """By modality, in how many training sets the inner folds chose a correction for sites."""
    rows = [
        {"modality": name, "corrected": bool((trainer.site_choice(fold) or {}).get("by"))}
        for results in runs
        for name, trainer in results.run.trained.items()
        for fold in results.run.folds(name, results.run.splits)
    ]
    return pl.DataFrame(rows).group_by("modality", maintain_order=True).agg(pl.sum("corrected"), of=pl.len())


def show(title: str, table: pl.DataFrame) -> None:
    print(f"\n{title}")
    print_table(table.columns, table.iter_rows())


def main() -> None:
    os.environ["FUSION_HOME"] = str(HERE / ".work" / "defaults")
    need_reference_data()
    for name in STUDIES:
        runs = [results_of(name, seed) for seed in SEEDS]
        show(name, mean_metrics(runs))
        show("Training sets that chose a correction for sites", corrected_splits(runs))
        if "--sites" in sys.argv:
            show(f"{name} with site_robust = false", mean_metrics([results_of(name, seed, False) for seed in SEEDS]))
        paired = pl.concat(run.comparisons for run in runs).filter(scheme="cv", model="fused", metric="auc")
        show("AUC of fusion less each modality's", paired.group_by("against").agg(pl.col("difference").mean()))
        sets = pl.concat(run.evaluation.figures for run in runs).filter(scheme="cv", fold="pooled", metric="coverage")
        show("Coverage of 95% sets", sets.drop_nulls("class").group_by("class").agg(pl.col("value").mean()))


if __name__ == "__main__":
    main()
