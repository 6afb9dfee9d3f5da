"""Dagster's web server and daemon, as `fusion ui` starts and stops them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from fusion_platform import definitions  # loaded here too, so that a bad setting is named and not left in a log
from fusion_platform.core.supervisor import Server
from fusion_platform.defs.inner_runs import cancel_servers_runs, end_servers_runs
from fusion_platform.defs.instance import name_our_launcher, open_instance
from fusion_platform.defs.launch import add_partitions
from fusion_platform.study.loading import recorded_keys
from fusion_platform.workflows import watching


@contextmanager
def dagster_server(host: str, port: int) -> Iterator[Server]:
    """The server to start. None of its processes runs before or after the block, so their runs are ended then."""
    with open_instance() as instance:
        name_our_launcher()
        add_partitions(instance, recorded_keys())

        environment = {
            watching.STARTED_AT: str(time.time()),
            # A poll of the GDC, or a look at many files on a network, can outlast Dagster's usual minute.
            "DAGSTER_SCHEDULE_GRPC_TIMEOUT_SECONDS": "900",
            "DAGSTER_SENSOR_GRPC_TIMEOUT_SECONDS": "900",
        }
        arguments = ["-m", "dagster", "dev", "--module-name", definitions.__name__, "--host", host, "--port", str(port)]
        end_servers_runs(instance)
        try:
            yield Server(
                "Dagster", arguments, (host, port), environment, before_stop=partial(cancel_servers_runs, instance)
            )
        finally:
            end_servers_runs(instance)


def demo_address(host: str, port: int) -> str:
    """The page on which one click launches the demo."""
    return f"http://{host}:{port}/locations/{definitions.__name__}/jobs/demo/playground"
