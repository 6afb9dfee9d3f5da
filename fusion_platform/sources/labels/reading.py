"""From the `[labels]` table of a study to its labelled samples and patients."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.items import Exclusion
from fusion_platform.sources.clinical.reading import bare_name, clinical_from_cases, clinical_rows
from fusion_platform.sources.identity.barcodes import SOLID_NORMAL, id_key, is_tumour, sample_type_code
from fusion_platform.sources.identity.patient_columns import ask_about_groups
from fusion_platform.sources.labels import rules, survival
from fusion_platform.sources.labels.covariates import (
    BATCH_COLUMNS,
    SITE_COLUMNS,
    TYPE_COLUMNS,
    marks_of,
    read_covariates,
    sample_types_of,
)
from fusion_platform.sources.labels.doubts import doubts_about, tcga_projects
from fusion_platform.sources.labels.labelled import (
    NOT_A_TUMOUR,
    OTHER_TYPE,
    REDACTED,
    Labelled,
    Labels,
    check_cohorts_apart,
    how_to_deny,
    patients_named,
)
from fusion_platform.sources.labels.mutations import Calls, by_mutation, call_mutations
from fusion_platform.sources.labels.rules import Unlabelled, Verdict, Verdicts
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.sources.tabular.headings import ID_COLUMNS
from fusion_platform.sources.tabular.tables import find_column, find_columns
from fusion_platform.study.labels import LabelsSpec

_TABLE_RULES = {
    "column": rules.by_column,
    "project": rules.by_project,
    "stage": rules.by_stage,
    "grade": rules.by_grade,
    "survival": survival.by_survival,
    "time_to_event": survival.by_time_to_event,
    "amount": rules.by_amount,
}
_USUAL_COLUMNS = {
    "column": ("label",),
    "project": rules.PROJECT_COLUMNS,
    "sample_type": TYPE_COLUMNS,
    "stage": rules.STAGE_COLUMNS,
    "grade": rules.GRADE_COLUMNS,
    "survival": survival.USUAL_COLUMNS,
    "time_to_event": survival.USUAL_COLUMNS,
    "amount": ("label",),
}
_OF_ANY_TISSUE = ("column", "sample_type", "amount")
"""The rules under which a normal sample's own row labels it. The others describe tumours."""


def read_labels(
    spec: LabelsSpec,
    subset: str | None = None,
    cases: Sequence[dict[str, Any]] | None = None,
    mafs: Sequence[SourceFile] | None = None,
    most_labels: float = math.inf,
) -> Labels:
    """`cases` and `mafs` are the GDC's, for a spec that names no files of its own."""
    source = str(spec.path or spec.mafs or "The GDC's clinical data")
    calls = call_mutations(spec, mafs) if spec.rule == "mutation" else None
    table = _clinical_table(spec, cases, calls, source)
    if not calls and spec.rule != "sample_type" and table.width == len(ID_COLUMNS) and not spec.column:
        raise FusionError(
            f"{source} holds only ids, which serve rule = \"sample_type\" alone. It has no column 'label'. Of a GDC "
            "cart, the sample sheet has the projects, and the clinical download the rest."
        )
    if calls:
        table, verdicts = by_mutation(table, calls)
    elif spec.rule == "sample_type":
        table = _row_per_type(table, spec)
        verdicts = rules.by_sample_type(sample_types_of(table, spec.column, source), spec)
    else:
        verdicts = _TABLE_RULES[spec.rule_in_force](table, spec, source)
    classes = _classes(spec, verdicts, source, most_labels)
    covariates, sites_are_codes = read_covariates(table, spec, source)
    covariates["scored"] = marks_of(table, subset, source) if subset else [True] * len(table)
    covariates["made_from"] = [
        tuple((name, number) for name, numbers in verdicts.made_from.items() if (number := numbers[row]) is not None)
        for row in range(len(table))
    ]
    if spec.patient_column:
        covariates["settled"] = [True] * len(table)
    elif spec.path:
        _ask_about_patients(table, verdicts.rows, spec, subset)
    labelled, left_out = _label_rows(table, verdicts.rows, covariates, classes, spec, source)
    left_out = (calls.left_out if calls else []) + left_out
    check_cohorts_apart(labelled, source)
    if not labelled:
        reasons = some_of({exclusion.reason for exclusion in left_out}, 3) or "it has no rows"
        raise FusionError(f"{source} labels nobody: {reasons}.")
    used = {row.sample_id or row.patient_id for row in labelled if row.sample_id or row.label != spec.normal}
    left_out = [exclusion for exclusion in dict.fromkeys(left_out) if exclusion.item not in used]
    rows = [(row.sample_id, row.patient_id, row.label) for row in labelled]
    warnings = (*verdicts.warnings, *doubts_about(table, rows, spec))
    patients = patients_named(table.select(ID_COLUMNS).iter_rows())
    tissues = spec.rule_in_force not in _OF_ANY_TISSUE, classes.get(rules.value_key(spec.normal or ""))
    ids = _ids_in(table), _ids_in(table.filter(pl.Series(covariates["external"], dtype=pl.Boolean)))
    found = Labels(labelled, list(classes.values()), left_out, sites_are_codes, warnings, patients, *tissues, *ids)
    return replace(found, projects=tcga_projects(table, rows))


