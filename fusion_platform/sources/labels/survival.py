"""Labels from follow-up: the time to an event, or survival at a number of years."""

import re
from dataclasses import dataclass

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
USUAL_COLUMNS = TIME_COLUMNS + EVENT_COLUMNS + DEATH_COLUMNS + CONTACT_COLUMNS

_CDR_TIMES = ("os_time", "dss_time", "dfi_time", "pfi_time")
"""In days, though their names do not say so."""
_EVENT_WORDS = (
    *("dead", "death", "deceased", "died", "event"),
    *("recurred", "recurrence", "progressed", "progression", "recurred/progressed"),
)
_CENSORED_WORDS = ("alive", "living", "censored", "diseasefree", "progressionfree")
_ONE_TIME_COLUMN = (
    "Give one column that has the time of the event, or else of the last contact. For the GDC's days_to_death and "
    "days_to_last_follow_up, leave `time_column` and `event_column` out."
)
_MOST_NEGATIVE = 0.1
"""A few negative times are slips in a date. A larger share means that the sign says something."""


@dataclass(frozen=True)
class FollowUp:
    """Each row's record, with None for what is not known."""

    events: list[bool | None]
    times: list[float | None]
    """To the event where it has a date, and otherwise to the last contact."""
    is_dated: list[bool]
    """Whether an event, if there was one, has a date."""
    unit: str
    time_name: str
    event_name: str
    warnings: list[str]

    def verdicts(self, rows: list[Verdict], classes: list[str]) -> Verdicts:
        happened = [None if event is None else float(event) for event in self.events]
        return Verdicts(rows, classes, self.warnings, {self.time_name: self.times, self.event_name: happened})


def by_survival(table: pl.DataFrame, spec: LabelsSpec, source: str) -> Verdicts:
    """`long` for those followed for `spec.years`, `short` for an earlier event, and no class if censored before."""
    found = _follow_up(table, spec, source)

    def verdict(event: bool | None, time: float | None, is_dated: bool) -> Verdict:
        if time is None or time < 0:
            return Unlabelled("no survival time")
        if time * DAYS_IN[found.unit] >= spec.years * DAYS_IN["years"]:
            return LONG
        if event is None:
            return Unlabelled("no vital status")
        if event:
            return SHORT if is_dated else Unlabelled("no date of death")
        return Unlabelled(f"censored before {spec.years:g} years")

    return found.verdicts(list(map(verdict, found.events, found.times, found.is_dated)), [SHORT, LONG])


def by_time_to_event(table: pl.DataFrame, spec: LabelsSpec, source: str) -> Verdicts:
    """`12.5 months` for an event at that time, and `12.5+ months` for a patient who was last seen then without it."""
    found = _follow_up(table, spec, source)
    named = _units_in(found.time_name)
    if spec.time_unit and len(named) == 1 and spec.time_unit not in named:
        raise FusionError(
            f"labels.time_unit is {spec.time_unit}, but {found.time_name!r} is in {min(named)}. Times keep the "
            "table's own unit, so leave `time_unit` out, or correct the heading."
        )
    known = [time for time in found.times if time is not None]
    if (negative := sum(time < 0 for time in known)) > max(3, _MOST_NEGATIVE * len(known)):
        raise FusionError(
            f"{source}, column {found.time_name!r}: {negative} of {len(known)} times are negative. Give the time from "
            "the start of follow-up to the event or the last contact."
        )
    _refuse_times_of_one_status(found, source)

    def verdict(event: bool | None, time: float | None, is_dated: bool) -> Verdict:
        if event and not is_dated:
            return Unlabelled("no date of the event")
        if time is None:
            return Unlabelled("no survival time")
        if event is None:
            return Unlabelled("no vital status")
        if time < 0:
            return Unlabelled("a negative survival time")
        if not (time or event):
            return Unlabelled("no follow-up: censored at time 0")
        return f"{abs(time):.12g}{'' if event else '+'} {found.unit}"

    rows = list(map(verdict, found.events, found.times, found.is_dated))
    return found.verdicts(rows, sorted({row for row in rows if isinstance(row, str)}))


