"""Decides which columns of a clinical table are variables, and whether each is an amount or a category."""

import re
from collections.abc import Collection
from pathlib import Path

import polars as pl

from fusion_platform.errors import FusionError, some_of
from fusion_platform.sources.cells import plain, without_missing
from fusion_platform.sources.clinical import bare_name
from fusion_platform.sources.headings import ID_COLUMNS
from fusion_platform.sources.labels import label_columns, rule_columns
from fusion_platform.sources.number_formats import as_numbers
from fusion_platform.sources.tables import require_column
from fusion_platform.study.patient_kinds import ClinicalSpec

MOST_BY_DEFAULT = 25
"""Wider tables are exports of all that is known, and hold the label under many names."""
MOST_LEVELS = 100


def _any_word(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])({words})(?![a-z])")


_IDS = re.compile(r"(?<![a-z])(id|uuid|barcode|mrn|accession)$|^(column_\d+|unnamed.*|index|name|file|fold|no|#)$")
_OUTCOMES = _any_word(
    "os|dss|dfs|dfi|pfs|pfi|rfs|vital|death|died|dead|deceased|alive|survival|censored|event|follow_?up|last_contact"
    "|recurrence|relapse|progression|response|outcome|label"
)
_KIN_OF_RULE = {
    "stage": _any_word("stage|ajcc|figo|tnm|[cp]?[tnm]"),
    "grade": _any_word("grade|differentiation"),
    "project": _any_word("project|type|subtype|acronym|diagnosis$|histology|histological|morphology|oncotree"),
    "sample_type": _any_word("type|descriptor"),
}


def choose_variables(table: pl.DataFrame, spec: ClinicalSpec, path: Path) -> tuple[pl.DataFrame, dict[str, str]]:
    """The variables, as floats or as lower-case text, and why each other column is left out of the default."""

    def named(names: Collection[str]) -> list[str]:
        return list(dict.fromkeys(require_column(table, bare_name(name), path) for name in names))

    table = without_marks(table, spec.missing)
    chosen, reasons = named(spec.columns or ()), {}
    if forbidden := [name for name in chosen if name in ID_COLUMNS or plain(name) in _label_sources(spec)]:
        raise FusionError(f"{path}: {some_of(forbidden)} holds ids or the label, so it cannot be among `columns`.")
    if not chosen:
        others = [name for name in table.columns if name not in (*ID_COLUMNS, *named(spec.exclude))]
        if len(others) > MOST_BY_DEFAULT:
            raise FusionError(
                f"{path} has {len(others)} columns, and some may give the label away. List in `columns` those that "
                f"are known when a prediction is made, from {some_of(others, 300)}."
            )
        reasons = {name: why for name in others if (why := _why_not_by_default(table[name], spec))}
        chosen = [name for name in others if name not in reasons]
        if not chosen:
            raise FusionError(f"{path} has no column but ids, labels and outcomes. List the variables in `columns`.")
    categorical = named(spec.categorical)
    return pl.DataFrame(_typed(table[name], name in categorical, table["patient_id"], path) for name in chosen), reasons


def without_marks(table: pl.DataFrame, missing: Collection[str], keep: Collection[str] = ()) -> pl.DataFrame:
    """Null for the usual marks of a missing value, the study's own, and any remark in square brackets."""
    cell = pl.exclude(ID_COLUMNS)
    marked = _level(cell).is_in(levels_of(pl.Series(list(missing), dtype=pl.String)).to_list())
    marked |= cell.str.contains(r"^\[[^\d]*\]$")
    ids = table.select(pl.selectors.by_name(ID_COLUMNS, require_all=False))
    return without_missing(table, keep).with_columns(*ids, pl.when(~marked).then(cell).name.keep())


def levels_of(cells: pl.Series) -> pl.Series:
    """The spelling under which `Stage  II` and `stage ii`, or `2` and `2.0`, are one level."""
    return pl.select(_level(pl.lit(cells))).to_series()


def _level(cell: pl.Expr) -> pl.Expr:
    text = cell.str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")
    return text.str.replace_all(r"\s+", " ").str.replace(r"^(-?\d+)[.,]0+$", "$1")


def _typed(cells: pl.Series, categorical: bool, patients: pl.Series, path: Path) -> pl.Series:
    if not cells.count():
        raise FusionError(f"{path}: the column {cells.name!r} is empty. Take it out of `columns`.")
    if not categorical and _mostly_numbers(cells):
        try:
            return as_numbers(cells, lambda row: f"{path}, column {cells.name!r}, {patients[row]}").alias(cells.name)
        except FusionError as error:
            raise FusionError(f"{error} Or list the value in `missing`, or the column in `categorical`.") from None
    levels = levels_of(cells)
    if levels.n_unique() > MOST_LEVELS:
        raise FusionError(
            f"{path}: the column {cells.name!r} has {levels.n_unique()} different values, and a category may have "
            f"{MOST_LEVELS}. Group them, or take it out of `columns`."
        )
    return levels


def _mostly_numbers(cells: pl.Series) -> bool:
    return cells.str.contains(r"^[-+\x{2212}]?[\d.,]*\d([eE][-+]?\d+)?$").sum() > cells.count() / 2


def _label_sources(spec: ClinicalSpec) -> set[str]:
    if not (labels := spec._labels):
        return set()
    return set(map(plain, rule_columns(labels)))


def _why_not_by_default(cells: pl.Series, spec: ClinicalSpec) -> str | None:
    name = plain(cells.name)
    if labels := spec._labels:
        kin = _any_word(re.escape(plain(labels.gene))) if labels.gene else _KIN_OF_RULE.get(labels.rule)
        if kin and kin.search(name):
            return "it is named like the label; list it in `columns` to use it"
        if name in map(plain, [*label_columns(labels), bare_name(spec._subset or "")]):
            return "it gives the label, a site, a batch or a cohort"
    if _OUTCOMES.search(name):
        return "it is named like an outcome; list it in `columns` to use it"
    if not cells.count():
        return "it is empty"
    varied = cells.n_unique() > min(MOST_LEVELS, max(10, cells.count() / 2))
    varied = varied or cells.drop_nulls().is_unique().all()  # a few remarks or names, which a model would carry
    if _IDS.search(name) or (varied and not _mostly_numbers(cells)):
        return "it holds ids, dates or free text"
    return None
