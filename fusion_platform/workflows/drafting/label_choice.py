"""Chooses the table and the column that a study most likely predicts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.grouping import lists_by_key
from fusion_platform.modalities.clinical.columns import MOST_BY_DEFAULT
from fusion_platform.sources.clinical.amounts import are_amounts
from fusion_platform.sources.clinical.personal_data import what_identifies
from fusion_platform.sources.labels import rules, survival
from fusion_platform.sources.labels.covariates import BATCH_COLUMNS, SITE_COLUMNS, TYPE_COLUMNS
from fusion_platform.sources.labels.labelled import Labels
from fusion_platform.sources.labels.outcome_names import KIN_OF_RULE, OUTCOME
from fusion_platform.sources.labels.reading import read_labels
from fusion_platform.sources.tabular.cells import plain
from fusion_platform.sources.tabular.headings import ID_COLUMNS
from fusion_platform.sources.tabular.number_formats import as_numbers
from fusion_platform.sources.tabular.tables import find_column
from fusion_platform.study.labels import LabelsSpec
from fusion_platform.study.source import SourceSpec
from fusion_platform.workflows.drafting.sections import Section
from fusion_platform.workflows.drafting.tables import Table

HEADED_LABEL, NAMED_LIKE_ONE, SURVIVAL, OF_THE_CLINIC, ANY_CATEGORY = range(5)
"""How likely a column is the label, from most to least."""
_MOST_CLASSES = 10
_OTHERS_SHOWN = 4
_LIKE_A_LABEL = {"group", "condition", "phenotype", "diagnosis", "disease", "class", "target", "y"}
OF_SPLITS = ("fold", "part", "split", "set")
_NEVER = {*ID_COLUMNS, *SITE_COLUMNS, *BATCH_COLUMNS, *OF_SPLITS, "sex", "gender", "race", "ethnicity"}
_RULE_OF = dict.fromkeys(rules.STAGE_COLUMNS, "stage") | dict.fromkeys(rules.GRADE_COLUMNS, "grade")
_FILE_OF_LABELS = re.compile(r"label|pheno|annot|meta|sample|outcome|target|class", re.IGNORECASE)


@dataclass(frozen=True)
class Option:
    table: Table
    rank: int
    settings: dict[str, Any]
    words: str

    def read(self) -> Labels:
        return read_labels(LabelsSpec(path=self.table.narrow, **self.table.id_settings | self.settings))


@dataclass(frozen=True)
class ChosenLabels:
    section: Section
    table: Table | None = None
    labels: Labels | None = None
    """None if they cannot be read until a question is answered."""

    def spec_of(self, **settings: Any) -> Any:
        """A modality's settings, which know what the labels read, as they do in a study."""
        spec = SourceSpec.kinds[settings["kind"]](**settings)
        if self.table:
            spec.note_labels(LabelsSpec(**self.section.settings), None)
        return spec


def choose_labels(tables: list[Table], met: dict[int, int]) -> ChosenLabels:
    """`met` gives, by a table's position, how many of its ids another source has."""
    ranked = [
        ((not met[number], option.rank, not _FILE_OF_LABELS.search(table.path.name), -met[number]), option)
        for number, table in enumerate(tables)
        for option in _options(table)
    ]
    options = [option for _, option in sorted(ranked, key=lambda pair: pair[0])]
    if not options:
        section = Section({})
        question = "Which table holds the labels? None here has both ids and a column of classes, times or amounts."
        section.ask(question, path="labels.csv", column="label")
        return ChosenLabels(section)
    best, *others = options
    section = Section({"path": best.table.path, **best.table.id_settings, **best.settings})
    rivals = [other for other in others if best.rank != HEADED_LABEL or other.rank == HEADED_LABEL]
    if rivals or best.rank > NAMED_LIKE_ONE:
        by_table = list(lists_by_key((other.table.path.name, other.words) for other in rivals).items())
        listed = "; ".join(
            f"{' or '.join(words[:_OTHERS_SHOWN])} in {name}" for name, words in by_table[:_OTHERS_SHOWN]
        )
        section.ask(f"Is {best.words} what the study predicts?" + f" It could also be {listed}." * bool(rivals))
    if "time_unit" in best.settings:
        section.ask(
            'Are the times in "days", "months" or "years"? The heading does not say, so this goes by their size.'
        )
    try:
        return ChosenLabels(section, best.table, best.read())
    except FusionError as error:
        section.ask(f"Can this be mended? {str(error).replace(str(best.table.narrow), best.table.path.name)}")
        return ChosenLabels(section, best.table)


