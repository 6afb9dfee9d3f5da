"""Finds which sample and patient each row of a clinical table is about."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from fusion_platform.errors import FusionError, some_of
from fusion_platform.sources.barcodes import canonical_id, id_key, parse_barcode, patient_in
from fusion_platform.sources.cells import without_missing
from fusion_platform.sources.headings import ID_COLUMNS, PATIENT_COLUMNS, SAMPLE_COLUMNS
from fusion_platform.sources.tables import find_column, find_columns, require_column, text_column

_UUID = r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"


def id_columns(
    table: pl.DataFrame, source: Path | str, sample_column: str | None, patient_column: str | None
) -> tuple[str | None, str | None]:
    """The columns of samples and of patients: those that the user named, or else the usual ones."""
    samples = require_column(table, sample_column, source) if sample_column else _usual(table, SAMPLE_COLUMNS)
    patients = require_column(table, patient_column, source) if patient_column else _usual(table, PATIENT_COLUMNS)
    if not (samples or patients):
        return _by_content(table, source), None
    return None if patient_column and samples == patients else samples, patients


def row_ids(table: pl.DataFrame, source: Path | str, *columns: str | None) -> pl.DataFrame:
    """From the two `id_columns`. Every id keeps its first spelling, so that `p1` and `P1` are one patient."""
    spellings: dict[str, str] = {}

    def spelled(text: str | None) -> str | None:
        return spellings.setdefault(id_key(text), canonical_id(text)) if text else None

    samples, patients = (text_column(table, name, source) if name else [None] * len(table) for name in columns)
    ids = []
    for sample, patient in zip(samples, patients, strict=True):
        given = sample or patient or ""
        known = patient_in(given)
        names_sample = id_key(given) != known if known else bool(sample)
        owner = known if parse_barcode(given) else patient_in(patient or given) or patient or given
        ids.append((spelled(given) if names_sample else None, spelled(owner)))
    return pl.DataFrame(ids, schema=dict.fromkeys(ID_COLUMNS, pl.String), orient="row")


def _usual(table: pl.DataFrame, names: Sequence[str]) -> str | None:
    """The first that is mostly filled, but one of UUIDs only as a last resort: files are named by barcode."""

    def rank(column: str) -> tuple[bool, bool]:
        cells = without_missing(table[column].to_frame()).to_series()
        return cells.str.contains(_UUID).any(), cells.count() <= len(cells) / 2

    return min(find_columns(table, names), key=rank, default=None)


def _by_content(table: pl.DataFrame, source: Path | str) -> str:
    for column in table.columns:
        cells = table[column].drop_nulls().head(20)
        if len(cells) and all(map(patient_in, cells)):
            return column
    if named_id := find_column(table, "id"):
        return named_id
    raise FusionError(
        f"{source} has no `sample_id` or `patient_id` column. It has {some_of(table.columns, 12)}. "
        "Rename one, or name it with `sample_column` or `patient_column`."
    )
