"""Three ways to run the product, from the cheapest to the closest to a user."""

import gc
import socket
import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from fusion_platform.cli.main import app
from fusion_platform.study.loading import load_study

STUDIES = Path(__file__).parents[2] / "benchmarks" / "studies"
FUSION = [sys.executable, "-m", "fusion_platform"]


def results_of(study):
    """A study's results, worked out on demand with neither Dagster nor MLflow."""
    from fusion_platform.pipeline.results.tables import Results
    from fusion_platform.pipeline.study_run import StudyRun

    return Results(StudyRun(load_study(study)))


def invoke(*arguments):
    """A command in this process. Returns what it printed; a FusionError is raised."""
    if arguments[0] in ("gc", "predict"):  # predict freezes whatever has not been collected
        gc.collect()  # this process's finished runs give up their leases on the store
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def fusion(*arguments, **options):
    """A command in a process of its own."""
    return subprocess.run([*FUSION, *map(str, arguments)], capture_output=True, text=True, **options)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
