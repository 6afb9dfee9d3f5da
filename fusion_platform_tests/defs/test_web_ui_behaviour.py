"""What the web UI is told, through Dagster's GraphQL API in this process. The studies are synthetic."""

import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import dagster as dg
import pytest
from dagster._core.remote_origin import InProcessCodeLocationOrigin
from dagster._core.test_utils import InProcessTestWorkspaceLoadTarget, create_test_daemon_workspace_context
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
from dagster_graphql.test.utils import execute_dagster_graphql

from fusion_platform.cli.dagster_server import dagster_server
from fusion_platform.core.home import STAGES
from fusion_platform.definitions import defs
from fusion_platform.defs import refresh
from fusion_platform.defs.assets import cohort
from fusion_platform.defs.inner_runs import LAUNCH_TAG
from fusion_platform.defs.instance import dagster_home, name_our_launcher, open_instance
from fusion_platform.defs.launch import add_partitions, launch
from fusion_platform.defs.stopping import PARENT_TAG, STOPPED
from fusion_platform.evaluation.audit import COHORT_QUESTIONS, QUESTIONS
from fusion_platform.registry.versions import versions_of
from fusion_platform.study.loading import load_recorded, load_study, record, recorded_keys
from fusion_platform.workflows import freshness
from fusion_platform_tests.support.lineage import materializations, materialize
from fusion_platform_tests.support.running import invoke
from fusion_platform_tests.support.small_study import registered, write_study

pytestmark = pytest.mark.slow

Status = dg.DagsterRunStatus
CHECKS = """{ assetNodes { assetChecksOrError { ... on AssetChecks { checks { name blocking description
    partitionStatuses { ... on AssetCheckDefaultPartitionStatuses {
        succeededPartitions failedPartitions executionFailedPartitions skippedPartitions inProgressPartitions
    } } } } } } }"""
