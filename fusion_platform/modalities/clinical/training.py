"""Trains a modality of clinical variables."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fusion_platform.core import persistence
from fusion_platform.core.errors import FusionError
from fusion_platform.learners.tabular.variable_importance import out_of_bag_importance
from fusion_platform.modalities.clinical.model import (
    ClinicalModel,
    ClinicalValues,
    Variables,
    layout,
)
from fusion_platform.modalities.data import FINAL, FeatureSet, Fold
from fusion_platform.modalities.table.training import TableTrainer, Variant
from fusion_platform.omics.normalizer import Normalizer
from fusion_platform.study.fields import Choice
from fusion_platform.study.kinds.clinic import ClinicalSpec

PRUNING_FOREST = {"n_estimators": 300, "min_samples_leaf": 5}
"""A learner that is a forest itself lends its own settings."""


@dataclass(frozen=True)
class ClinicalDetails:
    variables: Variables
    recorded: Path
    """A table of the variables, before encoding and imputation. The rest is what a model needs to read new ones."""
    units: dict[str, str]
    spellings: dict[str, dict[str, str]]
    dash_is_negative: list[str]


class ClinicalTrainer(TableTrainer):
    model_type = ClinicalModel
    spec: ClinicalSpec

    def make_normalizer(self, features: FeatureSet[ClinicalDetails]) -> Normalizer:
        return ClinicalValues(np.array([level is not None for _, level in layout(features.details.variables)]))

    def settings(self, variant: str) -> object:
        spec, fallback = self.spec, next(iter(self.outcome.learners))
        return super().settings(variant), fallback, spec.prune, spec.missing, spec.sample_column, spec.patient_column

    def variant_in(self, fold: Fold, variant: str) -> Variant:
        """A rare value may be wholly held out. The default learner then gives everyone the same score."""
        if persistence.load(self.normalizer(fold).run()).varies_:
            return self.by_variant[variant]
        if fold.name == FINAL:
            raise FusionError("no clinical variable varies among the patients. Take the modality out of the study.")
        return Variant(None, None, Choice(method=next(iter(self.outcome.learners))))

    def fit(self, fold: Fold[ClinicalDetails], variant: str) -> ClinicalModel:
        model, details = super().fit(fold, variant), fold.features.details
        model.variables, model.missing = details.variables, list(self.spec.missing)
        model.units, model.spellings = details.units, details.spellings
        model.dash_is_negative = details.dash_is_negative
        model.id_columns = self.spec.sample_column, self.spec.patient_column
        if self.spec.prune:
            self._prune(model, fold, variant)
        model.conceal_all_but(seen=(self.modality.load(fold.features, fold.train) == 1).any(axis=0))
        return model

    def tables(self, features: FeatureSet, folds: Sequence[Fold]) -> dict[str, pl.LazyFrame]:
        tables = super().tables(features, folds)
        if not self.spec.prune:
            return tables
        rows = [
            {"fold": fold.name, "rank": rank, "feature": name, "symbol": name}
            for fold in folds
            for model in [self.load_model(fold)]
            for rank, name in enumerate(sorted(model.used, key=model.importances_.get, reverse=True), start=1)
        ]
        return tables | {"signatures": pl.LazyFrame(rows)}

    def _prune(self, model: ClinicalModel, fold: Fold, variant: str) -> None:
        train = fold.train
        values = model.represent(self.modality.load(fold.features, train))
        owners = np.array([name for name, _ in layout(model.variables)])[model.normalizer.kept_]
        # A patient's second sample repeats their row, which a tree would then have seen although out of its bag.
        once = np.unique(train.patients, return_index=True)[1]
        settings = PRUNING_FOREST | getattr(model.learner, "settings_", {})
        indicators = fold.outcome.indicators(train.y)
        target = indicators[:, 0] if indicators.shape[1] == 1 else fold.context.groups
        model.importances_ = gains = out_of_bag_importance(values[once], target[once], owners, settings, self.seed)
        kept = [name for name, gain in gains.items() if gain > 0] or [max(gains, key=gains.__getitem__)]
        if len(kept) < len(gains):
            model.columns = np.flatnonzero(np.isin(owners, kept))
            learner = self.make_learner(self.variant_in(fold, variant))
            model.learner = learner.fit(values[:, model.columns], train.y, fold.context)
