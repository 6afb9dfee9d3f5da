"""MLflow's UI, as `fusion ui` starts it."""

from fusion_platform.core.supervisor import Server, require_free
from fusion_platform.registry.client import connect
from fusion_platform.store import registry_settings as settings

MODELS_PAGE = "/#/models"
"""MLflow's first page is for language models, and shows none of ours."""


def mlflow_servers(host: str, port: int) -> list[Server]:
    """The MLflow server to start, or an empty list if MLFLOW_TRACKING_URI names one already."""
    if settings.tracking_uri().startswith("http"):
        return []
    require_free(host, port, "--mlflow-port")
    # Connect first: the server would race a run to create our database, and migrate any database without a backup.
    with connect():
        pass
    arguments = ["-m", "mlflow", "server", "--host", host, "--port", str(port), "--workers", "1"]
    environment = {
        # Not an argument, since it may hold a database password.
        "MLFLOW_BACKEND_STORE_URI": settings.tracking_uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    return [Server("MLflow", arguments, (host, port), environment, MODELS_PAGE)]
