"""The lung paper's SVM search over its ten folds, against `GridSearchCV`: processor time on one core.

python -m benchmarks.omics_svm [FOLDS]

Both sides get each fold's six published genes, the same grid and the same inner splits.
"""

import sys
import warnings

import numpy as np
import polars as pl
import scipy.linalg  # noqa: F401  # it has a BLAS of its own, and only a loaded one can be limited
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.timing import DATA, need_reference_data, timed
from fusion_platform.evaluation.splits import inner_splits
from fusion_platform.learners.base import Context
from fusion_platform.learners.tabular.svm import GRID, Svm

LUNG = DATA / "nsclc"
Answer = tuple[tuple[float, float], np.ndarray]


def ours(train: np.ndarray, y: np.ndarray, patients: np.ndarray, test: np.ndarray) -> Answer:
    svm = Svm().fit(train, y, Context(patients, y))
    return (svm.cost_, svm.gamma_), svm.predict(test)


def theirs(train: np.ndarray, y: np.ndarray, patients: np.ndarray, test: np.ndarray) -> Answer:
    scaler, splits = MinMaxScaler((-1, 1)).fit(train), list(inner_splits(y, patients, 5, 0))
    search = GridSearchCV(SVC(probability=True, random_state=0), {"C": GRID, "gamma": GRID}, cv=splits)
    with warnings.catch_warnings(category=FutureWarning, action="ignore"):  # `probability` is deprecated
        search.fit(scaler.transform(train), y)
    return (search.best_params_["C"], search.best_params_["gamma"]), search.predict_proba(scaler.transform(test))


def main(folds: int = 10) -> None:
    need_reference_data()
    labels = pl.read_csv(LUNG / "labels.csv").select("sample_id", "label", patient_id=pl.col("sample_id").str.head(12))
    samples = pl.read_csv(LUNG / "rna_51_genes.csv").join(labels, on="sample_id")
    samples = samples.join(pl.read_csv(LUNG / "folds.csv"), on="patient_id").sort("sample_id")
    signatures = pl.read_csv(LUNG / "published_signatures.csv").sort("rank")
    seconds, answers = {ours: 0.0, theirs: 0.0}, {ours: [], theirs: []}
    for fold in range(folds):
        genes = signatures.filter(fold=fold)["gene"].to_list()[:6]
        train, test = samples.filter(pl.col("fold") != fold), samples.filter(fold=fold)
        y = train["label"].rank("dense").to_numpy()
        given = train[genes].to_numpy(), y, train["patient_id"].to_numpy(), test[genes].to_numpy()
        for side in seconds:
            with threadpool_limits(1):
                took = timed(side, *given)
            answers[side].append(took.result)
            seconds[side] += took.cpu

    same = sum(a[0] == b[0] for a, b in zip(*answers.values(), strict=True))
    first, second = (np.vstack([answer[1] for answer in side]) for side in answers.values())
    agree = (first.argmax(axis=1) == second.argmax(axis=1)).sum()
    print(f"the same cost and gamma in {same} of {folds} folds, the same class for {agree} of {len(first)} samples")
    print(f"probabilities differ by {np.abs(first - second).mean():.4f} on average")
    print(f"GridSearchCV {seconds[theirs]:.1f} s, fusion_platform {seconds[ours]:.1f} s: ", end="")
    print(f"{seconds[theirs] / seconds[ours]:.1f}x")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
