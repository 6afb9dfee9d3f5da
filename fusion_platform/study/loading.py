"""Reads a study file, and records it where the web UI and the daemon find it."""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from fusion_platform.core.errors import FusionError
from fusion_platform.core.files import read_json, write_json
from fusion_platform.core.home import RECORD, fusion_home, recorded_studies, study_folder
from fusion_platform.core.limits import MAX_STUDY_BYTES
from fusion_platform.store.objects import Store
from fusion_platform.study.faults import describe_fault, describe_syntax
from fusion_platform.study.fields import Origin, from_home
from fusion_platform.study.schema import Study


@dataclass(frozen=True)
class StudyFile:
    path: Path
    text: str
    variables: dict[str, str]
    study: Study
    paths_as_named: tuple[Path, ...] = ()
    """Every path in it, with its links not yet followed."""


def load_study(path: Path, variables: dict[str, str] | None = None) -> StudyFile:
    """Read and validate a study file. `variables` override the environment's in its paths."""
    path = from_home(path).resolve()
    text, document = _parse(path)
    origin = Origin(path.parent, {**os.environ, **(variables or {})})
    study = _validated(document, origin, str(path))
    return StudyFile(path, text, origin.variables_used, study, tuple(origin.paths_as_named))


def load_dictionary(document: dict[str, Any], variables: dict[str, str]) -> StudyFile:
    """Validate a dictionary of TOML's values, whose paths start from the working folder. Nothing is written."""
    study = _validated(document, Origin(Path.cwd(), {**os.environ, **variables}), "The study")
    text = tomli_w.dumps(_with_full_paths(document, study.model_dump(by_alias=True)))
    return StudyFile(file_of_dictionary(study.cancer_type), text, {}, study)


def file_of_dictionary(cancer_type: str) -> Path:
    """Where a study that came as a dictionary is kept. One that has frames is not, since they are not."""
    return fusion_home() / "python" / f"{cancer_type}.toml"


def record(study_file: StudyFile) -> None:
    """Record that the study's key (its `cancer_type`) belongs to this file."""
    check_claim(study_file)
    location = study_folder(study_file.study.cancer_type) / RECORD
    write_json(location, {"path": str(study_file.path), "variables": study_file.variables})


def check_claim(study_file: StudyFile) -> None:
    """Raise if another study file already uses this study's key."""
    key = study_file.study.cancer_type
    _follow_a_move()
    claim = read_json(study_folder(key) / RECORD)
    # A copied home inherits its original's claims, and those yield to the copy's own study files.
    contested = claim and claim["path"] != str(study_file.path) and not claim.get("inherited")
    if contested and _still_claims(Path(claim["path"]), key):
        name = "this study" if study_file.path == file_of_dictionary(key) else study_file.path.name
        raise FusionError(
            f"The key {key!r} belongs to {claim['path']}. Give {name} another cancer_type, or remove the other file."
        )


def load_recorded(cancer_type: str) -> StudyFile:
    """Load the study file that was recorded under this key."""
    claim = read_json(study_folder(cancer_type) / RECORD) if cancer_type in recorded_keys() else None
    if claim is None:
        raise FusionError(f"No study has the key {cancer_type!r}. Start it once with `fusion run STUDY`.")
    if claim["path"] == str(file_of_dictionary(cancer_type)) and not Path(claim["path"]).exists():
        raise FusionError(f"{cancer_type} was run on frames, which are not kept. Run it again from Python.")
    study_file = load_study(Path(claim["path"]), claim["variables"])
    if study_file.study.cancer_type != cancer_type:
        raise FusionError(f"{study_file.path} now has the key {study_file.study.cancer_type!r}, not {cancer_type!r}.")
    return study_file


def file_of(cancer_type: str) -> Path | None:
    """The recorded study file, unless it is gone or has another key now."""
    claim = read_json(study_folder(cancer_type) / RECORD)
    return Path(claim["path"]) if claim and _still_claims(Path(claim["path"]), cancer_type) else None


def recorded_keys() -> list[str]:
    _follow_a_move()
    return recorded_studies()


def _validated(document: dict[str, Any], origin: Origin, name: str) -> Study:
    try:
        return Study.model_validate(document, context=origin)
    except ValidationError as error:
        raise FusionError(f"{name}:\n" + "\n".join(describe_fault(fault) for fault in error.errors())) from None


def _with_full_paths(given: Any, validated: Any) -> Any:
    """The values as they were given, but each path as it was resolved."""
    if isinstance(given, dict) and isinstance(validated, dict):
        return {key: _with_full_paths(value, validated.get(key)) for key, value in given.items()}
    path = validated.get("path") if isinstance(validated, dict) else validated  # a path may stand for its table
    return str(path) if isinstance(path, Path) else given


def _follow_a_move() -> None:
    """If FUSION_HOME was moved, update the paths recorded in it. Opening the store does that."""
    if (fusion_home() / "store").is_dir():
        Store.open()


def _parse(path: Path) -> tuple[str, dict[str, Any]]:
    try:
        if path.stat().st_size > MAX_STUDY_BYTES:
            raise FusionError(f"{path} is over {MAX_STUDY_BYTES:,} bytes, so it is no study file. Name the .toml file.")
        text = path.read_text(encoding="utf-8-sig")
        return text, tomllib.loads(text)
    except OSError as error:
        raise FusionError(f"Cannot read the study file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise FusionError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise FusionError(f"{path} is not valid TOML: {describe_syntax(error, text)}") from None
    except RecursionError:
        raise FusionError(f"{path} nests its values too deeply to be a study file.") from None


def _still_claims(path: Path, key: str) -> bool:
    if not path.exists():
        return False
    try:
        return bool(_parse(path)[1].get("cancer_type") == key)
    except FusionError:
        return True  # someone may be in the middle of editing it
