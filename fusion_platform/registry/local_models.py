"""Finds a version's files in the local registry without MLflow, whose import doubles a prediction's time."""

import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from fusion_platform.registry import settings

_LOCATION = """
SELECT storage_location FROM model_versions
WHERE name = :name AND current_stage <> 'Deleted_Internal' AND version IN (
    SELECT :number UNION SELECT version FROM registered_model_aliases WHERE name = :name AND alias = :alias
)
"""


def bundle_folder(cancer_type: str, version: int | str) -> Path | None:
    """None if anything is unusual, MLflow's tables included. Its client then finds the version or the fault."""
    if not settings.is_local():
        return None
    number = str(version) if str(version).isdecimal() else None
    wanted = {"name": settings.model_name(cancer_type), "number": number, "alias": None if number else str(version)}
    database = (settings.local_folder() / "mlflow.db").absolute()
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
            [(location,)] = connection.execute(_LOCATION, wanted).fetchall()
    except (sqlite3.Error, ValueError):
        return None
    address = urlparse(location or "")
    folder = Path(url2pathname(address.path), settings.BUNDLE_FOLDER)
    return folder if address.scheme == "file" and folder.is_dir() else None
