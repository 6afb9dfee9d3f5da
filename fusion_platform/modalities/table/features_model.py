"""The fitted model of a table of any numeric features."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.matrix import Matrix
from fusion_platform.core.rows import Row
from fusion_platform.modalities.table.input_scale import InputScale
from fusion_platform.modalities.table.model import TableModel
from fusion_platform.sources.formats.annotated import open_annotated
from fusion_platform.sources.omics.assay_files import COPY_NUMBER, NUMBERS, UNLISTED, read_assays
from fusion_platform.sources.omics.feature_rows import header_of, read_rows
from fusion_platform.sources.omics.matrices import read_columns
from fusion_platform.sources.omics.mutation_table import MUTATIONS
from fusion_platform.sources.omics.repeats import mean_of, one_row_each
from fusion_platform.sources.source_files import SourceFile

_RANGES = {MUTATIONS: (0, 1), COPY_NUMBER: (0, np.inf)}


class AnyScale(InputScale):
    """Takes values in any units. A sample may lack half of them, or as many as some training sample did."""

    def fit(self, values: np.ndarray) -> Self:
        self.most_gaps_ = max(0.5, float(np.isnan(values).mean(axis=1).max()))
        return self

    def check(self, values: np.ndarray, names: np.ndarray) -> None:
        if (infinite := np.isinf(values).any(axis=0)).any():
            raise FusionError(f"the values of {some_of(names[infinite])} are infinite")
        lowest, highest = _RANGES.get(str(self.units), (-np.inf, np.inf))
        if (beyond := ((values < lowest) | (values > highest)).any(axis=0)).any():
            raise FusionError(f"the values of {some_of(names[beyond])} cannot be {self.units}")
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

    @property
    def units(self) -> str:
        """What it learned from: `NUMBERS`, or the kind of assay file."""
        return str(self.scale_.units) if self.scale_ else NUMBERS

    def expect(self, features: pl.DataFrame, values: np.ndarray, file_column: str | None = None) -> Self:
        super().expect(features, values)
        self.scale_ = AnyScale(features["units"][0]).fit(values[:, self.needed])
        return self

    def read(self, path: Path) -> dict[str, Any]:
        assays = read_assays([SourceFile(path.name, path, path.stat().st_size, None)])
        if assays and assays.units != self.units:
            raise FusionError(f"{path} holds {assays.units}, and the model learned from {self.units}.")
        matrix = assays or one_row_each(self._read_table(path))
        names, values = self._names_in(matrix), matrix.values
        if assays and self.units in UNLISTED:
            places = {name: place for place, name in enumerate(names)}
            values = np.pad(values, ((0, 0), (0, 1)), constant_values=UNLISTED[self.units])
            names, values = self.finder.names, values[:, [places.get(name, -1) for name in self.finder.names]]
        return {item.source_id: Row(names, row) for item, row in zip(matrix.items, values, strict=True)}

    def pool(self, inputs: Sequence[Any]) -> Row:
        return Row(self.finder.names, mean_of(np.stack([self.finder.values(row) for row in inputs])))

    def prepare(self, inputs: Sequence[Any]) -> Any:
        return super().prepare([self.pool(given) if isinstance(given, list | tuple) else given for given in inputs])

    def as_given(self, inputs: Sequence[Any], units: str | None) -> np.ndarray:
        return super().as_given([self.pool(one) if isinstance(one, list | tuple) else one for one in inputs], units)

    def _names_in(self, matrix: Matrix) -> list[str]:
        """The ids, or the symbols if those name more of the model's features."""
        names = matrix.features.tolist()
        if matrix.symbols is None or np.isin(self.finder.names, matrix.features).all():
            return names
        return max(names, matrix.symbols.tolist(), key=self.finder.count_found)

    def _read_table(self, path: Path) -> Matrix:
        """Only the model's own columns are parsed. Which way the table lies is told by where those are."""
        if open_annotated(path):
            return read_columns(path)
        worksheet = self._worksheet_in(path)
        header = header_of(path, worksheet)
        if not self.finder.count_found(header):
            lacks = f"{path} has none of the model's features, such as {some_of(self.finder.names, 3)}"
            try:
                matrix = read_columns(path)
            except FusionError as error:
                raise FusionError(f"{lacks}, in its header. Read as a column per sample: {error}") from None
            if not self.finder.count_found(self._names_in(matrix)):
                raise FusionError(lacks)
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
