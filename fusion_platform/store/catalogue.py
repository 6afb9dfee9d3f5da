"""The DuckDB catalogue. It holds only views and is replaced whole, so that readers never block a run."""

import re
import sys
from pathlib import Path

import duckdb

from fusion_platform.core import checksums
from fusion_platform.core.files import atomic, read_json, write_json
from fusion_platform.core.keys import code_key
from fusion_platform.store.objects import Store

# A wheel carries the views inside this package; a checkout keeps them at its top.
_PACKAGED_VIEWS = Path(__file__).with_name("sql")
VIEWS = _PACKAGED_VIEWS if _PACKAGED_VIEWS.is_dir() else Path(__file__).parents[2] / "sql"
_OFFLINE: dict[str, str | bool | int | float | list[str]] = {"autoinstall_known_extensions": False}


def connect(store: Store, query: str = "") -> duckdb.DuckDBPyConnection:
    """A read-only connection. Warns if `query` names a view whose files are partly damaged or missing."""
    connection = duckdb.connect(refresh(store), read_only=True, config=_OFFLINE)
    for view in set(re.findall(r"\w+", query.lower())) & {folder.name for folder in store.root.glob("tables/*")}:
        for lost in (path for path in checksums.recorded_in(store.root / "tables" / view) if not path.exists()):
            print(
                f"Warning: {view} lacks the rows of one run, since {lost} was damaged or deleted. Restore it from a "
                "backup or, if that run is its study's latest, run the study.",
                file=sys.stderr,
            )
    return connection


def refresh(store: Store) -> Path:
    """The catalogue's path. It is rebuilt if it is missing, its views or tables may have changed, or it has moved."""
    for folder in ("tables/*", "current", "champion_predictions"):
        for table in store.root.glob(f"{folder}/*.parquet"):
            store.has(table)  # one damaged file would break every query on its table
    views = {path.stem: path.read_text(encoding="utf-8") for path in sorted(VIEWS.rglob("*.sql"))}
    catalogue, built_from = store.root / "catalogue.duckdb", store.root / "catalogue.json"
    source = [str(store.root), code_key(), views]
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
        for statement in statements:
            connection.execute(statement.replace("{store}", root))
