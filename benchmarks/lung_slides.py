"""Slides assembled from the labelled lung images of LC25000. No image is used twice, so none leaks between folds."""

import csv
import json

import numpy as np
from PIL import Image

from benchmarks.timing import DATA
from fusion_platform.demo.aperio import write_svs

MPP = 0.5


def assemble(folder, rows, columns, tile_size=224, per_class=None, reference=DATA):
    """Write `slides/` and `labels.csv`. Each slide is a grid of images of one class."""
    (folder / "slides").mkdir(parents=True, exist_ok=True)
    with (reference / "histology/lung_tiles.csv").open() as table:
        listed = list(csv.DictReader(table))
    random, size, labels = np.random.default_rng(0), rows * columns, ["sample_id,patient_id,label"]
    for label in sorted({row["label"] for row in listed}):
        names = random.permutation([row["file"] for row in listed if row["label"] == label])
        for number in range(per_class or len(names) // size):
            images = [
                Image.open(reference / "histology/lung_tiles" / name).convert("RGB").resize((tile_size, tile_size))
                for name in names[number * size : (number + 1) * size]
            ]
            pixels = np.vstack([np.hstack(images[row * columns : (row + 1) * columns]) for row in range(rows)])
            write_svs(folder / "slides" / f"{label}-{number}.svs", pixels, MPP)
            labels.append(f"{label}-{number},{label}-{number},{label}")
    (folder / "labels.csv").write_text("\n".join(labels))


def write_study(folder, method, folds, tile_size=224, precision="auto", **settings):
    learner = ", ".join(f"{name} = {json.dumps(value)}" for name, value in {"method": method, **settings}.items())
    study = folder / f"{method}.toml"
    study.write_text(f"""
        cancer_type = "lung-tiles"
        labels.path = "labels.csv"
        evaluation = {{ folds = {folds}, coverage = false, by_site = false, resamples = 50 }}
        fusion.rule = "mean"
        [modalities.slide]
        kind = "slides"
        path = "slides"
        tile_size = {tile_size}
        precision = "{precision}"
        learner = {{ {learner} }}
    """)
    return study
