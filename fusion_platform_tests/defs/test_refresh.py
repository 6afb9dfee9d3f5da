"""The schedule and the sensor, evaluated as the daemon does, against a real instance."""

import subprocess
import sys
import time

import dagster as dg
import pytest

from fusion_platform.core.errors import FusionError, SourceDown
from fusion_platform.core.home import STAGES
from fusion_platform.definitions import defs
from fusion_platform.defs import refresh
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.study.loading import load_recorded, load_study, record
from fusion_platform.workflows import freshness, watching
from fusion_platform_tests.support.gdc_data import publish_lung, study_file
from fusion_platform_tests.support.gdc_fixtures import gdc  # noqa: F401

pytestmark = pytest.mark.slow

STUDY = """cancer_type = "{key}"
[labels]
path = "labels.csv"
[modalities.rna]
kind = "expression"
path = "{data}"
"""


class Daemon:
    """Ticks for real. In place of the minutes of a run, `finish` leaves the records that a launch leaves."""

    def __init__(self, instance):
        self.instance = instance
        self.repository = defs.get_repository_def()
        self.cursor = None

    def sense(self, preview=False):
        context = dg.build_sensor_context(
            self.instance, self.cursor, repository_def=self.repository, instance_ref=self.instance.get_ref()
        )
        tick = refresh.watch_studies.evaluate_tick(context)
        self.cursor = self.cursor if preview else tick.cursor
        return self._keys(tick, preview)

    def poll(self, preview=False):
        context = dg.build_schedule_context(instance=self.instance, repository_def=self.repository)
        return self._keys(refresh.poll_gdc.evaluate_tick(context), preview)

    def runs(self, *statuses):
        return self.instance.get_runs(dg.RunsFilter(job_name="study", statuses=statuses or None))

    def finish(self, key, error=None):
        study = load_recorded(key).study
        for run in self.runs(dg.DagsterRunStatus.NOT_STARTED):
            self.instance.report_run_canceled(run)
        freshness.poll(study)
        with freshness.locked(key), freshness.attempt(study) as fingerprint:
            for stage in STAGES:
                freshness.forget(key, stage)
                if error:
                    raise error
                freshness.remember(key, stage, fingerprint, [])

    def _keys(self, tick, preview):
        """Of the studies that the tick launches. Any other job is given by its name."""
        self.said = tick.skip_message
        for request in tick.run_requests:
            if request.partition_key and not preview:
                self.instance.add_run(dg.DagsterRun("study", tags=request.tags))
        return [request.partition_key or request.job_name for request in tick.run_requests]


@pytest.fixture(scope="module")
def instance():
    with dg.instance_for_test() as instance:
        yield instance


@pytest.fixture
def daemon(instance, home, monkeypatch):
    monkeypatch.setenv("FUSION_SETTLE_SECONDS", "0")
    for key in instance.get_dynamic_partitions("cancer_type"):
        instance.delete_dynamic_partition("cancer_type", key)
    for run in instance.get_runs():
        instance.run_storage.delete_run(run.run_id)
    return Daemon(instance)


@pytest.fixture
def folder(home):
    folder = home / "studies"
    (folder / "rna").mkdir(parents=True)
    (folder / "rna" / "a.tsv").write_text("gene\tcount\n")
    (folder / "labels.csv").write_text("sample_id,label\n")
    (folder / "a.toml").write_text(STUDY.format(key="a", data="rna"))
    return folder


def test_both_are_on_by_default_and_load_without_the_heavy_libraries():
    assert refresh.poll_gdc.default_status == dg.DefaultScheduleStatus.RUNNING
    assert refresh.watch_studies.default_status == dg.DefaultSensorStatus.RUNNING
    code = "import sys, fusion_platform.definitions; print({'torch', 'mlflow', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_new_study_becomes_a_partition_and_runs_once(daemon, folder):
    assert daemon.sense() == ["a"]
    assert daemon.instance.get_dynamic_partitions("cancer_type") == ["a"]
    assert daemon.sense() == []
    daemon.finish("a")
    assert daemon.sense() == daemon.poll() == []
    assert daemon.said == "Every study is up to date."


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: (folder / "rna" / "b.tsv").write_text("new"),
        lambda folder: (folder / "rna" / "a.tsv").write_text("replaced"),
        lambda folder: (folder / "rna" / "a.tsv").unlink(),
        lambda folder: (folder / "labels.csv").write_text("sample_id,label\ns,x\n"),
        lambda folder: (folder / "a.toml").write_text("seed = 1\n" + (folder / "a.toml").read_text()),
    ],
    ids=["new", "replaced", "withdrawn", "labels", "parameter"],
)
def test_a_change_runs_the_study(daemon, folder, change):
    daemon.sense(), daemon.finish("a")
    change(folder)
    assert daemon.sense() == ["a"]


