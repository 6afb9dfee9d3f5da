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


def table_study(folder, samples, features, survival=False):
    """One CSV of measurements with a row for each sample, on the defaults."""
    ids, labels = _labels(folder, samples), 'path = "labels.csv"'
    _measurements(ids, features, seed=1).write_csv(folder / "table.csv", float_precision=3)
    if survival:
        random, hazards = np.random.default_rng(0), 4.0 ** (np.arange(samples) % len(CLASSES) - 1)
        death, leaving = random.exponential(40 / hazards), random.uniform(12, 120, samples)
        times = {"os_months": np.minimum(death, leaving).round(1) + 0.1, "os_event": (death < leaving).astype(int)}
        pl.DataFrame({"sample_id": ids, **times}).write_csv(folder / "labels.csv")
        labels += ', outcome = "survival", time_column = "os_months", event_column = "os_event"'
    (folder / "study.toml").write_text(
        f'cancer_type = "table"\nsynthetic = true\nlabels = {{ {labels} }}\n'
        'modalities.assay = { kind = "table", path = "table.csv" }\n'
    )
    return folder / "study.toml"


def add_external_cohort(study, samples, features):
    """Half as many patients, with three quarters of the features, each rescaled. Returns its labels and table."""
    ids, random = [f"OTHER-{number:05d}" for number in range(samples // 2)], np.random.default_rng(3)
    table, shared = _measurements(ids, features, seed=2), 3 * features // 4
    values = table[:, 1 : 1 + shared].to_numpy() * random.uniform(0.5, 2, shared) + random.normal(0, 3, shared)
    files = study.with_name("other-labels.csv"), study.with_name("other.csv")
    pl.DataFrame({"sample_id": ids, "label": np.resize(CLASSES, len(ids))}).write_csv(files[0])
    table[:, :1].hstack(pl.DataFrame(values, table.columns[1 : 1 + shared], orient="row")).write_csv(
        files[1], float_precision=3
    )
    with study.open("a") as file:
        file.write('external.other = { labels = "other-labels.csv", modalities = { assay = "other.csv" } }\n')
    return files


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


def _measurements(ids, features, seed):
    """The features share ten factors, and each differs a little between the classes, in every cohort alike."""
    shared, own = np.random.default_rng(0), np.random.default_rng(seed)
    effects = shared.normal(0, 1.3 / features**0.4, (len(CLASSES), features))
    factors = own.normal(size=(len(ids), 10)) @ shared.normal(0, 0.15, (10, features))
    values = effects[np.arange(len(ids)) % len(CLASSES)] + factors + own.normal(10, 1, (len(ids), features))
    names = [f"marker_{number}" for number in range(features)]
    return pl.DataFrame({"sample_id": ids}).hstack(pl.DataFrame(values, names, orient="row"))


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