def _ids_in(table: pl.DataFrame) -> tuple[str, ...]:
    return tuple(sorted({id_key(name) for column in ID_COLUMNS for name in table[column].drop_nulls()}))


def rule_columns(spec: LabelsSpec) -> list[str]:
    """The columns that the label itself may come from, by their bare names."""
    return list(map(bare_name, _named_for_rule(spec))) or list(_USUAL_COLUMNS.get(spec.rule_in_force, ()))


def label_columns(spec: LabelsSpec) -> list[str]:
    """The columns that labels, ids, sites, batches and the external cohort may come from, by their bare names."""
    named = [*_named_for_rule(spec), spec.sample_column, spec.patient_column]
    named += [spec.site_column, spec.batch_column, spec.external.column if spec.external else None]
    rule = spec.rule_in_force
    usual = () if spec.column and rule in ("column", "amount") else _USUAL_COLUMNS.get(rule, ())
    return [*map(bare_name, filter(None, named)), *usual, *SITE_COLUMNS, *BATCH_COLUMNS, *ID_COLUMNS]


def _named_for_rule(spec: LabelsSpec) -> list[str]:
    return list(filter(None, [spec.column, spec.time_column, spec.event_column, spec.censored_column]))


def _clinical_table(
    spec: LabelsSpec, cases: Sequence[dict[str, Any]] | None, calls: Calls | None, source: str
) -> pl.DataFrame:
    keep = [*(spec.classes or []), *(value for values in (spec.groups or {}).values() for value in values)]
    if spec.path:
        table = clinical_rows(
            spec.path, spec.worksheet, spec.sample_column, spec.patient_column, keep, for_splitting=True
        )
    elif spec.from_gdc or not calls:
        table = clinical_from_cases(cases or [], keep)
    else:
        patients = sorted(set(calls.patients.values()))
        return pl.DataFrame({"sample_id": None, "patient_id": patients}, dict.fromkeys(ID_COLUMNS, pl.String))
    if not spec.projects:
        return table
    column = (spec.column if spec.rule == "project" else None) or find_column(table, *rules.PROJECT_COLUMNS)
    if not column:
        raise FusionError(f"labels.projects: {source} has no `project_id` column to choose rows by.")
    projects = [rules.project_name(cell or "") for cell in rules.cells_of(table, column, source)]
    wanted = set(map(rules.project_name, spec.projects))
    if absent := wanted - set(projects):
        raise FusionError(f"labels.projects: {source} has no {some_of(absent)}. It has {some_of(set(projects), 40)}.")
    return table.filter(pl.Series([project in wanted for project in projects]))


def _ask_about_patients(table: pl.DataFrame, verdicts: list[Verdict], spec: LabelsSpec, subset: str | None) -> None:
    has_label = [isinstance(found, str) and bool(who) for found, who in zip(verdicts, table["patient_id"], strict=True)]
    rows, labels = table.filter(pl.Series(has_label, dtype=pl.Boolean)), list(map(str, compress(verdicts, has_label)))
    deny = how_to_deny(rows["sample_id"].eq_missing(rows["patient_id"]).all())
    fix = f'If it names the patients, set `patient_column = "{{column}}"` in [labels]. {deny}'
    spoken_for = find_columns(table, [*label_columns(spec), *filter(None, [subset])])
    numbers = {label: rules.number_in(label) for label in labels} if spec.is_numeric else {}
    ask_about_groups(rows, rows["patient_id"].to_list(), labels, spoken_for, str(spec.path), fix, numbers)