def test_a_comment_runs_nothing_and_a_to_b_and_back_runs_again(daemon, folder):
    first = (folder / "a.toml").read_text()
    for text in (first, "seed = 1\n" + first, first):
        (folder / "a.toml").write_text(text)
        assert daemon.sense() == ["a"]
        daemon.finish("a")
    (folder / "a.toml").write_text("# only a comment\n" + first)
    assert daemon.sense() == []


def test_a_failing_study_waits_for_a_change(daemon, folder):
    daemon.sense()
    with pytest.raises(FusionError):
        daemon.finish("a", FusionError("no labels"))
    assert daemon.sense() == daemon.poll() == []
    assert "runs again when its files or settings change" in daemon.said
    (folder / "labels.csv").write_text("mended")
    assert daemon.sense() == ["a"]


@pytest.mark.parametrize("error", [SourceDown("outage"), KeyboardInterrupt()], ids=repr)
def test_a_run_that_was_cut_short_waits_for_the_schedule(daemon, folder, error):
    daemon.sense()
    with pytest.raises(type(error)):
        daemon.finish("a", error)
    assert daemon.sense() == []
    assert daemon.poll() == ["a"]


@pytest.mark.parametrize("in_the_queue", [False, True])
def test_a_stopped_study_stays_stopped_until_fusion_ui_starts_again(daemon, folder, monkeypatch, in_the_queue):
    monkeypatch.setenv(watching.STARTED_AT, str(time.time()))
    daemon.sense()
    daemon.instance.report_run_canceled(*daemon.runs())
    if not in_the_queue:
        with pytest.raises(KeyboardInterrupt):
            daemon.finish("a", KeyboardInterrupt())
    assert daemon.sense() == []
    assert "did not finish" in daemon.said
    monkeypatch.setenv(watching.STARTED_AT, str(time.time()))
    monkeypatch.setenv("FUSION_SETTLE_SECONDS", "1000")
    assert daemon.sense() == ["a"]


def test_a_preview_or_a_tick_that_timed_out_uses_nothing_up(daemon, folder, monkeypatch):
    (folder / "broken.toml").write_text("cancer_type = ")
    assert daemon.sense(preview=True) == daemon.sense(preview=True) == daemon.sense() == ["a", "check_study_files"]
    daemon.finish("a")
    (folder / "labels.csv").write_text("changed")
    assert daemon.poll(preview=True) == daemon.poll(preview=True) == ["a"]
    monkeypatch.setattr(watching, "REQUEST_SECONDS", 0)
    assert daemon.sense() == ["a"]


@pytest.mark.parametrize("refreshing", ["on", "off"])
def test_a_broken_study_file_fails_one_run_with_its_message(daemon, folder, monkeypatch, refreshing):
    def check():
        return defs.resolve_job_def("check_study_files").execute_in_process(raise_on_error=False)

    monkeypatch.setenv("FUSION_REFRESH", refreshing)
    text = (folder / "a.toml").read_text()
    daemon.sense(), daemon.finish("a")
    for _ in range(2):
        (folder / "a.toml").write_text(text.replace("[labels]", "[labels"))
        assert (daemon.sense(), daemon.sense()) == (["check_study_files"], [])
        assert "a.toml is not valid TOML" in check().failure_data_for_node("read_study_files").error.message
        (folder / "a.toml").write_text(text)
        assert (daemon.sense(), daemon.sense()) == (["check_study_files"], [])
        assert check().success


def test_one_tick_launches_several_studies(daemon, folder):
    (folder / "b.toml").write_text(STUDY.format(key="b", data="rna"))
    assert daemon.poll() == ["a", "b"]


def test_the_schedule_does_not_repeat_the_sensors_request_unless_it_was_lost(daemon, folder, monkeypatch):
    assert daemon.sense(preview=True) == ["a"]
    assert daemon.poll() == []
    monkeypatch.setattr(watching, "REQUEST_SECONDS", 0)
    assert daemon.poll() == ["a"]


