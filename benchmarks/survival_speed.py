"""Nested Cox fitting beside scikit-survival's Coxnet, on one core each: `python -m benchmarks.survival_speed`.

scikit-survival is GPL, so it has its own environment, whose Python SKSURV_PYTHON names.
"""

import json
import os
from pathlib import Path

import numpy as np
import polars as pl
import scipy.linalg  # noqa: F401  # it has a BLAS of its own, and only a loaded one can be limited
from threadpoolctl import threadpool_limits

from benchmarks.timing import (
    DATA,
    SCRATCH,
    Took,
    emptied,
    heading,
    need_reference_data,
    row,
    skip,
    timed,
    timed_command,
)
from fusion_platform.learners.base import Context
from fusion_platform.learners.tabular.cox import PENALTIES, PenalisedCox
from fusion_platform.outcomes.survival.concordance import harrell_c

COHORTS = ("skcm", "luad")
"""On brca, Coxnet stops with a numerical error."""


def nested(values, y, folds):
    risks = np.empty(len(y))
    for fold in np.unique(folds):
        train = folds != fold
        context = Context(np.flatnonzero(train).astype(str), y[train, 1].astype(int))
        risks[~train] = PenalisedCox().fit(values[train], y[train], context).predict(values[~train])[:, 0]
    return risks


def main():
    need_reference_data()
    if not (python := os.environ.get("SKSURV_PYTHON")):
        skip("SKSURV_PYTHON names no Python with scikit-survival.")
    file = emptied(SCRATCH / "survival_speed") / "cohort.npz"
    heading(f"Five outer folds, each with five inner folds and {len(PENALTIES)} penalties")
    for cohort in COHORTS:
        labels = pl.read_csv(DATA / "survival" / "porpoise_labels.csv").filter(cohort=cohort)
        omics = labels.select("patient_id").join(
            pl.read_parquet(DATA / "survival" / "omics" / f"{cohort}.parquet"), "patient_id", maintain_order="left"
        )
        values, y = omics[:, 1:].fill_null(0).to_numpy().astype(np.float32), labels["os_months", "os_event"].to_numpy()
        np.savez(file, values=values, y=y, folds=(folds := labels["fold"].to_numpy()))
        with threadpool_limits(1):
            ours = timed(nested, values, y, folds)
        ways = ["one_path_a_fold", *["grid_search"] * (cohort == COHORTS[0])]  # which takes minutes on the smallest
        script = Path(__file__).with_name("survival_sksurv.py")
        printed = timed_command(python, script, file, len(PENALTIES), *ways).result
        for way, (wall, cpu, risks) in json.loads(printed).items():
            first, second = (harrell_c(y, np.array(r), np.ones((1, len(y))), folds)[0] for r in (ours.result, risks))
            note = f"C {first:.3f} against {second:.3f}"
            row(f"{cohort}, {len(y)} x {values.shape[1]}: {way}", "Python", ours, Took(wall, cpu), note=note)


if __name__ == "__main__":
    main()
