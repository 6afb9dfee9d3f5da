"""`fusion gc`. The studies are synthetic."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from fusion_platform import FeatureStore, FusionError, load_model
from fusion_platform.core.home import STAGES
from fusion_platform.defs.resources import Studies
from fusion_platform.registry.client import connect
from fusion_platform.store import runs
from fusion_platform.store.objects import Store
from fusion_platform.study.loading import load_study, record
from fusion_platform.workflows import freshness
from fusion_platform_tests.support.running import free_port, invoke, results_of
from fusion_platform_tests.support.served import published, write_panel


def collect(*options):
    return invoke("gc", *options)


def files_under(home):
    return {path for folder in ("store/objects", "store/tables", "reports") for path in (home / folder).rglob("*.*")}


def put(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("content")
    return path


@pytest.mark.slow
def test_it_frees_only_what_no_study_or_version_refers_to(registry_home, tmp_path, monkeypatch):
    study = write_panel(tmp_path)
    published(study)
    published(write_panel(tmp_path, 50))
    store, features = Store.open(), FeatureStore()
    seen = [features.features("panel", "rna", version=version) for version in (1, 2)]
    needed = put(store.path("other", "a1", ".skops")), put(store.path("other", "a1", ".json"))
    freshness.remember("panel", "folds", "fingerprint", needed[:1])
    strays = [put(store.root / "objects/carts/c1/file.tsv"), put(store.root / "objects/bags/.b1.partial")]
    strays += [put(store.root / "damaged/old.parquet"), put(registry_home / "gdc/files" / ("0" * 32) / "old.tsv")]
    offered = put(registry_home / "gdc/files" / ("1" * 32) / "new.tsv")
    put(registry_home / "gdc/listings/counts.json").write_text(f'[{{"md5sum": "{"1" * 32}"}}]')
    notes = put(registry_home / "reports/panel/my notes/notes.txt")

    before = files_under(registry_home)
    assert "Nothing was removed" in collect() and str(strays[0].parent) in collect("--paths")
    assert files_under(registry_home) == before
    assert "Freed" in collect("--yes") and "Nothing to free" in collect()
    assert not any(path.exists() for path in strays) and all(path.exists() for path in (*needed, offered, notes))
    assert all(features.features("panel", "rna", version=version).equals(seen[version - 1]) for version in (1, 2))
    assert len(load_model("panel", 1).predict_all(rna=tmp_path / "genes.csv")) == 50

    # Nor is anything lost with a version's row, or when the home has moved.
    row = runs.version_path(store, "panel", features.sql("FROM versions WHERE model_version = 1")["run_key"].item())
    row.rename(tmp_path / row.name)
    assert "Nothing to free" in collect()
    (tmp_path / row.name).rename(row)
    with monkeypatch.context() as patch:
        patch.setenv("FUSION_HOME", str(shutil.copytree(registry_home, tmp_path / "moved")))
        assert "Nothing to free" in collect()

    # Only a version's own registry can say that it is gone.
    with connect() as client:
        client.delete_model_version("fusion-panel", "1")
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
        assert "Nothing to free" in collect("--yes")
    assert all(kind in collect("--paths") for kind in ("matrices", "tables", "reports"))
    collect("--yes")
    assert features.sql("SELECT model_version FROM versions").rows() == [(2,)]
    assert len(list(store.root.glob("objects/matrices/*"))) == 1 and features.features("panel", "rna").equals(seen[1])


def test_a_running_or_unfinished_study_loses_nothing(registry_home, tmp_path):
    study = write_panel(tmp_path)
    record(load_study(study))
    running = results_of(study)
    [matrix, _] = running.run.features("rna").outputs
    with pytest.raises(FusionError, match="A study is running, so nothing was removed"):
        collect("--yes", "--unfinished")

    del running
    assert "The last run of panel did not finish" in collect("--yes") and matrix.exists()
    collect("--yes", "--unfinished")
    assert not matrix.exists()


def test_features_that_were_materialized_singly_are_kept(registry_home, tmp_path):
    study = write_panel(tmp_path)
    record(load_study(study))
    for stage in STAGES:
        freshness.remember("panel", stage, "fingerprint", [])
    [matrix, _] = Studies().run("panel").features("rna").outputs  # as an asset does outside a launch
    collect("--yes")
    assert matrix.exists()
    with pytest.MonkeyPatch.context() as patch:  # as after `registered_model`, the last of them
        patch.setattr(runs, "current_run", lambda *_: {"published_at": datetime.now(UTC)})
        Studies().run("panel")
        collect("--yes")
    assert matrix.exists()
    collect("--yes", "--unfinished")
    assert not matrix.exists()


@pytest.mark.slow
def test_mlflow_keeps_the_slide_pages_of_the_latest_run_only(registry_home, tmp_path):
    published(write_panel(tmp_path))
    [earlier] = registry_home.glob("mlflow/artifacts/*/artifacts/report.html")
    published(write_panel(tmp_path, 50))
    [latest] = set(registry_home.glob("mlflow/artifacts/*/artifacts/report.html")) - {earlier}
    again = Path(shutil.copytree(earlier.parent, latest.with_name("0123456789ab"))) / "report.html"
    pages = [put(report.with_name("slides-1.html")) for report in (earlier, again, latest)]
    assert "MLflow's slide pages" in collect("--yes")
    assert [page.exists() for page in pages] == [False, False, True] and earlier.exists()
    assert len(load_model("panel", 1).predict_all(rna=tmp_path / "genes.csv")) == 50
