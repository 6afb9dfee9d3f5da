"""Makes `format-1-*.tar.xz`: a synthetic FUSION_HOME as the release d49542c wrote it, its inputs, and its answers.

They stand for what users have stored, so they are never made again with newer code. To make them from the release:

    git worktree add /tmp/release d49542c
    cd /tmp && PYTHONPATH=/tmp/release python CHECKOUT/fusion_platform_tests/released/make.py
"""

import json
import os
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from questions import answers

from fusion_platform.demo.aperio import write_svs
from fusion_platform_tests.support.bags import write_h5
from fusion_platform_tests.support.running import invoke
from fusion_platform_tests.support.xrays import draw_xray, write_png

ROOT = Path("/tmp/format-1")
DATA, HOME = ROOT / "data", ROOT / "home"
PATIENTS = [f"P{number:02d}" for number in range(42)]
GENES = [f"G{number:02d}" for number in range(30)]
NEW = PATIENTS[-3:]
"""No study has a label for these."""

COUNTS = 'kind = "expression", path = "counts.csv", signature = false'
LOG2 = 'kind = "expression", path = "log2.csv", signature = false'
TABLES = {
    "logistic": f'{COUNTS}, selection = {{ method = "limma-mrmr", log_fold_change = 0.5, p_value = 0.2, size = 3 }}',
    "svm": f'{COUNTS}, normalization = "tmm-reference", learner = {{ method = "svm", costs = [1.0], folds = 2 }}',
    "forest": f'{COUNTS}, normalization = "deseq2", learner = {{ method = "forest", trees = 3 }}',
    "adaboost": 'kind = "expression", path = "tpm.csv", units = "linear", signature = false, '
    'learner = { method = "adaboost", rounds = 3 }',
    "knn": 'kind = "expression", path = "zscores.csv", units = "zscore", selection = "f-test", learner = "knn"',
    "centroid": f'{LOG2}, selection = "mrmr", learner = "nearest-centroid"',
    "lda": f'{LOG2}, selection = "mrmr-f", learner = "lda"',
    "diagonal": f'{LOG2}, selection = {{ method = "limma", log_fold_change = 0.5, p_value = 0.2 }}, '
    'learner = "diagonal-lda"',
    "cnn": f'{LOG2}, learner = {{ method = "cnn", epochs = 5, filters = 2 }}',
    "shallow": f'{LOG2}, learner = {{ method = "cnn-shallow", epochs = 5, filters = 2 }}',
    "nested": f'{LOG2}, learner = {{ method = "nested", sizes = [2], classifiers = ["logistic"], folds = 2 }}',
    "pca": f'{LOG2}, reduction = {{ method = "pca", components = 2 }}',
    "pls": f'{LOG2}, reduction = {{ method = "pls", components = 2 }}',
    "importance": f'{LOG2}, reduction = {{ method = "importance", trees = 5 }}',
    "methylation": 'kind = "methylation", path = "betas.csv", signature = false',
    "clinical": 'kind = "clinical", path = "clinical.csv"',
}
BAGS = 'kind = "embeddings", path = "bags"'
SLIDES = 'kind = "slides", path = "slides", tile_size = 64, precision = "fp32"'
TINY = 'name = "test_resnet", weights = "tiny.safetensors", input_size = 64'
IMAGES = {
    "mean": BAGS,
    "votes": f'{BAGS}, learner = "votes"',
    "attention": f'{BAGS}, learner = {{ method = "attention", hidden = 4, epochs = 5, learning_rate = 0.05 }}',
    "forest": f'{BAGS}, learner = {{ method = "forest", trees = 3 }}',
    "histograms": f'{BAGS}, learner = {{ method = "histograms", bins = 3, size = 4 }}',
    "handcrafted": f'{SLIDES}, encoder = "handcrafted"',
    "network": f"{SLIDES}, encoder = {{ {TINY} }}",
    "finetune": f"{SLIDES}, encoder = {{ {TINY} }}, "
    'learner = { method = "finetune", learning_rate = 0.05, epochs = 6, batch_size = 4 }',
    "xray": 'kind = "radiographs", path = "xrays", size = 64',
}
FUSED = {
    "rna": 'kind = "expression", path = "log2.csv", signature = 3',
    "clinical": 'kind = "clinical", path = "clinical.csv", learner = { method = "forest", trees = 3 }, prune = true',
}
SCORES = {"given": 'kind = "scores", path = "scores.csv"'}


def write_tables(random):
    """Three classes. The first two are those of the two-class studies."""
    classes = np.arange(len(PATIENTS)) % 3
    shifts = np.linspace(0, 2.5, len(GENES)) * ((np.arange(len(GENES)) + classes[:, None]) % 3 - 1)
    log2 = 7 + random.normal(size=(len(PATIENTS), len(GENES))) + shifts
    depths = random.uniform(0.5, 2, (len(PATIENTS), 1))
    probes = [f"cg{number:08d}" for number in range(len(GENES))]
    for name, values, features in (
        ("counts", random.poisson(2**log2 * depths), GENES),
        ("tpm", 2**log2, GENES),
        ("log2", log2, GENES),
        ("zscores", (log2 - log2.mean(0)) / log2.std(0), GENES),
        ("betas", 1 / (1 + np.exp(8 - log2)), probes),
    ):
        table = pd.DataFrame(values, PATIENTS, features).round(3)
        table.to_csv(DATA / f"{name}.csv", index_label="sample_id")
    clinical = {
        "age": 50 + 6 * classes + random.integers(0, 15, len(PATIENTS)),
        "smoker": np.array(["never", "former", "current"])[(classes + (random.random(len(PATIENTS)) < 0.3)) % 3],
        "weight": np.where(random.random(len(PATIENTS)) < 0.1, np.nan, random.integers(50, 100, len(PATIENTS))),
    }
    pd.DataFrame(clinical, PATIENTS).drop(["P03", "P04"]).to_csv(DATA / "clinical.csv", index_label="patient_id")
    b = (0.35 + 0.3 * (classes == 1) + random.normal(0, 0.15, len(PATIENTS))).clip(0.02, 0.98).round(2)
    pd.DataFrame({"a": 1 - b, "b": b}, PATIENTS).round(2).to_csv(DATA / "scores.csv", index_label="sample_id")


