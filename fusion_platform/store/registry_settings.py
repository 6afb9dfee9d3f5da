"""Where MLflow keeps things, and what models are called. Fast to import."""

import os
import re
from pathlib import Path

from fusion_platform.core.home import fusion_home

CHAMPION = "champion"
CHALLENGER = "challenger"
MODEL_PREFIX = "fusion-"
RUN_KEY, SYNTHETIC, REASON = "fusion.run_key", "fusion.synthetic", "fusion.reason"
OUTCOME, METRIC = "fusion.outcome", "fusion.metric"
"""Versions of format 1 have neither tag. They predict a class, and their metric is `auc`."""
FAILED_CHECKS = "fusion.failed_checks"
"""The tag that lists a version's failed checks."""
BUNDLE = "bundle"
BUNDLE_FOLDER = f"artifacts/{BUNDLE}"
"""Where MLflow puts the bundle, within the model's folder."""
HELD_OUT = "held_out.parquet"
"""An artifact of the run, never of the model, since it names patients."""


def local_folder() -> Path:
    return fusion_home() / "mlflow"


def local_database() -> Path:
    return local_folder() / "mlflow.db"


def local_artifacts() -> Path:
    return local_folder() / "artifacts"


def is_local() -> bool:
    """Whether MLflow uses our own database in FUSION_HOME."""
    return os.environ.get("MLFLOW_TRACKING_URI") in (None, "", local_uri())


def local_uri() -> str:
    return f"sqlite:///{local_database()}"


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or local_uri()


def shown_uri() -> str:
    """The tracking URI without a user name or password."""
    return re.sub(r"//.*@", "//", tracking_uri()).rstrip("/") if not is_local() else local_uri()


def ui_address() -> str:
    """Where a browser finds MLflow: its own server, or the one that `fusion ui` starts."""
    uri = shown_uri()
    return uri if uri.startswith("http") else f"http://127.0.0.1:{os.environ.get('FUSION_MLFLOW_PORT', 5000)}"


def model_name(cancer_type: str) -> str:
    return f"{MODEL_PREFIX}{cancer_type}"