def is_named_like_a_label(heading: str) -> bool:
    return plain(heading) in _LIKE_A_LABEL or OUTCOME.is_in(heading) or KIN_OF_RULE["project"].is_in(heading)


def _options(table: Table) -> Iterator[Option]:
    if (rows := table.rows) is None or rows.is_empty():
        return
    follow_up = _survival(table, rows)
    yield from filter(None, [follow_up])
    of_follow_up = {*survival.USUAL_COLUMNS, *map(plain, map(str, follow_up.settings.values()))} if follow_up else set()
    for cells in rows:
        name, count = cells.name, cells.drop_nulls().n_unique()
        if plain(name) in _NEVER | of_follow_up or count < 2:
            continue
        is_label = plain(name) == "label"
        if is_label and count > _MOST_CLASSES and are_amounts(cells):
            yield Option(table, HEADED_LABEL, {"outcome": "continuous", "column": name}, f"the amount {name!r}")
        elif is_label:
            yield Option(table, HEADED_LABEL, {"column": name}, f"the column {name!r}")
        elif rule := _RULE_OF.get(plain(name)):
            yield Option(table, OF_THE_CLINIC, {"rule": rule, "column": name}, f"the {rule} in {name!r}")
        elif count <= min(_MOST_CLASSES, cells.count() / 2) and not what_identifies(cells, rows["patient_id"]):
            # An export of all that is known has a dozen such names, and was not made for one question.
            is_export, is_named = rows.width > MOST_BY_DEFAULT, is_named_like_a_label(name)
            is_routine = (is_export and follow_up is not None) or plain(name) in TYPE_COLUMNS
            rank = ANY_CATEGORY if not is_named else OF_THE_CLINIC if is_routine else NAMED_LIKE_ONE
            if is_named or not (is_export and are_amounts(cells)):
                values = some_of(set(cells.drop_nulls()), 4)
                yield Option(table, rank, {"column": name}, f"the column {name!r} ({values})")


def _survival(table: Table, rows: pl.DataFrame) -> Option | None:
    """From the usual columns, or else from the first time and the first yes-or-no that are named like an outcome."""
    outcomes = [cells for cells in rows if OUTCOME.is_in(cells.name) and plain(cells.name) != "label"]
    time = find_column(rows, *survival.TIME_COLUMNS)
    event = find_column(rows, *survival.EVENT_COLUMNS)
    option = Option(table, SURVIVAL, {"outcome": "survival"}, "survival")
    if event and not time and find_column(rows, *survival.DEATH_COLUMNS, *survival.CONTACT_COLUMNS):
        return option
    time = time or next((one.name for one in outcomes if one.n_unique() > _MOST_CLASSES and are_amounts(one)), None)
    event = event or next((one.name for one in outcomes if one.drop_nulls().n_unique() == 2), None)
    if not (time and event) or time == event:
        return None
    settings = {"time_column": time, "censored_column" if "censor" in event.lower() else "event_column": event}
    if not re.search(r"(?i)day|month|year|^(os|dss|dfi|pfi)\.time$", time):
        longest = as_numbers(rows[time]).fill_null(0).to_numpy().max()
        settings["time_unit"] = "days" if longest > 500 else "months" if longest > 30 else "years"
    return replace(option, settings=option.settings | settings, words=f"survival ({time!r}, {event!r})")
