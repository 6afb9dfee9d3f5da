import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import psutil
import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform.execution import Lost, guarded, in_processes, memory, worker_count
from fusion_platform.execution.local import gpu_seats, outsized
from fusion_platform.execution.settings import process_count
from fusion_platform_tests.support.tasks import decode, is_gone, surroundings, tries
from fusion_platform_tests.support.web_ui import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setenv("FUSION_WORKERS", "2")


@pytest.fixture
def two_cards(tmp_path, monkeypatch, home, two_cores):
    """A stand-in for the driver's tool. No task here touches a GPU."""
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 0, 24564; echo 1, 81559\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def test_a_crash_or_hang_is_retried_and_costs_only_its_own_item(tmp_path, monkeypatch, two_cores):
    monkeypatch.setenv("FUSION_STALL_SECONDS", "1")
    paths = [tmp_path / name for name in ("slow", "crashes", "hangs", "crashes once", "sound")]
    results = {path.name: result for path, result in guarded(decode, dict.fromkeys(paths, 1), "Decoding").items()}
    assert results.pop("crashes") == Lost("tried twice, its process crashed (SIGSEGV)")
    assert "hung (no progress in 1 s" in results.pop("hangs").reason
    assert results == {name: name for name in ("slow", "crashes once", "sound")}
    assert [len(tries(path)) for path in paths] == [1, 2, 2, 2, 1]


def test_one_item_on_one_core_is_guarded_too(tmp_path):
    assert worker_count() == 1
    assert isinstance(guarded(decode, {tmp_path / "crashes": 1}, "Decoding")[tmp_path / "crashes"], Lost)


def test_a_fold_that_keeps_crashing_ends_the_run(tmp_path, two_cores):
    with pytest.raises(FusionError, match=r"Training rna: tried twice, its process crashed \(SIGSEGV\)"):
        in_processes(decode, [tmp_path / "sound", tmp_path / "crashes"], "Training rna")


def test_an_error_is_not_retried_and_ends_the_other_tasks(tmp_path, two_cores):
    with pytest.raises(FusionError, match=r"^refused$"):
        in_processes(decode, [tmp_path / "waits", tmp_path / "refuses"], "Decoding")
    assert len(tries(tmp_path / "refuses")) == 1
    assert all(map(is_gone, tries(tmp_path / "waits")))


def test_threads_add_up_to_the_cores(home, two_cores):
    seen = guarded(surroundings, {"small": 1, "large": 10, "other": 1}, "Looking")
    assert {name: facts["threads"] for name, facts in seen.items()} == {"large": 2, "small": 1, "other": 1}
    assert seen["large"]["span"][1] <= min(seen["small"]["span"][0], seen["other"]["span"][0])
    assert [(facts["library threads"], facts["home"]) for facts in seen.values()] == [({1}, str(home))] * 3


@pytest.mark.parametrize(
    ("membership", "limit"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/container", "memory/memory.limit_in_bytes")],
)
def test_tasks_take_turns_where_memory_is_short(home, tmp_path, monkeypatch, membership, limit):
    (tmp_path / "cgroup").write_text(f"1:cpu:/\n{membership}\n")
    (tmp_path / limit).parent.mkdir()
    (tmp_path / limit).write_text(f"{psutil.Process().memory_info().rss + 1_400_000_000}\n")
    monkeypatch.setattr(memory, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    monkeypatch.delenv("FUSION_WORKERS")
    assert [process_count(size) for size in (0, 10**9, 10**12)] == [2, 1, 1]
    first, second = in_processes(surroundings, range(2), "Looking", memory=10**9)
    assert first["span"][1] <= second["span"][0]
    monkeypatch.setenv("FUSION_WORKERS", "3")
    assert process_count(10**12) == 3


@pytest.mark.parametrize(("sizes", "cores", "wide"), [([5], 4, 1), ([5], 1, 0), ([9, 2, 2], 2, 1), ([3, 3, 3], 2, 0)])
def test_only_a_task_that_would_outlast_the_rest_gets_every_core(sizes, cores, wide):
    assert outsized(sizes, cores) == wide


@pytest.mark.parametrize(
    ("listing", "visible", "seats"),
    [
        ("0, 40960\n1, 81559", "1,0", [("1", 0), ("0", 0), ("1", 1), ("0", 1)]),
        ("0, 81559", "MIG-a1", [("MIG-a1", 0)]),
        ("0, [N/A]", "0", [("0", 0)]),
        ("0, 81559", "", []),
    ],
)
def test_a_card_seats_as_many_tasks_as_its_memory_holds(tmp_path, monkeypatch, two_cards, listing, visible, seats):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listing}'\n")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpu_seats() == seats


def test_launches_take_turns_on_each_gpu(two_cards):
    with ThreadPoolExecutor(2) as launches:
        seen = launches.map(lambda _: in_processes(surroundings, range(4), "Looking", gpu=True), range(2))
        seen = [facts for launch in seen for facts in launch]
    assert {facts["gpus"] for facts in seen} == {"0", "1"}
    for card in "01":
        spans = sorted(facts["span"] for facts in seen if facts["gpus"] == card)
        assert all(earlier[1] <= later[0] for earlier, later in pairwise(spans))


@pytest.mark.parametrize(("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGKILL, os.kill)])
def test_an_interrupted_launch_leaves_no_process_and_no_gpu_taken(tmp_path, two_cards, number, send):
    paths = [tmp_path / f"waits {n}" for n in range(4)]
    program = (
        "import signal, sys, pathlib; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from fusion_platform_tests.support.tasks import decode; from fusion_platform.execution import in_processes\n"
        "in_processes(decode, list(map(pathlib.Path, sys.argv[1:])), 'Waiting', gpu=True)"
    )
    with subprocess.Popen([sys.executable, "-c", program, *paths], start_new_session=True) as launch:
        try:
            wait_for(lambda: tries(paths[0]) and tries(paths[1]))
            family = [launch.pid, *(child.pid for child in psutil.Process(launch.pid).children(recursive=True))]
            assert in_processes(str, [1, 2], "Work for the CPU does not wait") == ["1", "2"]
            send(launch.pid, number)
            wait_for(lambda: all(map(is_gone, family)), 30)
        finally:
            launch.kill()
    assert not paths[2].exists()
    assert in_processes(str, [1], "The cards are free", gpu=True) == ["1"]


@pytest.mark.parametrize("variable", ["FUSION_WORKERS", "FUSION_STALL_SECONDS"])
@pytest.mark.parametrize("value", ["0", "two", "1.5"])
def test_a_bad_setting_is_named(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(FusionError, match=f"{variable} must be a whole number"):
        guarded(str, {1: 1}, "Nothing")
