import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import fusion_platform
from fusion_platform.core.errors import FusionError
from fusion_platform.execution import Lost, cluster, guarded, in_processes
from fusion_platform_tests.support.dask_cluster import dask_cluster
from fusion_platform_tests.support.running import free_port
from fusion_platform_tests.support.small_disk import on_small_disk
from fusion_platform_tests.support.tasks import decode, is_gone, surroundings, tries
from fusion_platform_tests.support.web_ui import wait_for

pytestmark = pytest.mark.slow

pytest.importorskip("distributed", reason="the cluster extra is not installed")


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("dask")) as started:
        started.add_worker()
        # It has no card: the tests look at where work goes.
        started.add_worker("--no-nanny", "--resources", "GPU=1", CUDA_VISIBLE_DEVICES="3", FUSION_WORKERS="5")
        yield started


@pytest.fixture
def dask(running, home, monkeypatch):
    monkeypatch.setenv("FUSION_CLUSTER", running.address)
    return running


@pytest.fixture
def empty(tmp_path, home, monkeypatch):
    """A cluster of the test's own, named by its scheduler file."""
    with dask_cluster(tmp_path / "dask") as started:
        monkeypatch.setenv("FUSION_CLUSTER", str(started.file))
        yield started


def test_gpu_work_goes_to_the_worker_that_has_one_and_other_work_keeps_off_it(dask, home):
    def seen(gpu):
        looks = in_processes(surroundings, range(6), "Looking", gpu=gpu)
        return {(facts["gpus"], facts["threads"], *facts["library threads"], facts["home"]) for facts in looks}

    assert seen(gpu=True) == {("3", 5, 1, str(home))}
    assert seen(gpu=False) == {("", 1, 1, str(home))}


def test_a_crash_or_hang_on_a_worker_costs_only_its_own_item(dask, tmp_path, monkeypatch):
    monkeypatch.setenv("FUSION_STALL_SECONDS", "1")
    paths = [tmp_path / name for name in ("crashes", "hangs", "sound")]
    crashed, hung, sound = guarded(decode, dict.fromkeys(paths, 1), "Decoding").values()
    assert (crashed, sound) == (Lost("tried twice, its process crashed (SIGSEGV)"), "sound")
    assert "hung" in hung.reason
    assert [len(tries(path)) for path in paths] == [2, 2, 1]


def test_a_worker_s_error_arrives_as_it_was_raised(dask, tmp_path):
    with pytest.raises(FusionError, match=r"^refused$"):
        in_processes(decode, [tmp_path / "refuses"], "Decoding")


def test_a_killed_launch_s_tasks_are_ended(dask, tmp_path):
    program = (
        "import sys, pathlib; from fusion_platform.execution import in_processes\n"
        "from fusion_platform_tests.support.tasks import decode; in_processes(decode, [pathlib.Path(sys.argv[1])], '')"
    )
    with subprocess.Popen([sys.executable, "-c", program, tmp_path / "waits"]) as launch:
        try:
            [task] = wait_for(lambda: tries(tmp_path / "waits"))
        finally:
            launch.kill()
    wait_for(lambda: is_gone(task), 30)


def test_the_task_of_a_dead_worker_goes_to_one_that_joins_and_a_dead_scheduler_is_named(empty, tmp_path):
    with ThreadPoolExecutor(1) as launches:
        launch = launches.submit(in_processes, decode, [tmp_path / "waits"], "Decoding")
        try:
            first = empty.add_worker("--no-nanny")
            [task] = wait_for(lambda: tries(tmp_path / "waits"))
            psutil.Process(first.pid).kill()
            wait_for(lambda: is_gone(task), 30)
        finally:
            (tmp_path / "go").touch()
            empty.add_worker("--no-nanny")
        assert launch.result() == ["waits"]

        (tmp_path / "go").unlink()
        launch = launches.submit(in_processes, decode, [tmp_path / "waits again"], "Decoding")
        wait_for(lambda: tries(tmp_path / "waits again"))
        empty.end(empty.scheduler)
        with pytest.raises(FusionError, match="has gone"):
            launch.result()


def test_a_worker_with_other_code_is_refused(empty, tmp_path):
    copy = shutil.copytree(Path(fusion_platform.__file__).parent, tmp_path / "other" / "fusion_platform")
    (copy / "core/errors.py").write_text((copy / "core/errors.py").read_text() + "\nCHANGED = True\n")
    empty.add_worker("--no-nanny", cwd=copy.parent, PYTHONPATH=str(copy.parent))
    with pytest.raises(FusionError, match=r"has code \w+ on Python .* but this run has code .* Install the same"):
        in_processes(str, [1], "Nothing")


def test_a_worker_that_lacks_the_study_s_files_or_the_home_is_named(empty, tmp_path, monkeypatch):
    unshared = tmp_path / "unshared"
    empty.add_worker("--no-nanny", before=on_small_disk(unshared, "1m"))
    (unshared / "slide.svs").touch()
    with pytest.raises(FusionError, match=r"A Dask worker on \S+ cannot use a file .*slide\.svs"):
        in_processes(Path.read_bytes, [unshared / "slide.svs"], "Reading")
    monkeypatch.setenv("FUSION_HOME", str(unshared))
    with pytest.raises(FusionError, match="does not share FUSION_HOME"):
        in_processes(str, [1], "Nothing")


@pytest.mark.parametrize(
    ("setting", "message"),
    [("tcp://127.0.0.1:{port}", "cannot be reached"), ("{folder}/absent.json", "nor an existing scheduler file")],
)
def test_a_cluster_that_is_not_there_is_named(home, tmp_path, monkeypatch, setting, message):
    monkeypatch.setattr(cluster, "SECONDS_TO_CONNECT", 1)
    monkeypatch.setenv("FUSION_CLUSTER", setting.format(port=free_port(), folder=tmp_path))
    with pytest.raises(FusionError, match=message):
        in_processes(str, [1], "Nothing")
