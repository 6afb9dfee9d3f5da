import os

import pytest

from fusion_platform.cli.relative_paths import make_absolute


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("FUSION_HOME", "home", "{here}/home"),
        ("FUSION_STUDIES", "./my studies", "{here}/my studies"),
        ("FUSION_GDC_TOKEN_FILE", "~/token.txt", "/home/someone/token.txt"),
        ("FUSION_CLUSTER", "scheduler.json", "{here}/scheduler.json"),
        ("FUSION_CLUSTER", "tcp://127.0.0.1:8786", "tcp://127.0.0.1:8786"),
        ("FUSION_CLUSTER", "127.0.0.1:8786", "127.0.0.1:8786"),
        ("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db", "sqlite:///{here}/mlflow.db"),
        ("MLFLOW_TRACKING_URI", "sqlite:////shared/mlflow.db", "sqlite:////shared/mlflow.db"),
        ("MLFLOW_TRACKING_URI", "http://127.0.0.1:5000", "http://127.0.0.1:5000"),
    ],
)
def test_a_setting_means_the_same_in_any_folder(tmp_path, monkeypatch, name, given, expected):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {"HOME": "/home/someone", name: given})
    make_absolute()
    assert os.environ[name] == expected.format(here=tmp_path)
