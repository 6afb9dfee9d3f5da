"""Scores new samples with the plain study's model: `python -m benchmarks.plain.predict MODEL MODALITY=PATH...`."""

import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

from benchmarks.plain.files import read


def score(models, frames):
    return {
        name: pd.DataFrame(models[name].predict_proba(frame.to_numpy()), frame.index, models[name].classes_)
        for name, frame in frames.items()
    }


def fuse(scores, weights):
    """The weighted mean of the modalities that have the sample, and know the class."""
    first, *others = scores.values()
    samples, classes = first.index, first.columns
    for frame in others:
        samples, classes = samples.union(frame.index), classes.union(frame.columns)
    stacked = np.stack([frame.reindex(samples, columns=classes) for frame in scores.values()])
    shares = np.array([weights[name] for name in scores])[:, None, None] * ~np.isnan(stacked)
    fused = np.nansum(stacked * shares, axis=0) / np.maximum(shares.sum(axis=0), 1e-12)
    return pd.DataFrame(fused / fused.sum(axis=1, keepdims=True), samples, classes)


def predict(model, frames):
    frames = {name: frame[model["columns"][name]] for name, frame in frames.items()}
    fused = fuse(score(model["models"], frames), model["weights"])
    sets = [list(fused.columns[row]) for row in fused.to_numpy() >= model["floors"][fused.columns].to_numpy()]
    return fused.assign(predicted=fused.idxmax(axis=1), conformal_set=sets)


if __name__ == "__main__":
    paths = dict(argument.split("=", 1) for argument in sys.argv[2:])
    predict(joblib.load(sys.argv[1]), {name: read(Path(path)) for name, path in paths.items()}).to_csv(sys.stdout)