def _follow_up(table: pl.DataFrame, spec: LabelsSpec, source: str) -> FollowUp:
    event_column = spec.event_column or spec.censored_column or find_column(table, *EVENT_COLUMNS)
    time_column = spec.time_column or find_column(table, *TIME_COLUMNS)
    if not event_column or not (time_column or find_column(table, *DEATH_COLUMNS, *CONTACT_COLUMNS)):
        raise FusionError(
            f"{source} has no usual survival columns. Set labels.time_column, and labels.event_column or, where 1 "
            "means censored, labels.censored_column."
        )
    cells = cells_of(table, event_column, source)
    events = [_happened(cell, event_column, bool(spec.censored_column), source) if cell else None for cell in cells]
    if time_column:
        column = require_column(table, bare_name(time_column), source)
        to_event = to_contact = number_columns(table, [column], source).to_series()
        unit = spec.time_unit or _unit_of(column)
    else:
        to_event, to_contact = _latest(table, DEATH_COLUMNS, source), _latest(table, CONTACT_COLUMNS, source)
        unit = "days"
    times = [
        event_time if event and event_time is not None else contact_time
        for event, event_time, contact_time in zip(events, to_event, to_contact, strict=True)
    ]
    if time_column and plain(time_column) in CONTACT_COLUMNS:
        rows = zip(events, times, _latest(table, DEATH_COLUMNS, source), strict=True)
        if later := sum(bool(event and time is not None and death and death > time) for event, time, death in rows):
            raise FusionError(f"{source}: {later} patients died after their {time_column!r}. {_ONE_TIME_COLUMN}")
    warnings = []
    if spec.path and spec.path.is_file() and spec.path.with_name("follow_up.tsv").exists():
        warnings.append(f"follow_up.tsv may hold later contacts. Set labels.path to {spec.path.parent} to use it.")
    time_name = time_column or " or ".join(find_columns(table, DEATH_COLUMNS + CONTACT_COLUMNS))
    return FollowUp(events, times, to_event.is_not_null().to_list(), unit, time_name, event_column, warnings)


def _refuse_times_of_one_status(found: FollowUp, source: str) -> None:
    """Raise if only the deaths have a time, or only the living. Either would bias every figure."""
    advice = " ".join(found.warnings) or _ONE_TIME_COLUMN
    has_time: dict[bool, list[bool]] = {True: [], False: []}
    for event, time, is_dated in zip(found.events, found.times, found.is_dated, strict=True):
        if event is not None:
            has_time[event].append(is_dated if event else time is not None)
    for event, who in ((True, "with"), (False, "without")):
        own, others = has_time[event], has_time[not event]
        if own.count(False) > max(3, len(own) / 2) and others.count(True) > len(others) / 2:
            raise FusionError(
                f"{source}, column {found.time_name!r}: {own.count(False)} of the {len(own)} patients {who} the event "
                f"have no time, and leaving them out would bias every figure. {advice}"
            )


def _happened(cell: str, column: str, marks_censored: bool, source: str) -> bool:
    """Whether the event happened. `marks_censored` says that 1 or yes means that it did not."""
    word = value_key(cell).partition(":")[0]  # cBioPortal writes 1:DECEASED
    if word in _EVENT_WORDS + _CENSORED_WORDS:
        return word in _EVENT_WORDS
    if (answer := yes_or_no(word)) is None:
        raise FusionError(f"{source}, column {column!r}: {cell!r} is none of 1/0, yes/no and dead/alive.")
    one_is_event = _one_is_event(column, cell)
    if one_is_event is False and not marks_censored:
        raise FusionError(
            f"{source}, column {column!r}: {cell!r} may mean alive or dead. If 1 means censored, name the column in "
            "labels.censored_column. If 1 is the event, write dead or alive there, or head it `event`."
        )
    if one_is_event and marks_censored:
        raise FusionError(
            f"{source}, column {column!r}: {cell!r} may mean alive or dead. If 1 is the event, name the column in "
            "labels.event_column. If 1 means censored, head it `censored`."
        )
    return answer != marks_censored


def _one_is_event(heading: str, cell: str) -> bool | None:
    """What the table says of 1: by a key such as `0 = alive` in the cell or heading, or else by the heading's words."""
    for text in (cell.casefold(), heading.casefold()):
        keys = re.findall(r"(?<!\d)([01])\s*[=:]\s*([a-z/]+)\s*(?=$|[,;)\]\d])", text)
        keys += [(digit, word) for word, digit in re.findall(r"(?:^|[,;(\[])\s*([a-z/]+)\s*=\s*([01])\b", text)]
        for digit, word in keys:
            if word in _EVENT_WORDS + _CENSORED_WORDS:
                return (digit == "1") == (word in _EVENT_WORDS)
    if re.search(r"censor|alive|living|surviv(ed|or)|free$|^not?[\W_]", heading.casefold()):
        return False
    return True if re.search("event|dea(d|th)|died", heading.casefold()) else None


def _units_in(heading: str) -> set[str]:
    return {f"{unit}s" for unit in re.findall("day|month|year", heading.casefold())}


def _unit_of(column: str) -> str:
    if len(units := _units_in(column)) == 1:
        return units.pop()
    if column.endswith(".time") and plain(column) in _CDR_TIMES:
        return "days"
    raise FusionError(f'labels.time_unit: say whether {column!r} is in "days", "months" or "years".')


def _latest(table: pl.DataFrame, names: tuple[str, ...], source: str) -> pl.Series:
    columns = find_columns(table, names)
    if not columns:
        return pl.repeat(None, len(table), dtype=pl.Float64, eager=True)
    return number_columns(table, columns, source).select(pl.max_horizontal(pl.all())).to_series()
