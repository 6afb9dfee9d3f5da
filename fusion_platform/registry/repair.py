"""Finds out what is left of a registered version after deletions in MLflow, or damage to its files."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from mlflow.entities import LifecycleStage, LoggedModel, Run, ViewType
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from fusion_platform.registry.client import RegistryDown, connect
from fusion_platform.registry.local_models import ESSENTIAL_FILES, local_version
from fusion_platform.registry.manifests import DamagedModel, check_manifests
from fusion_platform.registry.versions import IMPORTED, Versions
from fusion_platform.store import registry_settings as settings

Found = TypeVar("Found")


def is_on_server(cancer_type: str, number: int, source: str) -> bool:
    """Whether a version is still there, with its run and its files. A server that is down is taken to have it."""
    try:
        with connect() as client:
            versions = Versions(client, cancer_type)
            version = next((each for each in versions.all() if int(each.version) == number), None)
            if version is None or version.source != source or not (run := _run(versions, version)):
                return False
            return _is_active(run) and _model(versions, version) is not None and _has_files(versions, version)
    except RegistryDown:
        return True


def restore_run(versions: Versions, version: ModelVersion) -> bool:
    """Undo the deletion of a version's run or experiment. False if they, or its logged model, are gone for good."""
    client, run = versions.client, _run(versions, version)
    if run is None:
        return False
    experiment, run_id = run.info.experiment_id, run.info.run_id
    if client.get_experiment(experiment).lifecycle_stage == LifecycleStage.DELETED:
        client.restore_experiment(experiment)
    if not _is_active(run):
        folds = client.search_runs([experiment], f"tags.`mlflow.parentRunId` = '{run_id}'", ViewType.DELETED_ONLY)
        for each in (*folds, run):
            client.restore_run(each.info.run_id)
    return _model(versions, version) is not None


def has_sound_files(versions: Versions, version: ModelVersion) -> bool:
    """Whether all of a version's files are there and match their checksums. A remote model is downloaded for this."""
    from mlflow.artifacts import download_artifacts

    local = local_version(versions.cancer_type, version.version)
    if (local and not local.is_whole(IMPORTED in version.tags)) or not _has_files(versions, version):
        return False
    source = versions.client.get_model_version_download_uri(versions.name, version.version)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            folder = local.folder if local else Path(download_artifacts(source, dst_path=scratch))
            for part in (folder, folder / settings.BUNDLE_FOLDER):
                check_manifests(part)
        except DamagedModel:
            return False
    return True


def model_id(version: ModelVersion) -> str:
    return str(version.source).removeprefix("models:/")


def _run(versions: Versions, version: ModelVersion) -> Run | None:
    return _unless_gone(versions.client.get_run, str(version.run_id))


def _model(versions: Versions, version: ModelVersion) -> LoggedModel | None:
    return _unless_gone(versions.client.get_logged_model, model_id(version))


def _unless_gone(get: Callable[[str], Found], identifier: str) -> Found | None:
    try:
        return get(identifier)
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise


def _is_active(run: Run) -> bool:
    return bool(run.info.lifecycle_stage == LifecycleStage.ACTIVE)


def _has_files(versions: Versions, version: ModelVersion) -> bool:
    client = versions.client
    files = client.list_logged_model_artifacts(model_id(version), settings.BUNDLE_FOLDER)
    files += client.list_artifacts(str(version.run_id))
    needed = ESSENTIAL_FILES if IMPORTED in version.tags else (*ESSENTIAL_FILES, settings.HELD_OUT)
    return set(needed) <= {Path(file.path).name for file in files}
