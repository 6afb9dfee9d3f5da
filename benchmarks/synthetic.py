"""Synthetic studies of any size. Each function returns the study's file."""

import h5py
import numpy as np
import polars as pl

GENES, TILES_PER_SLIDE = 60_000, 10_000
CLASSES = ("a", "b", "c")
THREE_FITS = "folds = 2\nby_site = false\ncoverage = false"
"""Two folds and the final model, with no inner folds. The defaults fit about sixty."""


def expression_study(folder, samples, genes=GENES, key="growth", evaluation=THREE_FITS):
    _counts(_labels(folder, samples), genes, effect=0.3).write_parquet(folder / "counts.parquet")
    return _study(folder, key, 'kind = "expression"\npath = "counts.parquet"', evaluation)


def fused_study(folder, samples, genes, tiles, dimensions):
    """A TSV of counts and a folder of tile embeddings, on the defaults. Neither tells the classes apart by itself."""
    ids, random = _labels(folder, samples), np.random.default_rng(0)
    _counts(ids, genes, effect=25 / genes**0.5).write_csv(folder / "rna.tsv", separator="\t")
    (folder / "slide").mkdir()
    signals = random.standard_normal((len(CLASSES), dimensions), np.float32) * (1.5 / dimensions**0.5)
    for number, name in enumerate(ids):
        own = signals[number % len(CLASSES)] + random.standard_normal(dimensions, np.float32)
        _write_bag(folder / "slide", name, own + random.standard_normal((tiles, dimensions), np.float32))
    (folder / "study.toml").write_text(
        f'cancer_type = "{folder.name}"\nsynthetic = true\nlabels.path = "labels.csv"\n'
        'modalities.rna = { kind = "expression", path = "rna.tsv" }\n'
        'modalities.slide = { kind = "embeddings", path = "slide" }\n'
    )
    return folder / "study.toml"


def bag_study(folder, tiles, dimensions, learner):
    ids, random = _labels(folder, tiles // TILES_PER_SLIDE), np.random.default_rng(0)
    (folder / "bags").mkdir(exist_ok=True)
    noise = random.standard_normal((TILES_PER_SLIDE, dimensions), np.float32)
    signals = random.standard_normal((len(CLASSES), dimensions), np.float32)
    for number, name in enumerate(ids):
        features = noise + signals[number % len(CLASSES)] + random.standard_normal(dimensions, np.float32)
        _write_bag(folder / "bags", name, features)
    modality = f'kind = "embeddings"\npath = "bags"\nlearner = {learner}'
    return _study(folder, "growth", modality, THREE_FITS)


def _counts(ids, genes, effect):
    """As in RNA-seq: half of the genes are all but silent, and one in a hundred differs between classes."""
    random = np.random.default_rng(0)
    effects = np.exp(random.normal(0, effect, (len(CLASSES), genes)) * (random.random(genes) < 0.01))
    means = (random.lognormal(2, 3, genes).clip(0, 1e5) * effects).astype(np.float32)
    noise = random.lognormal(0, 0.6, 100 * genes).astype(np.float32)  # each sample takes a stretch of it
    columns = {"gene_id": [f"ENSG{number:011d}" for number in range(genes)]}
    for number, name in enumerate(ids):
        start, depth = random.integers(len(noise) - genes), random.uniform(0.5, 2)
        columns[name] = (means[number % len(CLASSES)] * noise[start : start + genes] * depth).astype(np.int32)
    return pl.DataFrame(columns)


def _write_bag(folder, sample, features):
    with h5py.File(folder / f"{sample}-01-TS1.h5", "w") as file:
        file["features"] = features
        file["coords"] = 512 * np.column_stack(np.divmod(np.arange(len(features)), 100))


def _labels(folder, samples):
    folder.mkdir(parents=True, exist_ok=True)
    ids = [f"TCGA-{number % 20:02d}-{number:04X}-01A" for number in range(samples)]
    labels = [CLASSES[number % len(CLASSES)] for number in range(samples)]
    pl.DataFrame({"sample_id": ids, "label": labels}).write_csv(folder / "labels.csv")
    return ids


def _study(folder, key, modality, evaluation):
    head = f'cancer_type = "{key}"\nsynthetic = true\nlabels.path = "labels.csv"'
    (folder / "study.toml").write_text(f"{head}\n[modalities.data]\n{modality}\n[evaluation]\n{evaluation}\n")
    return folder / "study.toml"
