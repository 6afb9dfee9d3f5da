"""The servers of `fusion ui` run in the folder of their logs, where a relative path would name another file."""

import os
from pathlib import Path

from fusion_platform.execution.settings import cluster_address, is_scheduler_file
from fusion_platform.study.fields import from_home

_PATHS = (
    "FUSION_HOME",
    "FUSION_STUDIES",
    "FUSION_GDC_TOKEN_FILE",
    # Those of our dependencies: downloaded encoders, and a team's certificates and Dask settings.
    "HF_HOME",
    "HF_HUB_CACHE",
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "MLFLOW_TRACKING_SERVER_CERT_PATH",
    "MLFLOW_TRACKING_CLIENT_CERT_PATH",
    "DASK_CONFIG",
)
_SQLITE = "sqlite:///"


def make_absolute() -> None:
    """Rewrite the environment variables that hold a path, so that they mean the same in any folder."""
    for name in _PATHS:
        if path := os.environ.get(name):
            os.environ[name] = str(from_home(path).absolute())
    if (address := cluster_address()) and is_scheduler_file(address):
        os.environ["FUSION_CLUSTER"] = str(from_home(address).absolute())
    if (uri := os.environ.get("MLFLOW_TRACKING_URI", "")).startswith(_SQLITE):
        os.environ["MLFLOW_TRACKING_URI"] = _SQLITE + str(Path(uri.removeprefix(_SQLITE)).absolute())
