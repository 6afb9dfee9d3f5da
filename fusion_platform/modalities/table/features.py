"""Any numeric features, as they come."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fusion_platform.core.keys import key_of
from fusion_platform.core.matrix import Matrix
from fusion_platform.modalities.data import FeatureSet, Fold
from fusion_platform.modalities.table.feature_choice import FeatureChoice
from fusion_platform.modalities.table.feature_guard import HOLDS_IDS, FeatureGuard, against_values
from fusion_platform.modalities.table.features_model import FeaturesModel
from fusion_platform.modalities.table.modality import TableModality
from fusion_platform.modalities.table.omics import note
from fusion_platform.modalities.table.training import TableTrainer
from fusion_platform.omics.normalizer import FilledValues, Normalizer
from fusion_platform.sources.identity.sheets import read_sheets
from fusion_platform.sources.omics.feature_rows import has_samples_in_columns, header_of, read_rows
from fusion_platform.sources.omics.matrices import READER_VERSION, read_columns
from fusion_platform.sources.omics.repeats import one_row_each
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.store.digests import digests
from fusion_platform.store.matrices import StoredMatrix
from fusion_platform.study.kinds.features import FeaturesSpec

VERSION = 1
"""Raise it when a file that was read before would now give another table."""
NUMBERS = "numbers"
MOST_MISSING = 0.95
_READING = {"columns", "exclude", "samples_in", "worksheet", "sample_column", "patient_column"}


class FeaturesTrainer(TableTrainer):
    spec: FeaturesSpec
    model_type = FeaturesModel

    def make_normalizer(self, features: FeatureSet) -> Normalizer:
        return FilledValues(MOST_MISSING)

    def for_serving(self, fold: Fold) -> Any:
        model: Any = super().for_serving(fold)
        model.id_columns, model.worksheet = (self.spec.sample_column, self.spec.patient_column), self.spec.worksheet
        return model


class Features(TableModality):
    trainer_type = FeaturesTrainer
    suffixes = (".csv", ".tsv", ".parquet")
    spec: FeaturesSpec

    def extract(self, files: list[SourceFile]) -> FeatureSet:
        spec, guard = self.spec, FeatureGuard.of(self.spec)
        contents = [(file.name, file.source_id, file.patient_id, file.md5) for file in files]
        beside = [spec.sheet] if spec.sheet else []
        reading = VERSION, READER_VERSION, spec.model_dump(include=_READING), digests(self.store, beside)
        stored = StoredMatrix(self.store, key_of(spec.kind, reading, guard, contents))
        if not stored.exists():
            matrix = one_row_each(self._read_table(files[0].path, guard), read_sheets(beside))
            for file in files:
                file.check_unchanged()
            stored.write(matrix)
        return self.describe(stored)

    def units(self, features: FeatureSet) -> str:
        return f"{features.dimensions:,} features, taken as they come"

    def notes(self, features: FeatureSet) -> list[dict[str, Any]]:
        rows = self.stored(features).quality()
        sparse = rows.filter(rows["missing"] > 0.5)["source_id"].to_list()
        return [note("gaps", f"{np.mean(rows['missing'].to_numpy()):.1%} of the values", "over half missing", sparse)]

    def _read_table(self, path: Path, guard: FeatureGuard) -> Matrix:
        spec, where = self.spec, f"modalities.{self.name}"
        if self._has_samples_in_columns(path):
            matrix = read_columns(path)
            names = matrix.features.tolist()
            symbols = names if matrix.symbols is None else matrix.symbols.tolist()
            choice = FeatureChoice(where, spec, names, symbols)
            reasons = guard.against_names(symbols)
            choice.drop({name: reasons[s] for name, s in zip(names, symbols, strict=True) if s in reasons})
            return replace(_narrowed(matrix, choice), units=NUMBERS, summaries=None)
        rows = read_rows(path, spec.worksheet, spec.sample_column, spec.patient_column)
        choice = FeatureChoice(where, spec, rows.cells.columns)
        choice.drop(dict.fromkeys(rows.id_columns, HOLDS_IDS))
        choice.left_out = [one for one in choice.left_out if one.reason != HOLDS_IDS]  # they are used, as ids
        choice.drop(guard.against_names(choice.kept))
        choice.drop(dict.fromkeys(rows.text_columns(choice.kept), "it holds text, not numbers"))
        names, values = choice.kept, rows.values(choice.kept)
        choice.drop({names[column]: "it is empty" for column in np.flatnonzero(np.isnan(values).all(axis=0))})
        choice.drop(against_values(rows, names, values))
        return _narrowed(Matrix(rows.items, np.array(names), values, NUMBERS), choice)

    def _has_samples_in_columns(self, path: Path) -> bool:
        spec = self.spec
        if spec.samples_in or spec.sample_column or spec.patient_column or spec.worksheet:
            return spec.samples_in == "columns"
        return has_samples_in_columns(header_of(path))


def _narrowed(matrix: Matrix, choice: FeatureChoice) -> Matrix:
    kept = set(choice.kept)
    columns = np.flatnonzero([name in kept for name in matrix.features.tolist()])
    return replace(
        matrix,
        features=matrix.features[columns],
        symbols=None if matrix.symbols is None else matrix.symbols[columns],
        values=matrix.values if len(columns) == len(matrix.features) else matrix.values.take(columns, axis=1),
        left_out=[*matrix.left_out, *choice.left_out],
    )
