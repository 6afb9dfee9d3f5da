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
OURS = "locations/fusion_platform.definitions"
TERMINATE = "mutation($id: String!) { terminateRun(runId: $id) { __typename } }"
FORGET = """mutation { launchRun(executionParams: {
    selector: {repositoryLocationName: "fusion_platform.definitions", repositoryName: "__repository__",
        jobName: "forget_study"},
    executionMetadata: {tags: [{key: "dagster/partition", value: "nobody"}]}}) { __typename } }"""


class Visit:
    """A person at the pages of one `fusion ui`."""

    def __init__(self, page, instance, ui):
        self.page, self.instance, self.ui = page, instance, ui

    def latest(self, job, status, key=None):
        runs = dg.RunsFilter(job_name=job, tags={"dagster/partition": key} if key else None)
        return wait_for(lambda: [run for run in self.instance.get_runs(runs, limit=1) if run.status == status])[0]

    def opens(self, address, *texts):
        self.page.goto(address if "://" in address else f"{self.ui.dagster}/{address}")
        self.sees(*texts)

    def sees(self, *texts):
        for text in texts:
            expect(self.page.get_by_text(text).first).to_be_visible()

    def does_not_see(self, text):
        assert not self.page.get_by_text(text).count()

    def clicks(self, name):
        self.page.get_by_role("button", name=name).click()

    def asks(self, query, **variables):
        asked = {"query": query, "variables": variables}
        httpx.post(f"{self.ui.dagster}/graphql", json=asked, trust_env=False, timeout=60).raise_for_status()

    def leaves(self):
        self.page.goto("about:blank")


def test_a_study_is_stopped_in_three_ways_and_then_runs_to_its_model(home, monkeypatch, capfd):
    monkeypatch.setenv("FUSION_SETTLE_SECONDS", "0")
    monkeypatch.setenv("FUSION_GDC_SCHEDULE", "0 0 1 1 *")  # a poll would take the stopped study up
    monkeypatch.setenv("DAGSTER_HOME", "")  # restored afterwards
    expect.set_options(timeout=120_000)
    with open_page() as page, open_instance() as instance:
        # While the store is held, a study waits in its first asset.
        with web_ui() as ui, sole_use(Store.open()):
            visit = Visit(page, instance, ui)
            assert (home / "studies").is_dir()
            finds_how_to_begin(visit, capfd.readouterr().out)
            study = previews_a_new_study(visit, home)
            stops_it_in_three_ways(visit, study)
        assert len(instance.get_runs(dg.RunsFilter(job_name="study", tags={"dagster/partition": "small"}))) == 3

        (home / "studies" / "broken.toml").write_text("cancer_type = ")
        with web_ui() as ui:
            visit = Visit(page, instance, ui)
            finds_it_resumed(visit)
            study.write_text(study.read_text().replace('"counts.tsv"', '"counts.tsv", learner = "svm"'))
            wait_for(lambda: len(instance.get_runs(dg.RunsFilter(job_name="report_stage"))) == 2)
            visit.latest("study", Status.SUCCESS, "small")
            compares_the_versions(visit, capfd.readouterr().out)
            forgets_a_broken_cohort(visit, study)


def finds_how_to_begin(visit, printed):
    visit.opens(re.search(r"click Launch Run at (\S+)", printed)[1])
    expect(visit.page.get_by_role("button", name="Launch Run")).to_be_enabled()
    visit.opens(f"{OURS}/jobs/study", "Runs one study from its files to its registered model")
    visit.opens(f"{OURS}/jobs/study/playground", "No errors")
    visit.clicks("Launch Run")
    visit.clicks("Confirm")
    visit.sees("There is no study yet. Launch the job `demo`")
    visit.does_not_see(re.compile('Stack Trace|File "'))


def previews_a_new_study(visit, home):
    """With the sensor off, so that only the preview can have seen the study before the sensor is on again."""

    def switch_to(status):
        visit.page.get_by_role("checkbox").dispatch_event("click")
        wait_for(lambda: any(state.status.name == status for state in visit.instance.all_instigator_state()))

    visit.opens(f"{OURS}/sensors/watch_studies", "0 runs requested")
    switch_to("STOPPED")
    wait_for(lambda: all(tick.status.name != "STARTED" for tick in last_ticks(visit.instance)))
    study = write_study(home / "studies", slides=False)
    visit.clicks("Preview tick result")
    visit.clicks("Continue")
    visit.sees(re.compile("1 run request"))
    visit.clicks("Close")
    switch_to("RUNNING")
    return study


