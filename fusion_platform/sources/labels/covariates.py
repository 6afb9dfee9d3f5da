"""What the label table says about a sample besides its label: site, batch, sex, age, stage, type and cohort."""

from typing import Any

import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.sources.clinical.units_of_measure import DAYS_IN
from fusion_platform.sources.identity.barcodes import parse_barcode, sample_type_code
from fusion_platform.sources.labels.rules import cells_of, stages_of, value_key, yes_or_no
from fusion_platform.sources.tabular.number_formats import as_numbers
from fusion_platform.sources.tabular.tables import find_column, find_columns
from fusion_platform.study.labels import LabelsSpec

SITE_COLUMNS = ("site", "hospital", "institution", "centre", "center", "tissue_source_site")
BATCH_COLUMNS = ("batch", "batch_id", "batch_number")
TYPE_COLUMNS = ("sample_type", "tissue_type", "tumor_descriptor")
_SEX_COLUMNS = ("sex", "sex_at_birth", "gender")
_AGE_COLUMNS = ("age", "age_years", "age_at_index", "age_at_initial_pathologic_diagnosis", "age_at_diagnosis")
_SEXES = {"f": "female", "female": "female", "woman": "female", "m": "male", "male": "male", "man": "male"}
_OLDEST = 130
"""A column that goes higher is in days, as the GDC's `age_at_diagnosis` is."""


def read_covariates(table: pl.DataFrame, spec: LabelsSpec, source: str) -> tuple[dict[str, list[Any]], bool]:
    """Per-row values by field of `Labelled`, and whether the sites are just TCGA's codes with no names."""

    def cells(chosen: str | None, usual: tuple[str, ...]) -> list[str | None]:
        column = chosen or find_column(table, *usual)
        return _one_spelling(cells_of(table, column, source)) if column else [None] * len(table)

    codes = [barcode.site if (barcode := parse_barcode(name or "")) else None for name in table["patient_id"]]
    named = cells(spec.site_column, SITE_COLUMNS)
    # An institution that is named for one patient holds for all who share their code.
    name_of = {code: name for code, name in zip(codes, named, strict=True) if code and name}
    sites = [name or name_of.get(code or "") or code for name, code in zip(named, codes, strict=True)]
    covariates: dict[str, list[Any]] = {
        "site": sites,
        "batch": cells(spec.batch_column, BATCH_COLUMNS),
        "sex": [_SEXES.get((cell or "").casefold()) for cell in cells(None, _SEX_COLUMNS)],
        "age": _ages(table),
        "stage": stages_of(table),
        "external": _external(table, spec, source, sites, codes),
        "sample_type": sample_types_of(table, spec.column if spec.rule == "sample_type" else None, source),
    }
    return covariates, any(codes) and all(site == code for site, code in zip(sites, codes, strict=True))


def sample_types_of(table: pl.DataFrame, chosen: str | None, source: str) -> list[str | None]:
    """TCGA's code for each row, from its barcode or else from the table's words."""
    columns = [chosen] if chosen else find_columns(table, TYPE_COLUMNS)
    words = zip(*(cells_of(table, name, source) for name in columns), strict=True)
    stated = [sample_type_code(*row) for row in words] or [None] * len(table)
    barcodes = [parse_barcode(sample or "") for sample in table["sample_id"]]
    return [barcode.sample_type if barcode else code for barcode, code in zip(barcodes, stated, strict=True)]


def marks_of(table: pl.DataFrame, column: str, source: str) -> list[bool]:
    """A yes/no column as booleans. An empty cell is False."""
    marks = []
    for patient, cell in zip(table["patient_id"], cells_of(table, column, source), strict=True):
        mark = yes_or_no(cell) if cell and patient else False
        if mark is None:
            raise FusionError(f"{source}, column {column!r}: {patient} has {cell!r}, which is neither yes nor no.")
        marks.append(mark)
    return marks


def _one_spelling(cells: list[str | None]) -> list[str | None]:
    first: dict[str, str] = {}
    return [first.setdefault(value_key(cell), cell) if cell else None for cell in cells]


def _ages(table: pl.DataFrame) -> list[float | None]:
    ages = pl.repeat(None, len(table), dtype=pl.Float64, eager=True)
    for column in find_columns(table, _AGE_COLUMNS):
        try:
            stated = as_numbers(table[column])
        except FusionError:
            continue  # ages only describe the cohort, so doubtful ones are left out
        in_days = (stated > _OLDEST).sum() > stated.count() / 2
        ages = ages.fill_null((stated / DAYS_IN["years"]).round(1) if in_days else stated)
    return ages.to_list()


def _external(
    table: pl.DataFrame, spec: LabelsSpec, source: str, sites: list[str | None], codes: list[str | None]
) -> list[bool]:
    if spec.external is None:
        return [False] * len(table)
    column, wanted = spec.external.column, spec.external.values or spec.external.sites
    if not wanted:
        return marks_of(table, str(column), source)
    columns = [cells_of(table, column, source)] if column else [sites, codes]
    offered = [{value_key(cell) for cell in row if cell} for row in zip(*columns, strict=True)]
    if absent := [value for value in wanted if not any(value_key(value) in row for row in offered)]:
        shown = set(filter(None, columns[0]))
        raise FusionError(f"labels.external: {source} has no {some_of(absent)}. It has {some_of(shown, 12)}.")
    keys = set(map(value_key, wanted))
    return [bool(keys & row) for row in offered]
