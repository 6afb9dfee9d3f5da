"""What expression and methylation share: a choice of normalisation, a panel, and a signature shown unasked."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.keys import key_of
from fusion_platform.core.matrix import Matrix
from fusion_platform.learners.tabular.nested import NestedChoice
from fusion_platform.modalities.base import Modality
from fusion_platform.modalities.data import FeatureSet, Fold, Samples
from fusion_platform.modalities.label_columns import READ_BY_LABELS, LabelColumns
from fusion_platform.modalities.table.modality import TableModality
from fusion_platform.modalities.table.training import TableTrainer
from fusion_platform.modalities.training import MAIN
from fusion_platform.omics.counts import ReferenceTmm
from fusion_platform.omics.methods import NORMALIZATIONS
from fusion_platform.omics.normalizer import FilledValues, Normalizer, naming_samples
from fusion_platform.outcomes.base import Outcome
from fusion_platform.sources.omics.annotations import without_false_features
from fusion_platform.sources.omics.matrices import READER_VERSION, read_omics
from fusion_platform.sources.omics.panels import Panel, read_panel
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.store.matrices import StoredMatrix
from fusion_platform.store.objects import Store
from fusion_platform.study.fields import Choice
from fusion_platform.study.kinds.tables import SIGNATURE_SIZE, OmicsSpec

SIGNATURE = "signature"


class OmicsTrainer(TableTrainer):
    spec: OmicsSpec

    def __init__(self, modality: Modality, outcome: type[Outcome]) -> None:
        super().__init__(modality, outcome)
        spec = self.spec
        if spec.normalization:
            self.build(NORMALIZATIONS, spec.normalization, "normalization")
        picks_its_own = (
            isinstance(self.learner, NestedChoice) or self.learner.within_sample or self.modality.scores_sets
        )
        if spec.signature and outcome.signature and not spec.selection and not picks_its_own:
            size = SIGNATURE_SIZE if spec.signature is True else spec.signature
            self.selector = self.build(outcome.selections, Choice(method=outcome.signature), "selection")
            self.by_variant[SIGNATURE] = replace(self.by_variant[MAIN], size=size, reduction=None)

    def check_features(self, features: FeatureSet) -> None:
        self.make_normalizer(features)

    def default_normalizer(self, units: str) -> Normalizer:
        return FilledValues()

    def check(self, fold: Fold) -> None:
        if self.spec.normalization and self.spec.normalization.method == "tmm-reference" and not fold.unlabelled:
            raise FusionError('tmm-reference needs samples of patients with no label, and has none. Use "tmm".')

    def make_normalizer(self, features: FeatureSet) -> Normalizer:
        units = self.modality.stored_units(features)
        if not self.spec.normalization:
            return self.default_normalizer(units)
        normalizer = self.build(NORMALIZATIONS, self.spec.normalization, "normalization")
        if normalizer.units and units not in normalizer.units:
            raise FusionError(
                f"modalities.{self.name}.normalization: {self.spec.normalization.method} takes "
                f"{' or '.join(normalizer.units)}, and these values are {units}. Remove it, or set `units`."
            )
        return normalizer

    def fit_normalizer(self, fold: Fold) -> Normalizer:
        normalizer = self.make_normalizer(fold.features)
        if isinstance(normalizer, ReferenceTmm):
            self.check(fold)
            normalizer.with_references(self.modality.stored(fold.features).rows(fold.unlabelled))
        with naming_samples(fold.train.ids):
            return normalizer.fit(self.modality.load(fold.features, fold.train), fold.context.groups)

    def predict(self, fold: Fold, variant: str, samples: Samples) -> np.ndarray:
        with naming_samples(samples.ids):
            return super().predict(fold, variant, samples)

    def preparation(self) -> Any:
        return self.spec.normalization, self.modality.panel

    def candidates(self, features: FeatureSet, normalizer: Normalizer) -> np.ndarray | None:
        if self.modality.panel is None:
            return None
        columns = np.flatnonzero(
            self.modality.panel.matches(self.modality.stored(features).features())[normalizer.kept_]
        )
        if not len(columns):
            raise FusionError(f"no feature in {self.spec.panel} is expressed, and varies, in the training samples")
        return columns

    def count(self, size: int | str, available: int) -> int:
        count = super().count(size, available)
        return count if self.spec.selection else min(count, available)  # nobody asked for it, so it must not fail


class OmicsModality(TableModality):
    trainer_type = OmicsTrainer
    spec: OmicsSpec

    def __init__(self, name: str, spec: OmicsSpec, store: Store, seed: int) -> None:
        super().__init__(name, spec, store, seed)
        self.panel: Panel | None = read_panel(spec.panel) if spec.panel else None
        self.keeps_depth = bool(spec.normalization)

    @abstractmethod
    def read(self, files: list[SourceFile]) -> Matrix:
        """The files' `measurements`, with their units settled."""

    def measurements(self, files: list[SourceFile], column: str | None = None) -> Matrix:
        """The files' values, less any labels and outcomes among them, and other facts about the samples."""
        matrix = read_omics(files, column, self.spec.samples_in)
        return without_false_features(LabelColumns.of(self.spec).taken_from(matrix))

    def _store_matrix(self, files: list[SourceFile]) -> StoredMatrix:
        """Studies share a stored matrix, unless it has columns that a study's labels read."""
        contents = [(file.name, file.source_id, file.patient_id, file.md5) for file in files]
        reading = self.spec.model_dump(include={"kind", "units", "column", "samples_in"})
        labels = LabelColumns.of(self.spec)
        shared = StoredMatrix(self.store, key_of(reading, READER_VERSION, contents))
        own = StoredMatrix(self.store, key_of(shared.key, labels))
        if own.exists():
            return own
        if shared.exists() and not labels.concerns(shared.features()["feature"]):
            return shared
        matrix = self.read(files)
        for file in files:
            file.check_unchanged()
        lost_labels = any(exclusion.reason == READ_BY_LABELS for exclusion in matrix.left_out)
        stored = own if lost_labels or labels.concerns(pl.Series(matrix.features)) else shared
        stored.write(matrix)
        return stored

    def extract(self, files: list[SourceFile]) -> FeatureSet:
        stored = self._store_matrix(files)
        features = self.describe(stored)
        if self.panel and not self.panel.matches(stored.features()).any():
            raise FusionError(
                f"modalities.{self.name}: nothing in {self.spec.panel} ({some_of(self.panel.names, 3)}) is among "
                f"the features, which are named like {some_of(stored.names()[:3].tolist())}."
            )
        return features

    def notes(self, features: FeatureSet) -> list[dict[str, Any]]:
        if self.panel is None:
            return []
        absent = self.panel.absent_from(self.stored(features).features())
        found = len(self.panel.names) - len(absent)
        return [note("panel", f"{found} of {len(self.panel.names)} found", "not in the data", absent)]


def note(check: str, value: str, rule: str, flagged: list[str]) -> dict[str, Any]:
    return {"check": check, "value": value, "flagged if": rule, "flagged": len(flagged), "which": some_of(flagged)}
