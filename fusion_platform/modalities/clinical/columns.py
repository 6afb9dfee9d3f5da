"""Decides which columns of a clinical table are variables, and whether each is an amount or a category."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.modalities.clinical.levels import as_level, concealed, levels_of, merged_levels, private_levels
from fusion_platform.modalities.label_columns import (
    NAMED_LIKE_LABEL,
    NAMED_LIKE_OUTCOME,
    READ_BY_LABELS,
    LabelColumns,
    named_columns,
    spelling,
)
from fusion_platform.sources.clinical.amounts import are_amounts, in_unit, unit_of
from fusion_platform.sources.clinical.personal_data import per_patient, what_identifies
from fusion_platform.sources.clinical.reading import bare_name
from fusion_platform.sources.identity.row_ids import holds_patients
from fusion_platform.sources.labels.outcome_names import KIN_OF_RULE, OUTCOME, kin_of_gene, words_of
from fusion_platform.sources.labels.reading import rule_columns
from fusion_platform.sources.tabular.cells import plain, without_missing
from fusion_platform.sources.tabular.headings import ID_COLUMNS
from fusion_platform.sources.tabular.tables import require_column
from fusion_platform.study.kinds.clinic import ClinicalSpec

MOST_BY_DEFAULT = 25
"""Wider tables are exports of all that is known, and hold the label under many names."""
MOST_LEVELS = 100

_ID_WORDS = {"id", "uuid", "barcode", "accession"}
_ROW_NUMBERS = re.compile(r"column_\d+|unnamed.*|index|file|fold|no|#")


@dataclass(frozen=True)
class Variable:
    values: pl.Series
    """Floats for an amount, and lower-case text for a category."""
    unit: str | None = None
    spellings: dict[str, str] = field(default_factory=dict)
    """The table's other spellings of a level."""


def choose_variables(table: pl.DataFrame, spec: ClinicalSpec, path: Path) -> tuple[list[Variable], dict[str, str]]:
    """The variables, and why each other column is left out of the default."""

    def named(names: Collection[str]) -> list[str]:
        return list(dict.fromkeys(require_column(table, bare_name(name), path) for name in names))

    table = without_marks(table, spec.missing)
    chosen, reasons, patients = named(spec.columns or ()), {}, table["patient_id"]
    if forbidden := [name for name in chosen if name in ID_COLUMNS or spelling(name) in _named_by_labels(spec)]:
        raise FusionError(
            f"{path}: {some_of(forbidden)} holds ids or the label, or a site, batch or cohort that the study names, "
            "so it cannot be among `columns`."
        )
    for name in chosen:
        # The GDC's text is from fixed lists, though in a trial of a few patients each may have their own value.
        if what := what_identifies(table[name], patients, may_be_text=not spec.gdc):
            raise FusionError(
                f"{path}: the column {name!r} seems to hold {what}, which could identify a patient. Take it out of "
                "`columns`. If it is an amount, put its unit in the heading; if a category, group its values."
            )
    if not chosen:
        others = [name for name in table.columns if name not in (*ID_COLUMNS, *named(spec.exclude))]
        if len(others) > MOST_BY_DEFAULT:
            raise FusionError(
                f"{path} has {len(others)} columns, and some may give the label away. List in `columns` those that "
                f"are known when a prediction is made, from {some_of(others, 300)}."
            )
        reasons = {name: why for name in others if (why := _why_not_by_default(table[name], patients, spec))}
        chosen = [name for name in others if name not in reasons]
        if not chosen:
            raise FusionError(f"{path} has no column but ids, labels and outcomes. List the variables in `columns`.")
    categorical = named(spec.categorical)
    return [_variable(table[name], name in categorical, patients, path) for name in chosen], reasons


def without_marks(table: pl.DataFrame, missing: Collection[str], keep: Collection[str] = ()) -> pl.DataFrame:
    """The table with null for missing-value marks: the usual ones, `missing`, and remarks in square brackets."""
    cell = pl.exclude(ID_COLUMNS)
    marked = as_level(cell).is_in(levels_of(pl.Series(list(missing), dtype=pl.String)).to_list())
    marked |= cell.str.contains(r"^\[[^\d]*\]$")
    ids = table.select(pl.selectors.by_name(ID_COLUMNS, require_all=False))
    return without_missing(table, keep).with_columns(*ids, pl.when(~marked).then(cell).name.keep())


def _variable(cells: pl.Series, categorical: bool, patients: pl.Series, path: Path) -> Variable:
    where = f"{path}, column {cells.name!r}"
    if not cells.count():
        raise FusionError(f"{path}: the column {cells.name!r} is empty. Take it out of `columns`.")
    if not categorical and are_amounts(cells):
        unit = unit_of(cells, where)
        try:
            return Variable(in_unit(cells, unit, lambda row: f"{where}, {patients[row]}").alias(cells.name), unit)
        except FusionError as error:
            raise FusionError(f"{error} Or list the value in `missing`, or the column in `categorical`.") from None
    spelled = levels_of(cells)
    if spelled.n_unique() > MOST_LEVELS:
        raise FusionError(
            f"{path}: the column {cells.name!r} has {spelled.n_unique()} different values, and a category may have "
            f"{MOST_LEVELS}. Group them, or take it out of `columns`."
        )
    level_of = merged_levels(spelled, patients, where, as_given=categorical)
    private = private_levels(spelled.replace(level_of), patients)
    stored_as = {given: concealed(level) if level in private else level for given, level in level_of.items()}
    others = {given: level for given, level in level_of.items() if given != level and level not in private}
    return Variable(spelled.replace(stored_as), spellings=others)


def _named_by_labels(spec: ClinicalSpec) -> set[str]:
    """The columns that `columns` may not list. `site` is allowed, as it can also mean where the tumour is."""
    return set(map(spelling, [*rule_columns(spec._labels), *named_columns(spec)])) if spec._labels else set()


def _why_not_by_default(cells: pl.Series, patients: pl.Series, spec: ClinicalSpec) -> str | None:
    name = cells.name
    if LabelColumns.of(spec).reads(name):
        return READ_BY_LABELS
    if labels := spec._labels:
        kin = KIN_OF_RULE.get(labels.rule_in_force)
        if (kin and kin.is_in(name)) or (labels.gene and kin_of_gene(labels.gene).search(name)):
            return f"{NAMED_LIKE_LABEL}; list it in `columns` to use it"
    if not cells.count():
        return "it is empty"
    if what := what_identifies(cells, patients):
        return f"it seems to hold {what}"
    if OUTCOME.is_in(name):
        return f"{NAMED_LIKE_OUTCOME}; list it in `columns` to use it"
    values = per_patient(levels_of(cells), patients)
    varied = values.n_unique() > min(MOST_LEVELS, max(10, len(values) / 2))
    varied = varied or values.is_unique().all()  # a remark or two
    named_as_ids = _ID_WORDS & {*words_of(name)} or _ROW_NUMBERS.fullmatch(plain(name)) or holds_patients(cells)
    if named_as_ids or (varied and not are_amounts(cells)):
        return "it holds ids or free text"
    return None
