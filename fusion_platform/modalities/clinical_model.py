"""The fitted model of a clinical table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import polars as pl

from fusion_platform.errors import FusionError, some_of
from fusion_platform.modalities.clinical_columns import levels_of, without_marks
from fusion_platform.modalities.table_model import TableModel
from fusion_platform.omics.normalizer import Normalizer
from fusion_platform.sources.cells import plain
from fusion_platform.sources.clinical import bare_name, read_clinical
from fusion_platform.sources.number_formats import as_numbers
from fusion_platform.sources.tables import find_column

Variables = dict[str, list[str] | None]
"""Each variable's levels, or None for an amount."""


def layout(variables: Variables) -> list[tuple[str, str | None]]:
    """The variable and level of each column of the matrix."""
    return [(name, level) for name, levels in variables.items() for level in levels or (None,)]


def encode(table: pl.DataFrame, variables: Variables) -> np.ndarray:
    """An amount as it is, and a category as a 0 or 1 for each level. What is missing stays NaN."""
    columns = [table[name] if level is None else table[name] == level for name, level in layout(variables)]
    return np.column_stack([column.cast(pl.Float32).to_numpy() for column in columns])


class ClinicalValues(Normalizer):
    """Keeps the amounts and levels that vary in training, or all that are known if none does.

    A gap gets the median, or each level's frequency.
    """

    def __init__(self, is_level: np.ndarray) -> None:
        self.is_level = is_level

    def fit(self, values: np.ndarray, y: np.ndarray) -> Self:
        varies = np.fmax.reduce(values) > np.fmin.reduce(values)
        self.varies_ = bool(varies.any())
        self.kept_ = np.flatnonzero(varies if self.varies_ else ~np.isnan(values).all(axis=0))
        kept = values[:, self.kept_]
        self.fills_ = np.where(self.is_level[self.kept_], np.nanmean(kept, axis=0), np.nanmedian(kept, axis=0))
        return self

    def transform(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values[:, self.kept_]), self.fills_, values[:, self.kept_])


class ClinicalModel(TableModel):
    """Raw input maps each variable that the model uses to its value as recorded, or to None."""

    variables: Variables
    missing: list[str]
    id_columns: tuple[str | None, str | None]
    """What the study calls its sample and patient columns."""
    importances_: dict[str, float] | None = None
    """Of each variable before pruning."""

    @property
    def used(self) -> list[str]:
        columns = layout(self.variables)
        return list(dict.fromkeys(columns[column][0] for column in self.needed))

    def read(self, path: Path) -> dict[str, Any]:
        keep = [level for levels in self.variables.values() for level in levels or ()]
        try:
            table = read_clinical(path, None, *self.id_columns, keep=keep)
        except FusionError:
            table = read_clinical(path, keep=keep)  # a new file may have the usual id columns instead
        if absent := [name for name in self.used if not find_column(table, name)]:
            raise FusionError(f"{path} lacks the columns {some_of(absent)}, which the model needs.")
        rows = table.to_dicts()
        stated = ~np.isnan(self._encoded(rows)).all(axis=1)
        return {row["sample_id"] or row["patient_id"]: row for row, any_ in zip(rows, stated, strict=True) if any_}

    def prepare(self, inputs: Sequence[Any]) -> np.ndarray:
        values = self._encoded(inputs)
        if np.isnan(values).all(axis=1).any():
            raise FusionError("every clinical value is missing; leave the modality out for such a sample")
        return values

    def example(self) -> dict[str, Any]:
        typical: dict[str, Any] = {}
        columns, normalizer = layout(self.variables), self.normalizer
        for fill, column in sorted(zip(vars(normalizer)["fills_"].tolist(), normalizer.kept_, strict=True)):
            name, level = columns[column]
            typical[name] = round(fill, 2) if level is None else level  # the commonest level comes last
        return {name: typical[name] for name in self.used}

    def _encoded(self, inputs: Sequence[Any]) -> np.ndarray:
        if not all(isinstance(given, Mapping | pd.Series) for given in inputs):
            raise FusionError(f"clinical input maps {some_of(self.used, 30)} to their values")
        rows = [{plain(bare_name(str(name))): value for name, value in given.items()} for given in inputs]
        if absent := [name for name in self.used if any(plain(name) not in row for row in rows)]:
            raise FusionError(f"the input lacks {some_of(absent)}; give null for a value that is not known")
        table = pl.DataFrame(self._column(name, [row.get(plain(name)) for row in rows]) for name in self.variables)
        return encode(table, self.variables)

    def _column(self, name: str, values: list[Any]) -> pl.Series:
        levels = self.variables[name]
        cells = pl.Series("value", [None if value is None else str(value) for value in values], pl.String)
        cells = without_marks(cells.to_frame(), self.missing, levels or ()).to_series().alias(name)
        if levels is None:
            return as_numbers(cells, (lambda _: name) if name in self.used else None).alias(name)
        cells = levels_of(cells)
        if name in self.used and (unknown := set(cells.drop_nulls()) - set(levels)):
            raise FusionError(f"{name} must be one of {some_of(levels, 30)}, or null; not {some_of(unknown)}")
        return cells
