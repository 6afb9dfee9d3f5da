import gc
import os
from collections import Counter
from pathlib import Path

import pytest

from fusion_platform.core.collector import collect_fully_seldom

REFERENCE_DATA = Path(os.environ.get("FUSION_REFERENCE_DATA") or Path(__file__).parents[2] / "shared" / "data")
SLOW_FIXTURES = {"reference", "resnet", "undisturbed"}
"""A test that uses one of these, also through another fixture, is slow without saying so."""

collect_fully_seldom()


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    """Marks tests by their fixtures, and puts the slowest files first, so that no core is left idle at the end."""
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")
    tests = Counter(item.path for item in items)
    slow = Counter(item.path for item in items if item.get_closest_marker("slow"))
    items.sort(key=lambda item: -slow[item.path] / tests[item.path])


def pytest_collection_finish():
    gc.freeze()  # what has been imported stays, so no collection needs to look at it again


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    """Nothing that a test does reaches the developer's own store or MLflow."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSION_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("FUSION_REFERENCE_DATA", str(REFERENCE_DATA.resolve()))
        # The suite itself runs on every core. Tests of parallel work raise this.
        patch.setenv("FUSION_WORKERS", "1")
        # No test reaches the live GDC unless it asks to.
        patch.setenv("FUSION_GDC_API", "http://127.0.0.1:9")
        for name in (
            "MLFLOW_TRACKING_URI",
            "FUSION_GDC_TOKEN_FILE",
            "FUSION_STUDIES",
            "FUSION_CLUSTER",
            "FUSION_DAGSTER_DATABASE",
        ):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty FUSION_HOME."""
    monkeypatch.setenv("FUSION_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="module")
def module_home(tmp_path_factory):
    """A FUSION_HOME for one module. A home remembers a study's folds, which would reach others of the same name."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSION_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session")
def reference():
    if not REFERENCE_DATA.is_dir():
        pytest.skip(f"no reference data in {REFERENCE_DATA}; set FUSION_REFERENCE_DATA")
    return REFERENCE_DATA.resolve()
