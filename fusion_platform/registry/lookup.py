"""Loads a registered model. MLflow is imported only when it is needed."""

import shutil
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fusion_platform.fusion.model import FusedModel
from fusion_platform.registry import settings
from fusion_platform.registry.local_models import bundle_folder
from fusion_platform.serving.bundle import Bundle
from fusion_platform.serving.predictor import Predictor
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
    """Those that it was trained on."""


def load_model(cancer_type: str, version: int | str = settings.CHAMPION) -> Predictor:
    """The registered model of a cancer type, by alias or version number. No code in the registry is run."""
    if local := bundle_folder(cancer_type, version):
        return Predictor(_load_copy(lambda folder: shutil.copytree(local, f"{folder}/{settings.BUNDLE}")))
    from fusion_platform.registry.versions import versions_of

    with versions_of(cancer_type) as versions:
        return Predictor(_download(versions, int(versions.find(version).version)))


def load_champion(cancer_type: str) -> Champion | None:
    from fusion_platform.registry.client import connect
    from fusion_platform.registry.versions import RUN_KEY, Versions

    with connect() as client:
        versions = Versions(client, cancer_type)
        number = versions.aliases().get(settings.CHAMPION) if versions.exists() else None
        if number is None:
            return None
        version = versions.find(number)
        run_key = version.tags[RUN_KEY]
        trained = read_run_table(Store.open(), "training_patients", cancer_type, run_key)
        # A champion from another machine has no table here. Its whole cohort then counts as seen.
        patients = versions.contender(version).held_out if trained is None else trained.collect()
        return Champion(number, run_key, _download(versions, number).model, frozenset(patients["patient_id"]))


def _download(versions: "Versions", number: int) -> Bundle:
    from mlflow.artifacts import download_artifacts

    source = versions.client.get_model_version_download_uri(versions.name, str(number))
    return _load_copy(lambda folder: download_artifacts(f"{source}/{settings.BUNDLE_FOLDER}", dst_path=folder))


def _load_copy(copy_into: Callable[[str], str]) -> Bundle:
    folder = tempfile.mkdtemp(prefix="fusion-model-")
    try:
        bundle = Bundle.load(Path(copy_into(folder)))
    except BaseException:
        shutil.rmtree(folder)
        raise
    # An encoder is read from here when its first slide comes.
    weakref.finalize(bundle.model, shutil.rmtree, folder, ignore_errors=True)
    return bundle
