"""Whether our own MLflow database has the schema of the MLflow that is installed. Fast to import."""

import sqlite3
from contextlib import closing
from importlib import metadata
from pathlib import Path

from fusion_platform.core.files import read_json, write_json


def is_known_to_fit(database: Path) -> bool:
    """Whether this MLflow has checked this schema before, which saves loading its migrations on each connection."""
    return exists(database) and read_json(database.with_name("schema.json")) == _pairing(database)


def note_that_it_fits(database: Path) -> None:
    write_json(database.with_name("schema.json"), _pairing(database))


def exists(database: Path) -> bool:
    return database.exists() and database.stat().st_size > 0


def revision_of(database: Path) -> str:
    with closing(sqlite3.connect(database, timeout=30)) as connection:
        return str(connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0])


def _pairing(database: Path) -> list[str]:
    return [metadata.version("mlflow"), revision_of(database)]
