"""Tells which kind of modality a table is: a matrix, clinical variables or another model's scores."""

import re
from contextlib import suppress

import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.items import Item
from fusion_platform.core.matrix import Matrix
from fusion_platform.modalities.clinical.columns import MOST_BY_DEFAULT, choose_variables
from fusion_platform.modalities.label_columns import LabelColumns
from fusion_platform.sources.clinical.amounts import are_amounts
from fusion_platform.sources.clinical.reading import read_clinical
from fusion_platform.sources.identity.sheets import is_sheet
from fusion_platform.sources.labels.outcome_names import words_of
from fusion_platform.sources.omics.feature_rows import read_rows
from fusion_platform.sources.omics.matrices import read_columns, read_omics
from fusion_platform.sources.scores import read_scores
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.sources.tabular.cells import plain
from fusion_platform.sources.tabular.headings import DESCRIPTION_COLUMNS, ID_COLUMNS
from fusion_platform.sources.tabular.tables import find_column, find_columns
from fusion_platform.workflows.drafting.candidates import Candidate, describe_expression, kind_of
from fusion_platform.workflows.drafting.file_sets import FEWEST_FILES
from fusion_platform.workflows.drafting.label_choice import OF_SPLITS, ChosenLabels, is_named_like_a_label
from fusion_platform.workflows.drafting.sections import Section
from fusion_platform.workflows.drafting.tables import Table, keys_of

_OF_THE_CLINIC = {"age", "sex", "gender", "stage", "grade", "bmi", "smoking", "ecog"}
_USUAL_VARIABLES = re.compile(r"age(_at_(index|diagnosis|initial_pathologic_diagnosis))?|sex(_at_birth)?|gender")
_OF_RESULTS = ("fold", "risk", "estimate", "predicted", "prediction", "probability")
_LARGEST_READ_WHOLE = 64 * 2**20


def candidate_of(table: Table, chosen: ChosenLabels) -> Candidate | None:
    """None for a table that holds nothing to learn from, such as a sheet or the folds."""
    rows = table.rows
    if is_sheet(table.path):
        return None
    if table.is_annotated:
        return _annotated(table, chosen)
    if rows is None:
        return _matrix(table, chosen)
    others = [
        cells
        for cells in rows.head(500)
        if cells.name not in ID_COLUMNS and plain(cells.name) not in DESCRIPTION_COLUMNS
    ]
    if scores := _scores(table, chosen):
        return scores
    amounts = sum(are_amounts(cells) for cells in others)
    words = {word for cells in others for word in words_of(cells.name)}
    is_clinical = words & _OF_THE_CLINIC or "clinic" in table.path.name.lower() or table is chosen.table
    if table.header and others and amounts >= 0.75 * len(others) and (amounts > MOST_BY_DEFAULT or not is_clinical):
        return _matrix(table, chosen)
    return _clinical(table, chosen) if others else None


def _annotated(table: Table, chosen: ChosenLabels) -> Candidate:
    assert table.rows is not None
    if table.path.stat().st_size <= _LARGEST_READ_WHOLE:
        return _of_values(table, read_columns(table.path), chosen)
    section = Section({"kind": "expression", "path": table.path})
    section.ask('Is it "expression", "methylation" or another "table"? It is large, so its values were not read.')
    return Candidate(section, _items(table.rows))


