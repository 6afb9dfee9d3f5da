"""Whole runs from Python: in a plain script, and in a notebook's kernel, whose event loop is running."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pandas as pd
import polars as pl
import pytest

import fusion_platform
from fusion_platform.api.dictionaries import study_of
from fusion_platform.api.studies import _keep
from fusion_platform.core.errors import FusionError
from fusion_platform.study.loading import load_recorded, load_study, record
from fusion_platform.workflows.watching import survey
from fusion_platform_tests.support.running import invoke, results_of
from fusion_platform_tests.support.small_study import predictions, write_study

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SCRIPT = """
import pathlib, signal, tomllib
import pandas as pd
import fusion_platform

here = pathlib.Path(__file__).parent
study = tomllib.loads((here / "small.toml").read_text()) | {"title": "<script>x</script>"}
labels = pd.read_csv(here / "labels.csv", index_col=0)
study["labels"]["path"] = labels.assign(**{"Patient name": [f"Zebedee {n}" for n in range(len(labels))]})
study["modalities"]["rna"]["path"] = counts = pd.read_csv(here / "counts.tsv", sep="\\t", index_col=0)
print("started")
on_sigterm = signal.getsignal(signal.SIGTERM)
result = fusion_platform.run(study)
assert signal.getsignal(signal.SIGTERM) == on_sigterm, "the run has changed what SIGTERM does"
"""


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    """A script with no `__main__` guard, which has been run once with two workers."""
    path = write_study(tmp_path_factory.mktemp("script"), slides=False).with_name("script.py")
    path.write_text(SCRIPT)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSION_HOME", str(path.with_name("home")))
        environment = os.environ | {"FUSION_WORKERS": "2", "PYTHONPATH": str(ROOT)}
        ended = subprocess.run([sys.executable, path], capture_output=True, text=True, env=environment)
        assert (ended.returncode, ended.stdout) == (0, "started\n"), ended.stderr
        yield path


@pytest.fixture
def again(script, capsys):
    names = runpy.run_path(str(script))
    assert capsys.readouterr().err == "small: everything is up to date\n"
    return names


def test_the_result_is_the_files_and_the_stores(script, again):
    result, columns = again["result"], ["model", "fold", "sample_id", "class", "probability"]
    of_files = results_of(script.with_name("small.toml")).tables["predictions"].collect()
    assert sorted(result.predictions[columns].rows()) == predictions() == sorted(of_files[columns].rows())
    assert result.verdict.startswith("The model is right on 100.0%")
    assert result.metrics.filter(model="fused", fold="pooled", metric="auc")["value"].to_list() == [1]
    assert set(result.signatures.filter(fold="final")["feature"]) <= {f"GENE{n}" for n in range(20)}
    assert result.model.predict_all(rna=again["counts"].T)["predicted"].tolist() == ["LUAD", "LUSC"] * 12


def test_the_result_shows_itself_and_a_title_stays_text(again):
    result = again["result"]
    assert result.summary.filter(model="fused").select("tested", "samples", "auc").rows() == [("held out", 24, 1)]
    assert "&lt;script&gt;x&lt;/script&gt; (synthetic data)" in result._repr_html_()
    assert result.verdict in repr(result)


def test_no_personal_column_stays_in_the_home(script):
    files = [path for path in script.with_name("home").rglob("*") if path.is_file()]
    assert len(files) > 100
    assert [path for path in files if b"Zebedee" in path.read_bytes() or path.name == "labels.parquet"] == []


def test_gc_works_while_a_result_is_held_and_costs_no_rerun(script, again, capsys):
    with pytest.raises(FusionError, match="folds is 99") as kept_error:  # a notebook keeps its last traceback too
        fusion_platform.check(again["study"] | {"evaluation": {"folds": 99}})
    (stray := script.with_name("home") / "frames/lost/labels.parquet").parent.mkdir()
    stray.write_text("what a power cut left")
    assert "Freed" in invoke("gc", "--yes")
    assert kept_error.traceback and not stray.exists()
    assert fusion_platform.run(again["study"]).predictions.equals(again["result"].predictions)
    assert "up to date" in capsys.readouterr().err


def test_the_daemon_passes_over_a_study_of_frames(script):
    found = survey(scheduled=False)
    assert (found.due, found.problems, found.waiting) == ({}, [], [])
    with pytest.raises(FusionError, match="Run it again from Python"):
        load_recorded("small")


def test_a_dictionary_of_paths_is_kept_for_the_web_ui(tmp_path, monkeypatch, home):
    path = write_study(tmp_path, slides=False)
    settings = load_study(path).study.model_dump(exclude_unset=True) | {"labels": {"path": "labels.csv"}, "note": None}
    home.mkdir()
    monkeypatch.chdir(tmp_path)
    with study_of(settings) as study_file:
        _keep(study_file)
        record(study_file)
    monkeypatch.chdir(home)
    assert load_recorded("small").study.model_dump() == load_study(path).study.model_dump()
    with pytest.raises(FusionError, match="belongs to"):
        fusion_platform.check(path)


def test_a_fault_in_the_data_raises_with_the_result(home):
    random, ids = np.random.default_rng(0), [f"P{number}" for number in range(90)]
    labels = pd.DataFrame({"os_months": random.exponential(30, 90).round(1) + 1, "os_event": [1, 1, 0] * 30}, ids)
    values = pd.DataFrame(random.normal(size=(90, 3)), ids).add_prefix("x").assign(x9=labels["os_months"])
    study = {
        "cancer_type": "leak",
        "labels": {"path": labels[:60], "outcome": "survival"},
        "modalities": {"data": {"kind": "table", "path": values[:60]}},
        "external": {"other": {"labels": labels[60:], "modalities": {"data": values[60:]}}},
        "evaluation": {"folds": 2, "resamples": 20},
    }
    with pytest.raises(FusionError, match=r"The audit blocks this model.*x9") as blocked:
        fusion_platform.run(study)
    result = blocked.value.result
    assert result.verdict.startswith("Do not rely on these results")
    assert result.predictions.filter(model="fused")["risk"].count() == 90
    tested = result.summary.filter(model="fused").select("tested", "samples").rows()
    assert tested == [("held out", 60), ("external: other", 30)]


def test_the_example_notebook_runs_with_progress_bars(home, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(home.with_name("ipython")))
    notebook, updates = nbformat.read(ROOT / "examples/frames.ipynb", 4), []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, *rest):
            if message["msg_type"] == "update_display_data":
                updates.append(message["content"]["data"]["text/html"])
            return super().process_message(message, *rest)

    Client(notebook, timeout=600).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    _, checked, result, _, _, answer = (out["data"] for out in outputs if out["output_type"] == "execute_result")
    assert [output["text"] for output in outputs if output["output_type"] == "stream"] == []
    assert any(update.startswith("<progress") for update in updates)
    assert "60 samples of 60 patients" in checked["text/plain"]
    assert "<strong>The model is right on" in result["text/html"]
    assert "<td>responder</td>" in answer["text/html"]
    assert pl.read_parquet(home / "store/current/notebook.parquet")["promotion"].item() == "champion"
