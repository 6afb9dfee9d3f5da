"""The Dask set-up of docs/operations.md on two hosts, one of which drops off the network."""

import os
import subprocess
from pathlib import Path

import psutil
import pytest

from fusion_platform_tests.support.dask_cluster import dask_cluster
from fusion_platform_tests.support.hosts import two_hosts
from fusion_platform_tests.support.running import FUSION
from fusion_platform_tests.support.small_study import SLIDES, predictions, registered
from fusion_platform_tests.support.tasks import is_gone
from fusion_platform_tests.support.web_ui import wait_for

pytest.importorskip("distributed", reason="the cluster extra is not installed")

TESTS = Path(__file__).parents[1]
WATCHING_SLIDES = os.pathsep.join([str(TESTS / "support" / "startup"), str(TESTS.parent)])


def opened(listing):
    return list(dict.fromkeys(listing.read_text().split())) if listing.exists() else []


@pytest.mark.slow
def test_a_host_that_is_cut_off_midway_costs_only_the_slide_that_it_was_on(undisturbed, home, tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP", "11s")  # the least that Dask takes; its default is 30
    on_near, on_far = tmp_path / "near.txt", tmp_path / "far.txt"
    with two_hosts() as (near, far), dask_cluster(tmp_path / "dask", near) as cluster:
        monkeypatch.setenv("FUSION_CLUSTER", cluster.address)
        with subprocess.Popen([*near.before, *FUSION, "run", undisturbed.study]) as launch:
            try:
                lost = cluster.add_worker(host=far, PYTHONPATH=WATCHING_SLIDES, SLIDES_OPENED=on_far, HANG_AT_SLIDE="4")
                wait_for(lambda: len(opened(on_far)) == 4 or launch.poll() is not None)
                cluster.add_worker(host=near, PYTHONPATH=WATCHING_SLIDES, SLIDES_OPENED=on_near)
                wait_for(lambda: opened(on_near) or launch.poll() is not None)
                family = psutil.Process(lost.pid).children(recursive=True)
                [task] = [member for member in family if "execution.worker" in " ".join(member.cmdline())]
                far.unplug()
                assert launch.wait(300) == 0
            finally:
                launch.kill()
        wait_for(lambda: is_gone(task.pid), 60)

    assert predictions() == undisturbed.predictions
    assert registered() == (1, 1)
    *finished, interrupted = opened(on_far)
    assert interrupted in opened(on_near)
    assert len(opened(on_near)) == SLIDES - len(finished)
