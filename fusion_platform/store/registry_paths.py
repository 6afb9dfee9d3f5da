"""MLflow records where artifacts are by absolute path. Those of our own database follow the home when it moves."""

import re
import sqlite3
from contextlib import closing

from fusion_platform.store import registry_settings as settings

_IN_ANY_HOME = re.compile(r"file:///(.*/)?mlflow/artifacts(?=/|$)")
_LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)


def moved_here(location: str) -> str:
    """Translate an artifact's location in any FUSION_HOME to the present one. Other locations are returned as is."""
    match = _IN_ANY_HOME.match(location)
    return settings.local_artifacts().as_uri() + location[match.end() :] if match else location


def follow_home() -> None:
    """Point the local MLflow database's artifact locations at the present home, in one transaction."""
    here = settings.local_artifacts().as_uri()
    with closing(sqlite3.connect(f"{settings.local_database().as_uri()}?mode=rw", 30, uri=True)) as database, database:
        ours = "SELECT DISTINCT artifact_location FROM experiments WHERE name LIKE ? || '%'"
        roots = [root for (root,) in database.execute(ours, [settings.MODEL_PREFIX]).fetchall() if root != here]
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        for old in filter(_IN_ANY_HOME.fullmatch, roots):
            for table, column in (location for location in _LOCATIONS if location[0] in tables):
                database.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column} || '/', :old || '/') = 1",
                    {"here": here, "old": old},
                )
