"""The fitted model of a modality whose samples are rows of a matrix."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.core.matrix import Matrix
from fusion_platform.core.rows import Row
from fusion_platform.learners.tabular.set_scores import OnSetScores
from fusion_platform.learners.terms import Terms
from fusion_platform.modalities.model import ModalityModel
from fusion_platform.modalities.table.feature_names import FeatureFinder
from fusion_platform.modalities.table.input_scale import InputScale
from fusion_platform.omics.even_scale import PER_LIBRARY, per_library, relative_depths, typical_counts
from fusion_platform.omics.normalizer import Normalizer
from fusion_platform.omics.units import LARGEST_LOG2, LARGEST_PANEL
from fusion_platform.sources.omics.assay_files import NUMBERS, PROTEINS
from fusion_platform.sources.omics.matrices import read_omics
from fusion_platform.sources.source_files import SourceFile

MOST_LACKING, MOST_WEIGHT_LACKING = 0.1, 0.25
"""The shares of the genes that a model reads, and of its learner's weight, that a new sample may lack."""
_EXPRESSION = ("counts", "linear", "log2", "zscore")
_OF_A_PLATFORM = (*_EXPRESSION, "beta", NUMBERS, PROTEINS)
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
    usual_: np.ndarray | None = None
    """Of counts and linear values: the geometric means, which stand in for genes that a sample lacks."""
    file_column_: str | None = None
    term_symbols_: np.ndarray | None = None
    """For a reader, of the features that the learner sees."""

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
        if self.scale_.units in ("counts", "linear"):
            self.usual_ = typical_counts(values)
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
        return {item.source_id: Row(names, row) for item, row in zip(matrix.items, matrix.values, strict=True)}

    def compact(self, given: Any) -> Any:
        return self.finder.as_row(given) if isinstance(given, dict) and self._may_lack_genes else given

    def prepare(self, inputs: Sequence[Mapping[str, float]]) -> Any:
        needed = self.needed
        names = self.features[needed]
        size = max(1, min(len(inputs), _VALUES_PER_BATCH // len(self.features)))
        wide = np.full((size, len(self.features)), np.nan, dtype=np.float32)
        batches = []
        for start in range(0, len(inputs), size):
            values = np.stack([self._filled(given) for given in inputs[start : start + size]])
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

    def terms(self, values: np.ndarray | Represented) -> Iterator[Terms]:
        represented = self.represent(values)
        size = max(1, _VALUES_PER_BATCH // (represented.shape[1] * len(self.classes_)))
        for start in range(0, len(represented), size):
            if terms := self._terms(represented[start : start + size]):
                yield terms

    def term_names(self) -> pl.DataFrame:
        if isinstance(self.learner, OnSetScores):
            return pl.DataFrame(dict.fromkeys(("feature", "symbol"), self.learner.names.tolist()))
        names, symbols = self.features[self.positions], self.term_symbols_
        if symbols is None and self.symbols_ is not None:
            by_position = dict(zip(self.needed.tolist(), self.symbols_.tolist(), strict=True))
            symbols = np.array([by_position[position] for position in self.positions.tolist()])
        shown = names if symbols is None else np.where(symbols == "", names, symbols)
        return pl.DataFrame({"feature": names.tolist(), "symbol": shown.tolist()})

    def measured(self, values: np.ndarray) -> np.ndarray:
        return values[:, self.needed]

    @property
    def measured_units(self) -> str | None:
        return self.scale_.units if self.scale_ else None

    @property
    def can_be_corrected(self) -> bool:
        return self.measured_units in _OF_A_PLATFORM

    def with_measured(self, values: np.ndarray, measured: np.ndarray) -> Represented:
        return Represented(self.represent(self._widened(measured)))

    def units_of(self, inputs: Sequence[Any]) -> str | None:
        if not (self.scale_ and self.measured_units in _EXPRESSION):
            return self.measured_units
        values = self.measured(self.as_given(inputs, None))
        if not self.scale_.fault(values):
            return self.measured_units
        if np.nanmin(values) >= 0 and np.array_equal(values, values.round(), equal_nan=True):
            return PER_LIBRARY
        return "linear" if np.nanmax(values) > LARGEST_LOG2 else "log2"

    def as_given(self, inputs: Sequence[Any], units: str | None) -> np.ndarray:
        values = np.stack([self.finder.values(given) for given in inputs])
        if np.isinf(values).any():
            raise FusionError("the input has infinite values")
        if np.isnan(values).mean(axis=1).max() > 0.5:
            raise FusionError("a sample has no value for most of the model's features")
        if units == PER_LIBRARY:
            import pandas as pd

            listed = (pd.Series(given.cells if isinstance(given, Row) else given) for given in inputs)
            totals = [pd.to_numeric(cells, errors="coerce").sum() for cells in listed]
            values = per_library(values, np.array(totals, float))
        return self._widened(values)

    def remark(self, given: Any) -> str | None:
        if not self._may_lack_genes or not (lacking := self.finder.lacking(given)).any():
            return None
        return (
            f"lacks {lacking.sum():,} of the model's {len(lacking):,} genes ({lacking.mean():.1%}), "
            "which were given their usual levels"
        )

    def can_lack(self, lacking: np.ndarray) -> bool:
        """Whether a sample can be scored without these of the `needed` features, as a newer annotation's must be."""
        if not self._may_lack_genes or lacking.mean() > MOST_LACKING:
            return False
        weights = self.learner.importances_
        if weights is None or len(weights) != len(self.positions) or not weights.any():
            weights = np.ones(len(self.positions))
        lost = np.isin(self.positions, self.needed[lacking])
        return bool(np.abs(weights[lost]).sum() <= MOST_WEIGHT_LACKING * np.abs(weights).sum())

    def _terms(self, represented: np.ndarray) -> Terms | None:
        return self.learner.terms(represented)

    @property
    def _may_lack_genes(self) -> bool:
        """Each gene of a chosen panel is needed."""
        units = self.measured_units
        return units == "counts" or (units in _EXPRESSION and len(self.finder.names) > LARGEST_PANEL)

    def _filled(self, given: Any) -> np.ndarray:
        """The `needed` values, with a gene that is not listed at its usual level for a sample of this depth."""
        values = self.finder.values(given)
        usual = self.typical_ if self.usual_ is None else self.usual_
        if usual is not None and np.isnan(values).any() and (lacking := self.finder.lacking(given)).any():
            if self.measured_units == "counts":
                usual = (usual * relative_depths(values[None], usual)).round()
            values[lacking] = usual[lacking]
        return values

    def _widened(self, values: np.ndarray) -> np.ndarray:
        """Samples x all features, from samples x those `needed`."""
        wide = np.full((len(values), len(self.features)), np.nan, dtype=np.float32)
        wide[:, self.needed] = values
        return wide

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
    symbols = [""] * len(names) if model.symbols_ is None else model.symbols_.tolist()
    return FeatureFinder(names, symbols, model.can_lack)
