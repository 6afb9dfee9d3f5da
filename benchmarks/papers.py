"""Each paper's method on the reference data: the figures of docs/papers.md.

python -m benchmarks.papers [STUDY...] [--shuffled]

With `--shuffled` the labels are dealt out at random, and every interval should hold 0.5, save one in twenty.
"""

import argparse
import os
import time
from dataclasses import replace

import numpy as np
import polars as pl

from benchmarks.timing import SCRATCH, need_reference_data
from fusion_platform.cli.output import print_table
from fusion_platform.core.errors import FusionError
from fusion_platform.evaluation.across_studies import variance_across_studies
from fusion_platform.evaluation.estimates import POOLED
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.study.loading import load_study
from fusion_platform_tests.support import running

KIDNEY_AND_OVARY = ["kirc-grade", "kirc-survival", "ov-grade", "ov-survival"]
STUDIES = ["nsclc-paper", *KIDNEY_AND_OVARY, "luad-stage", "lusc-stage", "osteosarcoma", "skcm-braf"]
METRICS = ("auc", "accuracy", "weighted_f1", "sensitivity", "specificity", "ppv")


def with_shuffled_labels(path):
    """The study's run, with its labels permuted among the samples before any split is drawn."""
    run = StudyRun(load_study(path))
    run.study = run.study.model_copy(update={"cancer_type": f"{run.study.cancer_type}-shuffled"})
    labels = np.random.default_rng(run.study.seed).permutation([row.label for row in run.cohort.rows]).tolist()
    rows = [replace(row, label=label) for row, label in zip(run.cohort.rows, labels, strict=True)]
    run.cohort = replace(run.cohort, rows=rows)
    return run


def show(results):
    def figure(model, metric, scheme):
        found = results.evaluation.pooled(model, metric, scheme)
        return found["value"] if found["low"] is None else "{value:.3f} ({low:.3f}-{high:.3f})".format(**found)

    def table(frame):
        if not frame.is_empty():
            print_table(frame.columns, frame.rows())

    table(pl.DataFrame(results.run.cohort.counts()))
    models = results.figures.select("scheme", "model").unique(maintain_order=True).rows()
    rows = [(scheme, model, *(figure(model, metric, scheme) for metric in METRICS)) for scheme, model in models]
    print_table(("scheme", "model", *METRICS), rows)
    table(results.comparisons.filter(metric="auc", scheme="cv").drop("metric", "scheme"))
    weights, times = (results.tables[name].collect() for name in ("fusion_weights", "training_times"))
    table(weights.filter(model="fused", scheme="cv").group_by("modality", maintain_order=True).agg(pl.mean("weight")))
    table(times.group_by("modality", "variant", maintain_order=True).agg(pl.mean("seconds")))
    for check in results.checks:
        if not check.passed:
            print(f"{'Blocked' if check.blocking else 'Warning'}: {check.finding}")


def single_modality_aucs(name, results):
    rows = results.figures.filter(pl.col("model").is_in(list(results.run.trained)), metric="auc", scheme="cv")
    return rows.remove(fold=POOLED).select("value", cancer_type=pl.lit(name), modality="model").drop_nulls()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=STUDIES)
    parser.add_argument("--shuffled", action="store_true")
    arguments = parser.parse_args()
    os.environ["FUSION_HOME"] = str(SCRATCH / "papers")
    need_reference_data()
    aucs = {}
    for name in arguments.studies:
        path, start = running.STUDIES / f"{name}.toml", time.perf_counter()
        print(f"\n# {name}", flush=True)
        results = Results(with_shuffled_labels(path) if arguments.shuffled else StudyRun(load_study(path)))
        try:
            show(results)
        except FusionError as error:  # with shuffled labels, no gene passes the lung paper's limma filter
            print(f"Stopped: {error}")
            continue
        aucs[name] = single_modality_aucs(name, results)
        print(f"{time.perf_counter() - start:.0f} s", flush=True)
    if set(KIDNEY_AND_OVARY) <= set(aucs):
        print("\n# Variance of the single modalities' AUC")
        variance = variance_across_studies(pl.concat(aucs[name] for name in KIDNEY_AND_OVARY))
        print_table(variance.columns, variance.rows())


if __name__ == "__main__":
    main()
