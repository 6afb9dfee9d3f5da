"""Survival on default settings against the published figures: `python -m benchmarks.survival`.

`--development` runs the four cohorts on which the defaults were chosen, and `--shuffled` deals the outcomes at random.
"""

import os
import sys
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import need_reference_data
from fusion_platform.cli.output import print_table
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.store import runs, tables
from fusion_platform.study.loading import load_study
from fusion_platform.workflows.publishing import provenance

WORK = Path(__file__).parent / ".work" / "survival"
MCAT = ("blca", "brca", "gbmlgg", "luad", "ucec")
MMP = ("blca", "brca", "coadread", "kirc", "luad", "stad")
DEVELOPMENT = ("hnsc", "lihc", "lusc", "skcm")
ENDPOINTS = {"porpoise": ("os_months", "os_event"), "mmp": ("dss_days", "dss_event")}
STUDY = """
cancer_type = "{key}"
labels = {{ path = "labels.csv", outcome = "survival", time_column = "{time}", event_column = "{event}" }}
evaluation = {{ folds = "labels.csv", by_site = false }}
modalities.omics = {{ kind = "table", path = "{data}/omics/{cohort}.parquet" }}
modalities.slide = {{ kind = "table", path = "slides.parquet", columns = ["e*"] }}
"""


def data_folder() -> Path:
    return Path(os.environ["FUSION_REFERENCE_DATA"]) / "survival"


def study(source: str, cohort: str, donors: tuple[str, ...] = (), shuffled: bool = False) -> Results:
    key, (time, event) = f"{source}-{cohort}" + "-transfer" * bool(donors) + "-shuffled" * shuffled, ENDPOINTS[source]
    (folder := WORK / key).mkdir(parents=True, exist_ok=True)
    labels = pl.read_csv(data_folder() / f"{source}_labels.csv").filter(cohort=cohort)
    if shuffled:
        labels = labels.with_columns(pl.col(time, event).shuffle(seed=0))
    labels.write_csv(folder / "labels.csv")
    slides = pl.read_parquet(data_folder() / "slide_means.parquet").drop("slide_id")
    slides.join(labels, "patient_id", how="semi", maintain_order="left").write_parquet(folder / "slides.parquet")
    text = STUDY.format(key=key, time=time, event=event, data=data_folder().as_posix(), cohort=cohort)
    (folder / "study.toml").write_text(text + f"transfer.from = {list(donors)}\n" * bool(donors))
    return Results(StudyRun(load_study(folder / "study.toml")))


def offer(results: Results) -> str:
    """Make the study a donor, as a finished run is, without the time of its report and its registered model."""
    run, key = results.run, results.run.study.cancer_type
    tables.write_tables(run.store, key, results.key, results.tables | provenance(run))
    runs.publish(run.store, {"cancer_type": key, "run_key": results.key})
    return key


def mean_c(results: Results, model: str = "fused") -> float:
    """The mean over folds, as the papers give it."""
    folds = results.figures.filter(pl.col("fold") != "pooled", scheme="cv", model=model, metric="c_index")
    return float(np.mean(folds["value"].to_numpy()))


def against_mcat(studies: dict[str, Results]) -> tuple[float, float, float, float, float]:
    """MCAT's mean C, and ours less it with its 95% interval and p, from the same draws of each cohort's patients."""
    from fusion_platform.evaluation.bootstrap import p_value, patient_weights

    published = pl.read_csv(data_folder() / "mcat_published_risks.csv.gz", infer_schema_length=None)
    theirs, ours = [], []
    for cohort, results in studies.items():
        risks = published.filter(cohort=cohort).group_by("patient_id").agg(pl.col("MCAT").mean()).drop_nulls()
        for rows in results.evaluation.fused().join(risks, "patient_id", maintain_order="left").partition_by("fold"):
            draws = patient_weights(rows["patient_id"].to_numpy(), 2000, len(ours))
            for found, scores in ((ours, rows["scores"].to_numpy()), (theirs, rows["MCAT"].to_numpy()[:, None])):
                found.append(results.run.outcome.discrimination(rows["y"].to_numpy(), scores, draws)[:, 0])
    gains = np.nanmean(np.subtract(ours, theirs), axis=0)
    low, high = np.percentile(gains[1:], [2.5, 97.5])
    return np.mean(theirs, axis=0)[0], gains[0], low, high, p_value(gains)


def show(title: str, studies: dict[str, Results], with_transfer: dict[str, Results] | None = None) -> list[float]:
    """Prints a row per cohort, and returns each column's mean."""
    rows = [
        [mean_c(results, model) for model in ("omics", "slide", "fused")]
        + ([mean_c(with_transfer[cohort])] if with_transfer else [])
        for cohort, results in studies.items()
    ]
    means = np.mean(rows, axis=0).tolist()
    print(f"\n{title}")
    heads = ("cohort", "omics", "slide", "fused", "with transfer")[: 1 + len(means)]
    print_table(heads, ([cohort, *row] for cohort, row in zip([*studies, "mean"], [*rows, means], strict=True)))
    return means


def with_transfer(source: str, cohorts: tuple[str, ...]) -> dict[str, Results]:
    """Each learns from the eleven other cohorts: by MMP's labels if it has them and is the source, else PORPOISE's."""
    every = sorted({*MCAT, *MMP, *DEVELOPMENT})
    keys = {cohort: offer(study(source if cohort in cohorts else "porpoise", cohort)) for cohort in every}
    return {
        cohort: study(source, cohort, tuple(keys[other] for other in every if other != cohort)) for cohort in cohorts
    }


def main() -> None:
    os.environ["FUSION_HOME"] = str(WORK / "home")
    need_reference_data()
    if "--shuffled" in sys.argv:
        studies = {cohort: study("porpoise", cohort, shuffled=True) for cohort in MCAT + DEVELOPMENT}
        show("Shuffled outcomes", studies)
        passed = [cohort for cohort, results in studies.items() if not any(check.blocks for check in results.checks)]
        print(f"Would be champions: {', '.join(passed) or 'none'}")
        return
    if "--development" in sys.argv:
        alone = {cohort: study("porpoise", cohort) for cohort in DEVELOPMENT}
        show("Development cohorts", alone, with_transfer("porpoise", DEVELOPMENT))
        return
    studies = {cohort: study("porpoise", cohort) for cohort in MCAT}
    first = show("PORPOISE's folds", studies)
    mcat, *paired = against_mcat(studies)
    print("Less MCAT, on the same patients: {:+.3f} (95% interval {:+.3f} to {:+.3f}), p = {:.3f}".format(*paired))
    second = show("MMP's folds", {cohort: study("mmp", cohort) for cohort in MMP}, with_transfer("mmp", MMP))
    print()
    print_table(
        ("benchmark", "published", "mean C", "target", "aim"),
        [
            ("five cohorts on PORPOISE's folds", f"MCAT {mcat:.3f}", first[2], "0.70", "0.72"),
            ("six cohorts on MMP's folds", None, second[2], None, None),
            ("the same with [transfer]", None, second[3], "0.67", "0.69"),
        ],
    )


if __name__ == "__main__":
    main()
