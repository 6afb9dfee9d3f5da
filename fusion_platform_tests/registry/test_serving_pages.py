"""Runs every snippet of docs/serving.md and docs/store.md, on a synthetic study."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import mlflow
import pandas as pd
import pytest

from fusion_platform import FeatureStore, load_model
from fusion_platform.study.registry import RegistrySpec
from fusion_platform_tests.support.running import free_port, invoke
from fusion_platform_tests.support.served import listening, published, write_cohort

pytestmark = pytest.mark.slow

DOCS = Path(__file__).parents[2] / "docs"


def snippets(page, language):
    text = (DOCS / page).read_text()
    assert set(re.findall(r"^```(\w+)", text, re.MULTILINE)) <= {"bash", "csv", "python", "sql", "toml"}
    return re.findall(rf"^```{language}[^\n]*\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def commands(page):
    blocks = [block for block in snippets(page, "bash") if block.startswith("fusion ")]
    return [shlex.split(line, comments=True)[1:] for block in blocks for line in block.splitlines()]


@pytest.fixture
def desk(served, tmp_path, monkeypatch):
    """The files that the pages speak of, in the working directory."""
    monkeypatch.chdir(tmp_path)
    counts, slides = (sorted((served.folder / name).iterdir()) for name in ("rna", "slide"))
    shutil.copy(counts[0], "counts.tsv")
    shutil.copy(slides[0], "slide.h5")
    shutil.copy(slides[1], "other-slide.h5")
    shutil.copytree(served.folder / "slide", "slides")
    FeatureStore().features("nsclc", "rna", version=1).head(3).write_csv("matrix.csv")
    Path("clinical.csv").write_text("patient_id,age,smoker\nP6,50,never\nP7,70,current\n")
    Path("batch.csv").write_text(*snippets("serving.md", "csv"))
    return tmp_path


@pytest.mark.parametrize("page", ["serving.md", "store.md"])
def test_python(desk, page, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")  # one snippet sets it
    try:
        for snippet in snippets(page, "python"):
            exec(snippet, names := {})
            frames = [value for value in names.values() if hasattr(value, "columns")]
            assert frames and all(map(len, frames))
    finally:
        mlflow.set_tracking_uri(None)


def test_the_commands_that_predict_and_promote(desk):
    study = write_cohort(desk / "corrected", 24)
    labels = pd.read_csv(desk / "corrected/labels.csv")
    labels.loc[0, "label"] = "LUSC"
    labels.to_csv(desk / "corrected/labels.csv", index=False)
    try:
        assert published(study).version == 2
        champions = []
        for command in commands("serving.md"):
            assert invoke(*command).strip()
            champions.append(load_model("nsclc").version)
        assert champions[-3:] == [1, 2, 1] and (desk / "case-7.html").exists()
    finally:
        published(Path(os.environ["FUSION_HOME"]).with_name("study.toml"))  # as the other tests expect it


@pytest.mark.parametrize("server", ["fusion serve", "mlflow models serve"])
def test_rest(desk, server):
    port = free_port()
    blocks = [block.replace("5001", str(port)) for block in snippets("serving.md", "bash")]
    [serve], [ask] = ([block for block in blocks if command in block] for command in (server, "curl"))
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "no_proxy": "*",
    }
    with listening(["bash", "-c", serve], port, desk / "rest.log", env=environment):
        reply = subprocess.run(["bash", "-c", ask], env=environment, capture_output=True, check=True)
    [answer] = json.loads(reply.stdout)["predictions"]
    assert (answer["sample_id"], answer["weight_rna"], answer["weight_slide"]) == ("case-7", 0.5, 0)


def test_the_settings_shown_are_the_defaults():
    [settings] = snippets("serving.md", "toml")
    assert tomllib.loads(settings)["registry"] == RegistrySpec().model_dump()


def test_sql(served):
    files, patients, tiles = (FeatureStore().sql(query) for query in snippets("store.md", "sql"))
    assert len(files) == 46 + 36 + 1 and patients["patient_id"].n_unique() == 40
    assert len(tiles) == 10 and tiles["probability"].is_sorted(descending=True)


def test_gc(registry_home):
    stray = registry_home / "store/objects/models/stray.skops"
    stray.parent.mkdir(parents=True)
    stray.write_text("content")
    left = []
    for command in commands("store.md"):
        invoke(*command)
        left.append(stray.exists())
    assert left == [True, True, False]


def test_every_view_is_listed_with_its_columns(home):
    rows = re.findall(r"^\| `(\w+)` \| [^|]+ \| (.+) \|$", (DOCS / "store.md").read_text(), re.MULTILINE)
    listed = {view: re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", columns)) for view, columns in rows}
    store = FeatureStore()
    assert listed == {view: store.sql(f"FROM {view}").columns[1:] for view in store.sql("SHOW TABLES")["name"]}
