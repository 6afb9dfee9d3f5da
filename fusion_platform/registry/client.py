"""Connects to MLflow, and turns its failures into a message."""

import logging
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import mlflow
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import DBAPIError

from fusion_platform.core.errors import FusionError, SourceDown, causes
from fusion_platform.registry.local_database import check_their_database, prepare_local_database
from fusion_platform.store import registry_settings as settings

# MLflow reads these only from the environment. A value that the user has set is kept.
_SETTINGS = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_UV_AUTO_DETECT": "false",  # it would copy the working directory's project files into the model
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
}
# By default MLflow keeps trying a dead server for four minutes.
_FIRST_CONTACT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "15"}
_DATABASES = ("postgresql", "mysql", "mssql", "sqlite")
_one_at_a_time = threading.RLock()


class RegistryDown(FusionError, SourceDown):
    """MLflow is at fault and not the study, so an automatic refresh tries again."""


@contextmanager
def connect() -> Iterator[mlflow.MlflowClient]:
    """Yield a client for a reachable MLflow. The caller's own MLflow settings are restored afterwards."""
    with _one_at_a_time, _without_chatter(), _defaults({"MLFLOW_TRACKING_URI": settings.tracking_uri()}):
        prepare_local_database()
        # MLflow caches a run's artifact location by run id, which is the same in a copy of the registry.
        getattr(mlflow.tracking._tracking_service.utils, "_artifact_repos_cache", {}).clear()
        try:
            if not settings.is_local() and settings.tracking_uri().startswith(_DATABASES):
                check_their_database()  # this also fails at once where MLflow would retry for two minutes
            with _defaults(_FIRST_CONTACT):
                client = mlflow.MlflowClient(settings.tracking_uri())
                client.search_registered_models(max_results=1)
        except (MlflowException, DBAPIError, ModuleNotFoundError) as error:
            raise RegistryDown(
                f"MLflow at {settings.shown_uri()} cannot be reached ({_cause(error)}). Start it, or correct "
                "MLFLOW_TRACKING_URI, and try again. Finished work is kept."
            ) from None
        try:
            with _defaults(_SETTINGS):
                yield client
        except (MlflowException, DBAPIError) as error:
            raise RegistryDown(f"MLflow at {settings.shown_uri()} failed ({_cause(error)}). Try again.") from error


@contextmanager
def _defaults(values: Mapping[str, str]) -> Iterator[None]:
    added = {name: value for name, value in values.items() if not os.environ.get(name)}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


@contextmanager
def _without_chatter() -> Iterator[None]:
    logger = logging.getLogger("mlflow")
    level = logger.level
    logger.setLevel(logging.WARNING if level == logging.INFO else level)
    try:
        yield
    finally:
        logger.setLevel(level)


def _cause(error: BaseException) -> str:
    """The innermost error's text, without the tracking URI's password."""
    error = causes(error)[-1]
    text = " ".join(str(error).replace(settings.tracking_uri().rstrip("/"), settings.shown_uri()).split())
    return text[:200] or type(error).__name__
