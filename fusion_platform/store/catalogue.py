"""The DuckDB catalogue. It holds only views and is replaced whole, so that readers never block a run."""

import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import duckdb

from fusion_platform.core import checksums
from fusion_platform.core.files import atomic, read_json, write_json
from fusion_platform.store.objects import Store

# A wheel carries the views inside this package; a checkout keeps them at its top.
_PACKAGED_VIEWS = Path(__file__).with_name("sql")
VIEWS = _PACKAGED_VIEWS if _PACKAGED_VIEWS.is_dir() else Path(__file__).parents[2] / "sql"
_CATALOGUE = "catalogue.duckdb"
_OFFLINE: dict[str, str | bool | int | float | list[str]] = {"autoinstall_known_extensions": False}


def connect(store: Store, query: str = "") -> duckdb.DuckDBPyConnection:
    """A read-only connection. Warns if `query` names a view whose files are partly damaged or missing."""
    connection = duckdb.connect(refresh(store), read_only=True, config=_OFFLINE)
    _warn_of_lost_files(store, _tables_in(store, query))
    return connection


def connect_for(store: Store, query: str) -> duckdb.DuckDBPyConnection:
    """As `connect`, for this query alone. DuckDB takes longer to start than to answer, so SELECTs share one."""
    catalogue = store.sound(_CATALOGUE) or _current(store)
    connection = _kept_open(store, *checksums.stamp(catalogue)).cursor()
    if [statement.type for statement in connection.extract_statements(query)] != [duckdb.StatementType.SELECT]:
        return connect(store, query)  # what SET or ATTACH does must not reach later queries
    named = _tables_in(store, query)
    if re.search(r"\bquery(_table)?\b", query, re.IGNORECASE):  # these functions read a view that is not named
        _check_files(store, _all_tables(store))
    _check_files(store, [*named, "versions"])
    _warn_of_lost_files(store, named)
    return connection


def refresh(store: Store) -> Path:
    """The catalogue's path, once it is up to date and every table's files have been checked."""
    _check_files(store, _all_tables(store))
    return _current(store)


@lru_cache(maxsize=1)
def _kept_open(store: Store, *stamp: int) -> duckdb.DuckDBPyConnection:
    """A private copy of the catalogue. The file itself would stay locked, and be refused to this process's own code.

    It holds no rows: each query looks up the views' files afresh.
    """
    catalogue = _current(store)
    config = dict(_OFFLINE, temp_directory=f"{catalogue}.tmp", enable_external_file_cache=False)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        return duckdb.connect(shutil.copy(catalogue, folder), read_only=True, config=config)


os.register_at_fork(before=_kept_open.cache_clear)  # a child would get the database without its threads


def _all_tables(store: Store) -> list[str]:
    return _names_in(f"{store.root}/tables")


def _tables_in(store: Store, query: str) -> set[str]:
    return set(re.findall(r"\w+", query.lower())).intersection(_all_tables(store))


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []


def _check_files(store: Store, tables: Iterable[str]) -> None:
    """One damaged file would break every query on its table, so it is restored or moved aside first."""
    for folder in ("current", "champion_predictions", *(f"tables/{table}" for table in tables)):
        for file in _names_in(f"{store.root}/{folder}"):
            if file.endswith(".parquet"):
                store.sound(f"{folder}/{file}")


def _warn_of_lost_files(store: Store, tables: Iterable[str]) -> None:
    for view in tables:
        for lost in (path for path in checksums.recorded_in(store.root / "tables" / view) if not path.exists()):
            print(
                f"Warning: {view} lacks the rows of one run, since {lost} was damaged or deleted. Restore it from a "
                "backup or, if that run is its study's latest, run the study.",
                file=sys.stderr,
            )


def _current(store: Store) -> Path:
    """The catalogue's path. It is rebuilt if it is missing, its views or tables may have changed, or it has moved."""
    views = {path.stem: path.read_text(encoding="utf-8") for path in sorted(VIEWS.rglob("*.sql"))}
    catalogue, built_from = store.root / _CATALOGUE, store.root / "catalogue.json"
    # This package's modules say which tables there are. Importing them would import Polars.
    code = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    source = [str(store.root), hashlib.sha256(code).hexdigest(), views]
    if not store.has(catalogue) or read_json(built_from) != source:
        _build(store, views, catalogue)
        write_json(built_from, source)
    return catalogue


def _build(store: Store, views: dict[str, str], catalogue: Path) -> None:
    from fusion_platform.store import champion_predictions, runs

    runs.write_empty_tables(store)
    champion_predictions.write_empty(store)
    statements = [text for text in views.values() if "{table}" not in text]  # first, since the others join on these
    for template in (text for text in views.values() if "{table}" in text):
        statements += [template.replace("{table}", table) for table in runs.all_schemas()]
    root = "".join(f"[{letter}]" if letter in "[*?" else letter for letter in store.root.as_posix()).replace("'", "''")
    with atomic(catalogue) as temporary, duckdb.connect(temporary, config=_OFFLINE) as connection:
        connection.begin()  # or it would wait for the disk after each view
        for statement in statements:
            connection.execute(statement.replace("{store}", root))
        connection.commit()
