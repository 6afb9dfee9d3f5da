"""Things that go wrong during `fusion run`, on real processes, files and databases."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import dagster as dg
import pytest
from typer.testing import CliRunner

from fusion_platform.cli.main import app
from fusion_platform.core.errors import FusionError
from fusion_platform.defs.instance import open_instance
from fusion_platform.store import catalogue
from fusion_platform.store.objects import FORMAT_VERSION, Store
from fusion_platform_tests.support.launches import exit_status, launched, on_events
from fusion_platform_tests.support.running import free_port, invoke
from fusion_platform_tests.support.small_disk import on_small_disk
from fusion_platform_tests.support.small_study import SLIDES, predictions, registered, write_counts, write_study

pytestmark = pytest.mark.slow

KILL_SEEDS = range(int(os.environ.get("KILL_SEEDS", 1)))


@pytest.fixture
def finished(undisturbed, monkeypatch):
    """The undisturbed run's own home. A test leaves it as it found it."""
    monkeypatch.setenv("FUSION_HOME", str(undisturbed.home))
    return undisturbed


@pytest.fixture
def with_schema(undisturbed, home):
    """A home whose MLflow has another study already, which saves creating its tables."""
    (home / "mlflow").mkdir(parents=True)
    shutil.copy(undisturbed.home / "mlflow" / "mlflow.db", home / "mlflow")


def encoded_slides(home):
    """Each finished slide, with what shows whether its features were written again."""
    objects = home / "store" / "objects"
    return {p.stem: (objects / "bags" / f"{p.stem}.parquet").stat().st_mtime_ns for p in objects.glob("slides/*.json")}


@pytest.mark.parametrize("seed", KILL_SEEDS)
def test_a_run_that_is_killed_again_and_again_ends_as_an_undisturbed_one(undisturbed, home, monkeypatch, seed):
    monkeypatch.setenv("FUSION_WORKERS", "2")
    study, draw, events = undisturbed.study, random.Random(seed), undisturbed.events
    assert exit_status(study, ("dagster", draw.randint(1, 60))) == -signal.SIGKILL  # while its tables are created

    with launched(study) as run:
        enough = draw.randint(1, SLIDES // 2)
        while len(encoded_slides(home)) < enough:
            assert run.is_alive()
            time.sleep(0.01)
    encoded = encoded_slides(home)

    monkeypatch.setenv("FUSION_WORKERS", "1")
    # A resumed run has fewer files left to write, hence the fraction.
    for kind, most in [("rename", events["rename"] // 2), ("mlflow", events["mlflow"])]:
        assert exit_status(study, (kind, draw.randint(1, most))) == -signal.SIGKILL
        assert predictions() == []

    invoke("run", study)
    assert predictions() == undisturbed.predictions
    assert registered() == (1, 1)
    assert encoded.items() <= encoded_slides(home).items()
    assert not [*home.rglob("*damaged")], "a partial file had a real name"
    with open_instance() as instance:
        assert {run.status for run in instance.get_runs()} == {dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE}


def test_slides_that_crash_or_hang_the_decoder_are_set_aside(undisturbed, home, with_schema, tmp_path, monkeypatch):
    study = write_study(tmp_path, "faulty")
    sound = min((tmp_path / "slides").iterdir())
    for number, fault in ((20, "crashes"), (21, "hangs")):
        sound.with_name(f"TCGA-ZZ-S0{number}-01A-01-TS1.{fault}.svs").write_bytes(sound.read_bytes() + fault.encode())
    shutil.copytree(undisturbed.home / "store" / "objects", home / "store" / "objects")
    next((home / "store" / "objects" / "slides").iterdir()).unlink()  # one sound slide is left to do beside them
    startup = Path(__file__).parents[1] / "support" / "startup"
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(startup), *sys.path]))
    monkeypatch.setenv("FUSION_STALL_SECONDS", "8")
    assert exit_status(study) == 0
    assert predictions("faulty") == undisturbed.predictions
    crashed, hung = invoke("sql", "SELECT item, reason FROM exclusions ORDER BY item", "--csv").splitlines()[1:]
    assert "crashes.svs" in crashed and "tried twice, its process crashed (SIGSEGV)" in crashed
    assert "hangs.svs" in hung and "tried twice, its process hung" in hung


