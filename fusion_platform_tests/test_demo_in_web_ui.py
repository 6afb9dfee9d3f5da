"""The demo, launched with one click in a real browser, and then again from the command line."""

import re
import shutil

import dagster as dg
import psutil
import pytest

from fusion_platform.defs.instance import open_instance
from fusion_platform_tests.support.browser import open_page
from fusion_platform_tests.support.running import fusion, invoke
from fusion_platform_tests.support.web_ui import wait_for, web_ui

pytestmark = pytest.mark.slow


def stored(home):
    return {path: path.stat().st_mtime_ns for path in (home / "store" / "objects").rglob("*") if path.is_file()}


def test_one_launch_takes_the_demo_from_manifest_to_registered_model(home, monkeypatch):
    monkeypatch.setenv("FUSION_WORKERS", "2")
    monkeypatch.setenv("DAGSTER_HOME", "")  # restored afterwards
    with open_page() as page, web_ui("--no-refresh") as ui:
        page.goto(f"{ui.dagster}/locations/fusion_platform.definitions/jobs/demo/playground")
        page.get_by_role("button", name="Launch Run").click()
        page.wait_for_url("**/runs/*")
        page.goto("about:blank")  # an open page takes much of the run's processor time
        with open_instance() as instance:
            [run] = wait_for(
                lambda: [r for r in instance.get_runs(dg.RunsFilter(job_name="demo")) if r.is_finished], 900
            )
        assert run.is_success
        page.goto(f"{ui.dagster}/assets/registered_model?view=partitions&partition=demo")
        assert re.search(r"model version\s+1\b", page.get_by_role("row", name="model version").inner_text())
        assert "synthetic" in page.get_by_role("row", name="data").first.inner_text()
        slides = page.get_by_role("link", name=re.compile("^slide: ")).last.get_attribute("href")
        viewer = page.get_by_role("link", name=f"{ui.viewer}/studies/demo").get_attribute("href")
        page.goto(page.get_by_role("link", name=re.compile("report.html")).get_attribute("href"))
        assert page.url.startswith(ui.mlflow)
        assert "The model is right on" in page.frame_locator("iframe").locator("#verdict").inner_text()
        page.goto(slides)
        assert "held out in fold" in page.frame_locator("iframe").locator("figcaption").last.inner_text()
        page.goto(viewer)
        assert page.get_by_role("link", name=re.compile("^TCGA-")).count() > 50

        started = psutil.Process(ui.process.pid).children(recursive=True)
        listening = [c.laddr.ip for p in started if p.is_running() for c in p.net_connections() if c.status == "LISTEN"]
        assert len(listening) >= 2 and set(listening) == {"127.0.0.1"}
    assert ui.process.returncode == 0
    assert not [process for process in started if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]

    before = stored(home)
    again = fusion("demo")
    assert "everything is up to date" in again.stderr and "(synthetic data)" in again.stdout
    assert stored(home) == before
    assert "heatmaps" not in invoke("gc")
    errors = invoke("sql", "SELECT model, value FROM metrics WHERE (scheme, fold, metric) = ('cv', 'pooled', 'errors')")
    found = {model: float(value) for model, value in map(str.split, errors.splitlines()[1:])}
    assert 0 < found["rna"] < 15 and 0 < found["slide"] < 15 and found["fused"] < max(found["rna"], found["slide"])
    assert invoke("sql", "SELECT count(*) > 300 AS many FROM tile_predictions").split() == ["many", "True"]

    shutil.rmtree(home / "reports")
    assert "demo: folds is up to date" in invoke("demo")
    assert list(home.glob("reports/demo/*/report.html"))
