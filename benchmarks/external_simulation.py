"""The shift correction on resampled cohorts with synthetic distortions: `python -m benchmarks.external_simulation`.

Half of a real cohort trains a logistic regression. Cohorts of many sizes and class mixes are drawn from the other half,
and distorted as another platform would. None of the GEO cohorts is used.
"""

import os
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_selection import f_classif
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.timing import need_reference_data
from fusion_platform.omics.cohort_shift import TrainingSummary

SIZES = (4, 20, 100)
MIXES = {"as in training": None, "80 to 20": (0.8, 0.2), "one class": (1, 0)}
"""The shares of the two tumour classes, in either order."""


def another_platform(values, random):
    """Each gene has its own offset and stretch."""
    genes = values.shape[1]
    centred = values - values.mean()
    return 0.6 * (centred + random.normal(0, 1.5, genes)) * np.exp(random.normal(0, 0.25, genes)) + 8


def poor_array(values, random):
    """As `another_platform`, with a background that hides weak genes, noise, and a fifth of the probes dead."""
    signal = another_platform(values, random)
    signal[:, random.random(values.shape[1]) < 0.2] = 5
    return np.logaddexp2(signal, np.quantile(signal, 0.45)) + random.normal(0, 0.3, values.shape)


DISTORTIONS = {
    "none": lambda values, random: (values, "log2"),
    "one offset": lambda values, random: (values - 5, "log2"),
    "linear units": lambda values, random: (2 ** (values + random.normal(0, 0.5, values.shape[1])), "linear"),
    "another platform": lambda values, random: (another_platform(values, random), "log2"),
    "poor array": lambda values, random: (poor_array(values, random), "log2"),
}


def sources():
    """By name, log2 values (samples x genes) and class numbers: LUAD, LUSC and normal."""
    data, numbers = Path(os.environ["FUSION_REFERENCE_DATA"]), {"LUAD": 0, "LUSC": 1, "normal": 2}
    counts = pd.read_parquet(data / "lung_external/tcga_paired_counts.parquet").set_index("gene").T
    paired = np.log2(counts.div(counts.sum(axis=1), axis=0) * 3e7 + 1)
    genes = pd.read_csv(data / "nsclc/rna_51_genes.csv", index_col=0)
    for name, values, labels in (("paired counts", paired, "lung_external"), ("51 genes", genes, "nsclc")):
        y = pd.read_csv(data / labels / "labels.csv", index_col="sample_id")["label"].reindex(values.index).map(numbers)
        yield name, values[y.notna()].to_numpy(np.float32), y.dropna().to_numpy(int)


def trials(values, y, genes, random):
    training = random.random(len(y)) < 0.5
    tumours = training & (y < 2)
    best = np.argsort(-np.nan_to_num(f_classif(values[tumours], y[tumours])[0]))[: 5 * genes]
    values = values[:, random.permutation(best)[:genes]]
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.3)).fit(values[training], y[training])
    summary = TrainingSummary("log2", ["LUAD", "LUSC", "normal"]).fit(values[training], y[training])
    for (mix, shares), size, (distortion, distort) in product(MIXES.items(), SIZES, DISTORTIONS.items()):
        shares = np.append(random.permutation(shares), 0) if shares else np.bincount(y[training]) / training.sum()
        chances = ~training * (shares / np.bincount(y[~training]))[y]
        rows = random.choice(len(y), min(size, np.count_nonzero(chances) * 2 // 3), False, chances / chances.sum())
        if shares.min() == 0 and shares.max() < 1:  # drawing without replacement would even the mix out
            pools = [random.permutation(np.flatnonzero(~training & (y == number))) for number in (0, 1)]
            total = min(size, len(pools[shares.argmax()]) / shares.max())
            rows = np.concatenate([pool[: round(total * share)] for pool, share in zip(pools, shares, strict=False)])
        given, units = distort(values[rows].astype(float), random)
        logs = np.log2(given + 1) if units == "linear" else given
        ways = {
            "undistorted": values[rows],
            "uncorrected": logs,
            "per gene": model[0].inverse_transform(StandardScaler().fit_transform(logs)),
            "ours": summary.correction(given, units).apply(given),
        }
        errors = {way: 100 * np.mean(model.predict(found) != y[rows]) for way, found in ways.items()}
        yield {"mix": mix, "size": size, "distortion": distortion, "genes": genes} | errors


def main(repeats=3):
    need_reference_data()
    random = np.random.default_rng(0)
    found = pd.DataFrame(
        {"source": name} | row
        for name, values, y in sources()
        for genes in (9, 40, 1000)[: 2 + (values.shape[1] > 1000)] * repeats
        for row in trials(values, y, genes, random)
    )
    print(f"Errors in percent, over {len(found)} cohorts")
    for by in (["distortion", "mix"], ["size", "mix"], ["source", "genes", "mix"]):
        ways = ["undistorted", "uncorrected", "per gene", "ours"]
        print(found.groupby(by, sort=False)[ways].mean().round(1).to_string(), end="\n\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
