"""Reads a risk or an estimate from a model that was trained elsewhere."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.sources.identity.barcodes import id_key
from fusion_platform.sources.scores import Scores
from fusion_platform.sources.tabular.cells import plain
from fusion_platform.sources.tabular.headings import DESCRIPTION_COLUMNS, PATIENT_COLUMNS, SAMPLE_COLUMNS
from fusion_platform.sources.tabular.tables import find_column, number_columns, read_table, text_column

_NO_SCORES = {*SAMPLE_COLUMNS, *PATIENT_COLUMNS, *DESCRIPTION_COLUMNS, "id", "fold", "part", "column_1"}


def read_single_score(path: Path, name: str, is_aside: Callable[[str], bool] = lambda _: False) -> Scores:
    """The column called `name`, or else the only one that is not `is_aside`. A row that has none is passed over."""
    table = read_table(path)
    id_column = find_column(table, *SAMPLE_COLUMNS, *PATIENT_COLUMNS, "id") or "sample_id"
    rows = score_rows(table, id_column, path)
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


def score_rows(table: pl.DataFrame, id_column: str, path: Path) -> pl.DataFrame:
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
