"""Makes one record of a GDC case's diagnoses: the disease as it was first found, and the tumour that was sampled.

The GDC flags the sampled tumour as the primary disease. In most projects that is the first diagnosis too. In melanoma
it is usually a metastasis, years later, and the stage and age are on an unflagged diagnosis of day 0. Death and
follow-up are counted from that day as well, whichever diagnosis records them.
"""

from collections.abc import Callable, Iterator
from typing import Any

import polars as pl

from fusion_platform.sources.tabular.headings import ID_COLUMNS
from fusion_platform.sources.tabular.number_formats import as_numbers

FOLLOW_UP = "days_to_follow_up"

_CONTACTS = (FOLLOW_UP, "days_to_last_follow_up")
_OF_THE_SAMPLE = ("site_of_resection_or_biopsy", "icd_10_code", "primary_diagnosis", "morphology", "tumor_grade")
_SEPARATOR = "|"
"""Between the items of a list, in the GDC's tables."""


def diagnosis_rows(case: dict[str, Any]) -> Iterator[dict[str, str]]:
    """A row per diagnosis, as in the GDC's clinical.tsv."""

    def values(record: dict[str, Any] | None) -> dict[str, str]:
        fields = (record or {}).items()
        return {name: str(value) for name, value in fields if isinstance(value, str | int | float)}

    def lists(record: dict[str, Any]) -> dict[str, str]:
        found = {name: items for name, items in record.items() if items and isinstance(items, list)}
        return {name: _SEPARATOR.join(items) for name, items in found.items() if isinstance(items[0], str)}

    row = values((case.get("exposures") or [None])[0]) | values(case.get("demographic")) | values(case)
    row |= values({"project_id": (case.get("project") or {}).get("project_id")})
    row |= values({"tissue_source_site": (case.get("tissue_source_site") or {}).get("name")})
    visits = [float(visit[FOLLOW_UP]) for visit in case.get("follow_ups") or [] if visit.get(FOLLOW_UP) is not None]
    row |= values({FOLLOW_UP: max(visits, default=None)})
    for diagnosis in case.get("diagnoses") or [{}]:
        yield row | values(diagnosis) | lists(diagnosis) | {"submitter_id": case["submitter_id"]}


def one_diagnosis_each(table: pl.DataFrame) -> pl.DataFrame:
    """One row per case, from one per diagnosis and treatment. A field on which the chosen rows differ is null."""
    if "sites_of_involvement" in table:  # the GDC lists them in any order
        table = table.with_columns(
            pl.col("sites_of_involvement").str.split(_SEPARATOR).list.sort().list.join(_SEPARATOR)
        )
    for name in set(_CONTACTS).intersection(table.columns):
        latest = _by_case(table, as_numbers(table[name]), pl.Expr.max)
        table = table.with_columns(latest.cast(pl.String).alias(name))
    first, sampled, lesion = (_agreed(table, rows) for rows in _roles(table))
    return first.with_columns(
        sampled[name].fill_null(first[name]) if name in _OF_THE_SAMPLE else first[name].fill_null(lesion[name])
        for name in first.columns
    )


def _roles(table: pl.DataFrame) -> tuple[pl.Series, pl.Series, pl.Series]:
    """Which rows are the first diagnosis, the sampled tumour, and an undated description of the primary lesion."""

    def text(name: str) -> pl.Series:
        return table.get_column(name, default=pl.Series([None] * len(table), dtype=pl.String)).str.to_lowercase()

    def in_case(rows: pl.Series) -> pl.Series:
        return _by_case(table, rows, pl.Expr.any)

    def preferring(rows: pl.Series, wanted: pl.Series) -> pl.Series:
        return rows & (wanted | ~in_case(rows & wanted))

    kind, organ = text("classification_of_tumor").fill_null(""), text("tissue_or_organ_of_origin")
    day = as_numbers(text("days_to_diagnosis"))
    on_day_0, has_spread = day.eq_missing(0), kind.is_in(["metastasis", "recurrence", "progression"])
    is_other_cancer = kind.str.contains("prior|synchronous|subsequent")
    stages = (table[name].is_not_null() for name in table.columns if name.endswith("_stage"))
    is_staged = table.with_columns(staged=pl.any_horizontal(False, *stages))["staged"]

    sampled = table["patient_id"].is_not_null()
    for wanted in (text("diagnosis_is_primary_disease").eq_missing("true"), kind == "primary", ~is_other_cancer):
        sampled = preferring(sampled, wanted)
    # A metastasis may be listed under the organ that it has reached, so only a primary tells where the disease began.
    home = _by_case(table, organ.set(~sampled | has_spread, None), pl.Expr.min)
    is_same_disease = ~is_other_cancer & (organ == home).fill_null(True)
    could_be_first = ~sampled & is_same_disease & text("tumor_of_origin").is_null() & (is_staged | ~has_spread)
    is_diagnosis = day.is_not_null() | is_staged | text("year_of_diagnosis").is_not_null()

    sampled_is_first = in_case(sampled & (on_day_0 | (is_staged & ~has_spread)))
    earlier = could_be_first & is_diagnosis & (on_day_0 | day.is_null()) & ~sampled_is_first
    first = preferring(preferring(sampled | earlier, earlier), on_day_0)
    return first, sampled, could_be_first & ~is_diagnosis & (kind == "primary")


def _by_case(table: pl.DataFrame, values: pl.Series, summary: Callable[[pl.Expr], pl.Expr]) -> pl.Series:
    """For each row, `summary` of the values of its case. A frame is needed, as `over` does not group a literal."""
    rows = pl.DataFrame({"case": table["patient_id"], "value": values})
    return rows.select(summary(pl.col("value")).over("case")).to_series()


def _agreed(table: pl.DataFrame, rows: pl.Series) -> pl.DataFrame:
    """One row per case, in order, with the values on which its selected `rows` agree."""
    stated = pl.exclude(ID_COLUMNS).drop_nulls()
    agreed = pl.when(stated.n_unique() == 1).then(stated.first()).name.keep()
    found = table.filter(rows).group_by(ID_COLUMNS).agg(agreed)
    cases = table.select(ID_COLUMNS).unique(maintain_order=True)
    return cases.join(found, on=ID_COLUMNS, how="left", nulls_equal=True, maintain_order="left")
