"""Loads a registered model. MLflow is imported only when it is needed."""

import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from fusion_platform.core.progress import console
from fusion_platform.registry.latest import doubt_version
from fusion_platform.registry.local_models import LocalVersion, local_version
from fusion_platform.registry.manifests import DamagedModel, check_manifests, damaged_model
from fusion_platform.serving.bundle import Bundle
from fusion_platform.serving.fused_model import FusedModel
from fusion_platform.serving.predictor import Predictor
from fusion_platform.store import registry_settings as settings
from fusion_platform.store.objects import Store
from fusion_platform.store.runs import read_run_table

if TYPE_CHECKING:
    from fusion_platform.registry.versions import Versions


@dataclass(frozen=True)
class Champion:
    version: int
    run_key: str
    model: FusedModel
    patients: frozenset[str]
    """Those that it was trained on, here or in the studies that gave it a prior."""
    is_imported: bool = False
    """Then its patients are not known, and its run is in no store here."""


def load_model(cancer_type: str, version: int | str = settings.CHAMPION) -> Predictor:
    """The registered model of a cancer type, by alias or version number. No code in the registry is run."""
    with _mended_by_next_run(cancer_type):
        if local := local_version(cancer_type, version):
            bundle, failed = _load_local(local), local.failed_checks
        else:
            from fusion_platform.registry.versions import versions_of

            with versions_of(cancer_type) as versions:
                found = versions.find(version)
                bundle, failed = _download(versions, int(found.version)), found.tags.get(settings.FAILED_CHECKS)
    # The registry also knows of a fault that was found after the version was made.
    return Predictor(replace(bundle, blocked=failed or bundle.blocked))


def load_champion(cancer_type: str) -> Champion | None:
    """None also if it is damaged, which must not stop the run that mends or replaces it."""
    from fusion_platform.registry.client import connect
    from fusion_platform.registry.versions import IMPORTED, Versions

    with connect() as client:
        versions = Versions(client, cancer_type)
        number = versions.aliases().get(settings.CHAMPION) if versions.exists() else None
        if number is None:
            return None
        version = versions.find(number)
        try:
            bundle = _download(versions, number)
        except DamagedModel:
            console.print(f"Warning: the files of version {number}, the champion, are damaged, so it scores nobody.")
            return None
        if IMPORTED in version.tags:
            return Champion(number, version.tags[IMPORTED], bundle.model, frozenset(), is_imported=True)
        run_key = version.tags[settings.RUN_KEY]
        trained = read_run_table(Store.open(), "training_patients", cancer_type, run_key)
        # A champion from another machine has no table here. Its whole cohort then counts as seen.
        patients = versions.contender(version).held_out if trained is None else trained.collect()
        return Champion(number, run_key, bundle.model, frozenset(patients["patient_id"]))


@contextmanager
def _mended_by_next_run(cancer_type: str) -> Iterator[None]:
    try:
        yield
    except DamagedModel:
        with suppress(OSError):
            doubt_version(cancer_type)
        raise


def _load_local(version: LocalVersion) -> Bundle:
    if damaged := version.damaged_files():
        raise damaged_model(damaged)
    return _load_copy(lambda folder: shutil.copytree(version.bundle, f"{folder}/{settings.BUNDLE}"))


def _download(versions: "Versions", number: int) -> Bundle:
    from mlflow.artifacts import download_artifacts, list_artifacts

    if local := local_version(versions.cancer_type, number):
        return _load_local(local)
    source = f"{versions.client.get_model_version_download_uri(versions.name, str(number))}/{settings.BUNDLE_FOLDER}"
    if not list_artifacts(source):
        raise damaged_model([settings.BUNDLE_FOLDER])
    return _load_copy(lambda folder: download_artifacts(source, dst_path=folder))


def load_checked(folder: Path) -> Bundle:
    check_manifests(folder)
    try:
        return Bundle.load(folder)
    except zipfile.BadZipFile:  # all that vouches for a model of the first release
        raise damaged_model(["parts.skops"]) from None


def _load_copy(copy_into: Callable[[str], str]) -> Bundle:
    folder = tempfile.mkdtemp(prefix="fusion-model-")
    try:
        bundle = load_checked(Path(copy_into(folder)))
    except BaseException:
        shutil.rmtree(folder)
        raise
    # An encoder is read from here when its first slide comes.
    weakref.finalize(bundle.model, shutil.rmtree, folder, ignore_errors=True)
    return bundle
