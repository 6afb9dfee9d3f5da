"""Imports are most of a short command's time, so each is held to those that it needs."""

import subprocess
import sys

import pytest

from fusion_platform_tests.support.served import write_panel

pytestmark = pytest.mark.slow

SCRIPT = """
import sys
from fusion_platform.cli.main import app
app(sys.argv[1:], standalone_mode=False)
print("\\n", *(name for name, module in sys.modules.items() if module))
"""
SERVERS_AND_PLOTS = {"dagster", "mlflow", "sqlalchemy", "torch", "dask", "matplotlib", "skops", "skimage", "pydicom"}
MODELLING = SERVERS_AND_PLOTS | {"sklearn", "scipy", "pandas"}


def imported_by(*arguments):
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT, *map(str, arguments)], text=True)
    return set(printed.splitlines()[-1].split())


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A linear model's study, which has been run."""
    folder = tmp_path_factory.mktemp("imports")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSION_HOME", str(folder / "home"))
        study = write_panel(folder / "study")
        imported = imported_by("run", study)
        assert {"dagster", "mlflow"} <= imported and not imported & {"skops", "sklearn", "scipy.stats", "torch"}
        yield study


def test_the_help():
    assert not imported_by("--help") & (MODELLING | {"numpy", "polars", "duckdb", "pydantic"})


def test_a_query(study):
    assert not imported_by("sql", "FROM metrics") & (MODELLING | {"polars"})


def test_an_unchanged_run(study):
    assert not imported_by("run", study) & MODELLING


def test_listing_the_models(study):
    assert not imported_by("models", "list") & (MODELLING | {"polars"})


def test_finding_garbage(study):
    assert not imported_by("gc") & MODELLING


def test_a_check(study):
    assert not imported_by("check", study) & (SERVERS_AND_PLOTS | {"sklearn", "scipy.stats", "pandas"})
    assert not imported_by("check", study) & (MODELLING | {"numpy", "polars", "fusion_platform.study.schema"})


def test_a_prediction(study):
    imported = imported_by("predict", "panel", "--version", 1, "--input", f"rna={study.with_name('genes.csv')}")
    slow = {"sklearn", "pandas", "pyarrow", "scipy.special", "scipy.linalg", "scipy.stats"}
    assert not imported & (SERVERS_AND_PLOTS | slow | {"fusion_platform.study.fields"})
