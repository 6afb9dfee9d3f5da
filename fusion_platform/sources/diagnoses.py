"""Chooses, among a GDC case's diagnoses, the one that describes the patient's disease."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from fusion_platform.sources.headings import ID_COLUMNS
from fusion_platform.sources.number_formats import as_numbers

FOLLOW_UP = "days_to_follow_up"


def diagnosis_rows(case: dict[str, Any]) -> Iterator[dict[str, str]]:
    """A row per diagnosis."""

    def values(record: dict[str, Any] | None) -> dict[str, str]:
        fields = (record or {}).items()
        return {name: str(value) for name, value in fields if isinstance(value, str | int | float)}

    row = values((case.get("exposures") or [None])[0]) | values(case.get("demographic")) | values(case)
    row |= values({"project_id": (case.get("project") or {}).get("project_id")})
    row |= values({"tissue_source_site": (case.get("tissue_source_site") or {}).get("name")})
    visits = [float(visit[FOLLOW_UP]) for visit in case.get("follow_ups") or [] if visit.get(FOLLOW_UP) is not None]
    row |= values({FOLLOW_UP: max(visits, default=None)})
    for diagnosis in case.get("diagnoses") or [None]:
        yield row | values(diagnosis) | {"submitter_id": case["submitter_id"]}


def one_diagnosis_each(table: pl.DataFrame) -> pl.DataFrame:
    """The GDC repeats a case for each diagnosis and treatment. What its primary rows disagree on is null."""
    for column, word in (("diagnosis_is_primary_disease", "true"), ("classification_of_tumor", "primary")):
        if column in table:
            primary = pl.col(column).str.to_lowercase().eq_missing(word)
            table = table.filter(primary | ~primary.any().over("patient_id"))
    if FOLLOW_UP in table:
        latest = pl.lit(as_numbers(table[FOLLOW_UP])).max().over("patient_id")
        table = table.with_columns(latest.cast(pl.String).alias(FOLLOW_UP))
    stated = pl.exclude(ID_COLUMNS).drop_nulls()
    agreed = pl.when(stated.n_unique() == 1).then(stated.first()).name.keep()
    return table.group_by(ID_COLUMNS, maintain_order=True).agg(agreed)
