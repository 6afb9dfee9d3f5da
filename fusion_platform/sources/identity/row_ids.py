"""Finds which sample and patient each row of a clinical table is about."""

import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.sources.identity.barcodes import canonical_id, id_key, parse_barcode, patient_in
from fusion_platform.sources.identity.patient_cells import named_patients
from fusion_platform.sources.tabular.cells import squeezed, without_missing
from fusion_platform.sources.tabular.headings import (
    ID_COLUMNS,
    PATIENT_HEADINGS,
    PERSON_WORDS,
    SAMPLE_COLUMNS,
    USUAL_PATIENT_COLUMNS,
)
from fusion_platform.sources.tabular.tables import as_text, find_column, find_columns, require_column, text_cells

_UUID = r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
_SAMPLE_HEADING = re.compile(r"(sample|specimen)(id|no|nr|num|number|code|#)?")
_MOST_CATEGORIES = 5


class NoIdColumn(FusionError):
    """The table has no column of samples or patients."""


def id_columns(
    table: pl.DataFrame, source: Path | str, sample_column: str | None, patient_column: str | None, eager: bool = False
) -> tuple[str | None, str | None]:
    """The columns of samples and of patients: those that the user named, or else the usual ones.

    Patients under a rarer heading, such as `Donor`, count where the table has no other ids, or if `eager`.
    """
    samples = require_column(table, sample_column, source) if sample_column else _usual(table, SAMPLE_COLUMNS)
    patients = require_column(table, patient_column, source) if patient_column else _usual(table, USUAL_PATIENT_COLUMNS)
    if patients:
        return None if patient_column and not sample_column and samples == patients else samples, patients
    samples = samples or _by_content(table)
    if eager or not samples:
        patients = rarer_patient_column(table, but=samples)
    if patients and not samples:
        named = (column for column in table if _SAMPLE_HEADING.fullmatch(squeezed(column.name)))
        samples = next((column.name for column in named if column.drop_nulls().is_unique().all()), None)
    if not (samples or patients):
        raise NoIdColumn(
            f"{source} has no `sample_id` or `patient_id` column. It has {some_of(table.columns, 12)}. "
            "Rename one, or name it with `sample_column` or `patient_column`."
        )
    return samples, patients


def rarer_patient_column(table: pl.DataFrame, but: str | None = None) -> str | None:
    """The first column, other than `but`, that `holds_patients`."""
    return next((column.name for column in table if column.name != but and holds_patients(column)), None)


def holds_patients(column: pl.Series) -> bool:
    """Whether a column holds patient ids. Under a vague heading such as `Case`, the cells must look like ids."""
    heading = squeezed(column.name)
    if heading not in PATIENT_HEADINGS and heading not in PERSON_WORDS:
        return False
    values = set(filter(None, named_patients(as_text(column).to_list())))
    if heading in PATIENT_HEADINGS:
        return bool(values)
    return len(values) > _MOST_CATEGORIES or (len(values) > 2 and all(re.search(r"\d", value) for value in values))


def row_ids(table: pl.DataFrame, source: Path | str, *columns: str | None) -> pl.DataFrame:
    """Each row's `sample_id` and `patient_id`, from the two columns that `id_columns` found.

    Every id keeps its first spelling, so that `p1` and `P1` are one patient.
    """
    spellings: dict[str, str] = {}

    def spelled(text: str | None) -> str | None:
        return spellings.setdefault(id_key(text), canonical_id(text)) if text else None

    samples, cells = (text_cells(table, name, source) for name in columns)
    _refuse_swallowed_rows(table, source, columns[1])
    patients = named_patients(cells)
    told = {id_key(sample): patient for sample, patient in zip(samples, patients, strict=True) if sample and patient}
    ids = []
    for sample, stated in zip(samples, patients, strict=True):
        patient = stated or told.get(id_key(sample or ""))
        given = sample or patient or ""
        known = patient_in(given)
        names_sample = id_key(given) != known if known else bool(sample)
        owner = known if parse_barcode(given) else patient_in(patient or given) or patient or given
        ids.append((spelled(given) if names_sample else None, spelled(owner)))
    return pl.DataFrame(ids, schema=dict.fromkeys(ID_COLUMNS, pl.String), orient="row")


def _refuse_swallowed_rows(table: pl.DataFrame, source: Path | str, patients: str | None) -> None:
    """Raise if two `"` that were meant as ditto marks have turned the rows between them into one cell."""
    if patients and table[patients].str.contains(r"(?s)^[,;|]|[,;|]$|[,;|\t].*\n|\n.*[,;|\t]").any():
        raise FusionError(
            f"{source}: a cell of the column {patients!r} runs into the next line, as it does after a ditto mark. "
            "Write the patient's id in every row."
        )


def _usual(table: pl.DataFrame, names: Sequence[str]) -> str | None:
    """The first of `names` that is mostly filled. Files are named by barcode, so UUIDs and barcodes' ends come last."""
    columns = find_columns(table, names)

    def rank(column: str) -> tuple[bool, bool]:
        cells = without_missing(table[column].to_frame()).to_series()
        is_end = any(_are_ends_of(cells, table[other]) for other in columns if other != column)
        return is_end or cells.str.contains(_UUID).any(), cells.count() <= len(cells) / 2

    return min(columns, key=rank, default=None)


def _are_ends_of(cells: pl.Series, barcodes: pl.Series) -> bool:
    """Whether most cells are the last part of their row's barcode, as TCGA's own `patient_id` is."""
    pairs = zip(cells.head(20), barcodes.head(20), strict=True)
    ends = [(patient_in(whole or "") or "").endswith(f"-{cell.upper():0>4}") for cell, whole in pairs if cell]
    return sum(ends) > len(ends) / 2


def _by_content(table: pl.DataFrame) -> str | None:
    """The first column that holds barcodes, or else one headed `id`."""
    for column in table.columns:
        cells = table[column].drop_nulls().head(20)
        if len(cells) and all(map(patient_in, cells)):
            return column
    return find_column(table, "id")
