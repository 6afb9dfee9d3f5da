"""A champion's predictions for patients whom it never saw. They belong to no run, and outlive them all."""

from pathlib import Path

import polars as pl

from fusion_platform.core.files import atomic
from fusion_platform.store.objects import Store

SCHEMA: dict[str, pl.DataType] = {
    "cancer_type": pl.String(),
    "model_version": pl.Int64(),
    "scored_at": pl.Datetime("us", "UTC"),
    "sample_id": pl.String(),
    "patient_id": pl.String(),
    "label": pl.String(),
    "modalities": pl.String(),
    "predicted": pl.String(),
    "class": pl.String(),
    "probability": pl.Float64(),
    "in_set": pl.Boolean(),
}
UNLABELLED = "unlabelled"


def write(store: Store, cancer_type: str, part: str, rows: pl.DataFrame) -> Path:
    """Replace a part: the `UNLABELLED` one, or a champion's prospective test under its run's key."""
    path = _path(store, cancer_type, part)
    with atomic(path) as temporary:
        rows.write_parquet(temporary)
    return path


def discard_unlabelled(store: Store, cancer_type: str) -> bool:
    """For when the champion changes. The file is an output of the study's last stage, which then runs again.

    Returns whether there were any predictions.
    """
    path = _path(store, cancer_type, UNLABELLED)
    had_rows = store.has(path) and not pl.read_parquet(path, n_rows=1, glob=False).is_empty()
    path.unlink(missing_ok=True)
    return had_rows


def read(store: Store, cancer_type: str) -> pl.DataFrame:
    paths = [path for path in sorted(_folder(store).glob(f"{cancer_type}.*.parquet")) if store.has(path)]
    return pl.concat([pl.DataFrame(schema=SCHEMA), *(pl.read_parquet(path, glob=False) for path in paths)])


def write_empty(store: Store) -> None:
    """DuckDB refuses a view over a pattern that matches no file."""
    write(store, "_empty", "_", pl.DataFrame(schema=SCHEMA))


def _path(store: Store, cancer_type: str, part: str) -> Path:
    return _folder(store) / f"{cancer_type}.{part}.parquet"


def _folder(store: Store) -> Path:
    return store.root / "champion_predictions"
