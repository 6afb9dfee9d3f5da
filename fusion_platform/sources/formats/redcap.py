"""Reads a REDCap export, which spreads a record over a row for each event and each repeat of a form."""

import polars as pl

from fusion_platform.sources.tabular.cells import is_missing
from fusion_platform.sources.tabular.headings import SAMPLE_COLUMNS, USUAL_PATIENT_COLUMNS
from fusion_platform.sources.tabular.tables import as_text, find_column, find_columns

_ROW_KINDS = ("redcap_event_name", "redcap_repeat_instrument", "redcap_repeat_instance")
_LABELLED_ROW_KINDS = ("event_name", "repeat_instrument", "repeat_instance")
"""Their headings in an export of labels, which always come right after the record's."""


def is_redcap(table: pl.DataFrame) -> bool:
    return 0 < len(_row_kinds(table)) < table.width - 1


def whole_records(table: pl.DataFrame, sample_column: str | None) -> pl.DataFrame:
    """The table with each gap filled from the record's other rows. Rows that still differ state different values.

    Where a record has specimens, each gets what is said of the whole record, and nothing of another specimen.
    """
    table = pl.DataFrame(map(as_text, table))
    statuses = [name for name in table.columns if _is_form_status(table[name])]
    table = table.drop(*_row_kinds(table), *statuses)
    # REDCap writes the record's id first, and in every row. R and pandas put row numbers before it.
    record = max((column for column in table if column.name != "column 1"), key=_stated_count).name
    table = table.filter(~is_missing(pl.col(record)))
    keys = [record]
    if (sample := find_column(table, *([sample_column] if sample_column else SAMPLE_COLUMNS))) not in (None, record):
        keys.append(sample)
        general = is_missing(pl.col(sample))
        specimens = table.filter(~general).select(keys).unique(maintain_order=True)
        shared = table.filter(general).drop(sample).join(specimens, on=record, how="left", maintain_order="left_right")
        table = pl.concat([table.filter(~general), shared.select(table.columns)])
    cell = pl.exclude(keys)
    stated = cell.filter(~is_missing(cell)).first().over(keys)
    table = table.with_columns(
        pl.when(is_missing(cell) & stated.is_not_null()).then(stated).otherwise(cell).name.keep()
    )
    if not find_column(table, *USUAL_PATIENT_COLUMNS):
        table = table.with_columns(patient_id=pl.col(record))
    return table.unique(maintain_order=True)


def _row_kinds(table: pl.DataFrame) -> list[str]:
    labelled = find_columns(table[:, 1:4], _LABELLED_ROW_KINDS)
    return find_columns(table, _ROW_KINDS) or (labelled if table.columns[1:2] == labelled[:1] else [])


def _stated_count(column: pl.Series) -> int:
    return pl.select((~is_missing(pl.lit(column))).sum()).item()


def _is_form_status(column: pl.Series) -> bool:
    """Whether it says how far a form has been filled in. That is about the clerk's work, not the patient."""
    if not (column.name.endswith("_complete") or column.name.startswith("Complete?")):
        return False
    states = set(column.drop_nulls()) - {"NA"}
    return states <= {"Incomplete", "Unverified", "Complete"} or ("2" in states and states <= {"0", "1", "2"})
