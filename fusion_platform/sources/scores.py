"""Reads class probabilities, a risk or an estimate from a model that was trained elsewhere."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.sources.identity.barcodes import id_key
from fusion_platform.sources.tabular.cells import plain
from fusion_platform.sources.tabular.headings import DESCRIPTION_COLUMNS, PATIENT_COLUMNS, SAMPLE_COLUMNS
from fusion_platform.sources.tabular.number_formats import as_numbers
from fusion_platform.sources.tabular.tables import find_column, number_columns, read_table, text_column

_ROUNDING = 0.02
_NO_SCORES = {*SAMPLE_COLUMNS, *PATIENT_COLUMNS, *DESCRIPTION_COLUMNS, "id", "fold", "part", "column_1"}


@dataclass(frozen=True)
class Scores:
    rows: pl.DataFrame
    """`sample_id`, `fold` and `part`. The last two are null for a model that saw none of these patients."""
    classes: list[str]
    probabilities: np.ndarray
    left_out: list[str]
    of_patients: bool
    """Whether the id column has a patient heading."""


def read_scores(path: Path, is_aside: Callable[[str], bool] = lambda _: False) -> Scores:
    """Read a table of probabilities, rows x classes. Columns that are `is_aside` are dropped, unless classes."""
    table = read_table(path)
    id_column = find_column(table, *SAMPLE_COLUMNS, *PATIENT_COLUMNS, "id") or "sample_id"
    rows = _score_rows(table, id_column, path)
    table = table.drop(id_column).insert_column(0, rows["sample_id"])

    others = {*SAMPLE_COLUMNS, *PATIENT_COLUMNS, *DESCRIPTION_COLUMNS, "part", "predicted", "prediction", "column_1"}
    classes = [column for column in table.columns if plain(column) not in others]
    left_out = [column for column in classes if is_aside(column)]
    if left_out and not _sum_to_one(table, set(classes) - set(left_out)):  # a class may be called `relapse`
        left_out = [column for column in left_out if not _holds_fractions(table[column])]
        left_out = [] if _sum_to_one(table, classes) else left_out
    classes = [column for column in classes if column not in left_out]
    if len(classes) < 2:
        raise FusionError(f"{path} needs a column of probabilities for each class. It has {some_of(table.columns)}.")
    probabilities = number_columns(table, classes, path).to_numpy()
    valid = (probabilities >= 0).all(axis=1) & (np.abs(probabilities.sum(axis=1) - 1) <= _ROUNDING)
    if not valid.all():
        sample = rows["sample_id"][int(np.argmin(valid))]
        raise FusionError(f"{path}: the scores of {sample} ({', '.join(classes)}) are not probabilities that sum to 1.")
    probabilities = probabilities / probabilities.sum(axis=1, keepdims=True)
    return Scores(rows, classes, probabilities, left_out, of_patients=plain(id_column) in PATIENT_COLUMNS)


def read_single_score(path: Path, name: str, is_aside: Callable[[str], bool] = lambda _: False) -> Scores:
    """The column called `name`, or else the only one that is not `is_aside`. A row that has none is passed over."""
    table = read_table(path)
    id_column = find_column(table, *SAMPLE_COLUMNS, *PATIENT_COLUMNS, "id") or "sample_id"
    rows = _score_rows(table, id_column, path)
    others = [column for column in table.columns if plain(column) not in _NO_SCORES]
    found = [own] if (own := find_column(table, name)) else [column for column in others if not is_aside(column)]
    if len(found) != 1:
        raise FusionError(f"{path} needs one column of scores. Head it `{name}`. It has {some_of(table.columns, 12)}.")
    values = number_columns(table, found, path).to_series()
    if not values.count():
        raise FusionError(f"{path}: the column {found[0]!r} is empty.")
    left_out = [column for column in others if column not in found and is_aside(column)]
    scores = values.drop_nulls().to_numpy()[:, None]
    return Scores(rows.filter(values.is_not_null()), [name], scores, left_out, plain(id_column) in PATIENT_COLUMNS)


def _score_rows(table: pl.DataFrame, id_column: str, path: Path) -> pl.DataFrame:
    """Each row's `sample_id`, `fold` and `part`."""
    ids = text_column(table, id_column, path).alias("sample_id")
    if ids.is_empty() or ids.has_nulls():
        raise FusionError(f"{path}, column {id_column!r}: every row needs an id, and there must be some.")
    rows = ids.to_frame().with_columns(fold=pl.lit(None, pl.Int64), part=pl.lit(None, pl.String))
    fold, part = find_column(table, "fold"), find_column(table, "part")
    if fold:
        parts = text_column(table, part, path).str.to_lowercase() if part else pl.lit("test")
        rows = rows.with_columns(fold=number_columns(table, [fold], path).to_series(), part=parts)
        sound = pl.col("fold").is_between(0, 1e6) & (pl.col("fold") % 1 == 0) & pl.col("part").is_in(["train", "test"])
        if len(faulty := rows.filter(~sound.fill_null(False))):
            raise FusionError(f"{path}: {faulty[0, 0]} needs a whole fold number, and a `part` of train or test.")
        rows = rows.cast({"fold": pl.Int64})
    elif part:
        raise FusionError(f"{path} has a `part` column, so it needs a `fold` column too.")
    keys = rows.select(pl.Series(map(id_key, ids)), "fold")
    if len(repeated := rows.filter(keys.is_duplicated())):
        raise FusionError(f"{path} scores {repeated[0, 0]} twice{' in one fold' if fold else ''}. Keep one row.")
    return rows


def _sum_to_one(table: pl.DataFrame, columns: Collection[str]) -> bool:
    totals = np.sum([as_numbers(table[column]).to_numpy() for column in columns], axis=0)
    return len(columns) > 1 and bool((np.abs(totals - 1) <= _ROUNDING).all())


def _holds_fractions(cells: pl.Series) -> bool:
    numbers = as_numbers(cells)
    return numbers.is_between(0, 1).all() and numbers.is_between(0, 1, closed="none").any()
