"""The fitted model of a modality whose samples are rows of a matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.core.matrix import Matrix
from fusion_platform.modalities.model import ModalityModel
from fusion_platform.modalities.table.feature_names import FeatureFinder
from fusion_platform.modalities.table.input_scale import InputScale
from fusion_platform.omics.normalizer import Normalizer
from fusion_platform.sources.omics.matrices import read_omics
from fusion_platform.sources.source_files import SourceFile

_VALUES_PER_BATCH = 1_000_000


@dataclass(frozen=True)
class Represented:
    """New samples as the learner sees them, so that they are normalised once for all uses."""

    values: np.ndarray


class TableModel(ModalityModel):
    """Raw input is a mapping, or a pandas Series, from feature name to value."""

    # Only the model that is served learns these, from `expect`.
    symbols_: np.ndarray | None = None
    scale_: InputScale | None = None
    typical_: np.ndarray | None = None
    file_column_: str | None = None

    def __init__(self, features: np.ndarray, normalizer: Normalizer, columns: np.ndarray | None, learner: Any) -> None:
        self.features = features
        self.normalizer = normalizer
        self.columns = columns
        self.learner = learner
        self.classes_ = learner.classes_

    @property
    def positions(self) -> np.ndarray:
        """The features that the learner sees."""
        return self.normalizer.kept_ if self.columns is None else self.normalizer.kept_[self.columns]

    @property
    def needed(self) -> np.ndarray:
        """The features that a new sample must have."""
        return self.positions if self.normalizer.per_feature else self.normalizer.kept_

    @property
    def finder(self) -> FeatureFinder:
        return _finder(self)

    @property
    def confidence(self) -> np.ndarray | None:
        return self.learner.confidence_

    @property
    def site_choice(self) -> dict[str, Any] | None:
        return self.learner.site_choice_

    def expect(self, features: pl.DataFrame, values: np.ndarray, file_column: str | None = None) -> Self:
        """Learn what input looks like, from the stored features' `symbol` and `units` and the training values.

        `file_column` is the column of a count file that the study chose.
        """
        self.file_column_ = file_column
        symbols = features["symbol"].fill_null("")
        kept = symbols.gather(self.normalizer.kept_)
        shared = symbols.is_in(kept.filter(kept.is_duplicated()).to_list()).to_numpy()
        self.symbols_ = np.where(shared, "", symbols.to_numpy().astype(str))[self.needed]
        values = values[:, self.needed]
        self.scale_ = InputScale(features["units"][0]).fit(values)
        means = np.asarray(np.nanmean(values, axis=0, dtype=np.float64))
        self.typical_ = means.round(0 if self.scale_.always_whole_ else 2)
        return self

    def example(self) -> dict[str, Any] | None:
        if self.typical_ is None:
            return None
        return dict(zip(self.features[self.needed].tolist(), self.typical_.tolist(), strict=True))

    def read(self, path: Path) -> dict[str, Any]:
        matrix = self._read_matrix(path)
        names = matrix.features.tolist()
        if matrix.symbols is not None and not np.isin(self.features[self.needed[:20]], matrix.features).all():
            # A model that knows genes by symbol can take a file that lists them by id. The copies on Y are empty.
            pairs = zip(names, matrix.symbols.tolist(), strict=True)
            symbols = [name if name.endswith("_PAR_Y") else symbol for name, symbol in pairs]
            names = max(names, symbols, key=_finder(self).count_found)
        # The reader numbers a name that repeats. Unless training did too, the file's order would pick the value.
        if numbered := {name for name in names if "#" in name}:
            numbered -= set(self.features.tolist())
            names = [name.rpartition("#")[0] if name in numbered else name for name in names]
        index = pd.Index(names)
        return {
            item.source_id: pd.Series(row, index, copy=False)
            for item, row in zip(matrix.items, matrix.values, strict=True)
        }

    def prepare(self, inputs: Sequence[Mapping[str, float]]) -> Any:
        finder, needed = _finder(self), self.needed
        names = self.features[needed]
        size = max(1, min(len(inputs), _VALUES_PER_BATCH // len(self.features)))
        wide = np.full((size, len(self.features)), np.nan, dtype=np.float32)
        batches = []
        for start in range(0, len(inputs), size):
            values = np.stack([finder.values(given) for given in inputs[start : start + size]])
            if self.scale_:
                self.scale_.check(values, names)
            elif np.isinf(values).any():
                raise FusionError("the input has infinite values")
            for row, given in zip(wide, values, strict=False):
                row[needed] = given
            batches.append(self.represent(wide[: len(values)]))
        return Represented(np.concatenate(batches))

    def represent(self, values: np.ndarray | Represented) -> np.ndarray:
        if isinstance(values, Represented):
            return values.values
        normalized = self.normalizer.transform(values)
        return normalized if self.columns is None else normalized[:, self.columns]

    def predict(self, values: np.ndarray | Represented) -> np.ndarray:
        return self.learner.predict(self.represent(values))

    def _read_matrix(self, path: Path) -> Matrix:
        """Which way a matrix lies is told by where the model's features are."""
        files, finder = [SourceFile(path.name, path, path.stat().st_size, None)], _finder(self)
        matrix = read_omics(files, self.file_column_)
        ids = [item.source_id for item in matrix.items]
        if len(ids) >= len(finder.names) and finder.count_found(ids) > len(finder.names) / 2:
            turned = (read_omics(files, samples_in=axis) for axis in ("rows", "columns"))
            return max(turned, key=lambda matrix: finder.count_found(matrix.features.tolist()))
        return matrix


@lru_cache(maxsize=32)  # not an attribute, since those are stored with the model
def _finder(model: TableModel) -> FeatureFinder:
    names = model.features[model.needed].tolist()
    return FeatureFinder(names, [""] * len(names) if model.symbols_ is None else model.symbols_.tolist())
