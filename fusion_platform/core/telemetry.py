"""Keeps dependencies from reporting on our users. Dagster's own switch is in `defs/instance.py`."""

import os

SWITCHES = {
    "DO_NOT_TRACK": "1",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "ORT_DISABLE_TELEMETRY": "1",
}


def switch_off() -> None:
    os.environ.update(SWITCHES)
