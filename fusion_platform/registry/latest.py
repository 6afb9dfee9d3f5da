"""Remembers the version that a study last registered, so that the next run notices its deletion. Fast to import."""

from pathlib import Path

from fusion_platform.core.files import read_json, write_json
from fusion_platform.core.home import study_folder
from fusion_platform.registry.local_models import local_version
from fusion_platform.store import registry_settings as settings


def remember_version(cancer_type: str, number: int, source: str) -> Path:
    """Write the record and return its path. It counts as an output of the run, so deleting it forces a rerun."""
    write_json(_record(cancer_type), {"version": number, "source": source})
    return _record(cancer_type)


def doubt_version(cancer_type: str) -> None:
    """Delete the record, so that the next run checks all of the version's files."""
    _record(cancer_type).unlink(missing_ok=True)


def is_still_registered(cancer_type: str, ask_server: bool) -> bool:
    """False if the remembered version is deleted or damaged. A remote registry is asked only with `ask_server`."""
    latest = read_json(_record(cancer_type))
    if latest is None:
        return True
    if settings.is_local():
        local = local_version(cancer_type, latest["version"])
        return local is not None and local.source == latest["source"] and local.is_whole()
    if not ask_server:
        return True
    from fusion_platform.registry.repair import is_on_server

    return is_on_server(cancer_type, latest["version"], latest["source"])


def _record(cancer_type: str) -> Path:
    return study_folder(cancer_type) / "registered.json"
