"""A small synthetic study of counts, tile embeddings and clinical values, for the tests of registered models."""

import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache
from types import SimpleNamespace

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest

from fusion_platform.demo.cohort import CLASSES, samples
from fusion_platform_tests.support.bags import write_h5
from fusion_platform_tests.support.running import free_port, results_of

PATIENTS = 40
DIMENSIONS = 8
STUDY = """
cancer_type = "nsclc"
synthetic = true
labels.path = "labels.csv"
evaluation = { folds = 2, resamples = 100, by_site = false }
fusion.rule = "mean"

[modalities.rna]
kind = "expression"
path = "rna"

[modalities.slide]
kind = "embeddings"
path = "slide"
learner = "votes"

[modalities.clinical]
kind = "clinical"
path = "clinical.csv"
"""


def write_cohort(folder, patients=PATIENTS, first=0, study=STUDY):
    """Returns the study file. Normal tissue has no slide, so that the slide model never sees that class."""
    cohort = [sample for sample in samples(patients) if sample.number >= first]
    for name in ("rna", "slide"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    clinical = {}
    for sample in cohort:
        random = np.random.default_rng(sample.number)
        if sample.has_rna and not (counts := folder / "rna" / f"{sample.barcode}.tsv").exists():
            counts.write_text(sample.star_file())
        if sample.label != "normal":
            smoker = ["never", "former", "current"][min(2, CLASSES.index(sample.label) + random.integers(2))]
            clinical[sample.patient] = {"age": random.integers(40, 85), "smoker": smoker}
            tiles = random.normal(size=(18, DIMENSIONS)).astype(np.float32)
            tiles[:9, CLASSES.index(sample.label)] += random.uniform(0, 3)
            if sample.has_slide:
                write_h5(folder / "slide" / f"{sample.patient}-01Z-00-DX1.h5", tiles)
    pd.DataFrame.from_dict(clinical, orient="index").to_csv(folder / "clinical.csv", index_label="patient_id")
    write_labels(folder, {sample.barcode: sample.label for sample in cohort})
    (folder / "study.toml").write_text(study)
    return folder / "study.toml"


def write_labels(folder, labels):
    pd.Series(labels, name="label").to_csv(folder / "labels.csv", index_label="sample_id")


def published(study):
    """Run a study without Dagster, and register its model."""
    from fusion_platform.workflows.publishing import publish

    return publish(results_of(study))


@pytest.fixture
def served(tmp_path_factory, monkeypatch):
    """The study, with version 1 registered under FUSION_HOME. It is trained once for all the tests of a process."""
    folder = tmp_path_factory.getbasetemp() / "served"
    monkeypatch.setenv("FUSION_HOME", str(folder / "home"))
    return _train_once(folder)


@pytest.fixture
def registry_home(home, tmp_path_factory):
    """An empty FUSION_HOME, with a copy of MLflow's schema, which takes seconds to make."""
    shutil.copytree(_empty_registry(tmp_path_factory.getbasetemp() / "empty"), home / "mlflow")
    return home


@cache
def _empty_registry(folder):
    from fusion_platform.registry.local_database import prepare_local_database

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSION_HOME", str(folder))
        prepare_local_database()
    return folder / "mlflow"


@cache
def _train_once(folder):
    from fusion_platform import load_model

    shutil.copytree(_empty_registry(folder.with_name("empty")), folder / "home" / "mlflow")
    study = write_cohort(folder)
    published(study)
    return SimpleNamespace(folder=folder, model=load_model("nsclc", 1), expected=at_training_time(results_of(study)))


def write_panel(folder, patients=40, labels=None, noise=1.0, settings=""):
    """The cheapest study there is: a matrix of eight genes. A larger cohort starts with the smaller one."""
    ids = [f"P{number:03d}" for number in range(patients)]
    values = 8 + noise * np.random.default_rng(0).normal(size=(patients, 8))
    values[1::2, :4] += 2
    folder.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(values, ids, list("ABCDEFGH")).abs().round(3).to_csv(folder / "genes.csv", index_label="sample_id")
    write_labels(folder, {name: "ab"[number % 2] for number, name in enumerate(ids)} | (labels or {}))
    (folder / "study.toml").write_text(f"""
        cancer_type = "panel"
        labels.path = "labels.csv"
        evaluation = {{ folds = 2, resamples = 100 }}
        modalities.rna = {{ kind = "expression", path = "genes.csv", units = "log2", learner = "logistic" }}
        {settings}
    """)
    return folder / "study.toml"


def at_training_time(results):
    """The fused probabilities by sample id, from the stored features and without any of the code for raw input."""
    run, model = results.run, results.final_model()
    ids = [row.sample_id for row in run.cohort.rows]
    given = {}
    for name in model.modalities:
        members = run.cohort.samples(name)
        given[name] = [ids.index(i) for i in members.ids], run.modalities[name].load(run.features(name), members)
    columns = [f"probability_{name}" for name in model.classes]
    return pd.DataFrame(model.answer(given, len(ids)).fused, ids, columns)


def mlflow_process(*arguments, log, python=sys.executable, **options):
    """One of MLflow's servers, on loopback."""
    port = free_port()
    command = [python, "-m", "mlflow", *map(str, arguments), "--host", "127.0.0.1", "--port", str(port)]
    return listening(command, port, log, **options)


@contextmanager
def listening(command, port, log, **options):
    """Yields the server's address once it answers, and then ends it with its workers."""
    with log.open("a") as file:
        process = psutil.Popen(command, stdout=file, stderr=subprocess.STDOUT, **options)
    try:
        deadline = time.monotonic() + 240
        while not _answers(f"http://127.0.0.1:{port}/health"):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.3)
        yield f"http://127.0.0.1:{port}"
    finally:
        family = [process, *process.children(recursive=True)] if process.poll() is None else []
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


def _answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False
