"""Downstream use as it really is: the wheel in a new environment, an MLflow server, and no FUSION_HOME."""

import io
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import numpy as np
import pandas as pd
import pytest

from fusion_platform.demo.aperio import write_svs
from fusion_platform.demo.cohort import CLASSES, samples
from fusion_platform.demo.tissue import draw_slide
from fusion_platform_tests.support.installing import build_wheel, install
from fusion_platform_tests.support.running import results_of
from fusion_platform_tests.support.served import (
    STUDY,
    at_training_time,
    mlflow_process,
    published,
    write_cohort,
)
from fusion_platform_tests.support.xrays import draw_xray, write_png

pytestmark = pytest.mark.slow

PATIENTS = 24
TUMOURS = [sample for sample in samples(PATIENTS) if sample.label != "normal"]
WITH_SLIDES = TUMOURS[:12]
MORE = """
[modalities.scan]
kind = "slides"
path = "scan"
learner = "mean"

[modalities.xray]
kind = "radiographs"
path = "xray"
"""
# Both ways in from Python. Omics comes first, to see what it imports.
SCRIPT = """
import json, pathlib, sys
import fusion_platform, mlflow

assert pathlib.Path(fusion_platform.__file__).is_relative_to(sys.prefix)
records = json.loads(pathlib.Path("records.json").read_text())
models = mlflow.pyfunc.load_model("models:/fusion-nsclc@champion"), fusion_platform.load_model("nsclc")
for model in models:
    model.predict([{"rna": records[0]["rna"]}])
torch = "torch" in sys.modules
print(json.dumps({"torch": torch, "answers": [model.predict(records).to_dict("records") for model in models]}))
"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("downstream")
    python = _install_wheel(folder)
    study = write_cohort(folder / "data", PATIENTS, study=STUDY + MORE)
    _write_images(folder / "data")
    options = ("--backend-store-uri", f"sqlite:///{folder}/server.db", "--artifacts-destination", folder / "artifacts")
    quiet = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with mlflow_process("server", *options, "--workers", 1, log=folder / "server.log", cwd=folder, env=quiet) as uri:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("FUSION_HOME", str(folder / "home"))
            patch.setenv("MLFLOW_TRACKING_URI", uri)
            assert published(study).promotion == "champion"
            results = results_of(study)
            expected, records = at_training_time(results), _records(results)
        shutil.rmtree(folder / "home")
        (folder / "app").mkdir()
        (folder / "app" / "records.json").write_text(json.dumps(records))
        # Nothing can be read or written under a FUSION_HOME that is below a file.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
            "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}",
            "FUSION_HOME": str(folder / "server.log" / "home"),
            "FUSION_INPUT_ROOT": str(folder / "data"),
            "MLFLOW_TRACKING_URI": uri,
            "HF_HUB_OFFLINE": "1",
            "HF_HOME": str(folder / "no-hub"),
        }
        yield SimpleNamespace(
            python=python, options={"cwd": folder / "app", "env": environment}, expected=expected, records=records
        )


@pytest.fixture(scope="module")
def rest(world):
    arguments = ("models", "serve", "-m", "models:/fusion-nsclc@champion", "--env-manager", "local")
    log = world.options["cwd"] / "rest.log"
    with (
        mlflow_process(*arguments, log=log, python=world.python, **world.options) as address,
        httpx.Client(base_url=address, timeout=300, trust_env=False) as client,
    ):
        yield lambda **body: client.post("/invocations", json=body)


def _install_wheel(folder):
    python = install(folder, "--no-index", "--no-compile", build_wheel(folder))
    # MLflow starts its REST server by this name, and it has to import the wheel's code.
    python.with_name("uvicorn").write_text(f'#!/bin/sh\nexec "{python}" -m uvicorn "$@"\n')
    python.with_name("uvicorn").chmod(0o755)
    return python


def _write_images(folder):
    (folder / "scan").mkdir()
    for sample in TUMOURS:
        random = np.random.default_rng(sample.number)
        pixels, tumour, _ = draw_xray(random, mottled=(sample.label == "LUSC") != (sample.number % 7 == 0))
        write_png(folder / "xray" / f"{sample.patient}.png", pixels)
        write_png(folder / "xray" / f"{sample.patient}.mask.png", tumour)
        if sample in WITH_SLIDES:
            shares = {name: 0.6 if name == sample.label else 0.2 for name in CLASSES}
            write_svs(folder / "scan" / f"{sample.barcode}-01-TS1.svs", draw_slide(shares, random, 2, 1), mpp=0.499)


def _records(results):
    """Samples with and without a whole slide, with absolute paths."""
    run, records = results.run, []
    for sample_id in [sample.barcode for sample in (*WITH_SLIDES[:2], *TUMOURS[-4:])]:
        record = {"sample_id": sample_id}
        for name, members in run.cohort.members.items():
            if sample_id in members:
                source = run.study.modalities[name].path
                record[name] = str(source / members[sample_id][0] if source.is_dir() else source)
        records.append(record)
    return records


def run(world, *command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **world.options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_as_at_training_time(world, answers):
    expected = world.expected.loc[[record["sample_id"] for record in world.records]]
    gaps = (answers.set_index("sample_id")[expected.columns] - expected).abs().max(axis=1, skipna=False)
    assert list(answers["weight_scan"] > 0) == [True] * 2 + [False] * 4
    assert (answers[["weight_rna", "weight_slide", "weight_clinical", "weight_xray"]] > 0).any().all()
    assert (gaps.to_numpy() <= np.where(answers["weight_scan"] > 0, 0.02, 1e-6)).all(), gaps
    assert set(answers["model_version"]) == {1}


def test_python_agrees_and_omics_needs_no_torch(world):
    output = json.loads(run(world, world.python, "-c", SCRIPT))
    assert not output["torch"]
    for answers in output["answers"]:
        assert_as_at_training_time(world, pd.DataFrame(answers))


def test_the_command_agrees(world):
    pd.DataFrame(world.records).to_csv(world.options["cwd"] / "batch.csv", index=False)
    command = (world.python.with_name("fusion"), "predict", "nsclc", "--batch", "batch.csv", "--report", "cases")
    assert_as_at_training_time(world, pd.read_csv(io.StringIO(run(world, *command, "--csv"))))
    assert "data:image/png" in (world.options["cwd"] / "cases" / f"{TUMOURS[0].barcode}.html").read_text()


@pytest.mark.parametrize("form", ["inputs", "dataframe_records"])
def test_rest_agrees(world, rest, form):
    response = rest(**{form: world.records})
    assert response.status_code == 200 and "NaN" not in response.text, response.text
    assert_as_at_training_time(world, pd.DataFrame(response.json()["predictions"]))


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"sample_id": "s"}, "No modality was given"),
        ({"dna": {"A": 1}}, "at least one of: rna, slide"),
        ({"rna": {"SYN1": 5}}, "the input lacks"),
        ({"rna": {f"SYN{number}": 7.5 for number in range(1, 2001)}}, "wrong units"),
        ({"rna": "../app/records.json"}, "is not under FUSION_INPUT_ROOT"),
        ({"xray": {"path": f"xray/{TUMOURS[0].patient}.png", "mask": "../server.log"}}, "is not under FUSION_INPUT"),
    ],
)
def test_rest_refuses_bad_input_with_a_400(rest, record, message):
    response = rest(inputs=[record])
    assert response.status_code == 400 and message in response.json()["message"]


def test_rest_keeps_concurrent_clients_apart(rest):
    """benchmarks/serving.py does the same with 2,000 requests."""
    records = [
        {
            "sample_id": f"s{number}",
            "slide": [[number / 50] * 8],
            "clinical": {"age": 40 + number / 5, "smoker": "never"},
        }
        for number in range(160)
    ]
    together = pd.DataFrame(rest(inputs=records).json()["predictions"])
    with ThreadPoolExecutor(8) as clients:
        responses = list(clients.map(lambda record: rest(inputs=[record]).raise_for_status(), records))
    pd.testing.assert_frame_equal(pd.DataFrame(response.json()["predictions"][0] for response in responses), together)