def write_encoder():
    """timm's smallest ResNet. Only four channels of each layer are not zero, so that it compresses."""
    import safetensors.torch
    import timm
    import torch

    torch.manual_seed(0)
    network = timm.create_model("test_resnet", num_classes=0, zero_init_last=False).requires_grad_(False)
    for weight in (weight for weight in network.parameters() if weight.ndim == 4):
        live = torch.nn.init.kaiming_normal_(weight[:4, :4].clone())
        weight.zero_()[:4, :4] = live + 0.05
    safetensors.torch.save_model(network, DATA / "tiny.safetensors")


def write_images(random, patients):
    for folder in ("bags", "slides"):
        (DATA / folder).mkdir()
    for patient in patients:
        is_b = PATIENTS.index(patient) % 3 == 1
        tiles = random.normal(size=(8, 4)).astype(np.float32)
        tiles[:5, int(is_b)] += 2
        write_h5(DATA / "bags" / f"{patient}.h5", tiles)
        dark = (random.random((2, 3)) < (0.2, 0.8)[is_b]).repeat(64, 0).repeat(64, 1)
        grain = random.integers(-25, 25, (16, 24, 1)).repeat(8, 0).repeat(8, 1)
        pixels = np.where(dark[..., None], [140, 70, 150], [210, 140, 190]) + grain
        write_svs(DATA / "slides" / f"{patient}.svs", pixels.astype(np.uint8), 0.5)
        xray, tumour, _ = draw_xray(random, mottled=is_b)
        write_png(DATA / "xrays" / f"{patient}.png", (xray[::2, ::2] // 16).astype(np.uint8))
        write_png(DATA / "xrays" / f"{patient}_mask.png", tumour[::2, ::2])


def run(key, patients, modalities, rule='"mean"', evaluation="coverage = false"):
    labels = pd.Series({patient: "abc"[PATIENTS.index(patient) % 3] for patient in patients}, name="label")
    labels.to_csv(DATA / f"{key}-labels.csv", index_label="sample_id")
    lines = [
        f'cancer_type = "{key}"',
        "synthetic = true",
        f'labels.path = "{key}-labels.csv"',
        f"evaluation = {{ folds = 2, resamples = 50, {evaluation} }}",
        f"fusion.rule = {rule}",
        *(f"modalities.{name} = {{ {settings} }}" for name, settings in modalities.items()),
    ]
    (DATA / f"{key}.toml").write_text("\n".join(lines) + "\n")
    print(invoke("run", DATA / f"{key}.toml"), flush=True)


def drop_what_no_question_reads():
    """Reports, fold models and the like, which a run makes again."""
    from fusion_platform import FeatureStore

    store = HOME / "store"
    needed = {store / path for path in FeatureStore().sql("SELECT path FROM history.stored_files")["path"]}
    unread = [path for path in store.glob("objects/**/*") if path.is_file() and path not in needed]
    unread += [*HOME.glob("mlflow/artifacts/**/*.html"), *store.glob("catalogue.*"), *HOME.rglob("*.lock")]
    unread += [path for path in DATA.glob("slides/*") if path.stem not in NEW]
    for path in unread:
        path.unlink(missing_ok=True)
    with closing(sqlite3.connect(HOME / "mlflow" / "mlflow.db")) as database:
        database.execute("VACUUM")


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def write_archives():
    """Two, to keep each file small."""
    contents = {"models": ["home/mlflow"], "store": ["home/store", "home/studies", "data", "answers.json"]}
    for name, paths in contents.items():
        with tarfile.open(Path(__file__).with_name(f"format-1-{name}.tar.xz"), "w:xz", preset=9) as archive:
            for path in paths:
                archive.add(ROOT / path, path, filter=anonymous)


def main():
    os.environ.update(FUSION_HOME=str(HOME), FUSION_WORKERS="1", LOGNAME="user")
    DATA.mkdir(parents=True)
    random, labelled = np.random.default_rng(0), PATIENTS[:-3]
    two_classes = [patient for patient in labelled if PATIENTS.index(patient) % 3 < 2]
    write_tables(random)
    write_encoder()
    write_images(random, two_classes[:12] + NEW)

    run("images", two_classes[:12], IMAGES)
    run("tables", labelled, TABLES)
    # A version for each fusion rule. The cohort grows after the first.
    run("rules", two_classes[:20], FUSED | SCORES, '"auto"', 'coverage = 0.8, positive = "b", threshold = "youden"')
    for rule in ("f1", "convex", "stacking", "logistic"):
        run("rules", two_classes, FUSED | SCORES, f'"{rule}"', "coverage = 0.8")
    run("rules", two_classes, FUSED, '{ method = "early", trees = 3, components = [2] }', "coverage = 0.8")

    (ROOT / "answers.json").write_text(json.dumps(answers(ROOT)))
    drop_what_no_question_reads()
    write_archives()


if __name__ == "__main__":
    main()
