"""Moves a registered version between homes, as one file."""

import json
import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from mlflow.artifacts import download_artifacts
from mlflow.entities import LoggedModelOutput
from mlflow.entities.model_registry import ModelVersion

from fusion_platform.core.errors import FusionError
from fusion_platform.core.files import read_json, write_json
from fusion_platform.core.foreign_parts import values_in
from fusion_platform.core.home import writable_home
from fusion_platform.evaluation.estimates import COUNTS
from fusion_platform.modalities.clinical.model import ClinicalModel
from fusion_platform.registry import tracking
from fusion_platform.registry.card import row_keepers
from fusion_platform.registry.client import connect
from fusion_platform.registry.description import description
from fusion_platform.registry.local_models import local_version
from fusion_platform.registry.manifests import check_manifests, damaged_model
from fusion_platform.registry.model_file import CARD, Contents, refusing, unpack_model_file, write_model_file
from fusion_platform.registry.packaging import signature
from fusion_platform.registry.versions import (
    FINGERPRINT,
    HIDDEN,
    IMPORTED,
    SYNTHETIC,
    Standing,
    Versions,
    deciding,
    versions_of,
    visible,
)
from fusion_platform.registry.vetting import vetted
from fusion_platform.serving.bundle import Bundle
from fusion_platform.store import registry_settings as settings
from fusion_platform.store.registry_settings import METRIC, OUTCOME

_ORIGIN_KEY = f"{HIDDEN}origin_model_key"
"""Not `MODEL_KEY`, or a run here could take an imported version for its own."""
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Shared:
    """What a user should know of a version that was exported or imported."""

    cancer_type: str
    version: int
    synthetic: bool
    blocked: str | None
    row_keepers: list[str]
    """The parts that hold training samples' values."""
    encoders: list[str]
    """The modalities that bring an encoder's weights."""
    open_categories: list[str]
    """Clinical columns of which it names every value, even one patient's own, as the first release did."""


def export_version(cancer_type: str, wanted: int | str, path: Path) -> tuple[Shared, list[str]]:
    """Write the file. Also returns the ids of the study's patients and samples that occur in it: as a rule none."""
    with versions_of(cancer_type) as versions, tempfile.TemporaryDirectory() as scratch:
        version = versions.find(wanted)
        folder, tags = _model_folder(versions, version, scratch), version.tags
        files = folder / settings.BUNDLE_FOLDER
        with refusing(f"Version {version.version} of {cancer_type} cannot be exported"):
            bundle, card = vetted(files), _read_card(folder)  # so that no file is written which import would refuse
        headline = bundle.model.outcome.headline
        contents = Contents(
            version=int(version.version),
            fingerprint=tags.get(FINGERPRINT, ""),
            model_key=tags.get(tracking.MODEL_KEY) or tags.get(_ORIGIN_KEY, ""),
            failed_checks=tags.get(settings.FAILED_CHECKS) or bundle.blocked or "",
            figures={name: float(tags[f"fusion.{name}"]) for name in headline if f"fusion.{name}" in tags},
        )
        write_model_file(path, contents, folder / CARD, files)
        shared = _shared(replace(bundle, blocked=contents.failed_checks or None), version, files)
        return shared, _ids_within(bundle, card, versions, version)


def import_version(path: Path) -> tuple[Shared, Standing, bool]:
    """Register the file's model unless it is here already. Returns it, its standing, and whether it is new."""
    with tempfile.TemporaryDirectory() as scratch:
        contents, files = unpack_model_file(path, Path(scratch)), Path(scratch, settings.BUNDLE)
        with refusing(f"{path} cannot be imported"):
            bundle, card = vetted(files), _read_card(Path(scratch))
            json.dumps([signature(bundle).to_dict(), bundle.example()])  # what MLflow will ask of it
        if contents.failed_checks and not bundle.blocked:  # MLflow's server reads the bundle alone
            bundle = replace(bundle, blocked=contents.failed_checks)
            write_json(files / "about.json", read_json(files / "about.json") | {"blocked": bundle.blocked})

        writable_home()
        with connect() as client:
            Versions(client, bundle.cancer_type).create()
        with deciding(bundle.cancer_type) as versions:
            found = _already_here(versions, contents, bundle, files, card)
            version = found or _register(versions, contents, bundle, files, card)
            tracking.finish(versions, version)
            if IMPORTED in version.tags:
                versions.admit(version, f"Imported from {path.name}, where it was version {contents.version}.")
                if bundle.blocked:
                    versions.mark_blocked(version, bundle.blocked)
            return _shared(bundle, version, files), versions.standing(int(version.version)), found is None


