"""Reads a study's files with pandas: the labels, and a frame of samples x features for each modality."""

import json
import os
import tarfile
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

SAMPLE = len("TCGA-00-0000-01")


def read_study(path):
    study = tomllib.loads(path.read_text())

    def located(name):
        return path.parent / os.path.expandvars(name)

    labels = by_sample(pd.read_csv(located(study["labels"]["path"]), index_col="sample_id"))
    labels = labels.assign(patient=labels.index.str[:12], site=labels.index.str[5:7])
    if folds := study.get("evaluation", {}).get("folds"):
        labels = labels.join(pd.read_csv(located(folds), index_col="patient_id"), on="patient", how="inner")
    frames = {name: read(located(modality["path"])) for name, modality in study["modalities"].items()}
    return labels, {name: frame[frame.index.isin(labels.index)] for name, frame in frames.items()}


def read(path):
    if path.is_dir() or path.suffix == ".h5":
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        means = pd.DataFrame(np.stack([read_bag(file).mean(axis=0) for file in files]), [file.name for file in files])
        return means.groupby(means.index.str[:SAMPLE]).mean()
    frame = read_cart(path) if path.name.endswith(".tar.gz") else read_matrix(path)
    return by_sample(pd.DataFrame(frame.to_numpy(np.float32), frame.index, frame.columns))


def read_matrix(path):
    """The CSV files have a row for each sample, and the TSV files a column."""
    return pd.read_csv(path, index_col=0) if path.suffix == ".csv" else pd.read_csv(path, sep="\t", index_col=0).T


def read_cart(path):
    metadata = json.loads(next(path.parent.glob("metadata*.json")).read_text())
    barcodes = {file["file_name"]: file["associated_entities"][0]["entity_submitter_id"] for file in metadata}
    counts = {}
    with tarfile.open(path) as archive:
        for member in archive:
            if barcode := barcodes.get(Path(member.name).name):
                table = pd.read_csv(archive.extractfile(member), sep="\t", usecols=[0, 1], index_col=0)
                counts[barcode] = table["read_count"]
    return pd.DataFrame(counts).T


def read_bag(path):
    if path.suffix == ".pt":
        import torch

        return torch.load(path, map_location="cpu").numpy()
    import h5py

    with h5py.File(path) as file:
        return file["features"][:]


def by_sample(frame):
    frame = frame.set_axis(frame.index.str[:SAMPLE])
    return frame[~frame.index.duplicated()]
