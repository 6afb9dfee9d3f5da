"""The fitted model of a table of any numeric features."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.matrix import Matrix
from fusion_platform.modalities.table.input_scale import InputScale
from fusion_platform.modalities.table.model import TableModel
from fusion_platform.sources.omics.feature_rows import header_of, read_rows
from fusion_platform.sources.omics.matrices import read_columns
from fusion_platform.sources.omics.repeats import mean_of, one_row_each


class AnyScale(InputScale):
    """Takes values in any units. A sample may lack half of them, or as many as some training sample did."""

    def fit(self, values: np.ndarray) -> Self:
        self.most_gaps_ = max(0.5, float(np.isnan(values).mean(axis=1).max()))
        return self

    def check(self, values: np.ndarray, names: np.ndarray) -> None:
        if (infinite := np.isinf(values).any(axis=0)).any():
            raise FusionError(f"the values of {some_of(names[infinite])} are infinite")
        gaps = np.isnan(values)[np.isnan(values).sum(axis=1).argmax()]
        if gaps.mean() > self.most_gaps_:
            raise FusionError(
                f"the input has no value for {gaps.sum()} of the model's {len(gaps)} features: {some_of(names[gaps])}"
            )


class FeaturesModel(TableModel):
    """Raw input maps each feature's name to its value or to None. A list of such rows is averaged."""

    id_columns: tuple[str | None, str | None] = (None, None)
    """What the study calls its sample and patient columns."""
    worksheet: str | None = None

    def expect(self, features: pl.DataFrame, values: np.ndarray, file_column: str | None = None) -> Self:
        super().expect(features, values)
        self.scale_ = AnyScale(features["units"][0]).fit(values[:, self.needed])
        return self

    def read(self, path: Path) -> dict[str, Any]:
        matrix = one_row_each(self._read_table(path))
        index = pd.Index(matrix.features.tolist())
        return {item.source_id: pd.Series(row, index) for item, row in zip(matrix.items, matrix.values, strict=True)}

    def pool(self, inputs: Sequence[Any]) -> pd.Series:
        return pd.Series(mean_of(np.stack([self.finder.values(row) for row in inputs])), self.finder.names)

    def prepare(self, inputs: Sequence[Any]) -> Any:
        return super().prepare([self.pool(given) if isinstance(given, list | tuple) else given for given in inputs])

    def _read_table(self, path: Path) -> Matrix:
        """Only the model's own columns are parsed. Which way the table lies is told by where those are."""
        worksheet = self._worksheet_in(path)
        header = header_of(path, worksheet)
        if not self.finder.count_found(header):
            matrix = read_columns(path)
            if not self.finder.count_found(matrix.features.tolist()):
                raise FusionError(f"{path} has none of the model's features, such as {some_of(self.finder.names, 3)}.")
            return matrix
        # A new file may have the usual id columns instead of the study's.
        rows = read_rows(path, worksheet, *(name if name in header else None for name in self.id_columns))
        names = self.finder.among(rows.cells.columns)
        return Matrix(rows.items, np.array(names), rows.values(names))

    def _worksheet_in(self, path: Path) -> str | None:
        try:
            return self.worksheet if self.worksheet and header_of(path, self.worksheet) else None
        except FusionError:
            return None
