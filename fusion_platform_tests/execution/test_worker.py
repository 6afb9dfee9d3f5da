"""The child process that runs a task."""

import multiprocessing
import os
import subprocess
import sys
from functools import partial

import psutil
import pytest

from fusion_platform.execution import Lost, guarded_here, process
from fusion_platform_tests.support.tasks import is_gone, segfault
from fusion_platform_tests.support.web_ui import wait_for


def test_a_script_without_a_main_guard_runs_once_and_leaves_no_process(tmp_path):
    (tmp_path / "beside.py").write_text("def double(number): return 2 * number")
    (tmp_path / "script.py").write_text(
        "import os, beside\n"
        "from fusion_platform.execution import guarded_here\n"
        "number = 21\n"
        "print(guarded_here(lambda: print('child') or beside.double(number)), guarded_here(os.getpid))"
    )
    printed, result, pid = subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True).split()
    assert (printed, result) == ("child", "42")
    assert is_gone(int(pid))


def test_a_process_is_reused_and_its_end_while_idle_costs_no_task(monkeypatch):
    first = guarded_here(os.getpid)
    assert guarded_here(os.getpid) == first != os.getpid()
    process.stop_idle_workers()
    monkeypatch.setattr(process, "IDLE_SECONDS", 1)
    timed_out = guarded_here(os.getpid)
    wait_for(lambda: is_gone(timed_out), 10)
    monkeypatch.undo()
    psutil.Process(guarded_here(os.getpid)).kill()
    assert guarded_here(lambda: "done") == "done"


def test_large_values_go_both_ways():
    data = os.urandom(20_000_000)
    assert guarded_here(lambda: data[::-1]) == data[::-1]


def test_an_exit_status_is_named():
    assert guarded_here(partial(os._exit, 3)) == Lost("crashed (exit status 3)")


@pytest.mark.parametrize("kind", [EOFError, BrokenPipeError, SystemExit])
def test_a_task_s_error_is_not_taken_for_a_crash_and_keeps_its_traceback(kind):
    def fails():
        raise kind("its own")

    with pytest.raises(kind, match="its own") as raised:
        guarded_here(fails)
    assert "in fails" in str(raised.value.__cause__)


def test_an_error_that_cannot_be_unpickled_is_still_reported():
    class Awkward(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} and {second}")

    def fails():
        raise Awkward(1, 2)

    with pytest.raises(RuntimeError, match="1 and 2"):
        guarded_here(fails)


def test_a_forked_daemon_process_is_guarded_by_a_worker_of_its_own():
    ours, context = guarded_here(os.getpid), multiprocessing.get_context("fork")
    reader, writer = context.Pipe()
    child = context.Process(target=lambda: writer.send([guarded_here(os.getpid), guarded_here(segfault)]), daemon=True)
    child.start()
    assert reader.poll(60)
    theirs, crashed = reader.recv()
    child.join()
    assert crashed == Lost("crashed (SIGSEGV)")
    assert guarded_here(os.getpid) == ours != theirs
