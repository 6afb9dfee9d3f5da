"""Updates the paths recorded in a moved or copied FUSION_HOME, so that it never uses the old location."""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from fusion_platform.core import checksums
from fusion_platform.core.files import atomic, read_json, write_json
from fusion_platform.core.home import fusion_home
from fusion_platform.store import registry_settings as settings
from fusion_platform.store.registry_paths import follow_home


def settle_in() -> None:
    """Update the recorded paths if the home has moved. The new location is saved last, so an interruption is safe."""
    home = fusion_home()
    note = home / "store" / "location.json"
    if read_json(note) == str(home) or not os.access(note.parent, os.W_OK):
        return
    with FileLock(home / "store" / "aliases.lock"):  # no run publishes meanwhile
        if (noted := read_json(note)) == str(home):
            return
        rows = [*home.glob("store/current/[!_]*.parquet"), *home.glob("store/tables/versions/[!_]*.parquet")]
        # A home without location.json shows where it was by the report path in each run's row.
        earlier = {Path(noted)} if noted else set(filter(None, map(_home_of, rows)))
        for old in earlier - {home}:
            _move_studies(old, home)
        for path in rows:
            _move_row(path, home)
        with suppress(sqlite3.Error):  # there may be no database, and a faulty one is reported on connecting
            follow_home()
        write_json(note, str(home))


def _home_of(row: Path) -> Path | None:
    import polars as pl

    with suppress(pl.exceptions.PolarsError, IndexError):
        if checksums.verify(row, _is_readable):
            return Path(pl.read_parquet(row, glob=False)["report"][0] or "").parents[3]
    return None


def _is_readable(row: Path) -> bool:
    return row.read_bytes().endswith(b"PAR1")


def _move_row(path: Path, home: Path) -> None:
    import polars as pl

    if (old := _home_of(path)) in (None, home):
        return
    row = pl.read_parquet(path, glob=False).with_columns(
        report=pl.lit(str(home)) + pl.col("report").str.strip_prefix(str(old)),
        registry=pl.col("registry").replace(f"sqlite:///{old}/mlflow/mlflow.db", settings.local_uri()),
    )
    with atomic(path) as temporary:
        row.write_parquet(temporary)


def _move_studies(old: Path, home: Path) -> None:
    """Update the paths of study files and data folders that moved with the home, inside it or beside it."""

    def followed(value: str, within: Path) -> str:
        if not Path(value).is_relative_to(within):
            return value
        moved = Path(os.path.normpath(home / os.path.relpath(value, old)))
        return str(moved) if moved.exists() else value

    for record in home.glob("studies/*/study.json"):
        if claim := read_json(record):
            path = followed(claim["path"], old.parent)
            stayed = path == claim["path"]
            variables = {
                name: followed(value, old if stayed else old.parent) for name, value in claim["variables"].items()
            }
            write_json(record, {"path": path, "variables": variables, "inherited": stayed})
