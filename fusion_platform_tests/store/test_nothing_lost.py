"""A home that is moved, copied or damaged, and models that are deleted from MLflow. The study is synthetic."""

import os
import shutil
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import mlflow
import pandas as pd
import pytest

from fusion_platform import FeatureStore, FusionError, load_model
from fusion_platform.core import checksums
from fusion_platform.registry.client import connect
from fusion_platform.registry.local_models import local_version
from fusion_platform.registry.lookup import load_champion
from fusion_platform.study.loading import load_recorded, load_study, record
from fusion_platform.workflows import freshness
from fusion_platform_tests.support.damage import flip_bit
from fusion_platform_tests.support.running import invoke
from fusion_platform_tests.support.served import published, write_panel

pytestmark = pytest.mark.slow

SAMPLE = [{"rna": dict(zip("ABCDEFGH", [9.0] * 4 + [8.0] * 4, strict=True))}]
NAME = "fusion-panel"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A home that holds its study's files, the matrix in an archive, after one run."""
    home = tmp_path_factory.mktemp("original") / "home"
    study = write_panel(home / "data")
    with zipfile.ZipFile(home / "data" / "genes.zip", "w") as archive:
        archive.write(home / "data" / "genes.csv", "genes.csv")
    study.write_text(
        study.read_text().replace("genes.csv", "genes.zip").replace("folds = 2", "folds = 2, coverage = false")
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSION_HOME", str(home))
        invoke("run", study)
        return SimpleNamespace(home=home, answer=answer(), predictions=predictions())


@pytest.fixture
def home(original, tmp_path, monkeypatch):
    """A copy of it. Whatever a test does there, the original stays as it was."""
    before = stamps(original.home)
    copy = shutil.copytree(original.home, tmp_path / "a copy [1]")
    monkeypatch.setenv("FUSION_HOME", str(copy))
    yield copy
    assert stamps(original.home) == before


@pytest.fixture
def study(home):
    return home / "data" / "study.toml"


def stamps(folder):
    return {path: checksums.stamp(path) for path in folder.rglob("*") if path.is_file()}


def answer():
    return load_model("panel").predict(SAMPLE)["probability_a"].item()


def predictions():
    return FeatureStore().sql("FROM predictions ORDER BY ALL").rows()


def listed():
    return [line.split(",")[1:3] for line in invoke("models", "list", "--csv").splitlines()[1:]]


def served():
    with connect():
        model = mlflow.pyfunc.load_model(f"models:/{NAME}@champion")
    return model.predict(pd.DataFrame(SAMPLE))["probability_a"].item()


def is_current(study):
    return freshness.is_current("panel", "report", freshness.fingerprint(load_study(study).study))


def mark_current(study):
    """Publish without Dagster, and leave the record that a launch leaves."""
    freshness.remember("panel", "report", freshness.fingerprint(load_study(study).study), published(study).outputs)
    assert is_current(study)


def test_a_copy_needs_nothing_of_its_original(original, home, study):
    objects = stamps(home / "store" / "objects")
    away = original.home.rename(original.home.with_name("away"))
    try:
        assert answer() == original.answer
        row = FeatureStore().sql("FROM studies").row(0, named=True)
        assert row["report"] == str(next(home.glob("reports/*/*/report.html")))
        assert FeatureStore().sql("SELECT report, registry FROM versions").rows() == [(row["report"], row["registry"])]
        assert row["registry"] == f"sqlite:///{home}/mlflow/mlflow.db"
        assert served() == original.answer and load_recorded("panel").path == study
        invoke("run", study)
        assert listed() == [["1", "champion"]] and stamps(home / "store" / "objects") == objects
        assert not original.home.exists()
    finally:
        away.rename(original.home)


def test_a_copy_goes_its_own_way(home, study):
    mark_current(write_panel(study.parent, 50))
    invoke("models", "rollback", "panel")
    assert FeatureStore().sql("SELECT model_version, promotion FROM studies").rows() == [(2, "retired")]
    assert all(local_version("panel", number).folder.is_relative_to(home) for number in (1, 2))
    with connect() as client:
        client.delete_model_version(NAME, "1")
    invoke("gc", "--yes")
    assert FeatureStore().sql("SELECT model_version FROM versions").rows() == [(2,)]
    assert all(path.exists() for path in checksums.recorded_in(home / "store"))


def test_a_study_that_stayed_behind_is_up_to_date_and_yields_its_key(original, tmp_path, monkeypatch):
    monkeypatch.setenv("FUSION_HOME", str(first := shutil.copytree(original.home, tmp_path / "first")))
    shutil.rmtree(first / "data")
    record(load_study(study := write_panel(tmp_path / "study")))
    mark_current(study)
    (tmp_path / "deeper").mkdir()
    monkeypatch.setenv("FUSION_HOME", str(first.rename(tmp_path / "deeper" / "second")))
    assert is_current(study) and load_recorded("panel").path == study
    record(load_study(write_panel(tmp_path / "another")))
    with pytest.raises(FusionError, match="belongs to"):
        record(load_study(study))


def _run(client):
    return client.get_model_version(NAME, "1").run_id


def _remove_run_for_good(client, home):
    run_id = _run(client)
    client.delete_run(run_id)
    arguments = ["--backend-store-uri", client.tracking_uri, "--tracking-uri", client.tracking_uri, "--run-ids", run_id]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mlflow.tracking._tracking_service.utils._tracking_uri", None)
        patch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
        mlflow.cli.gc.main(arguments, standalone_mode=False)


DELETIONS = {
    "version": (2, lambda client, home: client.delete_model_version(NAME, "1")),
    "registered model": (1, lambda client, home: client.delete_registered_model(NAME)),
    "logged model": (
        2,
        lambda client, home: client.delete_logged_model(client.get_model_version(NAME, "1").source[8:]),
    ),
    "run": (1, lambda client, home: client.delete_run(_run(client))),
    "run, for good": (2, _remove_run_for_good),
    "experiment": (1, lambda client, home: client.delete_experiment(client.get_run(_run(client)).info.experiment_id)),
    "model's files": (1, lambda client, home: shutil.rmtree(home / "mlflow" / "artifacts" / "models")),
    "run's files": (1, lambda client, home: shutil.rmtree(home / "mlflow" / "artifacts" / _run(client))),
    "everything": (1, lambda client, home: shutil.rmtree(home / "mlflow")),
}


@pytest.mark.parametrize("what", DELETIONS)
def test_a_model_that_was_deleted_is_registered_again(original, home, study, what):
    import mlflow.cli  # noqa: F401

    number, delete = DELETIONS[what]
    mark_current(study)
    with connect() as client:
        delete(client, home)
    assert not is_current(study)
    mark_current(study)
    assert listed() == [[str(number), "champion"]] and answer() == original.answer
    assert load_model("panel").version == number
    assert FeatureStore().sql("SELECT DISTINCT model_version FROM history.samples").rows() == [(number,)]


def test_a_users_own_registry_is_asked_too(original, home, study, tmp_path, monkeypatch):
    FeatureStore()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{shutil.copy(home / 'mlflow' / 'mlflow.db', tmp_path)}")
    mark_current(study)
    flip_bit(next(home.glob("mlflow/artifacts/models/*/artifacts/artifacts/bundle/version.json")))
    with pytest.raises(FusionError, match=r"damaged or missing \(version.json\)"):
        answer()
    assert not is_current(study)
    mark_current(study)
    with connect() as client:
        client.delete_model_version(NAME, "1")
    assert not is_current(study)
    mark_current(study)
    assert listed() == [["2", "champion"]] and answer() == original.answer


def test_a_changed_bit_in_every_file_is_noticed_and_mended(original, home, study, monkeypatch):
    invoke("run", study)
    code = "import sys; from fusion_platform.cli.main import app; app(['run', sys.argv[1]], standalone_mode=False)"
    unchanged = [sys.executable, "-c", f"{code}; print('mlflow' in sys.modules, 'dagster' in sys.modules)", study]
    assert subprocess.check_output(unchanged, text=True).endswith("False False\n")

    folders = ("store", "studies", "reports", "mlflow/artifacts/models")
    files = [
        path for folder in folders for path in (home / folder).rglob("*") if path.is_file() and path.stat().st_size
    ]
    for path in files:
        flip_bit(path)
    flipped = {path: path.read_bytes() for path in files}
    invoke("run", study)
    assert predictions() == original.predictions and listed() == [["1", "champion"]]
    assert answer() == served() == original.answer
    invoke("gc", "--yes")  # which frees what no run reads again
    assert [path for path in files if path.exists() and path.read_bytes() == flipped[path]] == []
    assert all(path.exists() for path in files if "reports" in path.parts or "tables" in path.parts)
    assert "everything is up to date" in invoke("run", study)


def test_a_damaged_model_without_a_spare_is_refused_and_then_mended(original, home, study, monkeypatch):
    monkeypatch.setattr(checksums, "LARGEST_SPARE", 0)
    assert answer() == original.answer
    flip_bit(local_version("panel", 1).bundle / "parts.skops")
    for _ in range(2):
        with pytest.raises(FusionError, match=r"damaged or missing \(parts.skops\)"):
            answer()
    assert load_champion("panel") is None  # which lets the run go on
    published(study)
    assert answer() == original.answer and listed() == [["1", "champion"]]


def test_an_earlier_versions_table_is_restored_or_else_missed_aloud(home, study, monkeypatch, capsys):
    [table] = home.glob("store/tables/metrics/panel.*")
    published(write_panel(study.parent, 50))
    query = "FROM history.metrics ORDER BY ALL"
    before = FeatureStore().sql(query)
    flip_bit(table)
    assert FeatureStore().sql(query).equals(before)

    monkeypatch.setattr(checksums, "LARGEST_SPARE", 0)
    os.utime(table)
    FeatureStore().sql(query)
    flip_bit(table)
    for _ in range(2):
        capsys.readouterr()
        assert set(FeatureStore().sql(query)["model_version"]) == {2}
        assert "metrics lacks the rows of one run" in capsys.readouterr().err
    with pytest.raises(FusionError, match="gone from the store"):
        FeatureStore().table("metrics", "panel", version=1)
