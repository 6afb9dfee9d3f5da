"""Reads the local registry without MLflow, whose import doubles a prediction's time."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from fusion_platform.core import checksums
from fusion_platform.registry.local_schema import is_known_to_fit
from fusion_platform.store import registry_settings as settings
from fusion_platform.store.registry_paths import moved_here

_VERSION = """
SELECT source, storage_location, runs.artifact_uri,
    runs.lifecycle_stage = 'active' AND models.lifecycle_stage = 'active',
    (SELECT value FROM model_version_tags WHERE name = :name AND version = model_versions.version AND key = :failed)
FROM model_versions
LEFT JOIN runs ON run_uuid = run_id
LEFT JOIN logged_models AS models ON source = 'models:/' || model_id
WHERE model_versions.name = :name AND current_stage <> 'Deleted_Internal' AND version IN (
    SELECT :number UNION SELECT version FROM registered_model_aliases WHERE name = :name AND alias = :alias
)
"""
_LISTING = """
SELECT name, version, creation_time,
    (SELECT json_group_array(alias) FROM registered_model_aliases AS a
        WHERE (a.workspace, a.name, a.version) = (v.workspace, v.name, v.version)),
    (SELECT json_group_object(key, value) FROM model_version_tags AS t
        WHERE (t.workspace, t.name, t.version) = (v.workspace, v.name, v.version))
FROM model_versions AS v
WHERE instr(name, :prefix) = 1 AND current_stage <> 'Deleted_Internal'
ORDER BY name, version
"""
ESSENTIAL_FILES = ("about.json", "parts.skops")
_LEFT_BY_LOADING = {"__pycache__", "registered_model_meta"}


@dataclass(frozen=True)
class ListedVersion:
    cancer_type: str
    number: int
    created_ms: int
    aliases: set[str]
    tags: dict[str, str]


@dataclass(frozen=True)
class LocalVersion:
    source: str
    folder: Path
    """MLflow's model folder."""
    run_folder: Path | None
    is_active: bool
    """False if its run, experiment or logged model was deleted."""
    failed_checks: str | None

    @property
    def bundle(self) -> Path:
        return self.folder / settings.BUNDLE_FOLDER

    def damaged_files(self) -> list[str]:
        """The model's files that are missing or changed, once those with a spare copy have been restored."""
        present = [path for path in self.folder.rglob("*") if path.is_file() and not _is_left_by_loading(path)]
        expected = {*present, *checksums.recorded_in(self.folder), *(self.bundle / name for name in ESSENTIAL_FILES)}
        return sorted(path.name for path in expected if not checksums.verify(path))

    def has_held_out(self) -> bool:
        return self.run_folder is not None and checksums.verify(self.run_folder / settings.HELD_OUT)

    def is_whole(self, imported: bool = False) -> bool:
        return all([not self.damaged_files(), imported or self.has_held_out(), self.is_active])

    def forget_checksums(self) -> None:
        for folder in filter(None, (self.folder, self.run_folder)):
            checksums.forget(folder)


def local_version(cancer_type: str, version: int | str) -> LocalVersion | None:
    """Look up a version by number or alias. None if anything is unusual, so that the caller asks MLflow instead."""
    if not settings.is_local():
        return None
    number = str(version) if str(version).isdecimal() else None
    wanted = {"name": settings.model_name(cancer_type), "number": number, "alias": None if number else str(version)}
    wanted["failed"] = settings.FAILED_CHECKS
    try:
        [(source, location, run_location, is_active, failed)] = _rows(_VERSION, wanted)
    except (sqlite3.Error, ValueError):
        return None
    folder = _folder(location)
    return LocalVersion(source, folder, _folder(run_location), bool(is_active), failed) if folder else None


def local_listing() -> list[ListedVersion] | None:
    """Every version, by study and number. None if anything is unusual, so that the caller asks MLflow instead."""
    try:
        # Garbage is judged by this list, so it is never taken from a schema that may mean something else.
        if not (settings.is_local() and is_known_to_fit(settings.local_database())):
            return None
        rows = _rows(_LISTING, {"prefix": settings.MODEL_PREFIX})
    except sqlite3.Error:
        return None
    return [
        ListedVersion(name.removeprefix(settings.MODEL_PREFIX), number, time, {*json.loads(aliases)}, json.loads(tags))
        for name, number, time, aliases, tags in rows
    ]


def _rows(query: str, parameters: dict[str, str | None]) -> list[Any]:
    with closing(sqlite3.connect(f"{settings.local_database().as_uri()}?mode=ro", uri=True)) as connection:
        return connection.execute(query, parameters).fetchall()


def _folder(location: str | None) -> Path | None:
    # A copy of the home that cannot be written to still has the original's locations.
    address = urlparse(moved_here(location or ""))
    return Path(url2pathname(address.path)) if address.scheme == "file" else None


def _is_left_by_loading(path: Path) -> bool:
    return not _LEFT_BY_LOADING.isdisjoint(path.parts[-2:]) or path.suffix == ".partial"
