"""Ten folds of gene filter, TMM, limma and mRMR, against edgeR, limma and praznik: processor time on one core.

python -m benchmarks.omics_selection [FOLDS]

The counts are TCGA-SKCM's, and the classes primary and metastatic. RSCRIPT names an R that has edgeR and limma, and
PRAZNIK_RSCRIPT one that has praznik; both default to `Rscript`.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import scipy.linalg  # noqa: F401  # it has a BLAS of its own, and only a loaded one can be limited
from threadpoolctl import threadpool_limits

from benchmarks.timing import DATA, SCRATCH, emptied, need_reference_data, skip, timed
from fusion_platform.evaluation.splits import assign_folds
from fusion_platform.learners.selection.rankings import LimmaMrmr
from fusion_platform.omics.counts import Tmm

WORK = SCRATCH / "omics_selection"
RSCRIPTS = {"edgeR": "RSCRIPT", "praznik": "PRAZNIK_RSCRIPT"}
"""For each package, the variable that names its R."""


def ours(counts: np.ndarray, y: np.ndarray, folds: np.ndarray, count: int) -> np.ndarray:
    signatures = []
    for fold in np.unique(folds)[:count]:
        train, labels = counts[folds != fold], y[folds != fold]
        tmm = Tmm().fit(train, labels)
        signatures.append(tmm.kept_[LimmaMrmr().fit(tmm.transform_training(train), labels, 10).ranking_])
    return np.array(signatures)


def rscript_with(package: str) -> str:
    rscript = shutil.which(os.environ.get(RSCRIPTS[package], "Rscript"))
    if not rscript or subprocess.run([rscript, "-e", f"library({package})"], capture_output=True).returncode:
        skip(f"R with {package} was not found. {RSCRIPTS[package]} names its Rscript.")
    return rscript


def in_r(rscript: str, package: str, count: int) -> float:
    command = [rscript, Path(__file__).with_suffix(".R"), package, WORK, str(count)]
    one_core = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=one_core)
    return float((WORK / "seconds.txt").read_text())


def main(count: int = 10) -> None:
    need_reference_data()
    rscripts = {package: rscript_with(package) for package in RSCRIPTS}
    table = pl.read_parquet(DATA / "skcm" / "rna_counts.parquet").select(r"^TCGA-..-....-0.*$")
    counts = table.cast(pl.Float32).to_numpy().T.copy()
    y, patients = np.array([int(name[13:15] != "01") for name in table.columns]), [name[:12] for name in table.columns]
    by_patient = assign_folds(y, patients, 10, 0)
    folds = np.array([by_patient[patient] for patient in patients])
    emptied(WORK)
    counts.astype(np.float64).tofile(WORK / "counts.bin")
    pl.DataFrame({"y": y, "fold": folds}).write_csv(WORK / "samples.csv")

    with threadpool_limits(1):
        _, seconds, signatures = timed(ours, counts, y, folds, count)
    theirs = sum(in_r(rscript, package, count) for package, rscript in rscripts.items())
    same = (signatures == np.loadtxt(WORK / "signatures.txt")).all(axis=1).sum()
    print(f"{len(counts)} samples x {counts.shape[1]:,} genes; the same ten genes in order in {same} of {count} folds")
    print(f"R {theirs:.1f} s, fusion_platform {seconds:.1f} s: {theirs / seconds:.1f}x")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