def _model_folder(versions: Versions, version: ModelVersion, scratch: str) -> Path:
    """MLflow's folder of the version, checked for damage."""
    if local := local_version(versions.cancer_type, version.version):
        if damaged := local.damaged_files():
            raise damaged_model(damaged)
        folder = local.folder
    else:
        source = versions.client.get_model_version_download_uri(versions.name, version.version)
        folder = Path(download_artifacts(source, dst_path=scratch))
    check_manifests(folder)
    return folder


def _read_card(folder: Path) -> str:
    """Without characters that a terminal would act on."""
    return _CONTROL_CHARACTERS.sub("", (folder / CARD).read_text(encoding="utf-8"))


def _shared(bundle: Bundle, version: ModelVersion, files: Path) -> Shared:
    encoders = sorted(weights.parent.name for weights in files.glob("files/*/*.safetensors"))
    categories = [
        name
        for part in bundle.model.modalities.values()
        if isinstance(part, ClinicalModel) and read_json(files / "about.json")["format"] == 1
        for name, levels in part.variables.items()
        if levels
    ]
    number, keepers = int(version.version), row_keepers(bundle)
    return Shared(bundle.cancer_type, number, bundle.synthetic, bundle.blocked, keepers, encoders, categories)


def _ids_within(bundle: Bundle, card: str, versions: Versions, version: ModelVersion) -> list[str]:
    """A feature, a clinical value or the study's note may name someone. Numbers and short ids would match by chance."""
    try:
        held_out = versions.contender(version).held_out
    except FusionError:  # an imported version has no patients here
        return []
    texts = [card]
    for value in values_in(bundle.model):
        if isinstance(value, str | np.ndarray) and np.asarray(value).dtype.kind == "U":
            texts += np.ravel(value).tolist()
    whole = "\n".join(texts).casefold()
    words = {*whole.splitlines(), *re.findall(r"\w+(?:[.-]\w+)*", whole)}
    ids = {*held_out["sample_id"], *held_out["patient_id"]}
    return sorted(name for name in ids if len(name) > 3 and not name.isdecimal() and name.casefold() in words)


def _already_here(
    versions: Versions, contents: Contents, bundle: Bundle, files: Path, card: str
) -> ModelVersion | None:
    """The version that an earlier import made, mended if need be, or the one that the file was exported from."""
    version = versions.tagged(IMPORTED, contents.digest)
    if version is None:
        return versions.tagged(tracking.MODEL_KEY, contents.model_key)
    return tracking.mended(
        versions, version, lambda model: tracking.log_model(versions.client, model, bundle, card, files)
    )


def _register(versions: Versions, contents: Contents, bundle: Bundle, files: Path, card: str) -> ModelVersion:
    """MLflow's model is made here, around our own entry code. Of the file's, only the bundle and the card go in."""
    client, outcome = versions.client, bundle.model.outcome
    tags = {
        IMPORTED: contents.digest,
        _ORIGIN_KEY: contents.model_key,
        FINGERPRINT: contents.fingerprint,
        SYNTHETIC: str(bundle.synthetic).lower(),
        OUTCOME: outcome.name,
        METRIC: outcome.primary,
    }
    experiment = tracking.experiment_of(client, versions.name)
    run_id = client.create_run(experiment, run_name=f"{bundle.cancer_type}, imported", tags=tags).info.run_id
    model = client.create_logged_model(experiment, bundle.cancer_type, run_id, tags)
    tracking.log_model(client, model, bundle, card, files)
    client.finalize_logged_model(model.model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(model.model_id, step=0)])
    client.set_terminated(run_id)
    for name in outcome.headline:
        if name in contents.figures:
            tags[f"fusion.{name}"] = format(contents.figures[name], ".0f" if name in COUNTS else "g")
    if bundle.blocked:
        tags[settings.FAILED_CHECKS] = bundle.blocked
    return client.create_model_version(
        versions.name,
        model.model_uri,
        run_id,
        visible(tags),
        description=description(card),
        model_id=model.model_id,
    )
