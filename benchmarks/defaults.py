"""The default recipe on the three reference studies, as the mean over seeds: `python -m benchmarks.defaults`."""

import os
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


def results_of(name: str, seed: int) -> Results:
    file = load_study(HERE / "studies" / f"{name}.toml")
    return Results(StudyRun(replace(file, study=file.study.model_copy(update={"seed": seed}))))


def show(title: str, table: pl.DataFrame) -> None:
    print(f"\n{title}")
    print_table(table.columns, table.iter_rows())


def main() -> None:
    os.environ["FUSION_HOME"] = str(HERE / ".work" / "defaults")
    need_reference_data()
    for name in STUDIES:
        runs = [results_of(name, seed) for seed in SEEDS]
        metrics = pl.concat(run.metrics for run in runs).filter(fold="pooled")
        means = metrics.group_by("scheme", "model", maintain_order=True).agg(
            pl.col("samples").first(),
            pl.col("errors", "auc", "set_size").mean(),
            errors_by_seed=pl.col("errors").cast(pl.String).str.join(" "),
        )
        show(name, means)
        paired = pl.concat(run.comparisons for run in runs).filter(scheme="cv", model="fused", metric="auc")
        show("AUC of fusion less each modality's", paired.group_by("against").agg(pl.col("difference").mean()))
        sets = pl.concat(run.evaluation.figures for run in runs).filter(scheme="cv", fold="pooled", metric="coverage")
        show("Coverage of 95% sets", sets.drop_nulls("class").group_by("class").agg(pl.col("value").mean()))


if __name__ == "__main__":
    main()
