"""The rules that turn a row of the clinical table into a class or an amount."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.sources.clinical.reading import bare_name
from fusion_platform.sources.identity.barcodes import sample_type_code
from fusion_platform.sources.tabular.cells import ZERO_DECIMALS, folded, is_number, plain
from fusion_platform.sources.tabular.tables import find_columns, number_columns, require_column

if TYPE_CHECKING:
    from fusion_platform.study.labels import LabelsSpec

PROJECT_COLUMNS = ("project_id", "project", "cancer_type_acronym", "type")
# A patient's first value among these counts: pathologic stage before clinical.
STAGE_COLUMNS = (
    *("stage", "ajcc_pathologic_stage", "ajcc_pathologic_tumor_stage", "pathologic_stage", "tumor_stage"),
    *("tumour_stage", "figo_stage", "ajcc_clinical_stage", "clinical_stage"),
)
GRADE_COLUMNS = ("grade", "tumor_grade", "tumour_grade", "histological_grade", "neoplasm_histologic_grade")

STAGE_GROUPS = {"early": ["I"], "later": ["II", "III", "IV"]}
GRADE_GROUPS = {"low": ["G1", "G2", "Low Grade"], "high": ["G3", "G4", "High Grade"]}
TYPE_GROUPS = {"tumour": ["01"], "normal": ["11"]}

_ROMAN = {"1": "I", "2": "II", "3": "III", "4": "IV"}
_GRADE_WORDS = {"GB": 0.5, "LOW": 1.5, "INTERMEDIATE": 2.25, "HIGH": 3.5}
"""Each with its place among the numbered grades. GB is borderline malignancy."""
_YES, _NO = ("1", "true", "yes", "y", "t", "x"), ("0", "false", "no", "n", "f")


@dataclass(frozen=True)
class Unlabelled:
    reason: str


Verdict = str | Unlabelled
Place = tuple[float, str]
"""A sort key for a stage or grade: its number, then its subdivision."""


@dataclass(frozen=True)
class Verdicts:
    rows: list[Verdict]
    classes: list[str]
    warnings: list[str] = field(default_factory=list)
    made_from: dict[str, Sequence[float | None]] = field(default_factory=dict)
    """The numbers behind each row's verdict, by the name of their column."""


def value_key(value: str) -> str:
    """The key for comparing cell values: `Yes.` equals `yes` and `2.0` equals `2`, but `ER+` is not `ER-`."""
    return re.sub(ZERO_DECIMALS, r"\1", folded(value).rstrip("."))


def number_in(label: str) -> float:
    """The time or the amount with which a numeric label begins."""
    return float(label.split()[0].removesuffix("+"))


def yes_or_no(value: str) -> bool | None:
    return True if value_key(value) in _YES else False if value_key(value) in _NO else None


def cells_of(table: pl.DataFrame, name: str, source: str) -> list[str | None]:
    """The cells of a column, named as in the user's file. Raises if it is absent."""
    return table[require_column(table, bare_name(name), source)].to_list()


def by_column(table: pl.DataFrame, spec: LabelsSpec, source: str) -> Verdicts:
    """Each row's class is its value in the label column, or the group that `spec.groups` puts the value in."""
    values = cells_of(table, spec.column or "label", source)
    if spec.groups:
        verdicts = _grouped(values, spec.groups, "label", lambda value: [value_key(value)])
        return _with_order(verdicts, spec.column or "label", values)
    # Of `LUAD` and `luad`, the commoner spelling names the class.
    counts = Counter(filter(None, values))
    spelling = {value_key(value): value for value in sorted(counts, key=lambda v: (counts[v], v.isupper(), v))}
    return Verdicts(
        [spelling[value_key(v)] if v else Unlabelled("no label") for v in values], sorted(spelling.values())
    )


def by_amount(table: pl.DataFrame, spec: LabelsSpec, source: str) -> Verdicts:
    """Each row's label is its number in the label column, in one spelling. Other text there is an error."""
    column = require_column(table, bare_name(spec.column or "label"), source)
    numbers = number_columns(table, [column], source).to_series().to_list()
    # Adding 0.0 turns -0 into 0.
    rows: list[Verdict] = [Unlabelled("no label") if number is None else f"{number + 0.0:.15g}" for number in numbers]
    return Verdicts(rows, sorted({row for row in rows if isinstance(row, str)}))


def by_project(table: pl.DataFrame, spec: LabelsSpec, source: str) -> Verdicts:
    """Each row's class is its project, such as LUAD, or that project's group."""
    column, values = _first_of(table, spec.column, PROJECT_COLUMNS, source)
    names = list(map(project_name, spec.projects)) if spec.projects else sorted({project_name(v) for v in values if v})
    verdicts = _grouped(values, spec.groups or {name: [name] for name in names}, "project", lambda v: [project_name(v)])
    return _with_order(verdicts, column, values)


def project_name(project: str) -> str:
    """`tcga-luad` gives `LUAD`."""
    return project.strip().upper().removeprefix("TCGA-")


def by_sample_type(codes: Sequence[str | None], spec: LabelsSpec) -> Verdicts:
    """Each row's class is the group of its sample type code: by default, tumour or normal."""
    verdicts = _grouped(
        codes, spec.groups or TYPE_GROUPS, "sample type", lambda v: list(filter(None, [sample_type_code(v)]))
    )
    return _with_order(verdicts, spec.column or "sample type", codes)