def _matrix(table: Table, chosen: ChosenLabels) -> Candidate | None:
    """Its samples lie along the side that has the labels' ids. That is written down where no heading tells."""
    labelled, across = chosen.table.ids() if chosen.table else set(), keys_of(table.header)
    if table.rows is None and table.cells.width and 2 * sum(map(are_amounts, table.cells.head(50))) < table.cells.width:
        return None
    files = [SourceFile(table.path.name, table.head, 0, None)]
    matrix = read_omics(files)
    in_columns = keys_of([item.name for item in matrix.items]) <= across
    belongs_in_columns = table.rows is None and (in_columns or len(across & labelled) > len(across) / 2)
    if belongs_in_columns != in_columns:
        matrix = read_omics(files, samples_in="columns" if belongs_in_columns else "rows")
    if len(matrix.items) < FEWEST_FILES:
        return None
    candidate = _of_values(table, matrix, chosen)
    settings = candidate.section.settings
    if table.cells.width and (table.id_settings or table.rows is None):  # no heading says how it lies
        settings["samples_in"] = "columns" if belongs_in_columns else "rows"
    if candidate.kind == "table" and not belongs_in_columns:
        settings |= table.id_settings
        candidate.items = read_rows(table.narrow, **table.id_settings).items
        if (sign := find_column(table.cells, *_OF_RESULTS)) and len(matrix.features) <= MOST_BY_DEFAULT:
            candidate.section.leave_out(f"Are these measurements? With {sign!r}, they look like a model's results.")
    candidate.has_more = table.head != table.path and not belongs_in_columns
    return candidate


def _of_values(table: Table, matrix: Matrix, chosen: ChosenLabels) -> Candidate:
    # A time in days among log2 values would pass for a linear one.
    matrix = LabelColumns.of(chosen.spec_of(kind="expression", path=table.path)).taken_from(matrix)
    extent = f"{len(matrix.items):,} samples x {len(matrix.features):,} features"
    note = f"A matrix whose first rows hold {extent}." if table.head != table.path else f"A matrix of {extent}."
    section = Section({"kind": kind_of(matrix, table.path.name), "path": table.path}, [note])
    candidate = Candidate(section, matrix.items, features=frozenset(matrix.features.tolist()))
    if candidate.kind == "expression":
        describe_expression(candidate, matrix)
    elif candidate.kind == "table":
        section.notes.append(
            'Its numbers are used as they come. If they are of genes\' expression, set kind = "expression".'
        )
    return candidate


def _scores(table: Table, chosen: ChosenLabels) -> Candidate | None:
    if not chosen.labels or len({*map(plain, chosen.labels.classes)} & {*map(plain, table.header[:100])}) < 2:
        return None
    with suppress(FusionError):
        ids = read_scores(table.head).rows["sample_id"].unique(maintain_order=True)
        section = Section({"kind": "scores", "path": table.path}, ["Another model's probabilities of the classes."])
        section.leave_out("Should they be fused? Only if that model never trained on a patient whom it scores.")
        return Candidate(section, [Item(name, name) for name in ids], has_more=table.head != table.path)
    return None


def _clinical(table: Table, chosen: ChosenLabels) -> Candidate:
    """A small table of its own is used. Of the labels' table, or an export of everything, only a person can tell."""
    rows = read_clinical(table.narrow, **table.id_settings)
    names = [name for name in rows.columns if name not in ID_COLUMNS]
    is_wide = len(names) > MOST_BY_DEFAULT
    unwanted = [n for n in names if is_named_like_a_label(n) or (is_wide and not _USUAL_VARIABLES.fullmatch(plain(n)))]
    spec = chosen.spec_of(kind="clinical", path=table.path, exclude=unwanted + find_columns(rows, OF_SPLITS))
    columns = [variable.values.name for variable in choose_variables(rows, spec, table.path)[0]]
    section = Section({"kind": "clinical", "path": table.path, **table.id_settings, "columns": columns})
    if rest := [name for name in names if name not in columns]:
        section.notes.append(f"Clinical variables. Its other columns are not used: {some_of(rest, 12)}.")
    question = "Which of its columns are known when a prediction is made, and do not give the label away?"
    if is_wide or table is chosen.table or table.is_sheet:
        section.leave_out(f"Should the model use this table? {question}")
    else:
        section.ask(question)
    return Candidate(section, _items(rows), has_more=table.head != table.path)


def _items(rows: pl.DataFrame) -> list[Item]:
    ids = rows.drop_nulls("patient_id").select(ID_COLUMNS).iter_rows()
    return [
        Item(sample or patient, sample or patient, None if sample == patient else patient) for sample, patient in ids
    ]
