"""Reads a table that has ids in some columns, and numeric features in others."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.grouping import sets_by_key
from fusion_platform.core.items import Item
from fusion_platform.core.limits import MAX_MATRIX_VALUES
from fusion_platform.sources.clinical.personal_data import is_personal_heading
from fusion_platform.sources.identity.barcodes import (
    canonical_id,
    is_tumour,
    patient_in,
    sample_type_code,
    sample_type_in,
)
from fusion_platform.sources.identity.row_ids import NoIdColumn, id_columns, row_ids
from fusion_platform.sources.labels.covariates import TYPE_COLUMNS
from fusion_platform.sources.omics.matrix_parsing import column_is_wordy
from fusion_platform.sources.tabular.cells import plain
from fusion_platform.sources.tabular.headings import (
    ENTREZ_COLUMNS,
    FEATURE_COLUMNS,
    PATIENT_COLUMNS,
    SAMPLE_COLUMNS,
    SYMBOL_COLUMNS,
)
from fusion_platform.sources.tabular.table_finder import open_grid
from fusion_platform.sources.tabular.tables import (
    as_text,
    find_column,
    find_columns,
    is_parquet,
    number_columns,
    place_of_row,
    read_parquet,
    read_table,
    text_cells,
)

_PANDAS_INDEX = "__index_level_0__"
_ENDS = 100
"""Ids under an unusual heading are looked for in this many columns at each end."""
_NAMES_OF_FEATURES = (*FEATURE_COLUMNS, *SYMBOL_COLUMNS, "variable", "protein", "peptide_target", "marker", "analyte")
_TRUTH = {"true": "1", "false": "0"}


@dataclass(frozen=True)
class FeatureRows:
    path: Path
    items: list[Item]
    """One for each row, so a sample may repeat."""
    cells: pl.DataFrame
    """Every column, as the file has it."""
    id_columns: list[str]

    def text_columns(self, names: list[str]) -> list[str]:
        """Those of `names` that hold words or dates. A stray word among numbers is left for `values` to refuse."""
        cells = self._truths_as_digits(names)
        failed = cells.select(pl.col(pl.String).cast(pl.Float64, strict=False)).null_count()
        doubtful = [column.name for column in failed if column.item() > cells[column.name].null_count()]
        return [name for name in doubtful if column_is_wordy(cells[name])]

    def values(self, names: list[str]) -> np.ndarray:
        """Rows x `names`, as float32 with NaN for a gap."""
        cells = self._truths_as_digits(names)
        written = [column.name for column in cells if column.dtype == pl.String]
        row_names = pl.Series("\0row", [item.name for item in self.items])  # by which a message finds the row
        numbers = cells.with_columns(number_columns(row_names.to_frame().hstack(cells), written, self.path))
        values = numbers.cast(pl.Float32).to_numpy(order="c", writable=True)
        for row, column in np.argwhere(np.isinf(values))[:1]:
            place = f"{self.path}, column {names[column]!r}, row of {self.items[row].name}"
            raise FusionError(f"{place}: the value is infinite, or too large. Leave it empty.")
        return values

    def _truths_as_digits(self, names: list[str]) -> pl.DataFrame:
        """The columns as numbers or as text, with 1 for true and 0 for false."""
        cells = self.cells[:, names].cast({~pl.selectors.numeric(): pl.String})
        truths = cells.select(pl.col(pl.String).str.contains(r"(?i)^\s*(true|false)\s*$").any())
        return cells.with_columns(
            cells[column.name].str.strip_chars().str.to_lowercase().replace(_TRUTH) for column in truths if column[0]
        )


def header_of(path: Path, worksheet: str | None = None) -> list[str]:
    if not is_parquet(path):
        return open_grid(path, worksheet).header
    try:
        return list(pl.read_parquet_schema(path.open("rb")))
    except (pl.exceptions.PolarsError, OSError):
        return read_parquet(path, MAX_MATRIX_VALUES).columns  # which says what is wrong


def has_samples_in_columns(header: list[str]) -> bool:
    """Whether barcodes head the columns, or the rows are named as genes are and not as samples."""
    if sum(bool(patient_in(name)) for name in header[:20]) >= min(2, max(1, len(header) - 1)):
        return True
    headings = set(map(plain, header))
    names_features = headings & {*FEATURE_COLUMNS, *SYMBOL_COLUMNS, *ENTREZ_COLUMNS}
    return bool(names_features) and not headings & {*SAMPLE_COLUMNS, *PATIENT_COLUMNS}


def read_rows(
    path: Path, worksheet: str | None = None, sample_column: str | None = None, patient_column: str | None = None
) -> FeatureRows:
    table = read_parquet(path, MAX_MATRIX_VALUES) if is_parquet(path) else read_table(path, worksheet)
    if table.is_empty():
        raise FusionError(f"{path} has no values below its header.")
    if _PANDAS_INDEX in table:
        table = table.insert_column(0, table.drop_in_place(_PANDAS_INDEX))
    known = find_columns(table, [*SAMPLE_COLUMNS, *PATIENT_COLUMNS, sample_column or "", patient_column or ""])
    near_ends = dict.fromkeys([*table.columns[:_ENDS], *known, *table.columns[-_ENDS:]])
    text = pl.DataFrame(as_text(table[name]) for name in near_ends)
    samples, patients = _id_columns(text, path, sample_column, patient_column)
    ids = row_ids(text, path, samples, patients)
    for row in ids["patient_id"].is_null().arg_true()[:1]:
        raise FusionError(f"{place_of_row(path, worksheet, row)} has no id. Write one in every row.")
    names = ids["sample_id"].fill_null(ids["patient_id"]).to_list()
    if not samples:
        names = _with_normals_apart(names, text)
    _refuse_mixed_tissues(names, text, path)
    _refuse_long_form(names, text, path)
    owners = ids["patient_id"].to_list() if patients else _owners_by_record_number(names, text, path)
    items = [Item(name, name, owner) for name, owner in zip(names, owners, strict=True)]
    return FeatureRows(path, items, table, [name for name in (samples, patients) if name])


def _id_columns(
    text: pl.DataFrame, path: Path, sample_column: str | None, patient_column: str | None
) -> tuple[str | None, str | None]:
    """The usual ones, or else the first column if it holds names for the rows, as R and pandas write them."""
    try:
        return id_columns(text, path, sample_column, patient_column, eager=True)
    except NoIdColumn:
        first = text.to_series(0)
        is_numeric = first.cast(pl.Float64, strict=False).count() == first.count()
        is_headed_as_id = re.search(r"(?i)(\b|_)id$|^column 1$", first.name)
        if is_personal_heading(first.name) or (is_numeric and not is_headed_as_id):
            raise
        return first.name, None


def _with_normals_apart(patients: list[str], text: pl.DataFrame) -> list[str]:
    """Where rows are by patient and a barcode shows normal tissue, that row is named after its own sample."""
    for column in text:
        if sample_type_in(next(iter(column.drop_nulls()), None)):
            return [
                patient if is_tumour(sample_type_in(barcode) or "01") else canonical_id(barcode)
                for patient, barcode in zip(patients, column, strict=True)
            ]
    return patients


def _owners_by_record_number(names: list[str], text: pl.DataFrame, path: Path) -> list[str | None]:
    """Samples that share a record number are one patient's. The number is private, so their first sample stands in."""
    numbers = text_cells(text, find_column(text, "mrn"), path)
    firsts = dict(zip(reversed(numbers), reversed(names), strict=True))
    return [firsts[number] if number else None for number in numbers]


def _refuse_long_form(names: list[str], text: pl.DataFrame, path: Path) -> None:
    for column in find_columns(text, _NAMES_OF_FEATURES):
        is_text = column_is_wordy(text[column])
        if is_text and len(set(zip(names, text[column], strict=True))) > len(set(names)):
            raise FusionError(
                f"{path} has a row for each sample and {column!r}, which must not be averaged. Give each feature a "
                "column instead."
            )


def _refuse_mixed_tissues(names: list[str], text: pl.DataFrame, path: Path) -> None:
    for column in find_columns(text, TYPE_COLUMNS):
        codes = zip(names, map(sample_type_code, text[column]), strict=True)
        tissues = sets_by_key((name, is_tumour(code)) for name, code in codes if code)
        if mixed := [name for name, found in tissues.items() if len(found) > 1]:
            raise FusionError(
                f"{path}: by {column!r}, {some_of(mixed)} has rows of both tumour and normal tissue, which must not "
                "be averaged. Give each tissue its own `sample_id`."
            )