def test_a_file_that_is_still_growing_waits(daemon, folder, monkeypatch):
    now = time.time()
    monkeypatch.delenv("FUSION_SETTLE_SECONDS")
    with monkeypatch.context() as clock:
        for seconds, content in ((0, "ge"), (40, "gene"), (80, "gene\tcount"), (100, None)):
            clock.setattr(time, "time", lambda seconds=seconds: now + seconds)
            if content:
                (folder / "rna" / "b.tsv").write_text(content)
            assert daemon.sense() == []
            assert "waits for its files" in daemon.said
        clock.setattr(time, "time", lambda: now + 120)
        assert daemon.sense() == ["a"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells how a file is open")
def test_a_stalled_copy_is_not_ingested(daemon, folder):
    with (folder / "rna" / "b.tsv").open("w") as copy:
        copy.write("gene\t")
        copy.flush()
        assert daemon.sense() == []
        with pytest.raises(FusionError, match=r"b\.tsv is still being written"):
            _ = StudyRun(load_study(folder / "a.toml")).files
    assert daemon.sense() == ["a"]


def test_a_file_that_is_replaced_after_its_checksum_is_taken_is_not_read(folder):
    [file] = StudyRun(load_study(folder / "a.toml")).files["rna"].files
    file.path.write_text("replaced")
    with pytest.raises(FusionError, match="changed during the run"), file.on_disk():
        pass


def test_broken_study_files_do_not_stop_the_others(daemon, folder):
    (folder / "0-syntax.toml").write_text("cancer_type = ")
    (folder / "1-bytes.toml").write_bytes(b"\xff\xfe\xfd")
    (folder / "2-path.toml").write_text(STUDY.format(key="b", data="nowhere"))
    (folder / "3-folder.toml").mkdir()
    (folder / "copy-of-a.toml").write_text(STUDY.format(key="a", data="rna"))
    assert daemon.sense() == ["a", "check_study_files"]
    daemon.finish("a")
    assert daemon.sense() == []
    assert all(name in daemon.said for name in ("0-syntax", "1-bytes", "2-path", "3-folder", "copy-of-a"))


def test_a_study_that_was_run_from_elsewhere_is_watched_until_its_file_goes(daemon, folder, tmp_path, monkeypatch):
    (folder / "a.toml").unlink()
    (tmp_path / "labels.csv").touch()
    (tmp_path / "b.toml").write_text(STUDY.format(key="b", data="$RNA"))
    record(load_study(tmp_path / "b.toml", {"RNA": str(folder / "rna")}))
    assert daemon.sense() == ["b"]
    (tmp_path / "b.toml").unlink()
    assert daemon.sense() == []
    assert daemon.said == "The file of b is gone. The job `forget_study` takes it out of the web UI."


def test_data_in_a_folder_named_like_the_study_does_not_run_it_for_ever(daemon, folder):
    (folder / "rna").rename(folder / "a")
    (folder / "a.toml").write_text(STUDY.format(key="a", data="a"))
    assert daemon.sense() == ["a"]
    daemon.finish("a")
    assert daemon.sense() == []


def test_a_study_under_way_is_not_launched_again_unless_its_process_is_gone(daemon, folder, monkeypatch):
    run = daemon.instance.add_run(
        dg.DagsterRun("study", status=dg.DagsterRunStatus.STARTED, tags={"dagster/partition": "a"})
    )
    assert daemon.sense() == []
    monkeypatch.setattr(refresh, "ORPHAN_SECONDS", -1)
    assert daemon.sense() == ["a"]
    assert daemon.instance.get_run_by_id(run.run_id).is_failure


def test_no_refresh_runs_nothing_but_offers_the_study(daemon, folder, monkeypatch):
    monkeypatch.setenv("FUSION_REFRESH", "off")
    assert daemon.sense() == daemon.poll() == []
    assert daemon.instance.get_dynamic_partitions("cancer_type") == ["a"]


def test_the_schedule_polls_the_gdc_and_the_sensor_does_not(daemon, gdc, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("FUSION_STUDIES", str(tmp_path))
    publish_lung(gdc, range(2))
    study_file(tmp_path)
    assert daemon.sense() == ["lung"]
    assert not gdc.requests
    daemon.finish("lung")
    assert daemon.poll() == []
    [*_, new] = publish_lung(gdc, [2])
    assert daemon.sense() == []
    assert daemon.poll() == ["lung"]
    assert daemon.sense() == []
    daemon.finish("lung")
    gdc.always["files"] = 503
    assert daemon.poll() == []
    assert "Cannot reach the GDC" in daemon.said
    gdc.always.clear()
    del gdc.records["files"][new]
    assert daemon.poll() == ["lung"]
