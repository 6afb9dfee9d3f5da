import os
import sys
from functools import partial

import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform.execution import in_processes, process
from fusion_platform.execution.meanwhile import on_other_cores, start_workers
from fusion_platform_tests.support.tasks import decode, is_gone, segfault, tries
from fusion_platform_tests.support.web_ui import wait_for


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setenv("FUSION_WORKERS", "2")


def test_started_workers_take_the_first_tasks():
    process.stop_idle_workers()
    start_workers("colorsys")
    wait_for(lambda: len(process._idle[None]) == 2, 60)
    assert in_processes(lambda name: name in sys.modules, ["colorsys"] * 2, "Asking") == [True, True]


def test_a_call_runs_before_its_result_is_asked_for(tmp_path):
    with on_other_cores() as start:
        result = start(partial(decode, tmp_path / "sound"))
        assert wait_for(lambda: tries(tmp_path / "sound"), 60) != [os.getpid()]
        assert result() == "sound"


def test_with_one_core_or_a_lost_worker_it_runs_here(monkeypatch):
    with on_other_cores() as start:
        assert start(lambda: segfault() if process.is_apart() else os.getpid())() == os.getpid()
    monkeypatch.setenv("FUSION_WORKERS", "1")
    with on_other_cores() as start:
        assert start(os.getpid)() == os.getpid()


def test_an_error_comes_back_and_ends_the_other_calls(tmp_path):
    with pytest.raises(FusionError, match="refused"), on_other_cores() as start:
        refusing, _ = (start(partial(decode, tmp_path / name)) for name in ("refuses", "waits"))
        [waiting] = wait_for(lambda: tries(tmp_path / "waits"), 60)
        refusing()
    assert is_gone(waiting)