def last_ticks(instance):
    states = instance.all_instigator_state()
    return [tick for one in states for tick in instance.get_ticks(one.instigator_origin_id, one.selector_id, limit=1)]


def stops_it_in_three_ways(visit, study):
    def assert_canceled():
        for run in (visit.latest("study", Status.CANCELED), visit.latest("cohort_stage", Status.CANCELED)):
            said = " ".join(entry.message for entry in visit.instance.all_logs(run.run_id))
            assert STOPPED in said and "No user initiated" not in said

    visit.opens(f"runs/{visit.latest('cohort_stage', Status.STARTED).run_id}")
    visit.clicks("Terminate")
    visit.clicks(re.compile("Terminate (1 )?run"))
    visit.sees(re.compile("^Canceled$"), STOPPED)
    visit.does_not_see("Unable to terminate")
    visit.leaves()
    assert_canceled()

    (study.parent / "labels.csv").touch()
    visit.latest("cohort_stage", Status.STARTED)
    visit.asks(TERMINATE, id=visit.latest("study", Status.STARTED).run_id)
    assert_canceled()

    (study.parent / "labels.csv").touch()
    visit.latest("cohort_stage", Status.STARTED)
    os.killpg(visit.ui.process.pid, signal.SIGINT)  # as a terminal sends Ctrl-C
    assert visit.ui.process.wait(60) == 0
    assert_canceled()


def finds_it_resumed(visit):
    run = visit.latest("study", Status.SUCCESS)
    assert registered() == (1, 1)
    interrupted = visit.instance.get_runs(dg.RunsFilter(job_name="study", statuses=[Status.CANCELED]), limit=1)[0]
    visit.opens(f"runs/{interrupted.run_id}", re.compile("^Canceled$"), STOPPED)
    visit.opens(f"runs/{visit.latest('check_study_files', Status.FAILURE).run_id}", "is not valid TOML")
    visit.opens("runs", f"run {run.run_id[:8]}")
    expect(visit.page.get_by_text("Manually launched")).to_have_count(1)  # the launch with no study
    visit.opens("assets/modality_models?view=partitions&partition=small%7C7", "fill only 0, 1, final")
    visit.leaves()


def compares_the_versions(visit, printed):
    internal = re.compile(r"fusion\.(\d+\.)?(model_key|numbered|event|replaced|last_judged)")
    visit.opens(f"{visit.ui.mlflow}/#/models/fusion-small/versions/1", "fusion.auc", re.compile("Modality  Kind"))
    visit.does_not_see(internal)
    visit.opens(f"{visit.ui.mlflow}/#/models/fusion-small", "Version 2", "fusion.reason")
    visit.does_not_see(internal)
    visit.page.get_by_role("checkbox").first.dispatch_event("click")  # all versions
    visit.clicks(re.compile("^Compare$"))
    expect(visit.page.get_by_role("row", name="modalities.rna.learner.method")).to_contain_text("svm")
    visit.opens(re.findall(r"MLflow: (\S+)", printed)[-1], "Latest version", "fusion-small")
    visit.does_not_see(internal)
    visit.leaves()


def forgets_a_broken_cohort(visit, study):
    study.with_name("nobody.csv").write_text("sample_id,label\nnobody,x\n")
    broken = study.with_name("nobody.toml")
    broken.write_text(study.read_text().replace('"small"', '"nobody"').replace("labels.csv", "nobody.csv"))
    visit.latest("study", Status.FAILURE, "nobody")
    checks = "assets/folds?view=checks&checkDetail=patient_overlap"
    visit.opens(checks, "This is a blocking asset check", "not promoted to champion", "Succeeded")
    visit.does_not_see(re.compile("^(Execution f|F)ailed$"))
    partitions = "assets/cohort?view=partitions"
    visit.opens(partitions, re.compile("^nobody$"))
    visit.leaves()
    broken.unlink()
    visit.asks(FORGET)
    visit.latest("forget_study", Status.SUCCESS)
    visit.opens(partitions, re.compile("^small$"))
    visit.does_not_see(re.compile("^nobody$"))
