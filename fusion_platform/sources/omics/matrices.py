"""Reads omics values: one matrix, or one count file per sample."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.items import Exclusion, Item
from fusion_platform.core.matrix import Matrix, as_names
from fusion_platform.sources.formats.annotated import AnnotatedMatrix, open_annotated, patients_in
from fusion_platform.sources.identity.barcodes import patient_in
from fusion_platform.sources.omics.annotations import without_false_samples
from fusion_platform.sources.omics.count_files import read_count_files
from fusion_platform.sources.omics.count_formats import BETA_FILE_SUFFIXES, COUNT_FILE_SUFFIXES, find_layout
from fusion_platform.sources.omics.feature_ids import FEATURE_ID, find_features
from fusion_platform.sources.omics.matrix_parsing import Axis, ParsedMatrix, parse_grid, parse_parquet
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.sources.tabular.headings import (
    DESCRIPTION_COLUMNS,
    ENTREZ_COLUMNS,
    FEATURE_COLUMNS,
    NAME_COLUMNS,
    PATIENT_COLUMNS,
    SAMPLE_COLUMNS,
    SYMBOL_COLUMNS,
)
from fusion_platform.sources.tabular.table_finder import open_grid
from fusion_platform.sources.tabular.tables import is_parquet

__all__ = ["BETA_FILE_SUFFIXES", "COUNT_FILE_SUFFIXES", "READER_VERSION", "Matrix", "read_columns", "read_omics"]

READER_VERSION = 7
"""Raise it when a file that was read before would now give other values."""

_BAM_ENDING = re.compile(
    r"[._-]?(Aligned)?(\.sortedByCoord|[._]sorted|\.dedup)*(\.out)?\.(bam|sam|cram)$", re.IGNORECASE
)


def read_omics(files: list[SourceFile], column: str | None = None, samples_in: Axis | None = None) -> Matrix:
    """Read a samples x features matrix, from one matrix file or from files that hold one sample each.

    `column` chooses among a count file's columns, or an h5ad file's layers. `samples_in` gives a plain matrix's
    orientation, which is otherwise guessed.
    """
    path = files[0].path
    if len(files) > 1:
        return read_count_files(files, column)
    if annotated := open_annotated(path):
        return _read_annotated(annotated, path, column)
    if is_parquet(path):
        return without_false_samples(_arrange(parse_parquet(path), path, samples_in))
    grid = open_grid(path)
    if not samples_in and find_layout(grid, column, may_be_matrix=files[0].source_id is None):
        return read_count_files(files, column)
    return without_false_samples(_arrange(parse_grid(grid), path, samples_in))


def read_columns(path: Path) -> Matrix:
    """Read a matrix that has a column per sample, or whose format says how it lies. A sample may have several."""
    if annotated := open_annotated(path):
        return _read_annotated(annotated, path, may_repeat=True)
    table = parse_parquet(path) if is_parquet(path) else parse_grid(open_grid(path))
    return _arrange(table, path, "columns", may_repeat=True)


def _read_annotated(file: AnnotatedMatrix, path: Path, layer: str | None = None, may_repeat: bool = False) -> Matrix:
    table = file.values(layer)
    matrix, patients = _arrange(table, path, table.samples_in, may_repeat), patients_in(file, path)
    return replace(matrix, items=[replace(item, patient_id=patients.get(item.name)) for item in matrix.items])


def _arrange(table: ParsedMatrix, path: Path, samples_in: Axis | None, may_repeat: bool = False) -> Matrix:
    if table.text.is_empty() or not table.headings:
        raise FusionError(f"{path} has no values below its header.")
    text, headings = table.text, pl.Series(table.headings)
    in_rows = (samples_in or _samples_axis(table)) == "rows"
    symbols = table.symbols if in_rows or table.symbols is not None else _first(text, SYMBOL_COLUMNS)
    row_names = _sample_names(text) if in_rows else _feature_names(text)
    sample_names, feature_names = (row_names, headings) if in_rows else (headings, row_names)
    values = _gather(table.blocks, transpose=not in_rows)
    for what, names, lines in (("sample", sample_names, values), ("feature", feature_names, values.T)):
        for index in (names == "").arg_true():
            if not np.isnan(lines[index]).all():
                raise FusionError(f"{path}: {what} number {index + 1} has values but no name. Name it or remove it.")
    features = find_features(feature_names, symbols, path)

    patients = _first(text, PATIENT_COLUMNS) if in_rows else None
    if patients is not None and patients.name == "mrn":  # private: use each patient's first sample id instead
        firsts = dict(zip(reversed(patients), reversed(sample_names), strict=True)) | {"": ""}
        patients = pl.Series([firsts[number] for number in patients])
    items: list[Item] = []
    summaries, left_out, width = [], [], len(features.names)
    packed = values.reshape(-1)  # rows move up within the same memory, so that the values are never held twice
    for index, (name, row) in enumerate(zip(sample_names, values, strict=True)):
        if not np.isnan(row).all():
            summaries.append(features.summary_of(row))
            packed[len(items) * width : (len(items) + 1) * width] = features.values_of(row)
            items.append(Item(name, _sample_in(name), None if patients is None else patients[index] or None))
        elif name:
            left_out.append(Exclusion(None, name, "it has no values"))
    repeated = [name for name, count in Counter(item.name.upper() for item in items).items() if count > 1]
    if repeated and not may_repeat:
        raise FusionError(f"{path} repeats the samples {some_of(repeated)}. Keep one of each.")
    if not items:
        raise FusionError(f"{path} has no values below its header.")
    left_out += [Exclusion(None, name, "it holds words, not measurements") for name in table.wordy]
    if in_rows:
        left_out += [Exclusion(None, f"column {c}", "not a feature") for c in text.columns if c in DESCRIPTION_COLUMNS]
    values = packed[: len(items) * width].reshape(len(items), width)
    found = summaries if features.summaries else None
    return Matrix(items, as_names(features.names), values, None, as_names(features.symbols), found, left_out)


def _samples_axis(table: ParsedMatrix) -> Axis:
    """Guess the orientation from the ids, then from the headings, or else take the shorter side for the samples."""
    down = [cell for column in table.text.head(20) if column.name not in DESCRIPTION_COLUMNS for cell in column]
    across = table.headings[:20]
    headings = set(table.text.columns)
    evidence = (
        (any(map(patient_in, down)), any(patient_in(_sample_in(name)) or _BAM_ENDING.search(name) for name in across)),
        (any(map(FEATURE_ID.match, across)), any(map(FEATURE_ID.match, down))),
        # Xena heads its column of genes `sample`.
        (
            bool(headings & {*SAMPLE_COLUMNS, *PATIENT_COLUMNS} - {"sample"}),
            bool(headings & {*FEATURE_COLUMNS, *SYMBOL_COLUMNS, *ENTREZ_COLUMNS}),
        ),
        ("sample" in headings, False),
    )
    for rows, columns in evidence:
        if rows != columns:
            return "rows" if rows else "columns"
    return "rows" if len(table.text) < len(table.headings) else "columns"


def _first(text: pl.DataFrame, headings: tuple[str, ...]) -> pl.Series | None:
    return next((text[name] for name in headings if name in text), None)


def _sample_names(text: pl.DataFrame) -> pl.Series:
    # R's row names, under no heading, are the samples where a patient has several.
    names = _first(text, (*SAMPLE_COLUMNS, *PATIENT_COLUMNS, "id", "name"))
    if names is not None and names.name in PATIENT_COLUMNS and names.is_duplicated().any():
        names = _first(text, ("id", "name", "first")) if {"id", "name", "first"} & {*text.columns} else names
    return text.to_series(0) if names is None else names


def _feature_names(text: pl.DataFrame) -> pl.Series:
    names = _first(text, FEATURE_COLUMNS)
    if names is None:
        first = text.to_series(0)
        numbers_the_rows = first.str.contains(r"^\d+$").all() and first.name not in NAME_COLUMNS
        names = _first(text, NAME_COLUMNS) if numbers_the_rows else None
        names = first if names is None else names
    if (entrez := _first(text, ENTREZ_COLUMNS)) is not None:  # cBioPortal leaves some symbols empty
        names = ("entrez:" + entrez).zip_with(names.is_in(["", "NA"]) & (entrez != ""), names)
    return names


def _sample_in(heading: str) -> str:
    """The sample's name in a heading. featureCounts heads each column with the path of a BAM file."""
    if not _BAM_ENDING.search(heading):
        return heading
    return next(filter(None, reversed(re.split(r"[/\\]", _BAM_ENDING.sub("", heading)))), heading)


def _gather(blocks: list[np.ndarray], transpose: bool) -> np.ndarray:
    """The blocks as one array with a row per sample. Empties `blocks` as it goes."""
    if len(blocks) == 1:
        return np.require(blocks.pop().T if transpose else blocks.pop(), requirements=["C", "W"])
    end, width = sum(map(len, blocks)), blocks[0].shape[1]
    values = np.empty((width, end) if transpose else (end, width), np.float32)
    as_in_file = values.T if transpose else values
    while blocks:
        block = blocks.pop()
        as_in_file[end - len(block) : end] = block
        end -= len(block)
    return values
