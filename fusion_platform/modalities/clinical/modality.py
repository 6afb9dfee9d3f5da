"""Clinical variables: amounts and categories, with gaps."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fusion_platform.core import persistence
from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.items import Exclusion, Item
from fusion_platform.core.keys import key_of
from fusion_platform.core.matrix import Matrix
from fusion_platform.learners.tabular.variable_importance import out_of_bag_importance
from fusion_platform.modalities.clinical.columns import choose_variables
from fusion_platform.modalities.clinical.levels import is_concealed, meaning
from fusion_platform.modalities.clinical.model import (
    ClinicalModel,
    ClinicalValues,
    Variables,
    encode,
    feature_names,
    layout,
)
from fusion_platform.modalities.data import FINAL, FeatureSet, Fold, Samples
from fusion_platform.modalities.table.modality import TableModality, Variant
from fusion_platform.omics.normalizer import Normalizer
from fusion_platform.sources.clinical.reading import clinical_rows, read_clinical
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.store.matrices import StoredMatrix
from fusion_platform.study.fields import Choice
from fusion_platform.study.patient_kinds import ClinicalSpec

PRUNING_FOREST = {"n_estimators": 300, "min_samples_leaf": 5}
"""A learner that is a forest itself lends its own settings."""


class Clinical(TableModality):
    """`details` gives the `variables`, the table of them as `recorded`, and what a model needs to read more."""

    family = "clinical"
    suffixes = ("clinical.tsv", "follow_up.tsv", "data_clinical_patient.txt", "data_clinical_sample.txt")
    describes_patient = True
    spec: ClinicalSpec

    def extract(self, files: list[SourceFile]) -> FeatureSet:
        spec, path = self.spec, self.spec.path or files[0].path
        table = read_clinical(path, spec.worksheet, spec.sample_column, spec.patient_column)
        chosen, unused = choose_variables(table, spec, path)
        recorded = pl.DataFrame(variable.values for variable in chosen)
        dash_is_negative = self._where_dash_is_negative(recorded, path)
        for file in files:
            file.check_unchanged()
        patient = pl.when(pl.col("sample_id").ne_missing(pl.col("patient_id"))).then("patient_id")
        ids = table.select(name=pl.coalesce("sample_id", "patient_id"), patient=patient)
        # A row with nothing in it is a patient who lacks the modality, not an average patient.
        stated = recorded.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        left_out = [Exclusion(self.name, f"column {name}", why) for name, why in unused.items()]
        left_out += [
            Exclusion(self.name, name, "every clinical value is missing") for name in ids.filter(~stated)["name"]
        ]
        recorded, items = (
            recorded.filter(stated),
            [Item(name, name, owner) for name, owner in ids.filter(stated).rows()],
        )

        variables: Variables = {
            column.name: sorted(column.drop_nulls().unique()) if column.dtype == pl.String else None
            for column in recorded
        }
        reading = {
            "units": {variable.values.name: variable.unit for variable in chosen if variable.unit},
            "spellings": {variable.values.name: variable.spellings for variable in chosen if variable.spellings},
            "dash_is_negative": dash_is_negative,
        }
        stored = StoredMatrix(self.store, key_of("clinical", items, variables, reading, recorded.rows()))
        if not stored.exists():
            stored.write(Matrix(items, feature_names(variables), encode(recorded, variables)))
        as_recorded = self.store.ensure(self.store.path("clinical", stored.key), recorded.write_parquet)
        features = self.describe(stored)
        details = {"variables": variables, "recorded": as_recorded, **reading}
        return replace(features, outputs=[*features.outputs, as_recorded], left_out=left_out, details=details)

    def recorded(self, features: FeatureSet, samples: Samples) -> pl.DataFrame:
        """A row per sample and a column per variable, before encoding and imputation."""
        rows = {item.name: row for row, item in enumerate(features.items)}
        return pl.read_parquet(features.details["recorded"], glob=False)[[rows[items[0]] for items in samples.items]]

    def notes(self, features: FeatureSet) -> list[dict[str, Any]]:
        details = features.details
        gaps = pl.read_parquet(details["recorded"], glob=False).null_count()
        return [
            {
                "variable": name,
                "taken as": _taken_as(levels, details["units"].get(name)),
                "levels": some_of([level for level in levels or () if not is_concealed(level)], 10),
                "also written": some_of(f"{a} = {b}" for a, b in details["spellings"].get(name, {}).items()),
                "gaps": gaps[name].item(),
            }
            for name, levels in details["variables"].items()
        ]

    def units(self, features: FeatureSet) -> str:
        variables, units = features.details["variables"], features.details["units"]
        return "; ".join(f"{name}: {_taken_as(levels, units.get(name))}" for name, levels in variables.items())

    def make_normalizer(self, features: FeatureSet) -> Normalizer:
        return ClinicalValues(np.array([level is not None for _, level in layout(features.details["variables"])]))

    def settings(self, variant: str) -> object:
        spec = self.spec
        return super().settings(variant), spec.prune, spec.missing, spec.sample_column, spec.patient_column

    def recipe_in(self, fold: Fold, variant: str) -> Variant:
        """A rare value may be wholly held out. The default learner then gives everyone the classes' shares."""
        if persistence.load(self.normalizer(fold).run()).varies_:
            return self.recipes[variant]
        if fold.name == FINAL:
            raise FusionError("no clinical variable varies among the patients. Take the modality out of the study.")
        return Variant(None, None, Choice(method="logistic"))

    def fit(self, fold: Fold, variant: str) -> ClinicalModel:
        table = super().fit(fold, variant)
        model = ClinicalModel(table.features, table.normalizer, table.columns, table.learner)
        details = fold.features.details
        model.variables, model.missing = details["variables"], list(self.spec.missing)
        model.units, model.spellings = details["units"], details["spellings"]
        model.dash_is_negative = details["dash_is_negative"]
        model.id_columns = self.spec.sample_column, self.spec.patient_column
        if self.spec.prune:
            self._prune(model, fold, variant)
        model.conceal_all_but(seen=(self.load(fold.features, fold.train) == 1).any(axis=0))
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

    def _where_dash_is_negative(self, recorded: pl.DataFrame, path: Path) -> list[str]:
        """The categories that have a negative level, and in which the table does not mark gaps with a dash."""
        categories = recorded.select(pl.col(pl.String))
        signed = [column for column in categories if "negative" in map(meaning, column.drop_nulls().unique())]
        if not signed:
            return []
        spec = self.spec
        rows = clinical_rows(path, spec.worksheet, spec.sample_column, spec.patient_column, keep=["-"])
        return [c.name for c in signed if "-" not in rows[c.name] or "+" in rows[c.name]]

    def _prune(self, model: ClinicalModel, fold: Fold, variant: str) -> None:
        train = fold.train
        values = model.represent(self.load(fold.features, train))
        owners = np.array([name for name, _ in layout(model.variables)])[model.normalizer.kept_]
        # A patient's second sample repeats their row, which a tree would then have seen although out of its bag.
        once = np.unique(train.patients, return_index=True)[1]
        settings = PRUNING_FOREST | getattr(model.learner, "settings_", {})
        model.importances_ = gains = out_of_bag_importance(values[once], train.y[once], owners, settings, self.seed)
        kept = [name for name, gain in gains.items() if gain > 0] or [max(gains, key=gains.__getitem__)]
        if len(kept) < len(gains):
            model.columns = np.flatnonzero(np.isin(owners, kept))
            learner = self.make_learner(self.recipe_in(fold, variant))
            model.learner = learner.fit(values[:, model.columns], train.y, train.patients)


def _taken_as(levels: list[str] | None, unit: str | None) -> str:
    if levels is not None:
        return f"category of {len(levels)} level{'s' * (len(levels) != 1)}"
    return f"amount in {unit}" if unit else "amount"
