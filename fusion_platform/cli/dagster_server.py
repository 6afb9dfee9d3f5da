"""Dagster's web server and daemon, as `fusion ui` starts them."""

from fusion_platform import definitions  # loaded here too, so that a bad setting is named and not left in a log
from fusion_platform.core.supervisor import Server
from fusion_platform.defs.instance import open_instance
from fusion_platform.defs.launch import add_partitions
from fusion_platform.study.loading import recorded_keys


def dagster_server(host: str, port: int) -> Server:
    with open_instance() as instance:
        add_partitions(instance, recorded_keys())
    code = ["--module-name", definitions.__name__]
    # A poll of the GDC can outlast Dagster's usual minute.
    patience = {"DAGSTER_SCHEDULE_GRPC_TIMEOUT_SECONDS": "900"}
    return Server(
        "Dagster", ["-m", "dagster", "dev", *code, "--host", host, "--port", str(port)], (host, port), patience
    )
