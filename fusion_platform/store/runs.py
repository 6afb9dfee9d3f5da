"""What the store remembers of registered runs, and the pointer that makes one of them a study's current run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock

from fusion_platform.core.files import atomic, read_json
from fusion_platform.core.home import fusion_home
from fusion_platform.store import tables
from fusion_platform.store.objects import Store
from fusion_platform.store.tables import Real, Text, Whole

Time = pl.Datetime("us", "UTC")

RUN_SCHEMAS: dict[str, dict[str, pl.DataType]] = {
    "training_patients": {"patient_id": Text, "donor": Text},
    "stored_files": {"modality": Text, "role": Text, "item": Text, "path": Text},
    "images": {
        **{"modality": Text, "cohort": Text, "sample_id": Text, "item": Text, "slide_id": Text},
        **{"picture": Text, "masks": Text, "overview": Text, "tiles": Text, "source": Text, "source_size": Whole},
        **{"width": Whole, "height": Whole, "mpp": Real},
    },
    "neighbours": {
        **{"scheme": Text, "fold": Text, "modality": Text, "sample_id": Text},
        **{"rank": Whole, "neighbour": Text, "distance": Real},
    },
}
"""Published beside `tables.SCHEMAS`."""
_RUN: dict[str, pl.DataType] = {
    "cancer_type": Text,
    "run_key": Text,
    "model_version": Whole,
    "synthetic": pl.Boolean(),
    "report": Text,
    "registry": Text,
}
VERSION_SCHEMA = _RUN | {"data_fingerprint": Text, "registered_at": Time}
POINTER_SCHEMA = _RUN | {"promotion": Text, "promotion_reason": Text, "published_at": Time, "headline": Text}
POINTER_SCHEMA |= {"outcome": Text, "champion_version": Whole}


def all_schemas() -> dict[str, dict[str, pl.DataType]]:
    return tables.SCHEMAS | RUN_SCHEMAS


def pointer_path(store: Store, cancer_type: str) -> Path:
    return store.root / "current" / f"{cancer_type}.parquet"


def version_path(store: Store, cancer_type: str, run_key: str) -> Path:
    return tables.table_path(store, "versions", cancer_type, run_key)


def record_version(store: Store, run: Mapping[str, Any]) -> Path:
    """Add the run's row to the `versions` view, and return its file."""
    return _write_row(version_path(store, run["cancer_type"], run["run_key"]), run, VERSION_SCHEMA)


def publish(store: Store, run: Mapping[str, Any]) -> Path:
    """Make a run the one that the catalogue shows, all at once."""
    row = {"published_at": datetime.now(UTC), **run}
    return _write_row(pointer_path(store, run["cancer_type"]), row, POINTER_SCHEMA)


def published_keys(store: Store) -> list[str]:
    """The studies that have a finished run."""
    return sorted(path.stem for path in store.root.glob("current/[!_.]*.parquet"))


def current_run(store: Store, cancer_type: str) -> dict[str, Any] | None:
    """The study's row of the `studies` view, if it has been run."""
    path = pointer_path(store, cancer_type)
    return pl.read_parquet(path, glob=False).row(0, named=True) if store.has(path) else None


def read_run_table(store: Store, table: str, cancer_type: str, run_key: str) -> pl.LazyFrame | None:
    """One run's rows of a published table, or None if they are gone."""
    path = tables.table_path(store, table, cancer_type, run_key)
    return pl.scan_parquet(path, glob=False).drop("cancer_type", "run_key") if store.has(path) else None


def stage_outputs(store: Store, stage: str = "*") -> set[Path]:
    """The files that all studies' finished stages made or used. A stage that is running again lists none."""
    records = fusion_home().glob(f"studies/*/stage-{stage}.json")
    return {path for record in records for path in store.resolve(read_json(record, {}).get("outputs", []))}


@contextmanager
def moving_aliases(store: Store) -> Iterator[None]:
    """A lock to hold while aliases move, so that the current run's row always agrees with MLflow."""
    with FileLock(store.root / "aliases.lock"):
        yield


def write_empty_tables(store: Store) -> None:
    """Give every table a file with no rows, because DuckDB refuses a view over a pattern that matches none."""
    empty = {pointer_path(store, "_empty"): POINTER_SCHEMA, version_path(store, "_empty", "_"): VERSION_SCHEMA}
    for name, schema in all_schemas().items():
        empty[tables.table_path(store, name, "_empty", "_")] = {"cancer_type": Text, "run_key": Text, **schema}
    for path, schema in empty.items():
        with atomic(path) as temporary:
            pl.DataFrame(schema=schema).write_parquet(temporary)


def _write_row(path: Path, row: Mapping[str, Any], schema: dict[str, pl.DataType]) -> Path:
    with atomic(path) as temporary:
        pl.DataFrame([{name: row.get(name) for name in schema}], schema).write_parquet(temporary)
    return path