def test_truncated_files_are_moved_aside_and_made_again(finished, capsys):
    home = finished.home
    folders = [*home.glob("store/objects/*"), *home.glob("store/tables/*"), home / "store" / "current"]
    cut = [min(path for path in folder.iterdir() if not path.name.startswith("_")) for folder in folders]
    cut += [*home.glob("store/*.json"), *home.glob("studies/*/*.json"), *home.glob("reports/*/*/report.html")]
    cut.append(home / "store" / "catalogue.duckdb")
    for path in cut:
        os.truncate(path, path.stat().st_size // 2)

    assert "is damaged, and was moved to" in invoke("run", finished.study)
    assert predictions() == finished.predictions
    assert registered() == (1, 1)
    assert next(home.glob("reports/*/*/report.html")).read_text().rstrip().endswith("</html>")
    assert "everything is up to date" in invoke("run", finished.study)


def test_with_mlflow_down_the_run_says_so_and_changes_nothing(finished, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
        with pytest.raises(FusionError, match=r"MLflow at http://127.0.0.1:\d+ cannot be reached"):
            invoke("run", finished.study)
    assert (predictions(), registered()) == (finished.predictions, (1, 1))
    invoke("run", finished.study)
    assert (predictions(), registered()) == (finished.predictions, (1, 1))


def test_a_source_that_changes_during_a_run_stops_it_and_spoils_nothing(undisturbed, home, with_schema, tmp_path):
    study, changes = write_study(tmp_path, "changing", slides=False), [write_counts]

    def change_once_measured(_):
        if changes and (home / "store" / "digests.json").exists():
            changes.pop()(tmp_path)

    original = (tmp_path / "counts.tsv").read_bytes()
    with on_events(change_once_measured), pytest.raises(FusionError, match=r"counts\.tsv changed during the run"):
        invoke("run", study)
    assert predictions("changing") == []

    # The new content must not have been stored under the old checksum.
    (tmp_path / "counts.tsv").write_bytes(original)
    invoke("run", study)
    assert of_model("rna", predictions("changing")) == of_model("rna", undisturbed.predictions)
    assert registered("changing") == (1, 1)


def test_ctrl_c_ends_a_run_without_a_traceback(home, tmp_path):
    once = [signal.SIGINT]

    def interrupt(_):
        if once and (home / "store" / "digests.json").exists():
            signal.raise_signal(once.pop())

    with on_events(interrupt):
        ended = CliRunner().invoke(app, ["run", str(write_study(tmp_path, slides=False))], catch_exceptions=False)
    assert ended.exit_code == 130


def test_a_full_disk_is_named_and_the_next_run_recovers(tmp_path):
    scenario = [sys.executable, "-m", "fusion_platform_tests.support.filling_disk", tmp_path]
    subprocess.run([*on_small_disk(tmp_path / "home", "64m"), *scenario], check=True)


def test_two_studies_and_one_twice_at_once_beside_an_analyst(undisturbed, home, tmp_path):
    first, second = write_study(tmp_path, "first", slides=False), write_study(tmp_path, "second", slides=False)
    (tmp_path / "renamed.csv").write_text((tmp_path / "labels.csv").read_text().replace("LU", "X"))
    second.write_text(second.read_text().replace("labels.csv", "renamed.csv"))
    counts, query = set(), "SELECT count(*) FROM predictions GROUP BY cancer_type"
    with catalogue.connect(Store.open()) as analyst, ExitStack() as stack:
        runs = [stack.enter_context(launched(study)) for study in (first, first, second)]
        while any(run.is_alive() for run in runs):
            counts.update(analyst.sql(query).fetchall())
            time.sleep(0.2)
        assert [run.exitcode for run in runs] == [0, 0, 0]
        assert analyst.sql(query).fetchall() == [(len(predictions("first")),)] * 2
    assert counts <= {(len(predictions("first")),)}, "the analyst saw half a run"
    expected = of_model("rna", undisturbed.predictions)
    assert of_model("rna", predictions("first")) == expected
    assert of_model("rna", predictions("second")) == [(*row, c.replace("LU", "X"), p) for *row, c, p in expected]
    assert registered("first") == registered("second") == (1, 1)


@pytest.mark.parametrize("command", ["run", "sql", "gc"])
def test_a_store_of_a_newer_format_is_refused_by_name(home, tmp_path, command):
    (home / "store").mkdir(parents=True)
    (home / "store" / "format.json").write_text(json.dumps({"version": FORMAT_VERSION + 1}))
    arguments = {"run": [write_study(tmp_path, slides=False)], "sql": ["SELECT 1"], "gc": []}[command]
    with pytest.raises(FusionError, match=f"{home / 'store'} has format version {FORMAT_VERSION + 1}"):
        invoke(command, *arguments)
    assert [path.name for path in (home / "store").iterdir()] == ["format.json"]


def of_model(model, rows):
    return [row for row in rows if row[0] == model]
