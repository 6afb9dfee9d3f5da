"""Any numeric features, as they come."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.keys import key_of
from fusion_platform.core.matrix import Matrix
from fusion_platform.modalities.data import FeatureSet, Fold, Samples
from fusion_platform.modalities.model import ModalityModel
from fusion_platform.modalities.table.feature_choice import FeatureChoice
from fusion_platform.modalities.table.feature_guard import HOLDS_IDS, FeatureGuard, against_values
from fusion_platform.modalities.table.features_model import FeaturesModel
from fusion_platform.modalities.table.modality import TableModality
from fusion_platform.modalities.table.omics import note
from fusion_platform.modalities.table.training import TableTrainer
from fusion_platform.omics.normalizer import FilledValues, Normalizer
from fusion_platform.sources.formats.annotated import open_annotated
from fusion_platform.sources.identity.sheets import read_sheets
from fusion_platform.sources.omics.assay_files import COPY_NUMBER, NUMBERS, PROTEINS, SUFFIXES, read_assays
from fusion_platform.sources.omics.feature_rows import has_samples_in_columns, header_of, read_rows
from fusion_platform.sources.omics.matrices import READER_VERSION, read_columns
from fusion_platform.sources.omics.mutation_table import MUTATIONS, refuse_unused_mafs, with_sequenced
from fusion_platform.sources.omics.repeats import one_row_each
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.store.digests import digests
from fusion_platform.store.matrices import StoredMatrix
from fusion_platform.study.kinds.features import FeaturesSpec

VERSION = 3
"""Raise it when a file that was read before would now give another table."""
_DESCRIPTIONS = {
    NUMBERS: "features, taken as they come",
    MUTATIONS: "genes, each 1 if a variant alters its protein and otherwise 0",
    COPY_NUMBER: "genes' copy numbers",
    PROTEINS: "antibodies' protein levels",
}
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
    suffixes = (*SUFFIXES, ".csv", ".csv.gz", ".parquet")
    spec: FeaturesSpec

    def extract(self, files: list[SourceFile]) -> FeatureSet:
        spec, guard = self.spec, FeatureGuard.of(self.spec)
        contents = [(file.name, file.source_id, file.patient_id, file.md5) for file in files]
        beside = [path and digests(self.store, [path]) for path in (spec.sheet, self._sequenced)]
        reading = VERSION, READER_VERSION, spec.model_dump(include=_READING), beside
        stored = StoredMatrix(self.store, key_of(spec.kind, reading, guard, contents))
        if not stored.exists():
            matrix = self._read(files, guard)
            for file in files:
                file.check_unchanged()
            stored.write(matrix)
        return self.describe(stored)

    def units(self, features: FeatureSet) -> str:
        return f"{features.dimensions:,} {_DESCRIPTIONS[self.stored_units(features)]}"

    def notes(self, features: FeatureSet) -> list[dict[str, Any]]:
        rows = self.stored(features).quality()
        sparse = rows.filter(rows["missing"] > 0.5)["source_id"].to_list()
        return [note("gaps", f"{np.mean(rows['missing'].to_numpy()):.1%} of the values", "over half missing", sparse)]

    def values_for(self, model: ModalityModel, features: FeatureSet, files: list[SourceFile], samples: Samples) -> Any:
        if not (isinstance(model, FeaturesModel) and model.units == self.stored_units(features) == MUTATIONS):
            return super().values_for(model, features, files, samples)
        # A gene is absent from today's table if nobody has it mutated. It may also have been excluded since.
        today = pd.DataFrame(self.load(features, samples), columns=self.stored(features).names())
        if self._dropped_among(model.finder.names):
            raise FusionError(f"{self.name} now leaves out genes that it learned from")
        return today.reindex(columns=model.features, fill_value=0).to_numpy(np.float32)

    @property
    def _sequenced(self) -> Path | None:
        """The labels' list serves too, where they come from the same MAFs."""
        spec, labels = self.spec, self.spec._labels
        return spec.sequenced or (labels.sequenced if labels and spec.path and labels.mafs == spec.path else None)

    def _read(self, files: list[SourceFile], guard: FeatureGuard) -> Matrix:
        spec = self.spec
        matrix = None if spec.worksheet else read_assays(files)
        if self._sequenced:
            if not (matrix and matrix.units == MUTATIONS and spec.path):
                raise FusionError(f"modalities.{self.name}.sequenced goes only with MAFs at a `path`.")
            refuse_unused_mafs(spec.path, files, matrix.left_out)
            matrix = with_sequenced(matrix, self._sequenced)
        if matrix and not len(matrix.features):
            raise FusionError(f"modalities.{self.name}: no variant in the MAFs is classified as altering a protein.")
        if matrix:
            return self._chosen(matrix, guard)
        if len(files) > 1:
            raise FusionError(
                f"modalities.{self.name} has {len(files)} tables: {some_of((file.name for file in files), 3)}. "
                "Name one in `path`, or make each a modality."
            )
        path, sheets = files[0].path, read_sheets([spec.sheet] if spec.sheet else [])
        if self._has_samples_in_columns(path):
            return one_row_each(self._chosen(replace(read_columns(path), units=NUMBERS, summaries=None), guard), sheets)
        return one_row_each(self._read_rows(path, guard), sheets)

    def _chosen(self, matrix: Matrix, guard: FeatureGuard) -> Matrix:
        names = matrix.features.tolist()
        symbols = names if matrix.symbols is None else matrix.symbols.tolist()
        choice = FeatureChoice(f"modalities.{self.name}", self.spec, names, symbols, matrix.units == MUTATIONS)
        is_assay = matrix.units != NUMBERS
        reasons = guard.against_genes(symbols, matrix.units == MUTATIONS) if is_assay else guard.against_names(symbols)
        choice.drop({name: reasons[symbol] for name, symbol in zip(names, symbols, strict=True) if symbol in reasons})
        if not is_assay:
            choice.drop(against_values(matrix))
        return _narrowed(matrix, choice)

    def _dropped_among(self, genes: list[str]) -> bool:
        choice = FeatureChoice(f"modalities.{self.name}", self.spec, genes, is_open=True)
        return len(choice.kept) < len(genes) or bool(FeatureGuard.of(self.spec).against_genes(genes, True))

    def _read_rows(self, path: Path, guard: FeatureGuard) -> Matrix:
        spec = self.spec
        rows = read_rows(path, spec.worksheet, spec.sample_column, spec.patient_column)
        choice = FeatureChoice(f"modalities.{self.name}", spec, rows.cells.columns)
        choice.drop(dict.fromkeys(rows.id_columns, HOLDS_IDS))
        choice.left_out = [one for one in choice.left_out if one.reason != HOLDS_IDS]  # they are used, as ids
        choice.drop(guard.against_names(choice.kept))
        choice.drop(dict.fromkeys(rows.text_columns(choice.kept), "it holds text, not numbers"))
        matrix = Matrix(rows.items, np.array(choice.kept), rows.values(choice.kept), NUMBERS)
        choice.drop(against_values(matrix))
        return _narrowed(matrix, choice)

    def _has_samples_in_columns(self, path: Path) -> bool:
        spec = self.spec
        if open_annotated(path, spec.worksheet):
            return True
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
