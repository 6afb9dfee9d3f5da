"""Validates the plain study on another cohort: `python -m benchmarks.plain.external STUDY LABELS TABLE OUT JOBS`.

As in `fusion run`: the model is fitted again on the shared features, with its figure on ten folds beside it. The cohort
gets the training data's means and spreads, which is the usual correction, and 1,000 bootstrap draws.
"""

import sys
import warnings
from pathlib import Path

import joblib
import pandas as pd

from benchmarks.plain.files import read, read_study
from benchmarks.plain.study import bootstrap, folds_of, held_out


def scored(frame, train, test):
    warnings.simplefilter("ignore")
    scores = held_out({"fused": frame}, train, test)["fused"]
    return scores.assign(predicted=scores.idxmax(axis=1)).join(test)


def main(study, their_labels, their_table, out, jobs):
    labels, frames = read_study(study)
    [ours], theirs = frames.values(), read(their_table)
    ours, theirs = ours.align(theirs, join="inner", axis=1)
    both = pd.concat([ours, (theirs - theirs.mean()) / theirs.std() * ours.std() + ours.mean()])
    cohort = pd.read_csv(their_labels, index_col="sample_id").assign(patient=lambda rows: rows.index)
    splits = [(labels, cohort), *((labels.iloc[train], labels.iloc[test]) for train, test in folds_of(labels, 10))]
    external, *folds = joblib.Parallel(jobs)(joblib.delayed(scored)(both, *split) for split in splits)
    external.to_csv(out / "external.csv")
    parts, classes = {"external": external, "cv": pd.concat(folds)}, sorted(set(labels["label"]))
    metrics = pd.concat({(scheme, "fused"): bootstrap(rows, classes) for scheme, rows in parts.items()})
    metrics.to_csv(out / "metrics.csv")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:5]), int(sys.argv[5]))