TERMINATE = "mutation($id: String!) { terminateRun(runId: $id) { __typename } }"
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class WebUi:
    def __init__(self, instance, workspace, folder):
        self.instance, self.workspace, self.folder = instance, workspace, folder

    def ask(self, query, **variables):
        def answer():
            with dg.partition_loading_context(dynamic_partitions_store=self.instance):  # as the web server does
                return execute_dagster_graphql(self.workspace.create_request_context(), query, variables).data

        with ThreadPoolExecutor() as pool:  # a step that asks has an event loop already
            return pool.submit(answer).result()

    def add(self, key, folder=None):
        study = write_study(self.folder / (folder or key), key, slides=False)
        record(load_study(study))
        add_partitions(self.instance, [key])
        return study

    def launch(self, job, key=None):
        with suppress(KeyboardInterrupt):
            defs.resolve_job_def(job).execute_in_process(QUIET, self.instance, key, raise_on_error=False)
        return self.instance.get_runs(dg.RunsFilter(job_name=job), limit=1)[0]

    def stages(self, run):
        return self.instance.get_runs(dg.RunsFilter(tags={PARENT_TAG: run.run_id}))[::-1]

    def error(self, run):
        [failure] = self.instance.all_logs(run.run_id, dg.DagsterEventType.STEP_FAILURE)
        return failure.dagster_event.step_failure_data.error

    def said(self, run):
        return "\n".join(entry.message for entry in self.instance.all_logs(run.run_id))

    def checks(self):
        return {c["name"]: c for node in self.ask(CHECKS)["assetNodes"] for c in node["assetChecksOrError"]["checks"]}

    def statuses(self, key):
        """Of the checks that have one for this study."""
        return {
            name: status.removesuffix("Partitions")
            for name, check in self.checks().items()
            for status, keys in check["partitionStatuses"].items()
            if key in keys
        }

    def tick(self):
        refresh.watch_studies(dg.build_sensor_context(self.instance, repository_def=defs.get_repository_def()))


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    origin = InProcessCodeLocationOrigin(LoadableTargetOrigin(module_name="fusion_platform.definitions"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSION_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("FUSION_REFRESH", "off")
        patch.setenv("DAGSTER_HOME", "")  # restored afterwards
        name_our_launcher()
        with (
            open_instance(captures_output=False) as instance,
            create_test_daemon_workspace_context(InProcessTestWorkspaceLoadTarget(origin), instance) as workspace,
        ):
            yield WebUi(instance, workspace, tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def good(ui):
    study = ui.add("good")
    return study, ui.launch("study", "good")


def test_every_job_is_described(ui):
    [found] = ui.ask("{ repositoriesOrError { ... on RepositoryConnection { nodes { jobs { name description } } } } }")[
        "repositoriesOrError"
    ]["nodes"]
    jobs = {job["name"]: job["description"] for job in found["jobs"] if not job["name"].startswith("__")}
    assert {"demo", "study", "folds_stage"} <= set(jobs) and all(jobs.values())


@pytest.mark.parametrize("job", ["study", "forget_study"])
def test_a_launch_with_no_study_says_what_to_do_and_shows_no_stack(ui, job):
    error = ui.error(ui.launch(job))
    has_studies = ui.instance.get_dynamic_partitions("cancer_type")
    assert ("Choose a study" if has_studies else "Launch the job `demo`") in error.message
    assert not error.stack and not error.context and not hasattr(sys, "tracebacklimit")


def test_the_demo_needs_no_choice_and_no_preparation(ui, monkeypatch):
    launched = []
    monkeypatch.setattr(
        "fusion_platform.demo.cohort.generate", lambda folder: write_study(folder, "demo", slides=False)
    )
    monkeypatch.setattr("fusion_platform.defs.jobs.launch", lambda study_file, *_: launched.append(study_file.path))
    assert ui.launch("demo").is_success
    assert launched == [load_recorded("demo").path]


def test_stages_say_which_run_launched_them(ui, good):
    _, run = good
    assert run.is_success
    assert [(stage.job_name, stage.tags["user"]) for stage in ui.stages(run)] == [
        (f"{stage}_stage", f"run {run.run_id[:8]}") for stage in STAGES
    ]


def test_an_unused_fold_says_why_it_is_empty(ui, good):
    made = [one.asset_materialization for one in materializations(ui.instance, "modality_models")]
    unused = {one.partition: one.metadata["unused"].value for one in made if "unused" in one.metadata}
    assert set(unused) == {f"good|{fold}" for fold in range(2, 10)}
    assert unused["good|7"].endswith("fill only 0, 1, final.")


def test_checks_that_block_promotion_are_shown_so(ui):
    checks = ui.checks()
    assert {name: check["blocking"] for name, check in checks.items()} == {n: q.blocking for n, q in QUESTIONS.items()}
    assert "not promoted" in checks["above_chance"]["description"]


def test_a_broken_cohort_fails_no_check_and_can_be_forgotten(ui, good):
    study = ui.add("broken")
    (study.parent / "labels.csv").write_text("sample_id,label\nnobody,x\n")
    run = ui.launch("study", "broken")
    assert run.is_failure and not ui.error(run).stack
    assert ui.statuses("broken") == {}
    assert ui.statuses("good")["patient_overlap"] == "succeeded"

    # Materialize plans the checks, and Dagster holds the run's failure against them.
    with pytest.raises(Exception, match="studies"):
        materialize(ui.instance, "broken", "folds")
    assert set(ui.statuses("broken").values()) == {"executionFailed"}
    ui.tick(), ui.tick()
    assert ui.statuses("broken") == dict.fromkeys(COHORT_QUESTIONS, "skipped")
    assert len(ui.instance.get_runs(dg.RunsFilter(job_name="skipped_checks"))) == 1

    assert "Remove or rename it first" in ui.error(ui.launch("forget_study", "broken")).message
    study.unlink()
    assert ui.launch("forget_study", "broken").is_success
    ui.tick()
    assert ui.statuses("broken") == {}
    assert "broken" not in [*recorded_keys(), *ui.instance.get_dynamic_partitions("cancer_type")]
    stats = [node["partitionStats"] for node in ui.ask("{ assetNodes { partitionStats { numFailed } } }")["assetNodes"]]
    assert not any(one["numFailed"] for one in stats)


def test_a_failed_blocking_check_is_the_only_one_to_say_so_and_stops_nothing(ui):
    counts = ui.add("copies").parent / "counts.tsv"
    heading, *rows = (line.split("\t") for line in counts.read_text().splitlines())
    counts.write_text("\n".join(map("\t".join, [heading, *([*row[:-1], row[-2]] for row in rows)])))
    job = defs.resolve_implicit_global_asset_job_def()
    chosen = [dg.AssetKey("cohort"), dg.AssetKey("folds")]
    assert job.execute_in_process(QUIET, ui.instance, "copies", asset_selection=chosen).success
    assert ui.statuses("copies") == dict.fromkeys(COHORT_QUESTIONS, "succeeded") | {"duplicates": "failed"}


def test_the_assets_after_a_blocking_check_are_materialized(ui, good):
    chosen = [dg.AssetKey("evaluation_report"), dg.AssetKey("registered_model")]
    job = defs.resolve_implicit_global_asset_job_def()
    result = job.execute_in_process(QUIET, ui.instance, "good", asset_selection=chosen)
    assert [event.asset_key for event in result.get_asset_materialization_events()] == chosen


def test_checks_can_be_run_alone(ui, good):
    before = len(materializations(ui.instance, "folds"))
    key = dg.AssetCheckKey(dg.AssetKey("folds"), "duplicates")
    job = defs.resolve_implicit_global_asset_job_def().get_subset(asset_selection=set(), asset_check_selection={key})
    result = job.execute_in_process(QUIET, ui.instance, tags={"dagster/partition": "good"})
    assert "duplicates" in [one.check_name for one in result.get_asset_check_evaluations()]
    assert len(materializations(ui.instance, "folds")) == before
    assert ui.statuses("good")["duplicates"] == "succeeded"


@pytest.mark.parametrize("how", ["cohort_stage", "study", "ctrl-c"])
def test_stopping_any_run_cancels_the_study(ui, monkeypatch, how):
    key, answers = f"stopped-{how.replace('_', '-')}", []

    def long_step(*_):
        if how == "ctrl-c":
            signal.raise_signal(signal.SIGINT)
        [run] = ui.instance.get_runs(dg.RunsFilter(job_name=how, statuses=[Status.STARTED]))
        answers.append(ui.ask(TERMINATE, id=run.run_id)["terminateRun"]["__typename"])
        time.sleep(60)

    ui.add(key, "stopped")
    monkeypatch.setattr(cohort, "preview", long_step)
    run = ui.launch("study", key)
    [stage] = ui.stages(run)
    assert set(answers) <= {"TerminateRunSuccess"}
    assert stage.status == run.status == Status.CANCELED
    assert all(STOPPED in ui.said(one) and "No user initiated" not in ui.said(one) for one in (stage, run))
    assert freshness.last_attempt(key)["state"] == "started" and not freshness.is_running(key)


def test_terminate_stops_a_launch_that_is_not_in_the_main_thread(ui, monkeypatch):
    preview, endings = cohort.preview, []

    def terminated_step(*arguments):
        [run] = ui.instance.get_runs(dg.RunsFilter(job_name="cohort_stage", statuses=[Status.STARTED]))
        ui.ask(TERMINATE, id=run.run_id)
        return preview(*arguments)

    def run_it():
        with pytest.raises(KeyboardInterrupt) as ending:
            launch(load_study(ui.add("threaded", "stopped")), ui.instance, print)
        endings.append(ending)

    monkeypatch.setattr(cohort, "preview", terminated_step)
    thread = threading.Thread(target=run_it)
    thread.start(), thread.join()
    [run] = ui.instance.get_runs(dg.RunsFilter(tags={LAUNCH_TAG: "threaded"}))
    assert endings and (run.status, run.tags["user"]) == (Status.CANCELED, "fusion run")


def test_fusion_ui_ends_its_own_runs_and_not_those_of_a_command(ui):
    def started(tags):
        return ui.instance.add_run(dg.DagsterRun("folds_stage", status=Status.STARTED, tags=tags)).run_id

    def statuses(*run_ids):
        return [ui.instance.get_run_by_id(run_id).status for run_id in run_ids]

    left_by_a_power_cut, of_a_command = started({PARENT_TAG: "x"}), started({LAUNCH_TAG: "elsewhere"})
    with dagster_server("127.0.0.1", 1) as server:
        its_own = started({PARENT_TAG: "y"})
        server.before_stop()
    assert statuses(left_by_a_power_cut, its_own, of_a_command) == [Status.FAILURE, Status.CANCELED, Status.STARTED]
    ui.ask(TERMINATE, id=of_a_command)  # whose process is gone, since nothing holds its lock
    ui.tick()
    assert statuses(of_a_command) == [Status.CANCELED]


@pytest.mark.parametrize("settings", ["# mine\ntelemetry:\n  enabled: false", "{nux: {enabled: false}}"])
def test_edited_settings_stay_whole_when_the_launcher_is_named(home, monkeypatch, settings):
    monkeypatch.setenv("DAGSTER_HOME", "")
    (dagster_home() / "dagster.yaml").write_text(settings)
    name_our_launcher(), name_our_launcher()
    text = (dagster_home() / "dagster.yaml").read_text()
    assert text.startswith(settings) and text.count("run_launcher") == settings.startswith("#")


def test_mlflow_tells_two_learners_apart_and_hides_our_bookkeeping(ui, good):
    study, _ = good
    study.write_text(study.read_text().replace('"counts.tsv"', '"counts.tsv", learner = "svm"'))
    invoke("run", study)
    assert registered("good")[0] == 2
    with versions_of("good") as versions:
        stored = [versions.client.get_model_version(versions.name, number) for number in "12"]
        first, second = (versions.client.get_run(version.run_id).data.params for version in stored)
        assert versions.client.get_logged_model(stored[1].source[8:]).params == second
    assert second["modalities.rna.learner.method"] == "svm" != first.get("modalities.rna.learner.method")
    assert {name for name in first if name.startswith("fitted.")} - set(second)
    assert (first["evaluation.folds"], first["site_robust"], first["labels.path"]) == ("2", "yes", "labels.csv")
    shown = {name.removeprefix("fusion.") for name in stored[1].tags}
    figures = {"samples", "errors", "accuracy", "macro_f1", "weighted_f1", "auc"}
    assert shown - figures == {"run_key", "data_fingerprint", "synthetic", "outcome", "metric", "reason"}
    assert "\n|" not in stored[1].description and "```\nModality  Kind  " in stored[1].description
