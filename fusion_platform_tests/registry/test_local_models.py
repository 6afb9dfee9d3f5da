"""The local registry is read without MLflow, and must say what MLflow says."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from fusion_platform import FusionError, load_model
from fusion_platform.registry.client import connect
from fusion_platform.registry.local_models import local_listing, local_version
from fusion_platform.registry.overview import listing_from_mlflow, registered_check, summaries
from fusion_platform.store.registry_settings import local_database


@pytest.mark.slow
def test_a_local_model_loads_without_mlflow(served):
    script = "import sys, fusion_platform; print(fusion_platform.load_model('nsclc').version, 'mlflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1 False\n"


def test_aliases_and_deletions_made_in_mlflow_are_followed(registry_home, tmp_path, monkeypatch):
    with connect() as client:
        client.create_registered_model("fusion-a")
        folders = [tmp_path / f"version {number}" / "artifacts" / "bundle" for number in (1, 2)]
        for folder in folders:
            folder.mkdir(parents=True)
            client.create_model_version("fusion-a", folder.parents[1].as_uri())
        for number, folder in enumerate(folders, 1):
            client.set_registered_model_alias("fusion-a", "champion", number)
            assert local_version("a", "champion").bundle == local_version("a", number).bundle == folder
        client.delete_model_version("fusion-a", "2")
    assert [local_version(*wanted) for wanted in (("a", 2), ("a", "champion"), ("b", 1))] == [None] * 3
    with pytest.raises(FusionError, match="has no version 2"):
        load_model("a", 2)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/other.db")
    assert local_version("a", 1) is None


@pytest.fixture
def listed(registry_home):
    """Two studies, a deleted version, several aliases, and a model that is not ours."""
    with connect() as client:
        for name, count in (("fusion-b", 11), ("fusion-a", 1), ("Fusion-other", 1)):
            client.create_registered_model(name)
            for number in range(count):
                tags = {"fusion.run_key": f"{name}{number}", "fusion.reason": 'It\'s "é".\n', "fusion.auc": "0.5"}
                client.create_model_version(name, (registry_home / "model").as_uri(), tags=tags if number else None)
        for alias, number in (("champion", 2), ("audited", 2), ("challenger", 3)):
            client.set_registered_model_alias("fusion-b", alias, number)
        client.delete_model_version("fusion-b", "3")
    return listing_from_mlflow(None)


def test_the_listing_is_that_of_mlflow(listed):
    assert len(listed) == 11 and local_listing() == listed
    assert [row["alias"] for row in summaries("b")[:3]] == ["", "audited champion", ""]
    with pytest.raises(FusionError, match="has no model of 'c'"):
        summaries("c")


def test_a_schema_that_this_mlflow_has_not_checked_is_not_listed(listed):
    with closing(sqlite3.connect(local_database())) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'newer'")
    assert local_listing() is None
    assert registered_check()({"run_key": "unknown", "registry": None})  # so nothing is freed
