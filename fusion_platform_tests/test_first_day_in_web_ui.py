"""`fusion ui` on an empty home, in a real browser, with a small synthetic study. Pages are open only when read."""

import os
import re
import signal

import dagster as dg
import httpx
import pytest
from playwright.sync_api import expect

from fusion_platform.defs.instance import open_instance
from fusion_platform.defs.stopping import STOPPED
from fusion_platform.store.lease import sole_use
from fusion_platform.store.objects import Store
from fusion_platform_tests.support.browser import open_page
from fusion_platform_tests.support.small_study import registered, write_study
from fusion_platform_tests.support.web_ui import wait_for, web_ui

pytestmark = pytest.mark.slow

Status = dg.DagsterRunStatus
TERMINATE = "mutation($id: String!) { terminateRun(runId: $id) { __typename } }"


def test_a_study_is_stopped_in_three_ways_and_then_runs_to_its_model(home, monkeypatch, capfd):
    monkeypatch.setenv("FUSION_SETTLE_SECONDS", "0")
    monkeypatch.setenv("FUSION_GDC_SCHEDULE", "0 0 1 1 *")  # a poll would take the stopped study up
    monkeypatch.setenv("DAGSTER_HOME", "")  # restored afterwards
    expect.set_options(timeout=120_000)

    def latest(job, status):
        return wait_for(
            lambda: [r for r in instance.get_runs(dg.RunsFilter(job_name=job), limit=1) if r.status == status]
        )[0]

    def assert_canceled():
        for run in (latest("study", Status.CANCELED), latest("cohort_stage", Status.CANCELED)):
            said = " ".join(entry.message for entry in instance.all_logs(run.run_id))
            assert STOPPED in said and "No user initiated" not in said

    def shows(address, *texts):
        page.goto(address)
        for text in texts:
            expect(page.get_by_text(text).first).to_be_visible()

    with open_page() as page, open_instance() as instance:
        # While the store is held, a study waits in its first asset.
        with web_ui() as ui, sole_use(Store.open()):
            assert (home / "studies").is_dir()
            shows(re.search(r"click Launch Run at (\S+)", capfd.readouterr().out)[1])
            expect(page.get_by_role("button", name="Launch Run")).to_be_enabled()
            page.goto("about:blank")

            study = write_study(home / "studies", slides=False)
            shows(f"{ui.dagster}/runs/{latest('cohort_stage', Status.STARTED).run_id}")
            page.get_by_role("button", name="Terminate").click()
            page.get_by_role("button", name=re.compile("Terminate (1 )?run")).click()
            expect(page.get_by_text("Canceled", exact=True).first).to_be_visible()
            assert not page.get_by_text("Unable to terminate").count()
            page.goto("about:blank")
            assert_canceled()

            (study.parent / "labels.csv").touch()
            latest("cohort_stage", Status.STARTED)
            asked = {"query": TERMINATE, "variables": {"id": latest("study", Status.STARTED).run_id}}
            httpx.post(f"{ui.dagster}/graphql", json=asked, trust_env=False, timeout=60).raise_for_status()
            assert_canceled()

            (study.parent / "labels.csv").touch()
            latest("cohort_stage", Status.STARTED)
            os.killpg(ui.process.pid, signal.SIGINT)  # as a terminal sends Ctrl-C
            assert ui.process.wait(60) == 0
            assert_canceled()
        assert len(instance.get_runs(dg.RunsFilter(job_name="study"))) == 3

        (home / "studies" / "broken.toml").write_text("cancer_type = ")
        with web_ui() as ui:
            run = latest("study", Status.SUCCESS)
            assert registered() == (1, 1)
            shows(f"{ui.dagster}/runs/{latest('check_study_files', Status.FAILURE).run_id}", "is not valid TOML")
            shows(f"{ui.dagster}/runs", f"run {run.run_id[:8]}")
            assert not page.get_by_text("Manually launched").count()
            checks = f"{ui.dagster}/assets/folds?view=checks&checkDetail=patient_overlap"
            shows(checks, "This is a blocking asset check", "not promoted to champion")
            fold = f"{ui.dagster}/assets/modality_models?view=partitions&partition=small%7C7"
            shows(fold, "fill only 0, 1, final")

            shows(re.findall(r"MLflow: (\S+)", capfd.readouterr().out)[-1], "fusion-small")
            shows(f"{ui.mlflow}/#/models/fusion-small/versions/1", "fusion.auc", re.compile("Modality  Kind"))
            assert not page.get_by_text(re.compile(r"fusion\.(model_key|numbered|event)")).count()