def by_stage(table: pl.DataFrame, spec: LabelsSpec, source: str) -> Verdicts:
    """Each row's class is the group of its stage: by default, early (I) or later (II to IV)."""
    column, values = _first_of(table, spec.column, STAGE_COLUMNS, source, _stage_keys)
    verdicts = _grouped(values, spec.groups or STAGE_GROUPS, "stage", _stage_keys)
    return replace(verdicts, made_from={column: _ranks(values, _stage_place)})


def by_grade(table: pl.DataFrame, spec: LabelsSpec, source: str) -> Verdicts:
    """Each row's class is the group of its grade: by default, low (G1, G2) or high (G3, G4)."""
    column, values = _first_of(table, spec.column, GRADE_COLUMNS, source, _grade_keys)
    verdicts = _grouped(values, spec.groups or GRADE_GROUPS, "grade", _grade_keys)
    return replace(verdicts, made_from={column: _ranks(values, _grade_place)})


def stages_of(table: pl.DataFrame) -> list[str | None]:
    """Each row's stage, from 0 to IV, by the first of the usual columns that states one."""
    rows = zip(*(table[column] for column in find_columns(table, STAGE_COLUMNS)), strict=True)
    stages = [next((keys[-1] for cell in row if cell and (keys := _stage_keys(cell))), None) for row in rows]
    return stages or [None] * len(table)


def _stage_keys(value: str) -> list[str]:
    """From the finest to the coarsest: `Stage IIIC1` is IIIC1, IIIC and III."""
    match = re.fullmatch(r"(?:STAGE)?P?(IV|I{1,3}|[0-4])([A-CS]?)(\d?)", value_key(value).upper().replace(" ", ""))
    if not match or (match[3] and not match[2]):
        return []
    stage = _ROMAN.get(match[1], match[1])
    return [stage + match[2] + match[3], stage + match[2], stage]


def _grade_keys(value: str) -> list[str]:
    word = plain(value_key(value)).replace("grade", "").strip("_").upper()
    if match := re.fullmatch(r"G?_?([1-4]|IV|I{1,3})", word):
        return [_ROMAN.get(match[1], match[1])]
    return [word] if word in _GRADE_WORDS else []


def _stage_place(value: str) -> Place | None:
    keys = _stage_keys(value)
    return (("0", *_ROMAN.values()).index(keys[-1]), keys[0]) if keys else None


def _grade_place(value: str) -> Place | None:
    keys = _grade_keys(value)
    return (_GRADE_WORDS.get(keys[0]) or list(_ROMAN.values()).index(keys[0]) + 1, "") if keys else None


def _tnm_place(value: str) -> Place | None:
    match = re.fullmatch(r"y?[cp]?[tnm]([0-4])([a-d]?)", value_key(value))
    return (int(match[1]), match[2]) if match else None


def _ranks(values: Sequence[str | None], place_of: Callable[[str], Place | None]) -> list[float | None]:
    """1 for the lowest of the stated values, 2 for the next, and None for what has no place among them."""
    places = {value: place for value in set(values) if value and (place := place_of(value))}
    ranks = {place: float(rank) for rank, place in enumerate(sorted(set(places.values())), start=1)}
    return [ranks[places[value]] if value in places else None for value in values]


def _with_order(verdicts: Verdicts, column: str, values: Sequence[str | None]) -> Verdicts:
    """The verdicts with `made_from` filled in, if the labelled values are numbers, stages or grades."""
    used = {value for value, verdict in zip(values, verdicts.rows, strict=True) if value and isinstance(verdict, str)}
    if all(map(is_number, used)):
        numbers = [float(value.replace(",", ".")) if value in used else None for value in values]
        return replace(verdicts, made_from={column: numbers})
    for place_of in (_stage_place, _grade_place, _tnm_place):
        if all(map(place_of, used)):
            return replace(verdicts, made_from={column: _ranks(values, place_of)})
    return verdicts


def _first_of(
    table: pl.DataFrame,
    chosen: str | None,
    usual: Sequence[str],
    source: str,
    is_valid: Callable[[str], object] = bool,
) -> tuple[str, list[str | None]]:
    """What to call the columns that were read, and each row's first valid cell among them."""
    names = [chosen] if chosen else find_columns(table, usual)
    if not names:
        raise FusionError(f"{source} has none of the columns {', '.join(usual)}. Name one with labels.column.")
    stated = ([cell for cell in row if cell] for row in zip(*(cells_of(table, n, source) for n in names), strict=True))
    return " or ".join(names), [next(filter(is_valid, cells), cells[0]) if cells else None for cells in stated]


def _grouped(
    values: Sequence[str | None], groups: dict[str, list[str]], what: str, keys: Callable[[str], list[str]]
) -> Verdicts:
    group_of: dict[str, str] = {}
    for name, members in groups.items():
        for member in members:
            if not keys(member):
                raise FusionError(f"labels.groups.{name}: {member!r} is not a {what}.")
            if group_of.setdefault(keys(member)[0], name) != name:
                raise FusionError(f"labels.groups: {member!r} is in both {group_of[keys(member)[0]]} and {name}.")

    def verdict(value: str | None) -> Verdict:
        if value is None:
            return Unlabelled(f"no {what}")
        found = (group_of[key] for key in keys(value) if key in group_of)
        return next(found, Unlabelled(f"its {what}, {value}, is in no group"))

    verdicts = {value: verdict(value) for value in set(values)}
    stray = [value for value, found in verdicts.items() if value and isinstance(found, Unlabelled)]
    warnings = [f"These values of the {what} are in no group: {some_of(stray, 8)}."] if stray else []
    return Verdicts([verdicts[value] for value in values], list(groups), warnings)
