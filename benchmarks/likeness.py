"""How often samples of different patients are taken for one person's in real data: `python -m benchmarks.likeness`."""

import os
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import SCRATCH, need_reference_data
from fusion_platform.cli.output import print_table
from fusion_platform.evaluation.likeness import alike_pairs, copies, informative_features
from fusion_platform_tests.support.running import STUDIES, results_of

NAMES = ("nsclc", "kirc-grade-default", "skcm-braf-default", "ov-grade", "luad-stage", "lusc-stage", "osteosarcoma")


def studies():
    for name in NAMES:
        cohort = results_of(STUDIES / f"{name}.toml").run.cohort
        yield name, cohort.table["patient_id"].n_unique(), len(cohort.same_person)


def tables(suffix):
    """The twelve cohorts' tables of one sort, which have a row per patient."""
    count = patients = joined = 0
    for path in sorted(Path(os.environ["FUSION_REFERENCE_DATA"], "survival", "omics").glob("*.parquet")):
        if (table := pl.read_parquet(path).select(pl.selectors.ends_with(suffix))).width:
            profiles = informative_features(table.to_numpy())
            groups = [*alike_pairs(profiles, np.arange(len(table))), *copies(profiles)]
            count, patients = count + 1, patients + len(table)
            joined += len({row for group in groups for row in group})
    return f"{count} tables of {suffix}", patients, joined


def main():
    os.environ["FUSION_HOME"] = str(SCRATCH / "likeness")
    need_reference_data()
    rows = [*studies(), *map(tables, ("_rnaseq", "_cnv", "_mut"))]
    print_table(("cohort", "patients", "grouped with another"), rows)


if __name__ == "__main__":
    main()
