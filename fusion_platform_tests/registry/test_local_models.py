"""The local registry is read without MLflow, and must say what MLflow says."""

import subprocess
import sys

import pytest

from fusion_platform import FusionError, load_model
from fusion_platform.registry.client import connect
from fusion_platform.registry.local_models import local_version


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
