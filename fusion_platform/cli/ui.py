import os
from itertools import combinations
from typing import Annotated

import typer

from fusion_platform.core import viewer_address as viewer
from fusion_platform.core.errors import FusionError


def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="Dagster's port.")] = 3000,
    mlflow_port: Annotated[
        int, typer.Option(min=1, max=65535, envvar="FUSION_MLFLOW_PORT", help="MLflow's port.")
    ] = 5000,
    view_port: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=65535,
            envvar=viewer.PORT_VARIABLE,
            help=f"The viewer's port, always on loopback. Default: {viewer.DEFAULT_PORT}, or any if that is taken.",
        ),
    ] = None,
    host: Annotated[str, typer.Option(help="Neither UI has a login: think before leaving loopback.")] = "127.0.0.1",
    refresh: Annotated[bool, typer.Option(help="Run studies by themselves when their data changes.")] = True,
) -> None:
    """Start Dagster's web UI and daemon, MLflow's UI and the viewer. Ctrl-C stops them."""
    from fusion_platform.cli.relative_paths import make_absolute
    from fusion_platform.core.supervisor import Server, require_free, sole_supervisor, supervise

    make_absolute()
    view_port = view_port or viewer.free_port(taken=(port, mlflow_port))
    ports = {"--port": port, "--mlflow-port": mlflow_port, "--view-port": view_port}
    for one, other in combinations(ports, 2):
        if ports[one] == ports[other]:
            raise FusionError(f"{one} and {other} are both {ports[one]}. Give each its own.")
    os.environ[viewer.PORT_VARIABLE] = str(view_port)
    os.environ["FUSION_MLFLOW_PORT"] = str(mlflow_port)
    os.environ["FUSION_REFRESH"] = "on" if refresh else "off"
    with sole_supervisor():
        require_free(host, port, "--port")
        require_free(viewer.HOST, view_port, "--view-port")

        from fusion_platform.cli.dagster_server import dagster_server, demo_address
        from fusion_platform.registry.server import mlflow_servers
        from fusion_platform.study.loading import recorded_keys
        from fusion_platform.workflows.watching import studies_folder

        studies_folder().mkdir(parents=True, exist_ok=True)
        mlflow = mlflow_servers(host, mlflow_port)
        with dagster_server(host, port) as dagster:
            print(f"Study files in {studies_folder()} run by themselves." if refresh else "Refresh is off.")
            if not recorded_keys():
                print(f"To try the demo, click Launch Run at {demo_address(host, port)}")
            print("Starting the servers. Ctrl-C stops them.", flush=True)
            supervise([*mlflow, dagster, Server("Viewer", ["-m", "fusion_platform", "view"], (viewer.HOST, view_port))])