def _row_per_type(table: pl.DataFrame, spec: LabelsSpec) -> pl.DataFrame:
    """A table of patients says nothing of their samples, so each may have one of every type that has a class."""
    if table["sample_id"].is_not_null().any():
        return table
    words = [word for words in (spec.groups or rules.TYPE_GROUPS).values() for word in words]
    types = pl.DataFrame({"sample_type": words})
    return table.drop("sample_type", strict=False).join(types, how="cross", maintain_order="left_right")


def _classes(spec: LabelsSpec, verdicts: Verdicts, source: str, most: float) -> dict[str, str]:
    """The classes' names in order, by `value_key`."""
    offered = {rules.value_key(name): name for name in [*verdicts.classes, *filter(None, [spec.normal])]}
    if unused := [name for name in spec.classes or [] if rules.value_key(name) not in offered]:
        raise FusionError(f"labels.classes: {source} has no {some_of(unused)}. It has {some_of(offered.values(), 12)}.")
    classes = {rules.value_key(name): name for name in spec.classes} if spec.classes else offered
    if len(classes) > most:
        raise FusionError(
            f"{source} gives {len(classes)} classes ({some_of(classes.values(), 3)}), and the limit is {most}. "
            "Check labels.column, or gather the values with labels.groups."
        )
    return classes


def _label_rows(
    table: pl.DataFrame,
    verdicts: list[Verdict],
    covariates: dict[str, list[Any]],
    classes: dict[str, str],
    spec: LabelsSpec,
    source: str,
) -> tuple[list[Labelled], list[Exclusion]]:
    redacted = table[column].is_not_null() if (column := find_column(table, "redaction")) else [False] * len(table)
    allowed = [sample_type_code(word) for word in spec.sample_types or []]
    if None in allowed:
        raise FusionError(f"labels.sample_types: {some_of(spec.sample_types or [])} are not all sample types.")
    rows: dict[tuple[str, str | None], Labelled] = {}
    left_out = []
    for index, (sample, patient) in enumerate(table.select(ID_COLUMNS).iter_rows()):
        verdict = Unlabelled(REDACTED) if redacted[index] else verdicts[index]
        if patient is None:
            if isinstance(verdict, str):
                left_out.append(Exclusion(None, f"row {index + 1} below the header", "it has a label but no id"))
            continue
        row = Labelled(sample, patient, "", **{name: values[index] for name, values in covariates.items()})
        for typed, found in _by_tissue(row, verdict, allowed, spec):
            if isinstance(found, Unlabelled):
                left_out.append(Exclusion(None, sample or patient, found.reason))
            elif name := classes.get(rules.value_key(found)):
                _add(
                    rows, replace(typed, label=name, number=rules.number_in(name) if spec.is_numeric else None), source
                )
            else:
                left_out.append(Exclusion(None, sample or patient, f"its label, {found}, is not a listed class"))
    return list(rows.values()), left_out


def _by_tissue(
    row: Labelled, verdict: Verdict, allowed: list[str | None], spec: LabelsSpec
) -> list[tuple[Labelled, Verdict]]:
    """What the row labels. Stage, grade, survival, project and mutation describe tumours, not normal tissue."""
    if row.sample_id is None and spec.rule != "sample_type":
        tumours: list[str | None] = [code for code in allowed if code and is_tumour(code)]
        found = [(replace(row, sample_type=code), verdict) for code in tumours or [None]]
        if spec.normal and isinstance(verdict, str):
            found.append((replace(row, sample_type=SOLID_NORMAL, made_from=()), spec.normal))
        return found
    if spec.normal and row.sample_type == SOLID_NORMAL:
        row, verdict = replace(row, made_from=()), spec.normal
    elif allowed and row.sample_type not in allowed:
        verdict = Unlabelled(f"{OTHER_TYPE}, {row.sample_type or 'unknown'}, is not listed")
    elif row.sample_type and not is_tumour(row.sample_type) and spec.rule_in_force not in _OF_ANY_TISSUE:
        verdict = Unlabelled(NOT_A_TUMOUR)
    return [(row, verdict)]


def _add(rows: dict[tuple[str, str | None], Labelled], row: Labelled, source: str) -> None:
    name = row.sample_id or row.patient_id
    earlier = rows.setdefault((name, None if row.sample_id else row.sample_type), row)
    for key, what in (("label", "labels"), ("patient_id", "patients"), ("scored", "marks"), ("external", "cohorts")):
        if (first := getattr(earlier, key)) != (second := getattr(row, key)):
            raise FusionError(
                f"{source} has rows for {name} that disagree: two {what}, {first} and {second}. Keep one."
            )
