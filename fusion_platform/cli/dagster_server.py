"""Dagster's web server and daemon, as `fusion ui` starts and stops them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from fusion_platform import definitions  # loaded here too, so that a bad setting is named and not left in a log
from fusion_platform.core.supervisor import Server
from fusion_platform.defs.inner_runs import PARENT_TAG
from fusion_platform.defs.instance import name_our_launcher, open_instance
from fusion_platform.defs.launch import add_partitions
from fusion_platform.defs.stopping import LIVE, STOPPED, UNFINISHED, end_dead_run
from fusion_platform.study.loading import recorded_keys
from fusion_platform.workflows import watching


@contextmanager
def dagster_server(host: str, port: int) -> Iterator[Server]:
    """The server to start. None of its processes runs before or after the block, so their runs are ended then."""
    with open_instance() as instance:
        name_our_launcher()
        add_partitions(instance, recorded_keys())

        def cancel_runs() -> None:
            for run in _servers_runs(instance, LIVE):
                instance.report_run_canceling(run, STOPPED)

        def end_runs() -> None:
            for run in _servers_runs(instance, UNFINISHED):
                end_dead_run(instance, run.run_id)

        environment = {
            watching.STARTED_AT: str(time.time()),
            # A poll of the GDC, or a look at many files on a network, can outlast Dagster's usual minute.
            "DAGSTER_SCHEDULE_GRPC_TIMEOUT_SECONDS": "900",
            "DAGSTER_SENSOR_GRPC_TIMEOUT_SECONDS": "900",
        }
        arguments = ["-m", "dagster", "dev", "--module-name", definitions.__name__, "--host", host, "--port", str(port)]
        end_runs()
        try:
            yield Server("Dagster", arguments, (host, port), environment, before_stop=cancel_runs)
        finally:
            end_runs()


def demo_address(host: str, port: int) -> str:
    """The page on which one click launches the demo."""
    return f"http://{host}:{port}/locations/{definitions.__name__}/jobs/demo/playground"


def _servers_runs(instance: dg.DagsterInstance, statuses: list[dg.DagsterRunStatus]) -> list[dg.DagsterRun]:
    """Those that the server has launched, and their stages. The runs of `fusion run` are not among them."""
    runs = instance.get_runs(dg.RunsFilter(statuses=statuses))
    return [run for run in runs if run.remote_job_origin or PARENT_TAG in run.tags]
