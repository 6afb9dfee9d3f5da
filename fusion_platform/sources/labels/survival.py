"""Labels by survival at a number of years."""

import re

import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.sources.clinical.reading import FOLLOW_UP, bare_name
from fusion_platform.sources.clinical.units_of_measure import DAYS_IN
from fusion_platform.sources.labels.rules import Unlabelled, Verdict, Verdicts, cells_of, value_key, yes_or_no
from fusion_platform.sources.tabular.cells import plain
from fusion_platform.sources.tabular.tables import find_column, find_columns, number_columns, require_column
from fusion_platform.study.labels import LabelsSpec

SHORT, LONG = "short", "long"

TIME_COLUMNS = ("os_time", "os_days", "os_months", "os_years", "survival_days", "survival_months", "survival_years")
EVENT_COLUMNS = ("os", "os_status", "os_event", "vital_status")
DEATH_COLUMNS = ("days_to_death", "death_days_to")
CONTACT_COLUMNS = ("days_to_last_follow_up", FOLLOW_UP, "days_to_last_followup", "last_contact_days_to")

_CDR_TIMES = ("os_time", "dss_time", "dfi_time", "pfi_time")
"""In days, though their names do not say so."""


def by_survival(table: pl.DataFrame, spec: LabelsSpec, source: str) -> Verdicts:
    """`long` for those followed for `spec.years`, `short` for an earlier event, and no class if censored before."""
    event_column = spec.event_column or find_column(table, *EVENT_COLUMNS)
    time_column = spec.time_column or find_column(table, *TIME_COLUMNS)
    if not event_column or not (time_column or find_column(table, *DEATH_COLUMNS, *CONTACT_COLUMNS)):
        raise FusionError(f"{source} has no usual survival columns. Set labels.time_column and labels.event_column.")
    events = [_happened(cell, event_column, source) for cell in cells_of(table, event_column, source)]
    if time_column:
        column = require_column(table, bare_name(time_column), source)
        days = number_columns(table, [column], source).to_series() * DAYS_IN[spec.time_unit or _unit_of(column)]
        to_event = to_contact = days
    else:
        to_event, to_contact = _latest(table, DEATH_COLUMNS, source), _latest(table, CONTACT_COLUMNS, source)
    cutoff = spec.years * DAYS_IN["years"]
    last_days = [
        event_day if event and event_day is not None else contact_day
        for event, event_day, contact_day in zip(events, to_event, to_contact, strict=True)
    ]

    def verdict(event: bool | None, event_day: float | None, day: float | None) -> Verdict:
        if day is None or day < 0:
            return Unlabelled("no survival time")
        if day >= cutoff:
            return LONG
        if event is None:
            return Unlabelled("no vital status")
        if event:
            return SHORT if event_day is not None else Unlabelled("no date of death")
        return Unlabelled(f"censored before {spec.years:g} years")

    warnings = []
    if spec.path and spec.path.is_file() and spec.path.with_name("follow_up.tsv").exists():
        warnings.append(f"follow_up.tsv may hold later contacts. Set labels.path to {spec.path.parent} to use it.")
    time_name = time_column or " or ".join(find_columns(table, DEATH_COLUMNS + CONTACT_COLUMNS))
    happened = [None if event is None else float(event) for event in events]
    verdicts = list(map(verdict, events, to_event, last_days))
    return Verdicts(verdicts, [SHORT, LONG], warnings, {time_name: last_days, event_column: happened})


def _happened(cell: str | None, column: str, source: str) -> bool | None:
    if cell is None:
        return None
    word = value_key(cell).split(":")[0]  # cBioPortal writes 1:DECEASED
    if word in ("dead", "deceased", "died", "alive", "living", "censored"):
        return word.startswith("d")
    if (answer := yes_or_no(word)) is None:
        raise FusionError(f"{source}, column {column!r}: {cell!r} is none of 1/0, yes/no and dead/alive.")
    if re.search("censor|alive|living", column.casefold()):
        raise FusionError(
            f"{source}, column {column!r}: {cell!r} may mean alive or dead. "
            "Write dead or alive there, or name a column such as `event`, in which 1 is the event."
        )
    return answer


def _unit_of(column: str) -> str:
    if match := re.search("day|month|year", column.casefold()):
        return f"{match[0]}s"
    if column.endswith(".time") and plain(column) in _CDR_TIMES:
        return "days"
    raise FusionError(f'labels.time_unit: say whether {column!r} is in "days", "months" or "years".')


def _latest(table: pl.DataFrame, names: tuple[str, ...], source: str) -> pl.Series:
    columns = find_columns(table, names)
    if not columns:
        return pl.repeat(None, len(table), dtype=pl.Float64, eager=True)
    return number_columns(table, columns, source).select(pl.max_horizontal(pl.all())).to_series()
