"""Modalities whose samples are rows of a matrix: normalise, select, classify."""

import time
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

from fusion_platform.core import persistence
from fusion_platform.core.files import read_json, write_json
from fusion_platform.core.part import build
from fusion_platform.learners.calibration import fit_on_selected
from fusion_platform.learners.tabular.methods import LEARNERS, REDUCTIONS
from fusion_platform.learners.tabular.nested import NestedChoice
from fusion_platform.learners.tabular.reduction import Reduced
from fusion_platform.modalities.base import MAIN, Modality
from fusion_platform.modalities.data import FeatureSet, Fold, Samples
from fusion_platform.modalities.table.model import TableModel
from fusion_platform.omics.methods import SELECTIONS
from fusion_platform.omics.normalizer import Normalizer
from fusion_platform.sources.tabular.tables import numbered
from fusion_platform.store.matrices import StoredMatrix
from fusion_platform.store.objects import Store
from fusion_platform.store.steps import Step
from fusion_platform.study.fields import Choice
from fusion_platform.study.table_kinds import TableSpec

IMPORTANCES_SHOWN = 30


@dataclass(frozen=True)
class Variant:
    """What one variant does with the normalised features."""

    size: int | str | None
    """How many of the ranked features it takes. None is all, unranked."""
    reduction: Choice | None
    learner: Choice


class TableModality(Modality):
    spec: TableSpec

    def __init__(self, name: str, spec: TableSpec, store: Store, seed: int) -> None:
        super().__init__(name, spec, store, seed)
        selection = spec.selection
        main = Variant(selection.size if selection else None, spec.reduction, spec.learner)
        self.recipes = {MAIN: main}
        self.learner = self.make_learner(main)
        self.selector = self.build(SELECTIONS, selection, "selection") if selection else None
        for size in selection.compare_sizes if selection else ():
            if size != main.size:
                self.recipes[str(size)] = replace(main, size=size)
        for variant, other in zip(numbered((other.method for other in spec.compare), "-"), spec.compare, strict=True):
            self.build(LEARNERS, other, "compare")
            self.recipes[variant] = replace(main, learner=other)

    @abstractmethod
    def make_normalizer(self, features: FeatureSet) -> Normalizer: ...

    def make_learner(self, recipe: Variant) -> Any:
        learner = self.build(LEARNERS, recipe.learner, "learner")
        if recipe.reduction is None:
            return learner
        return Reduced(self.build(REDUCTIONS, recipe.reduction, "reduction"), learner, self.seed)

    def build(self, table: dict[str, str], choice: Choice, key: str) -> Any:
        return build(table, choice.method, choice.settings, f"modalities.{self.name}.{key}", self.seed)

    def stored(self, features: FeatureSet) -> StoredMatrix:
        return StoredMatrix(self.store, features.key)

    def describe(self, matrix: StoredMatrix) -> FeatureSet:
        outputs = [matrix.values_path, matrix.features_path]
        return FeatureSet(matrix.key, matrix.items(), len(matrix.features()), outputs, matrix.left_out(self.name))

    def load(self, features: FeatureSet, samples: Samples) -> np.ndarray:
        return self.stored(features).rows([items[0] for items in samples.items])

    def variants(self) -> list[str]:
        return list(self.recipes)

    def settings(self, variant: str) -> Any:
        return self.preparation(), self.spec.selection, self.recipes[variant]

    def preparation(self) -> Any:
        """Every setting that the normaliser and `candidates` depend on."""
        return None

    def candidates(self, features: FeatureSet, normalizer: Normalizer) -> np.ndarray | None:
        """The normalised columns that may be used, if not all."""
        return None

    def normalizer(self, fold: Fold) -> Step:
        return self.fitted("normalizers", fold, self.preparation(), partial(self.fit_normalizer, fold))

    def ranking(self, fold: Fold) -> Step:
        settings = self.preparation(), self.spec.selection, [recipe.size for recipe in self.recipes.values()]
        return self.fitted("rankings", fold, settings, partial(self._fit_ranking, fold))

    def fit_normalizer(self, fold: Fold) -> Normalizer:
        return self.make_normalizer(fold.features).fit(self.load(fold.features, fold.train), fold.train.y)

    def fit(self, fold: Fold, variant: str) -> TableModel:
        recipe = self.recipe_in(fold, variant)
        ranked = persistence.load(self.ranking(fold).run()).ranking_ if recipe.size else None
        normalizer, columns, values = self._normalized(fold)
        reselect = None
        if recipe.size and ranked is not None and self.selector:
            chosen = ranked[: self.count(recipe.size, values.shape[1])]
            reselect = partial(self.selector.reselect, values, fold.train.y, len(chosen))
            columns, values = _within(columns, chosen), values[:, chosen]

        started = time.perf_counter()
        learner = fit_on_selected(self.make_learner(recipe), values, fold.train.y, fold.train.patients, reselect)
        # Beside the model and not in it, so that the same data always gives the same model.
        write_json(self._timing_path(fold, variant), {"seconds": time.perf_counter() - started})
        if isinstance(learner, NestedChoice):
            columns = _within(columns, learner.narrow())
        return TableModel(self.stored(fold.features).names(), normalizer, columns, learner)

    def recipe_in(self, fold: Fold, variant: str) -> Variant:
        return self.recipes[variant]

    def count(self, size: int | str, available: int) -> int:
        return size if isinstance(size, int) else max(1, round(available * float(size.rstrip("%")) / 100))

    def for_serving(self, fold: Fold) -> TableModel:
        model = self.load_model(fold)
        features, values = self.stored(fold.features).features(), self.load(fold.features, fold.train)
        return model.expect(features, values, getattr(self.spec, "column", None))

    def signature(self, fold: Fold) -> pl.DataFrame:
        """The fold's ranked features."""
        if self.selector is None:  # the learner chose them
            model = self.load_model(fold)
            return self._listed(fold, model.positions)
        normalizer = persistence.load(self.normalizer(fold).run())
        ranked = persistence.load(self.ranking(fold).run()).ranking_
        return self._listed(fold, normalizer.kept_[_within(self.candidates(fold.features, normalizer), ranked)])

    def tables(self, features: FeatureSet, folds: Sequence[Fold]) -> dict[str, pl.LazyFrame]:
        parts: dict[str, list[pl.DataFrame]] = {"signatures": [], "importances": [], "training_times": []}
        for fold in folds:
            if self.selector or isinstance(self.learner, NestedChoice):
                parts["signatures"].append(self.signature(fold))
            for variant in self.variants_in(fold):
                model = self.load_model(fold, variant)
                parts["training_times"].append(self._training_time(fold, variant, model))
                if variant == MAIN and hasattr(model.learner, "importances_"):
                    parts["importances"].append(self._importances(fold, model))
        return {table: pl.concat(rows).lazy() for table, rows in parts.items() if rows}

    def _importances(self, fold: Fold, model: TableModel) -> pl.DataFrame:
        importances = model.learner.importances_.astype(np.float64)
        top = np.argsort(-importances, kind="stable")[: min(IMPORTANCES_SHOWN, np.count_nonzero(importances))]
        listed = self._listed(fold, model.positions[top])
        return listed.with_columns(importance=importances[top])

    def _training_time(self, fold: Fold, variant: str, model: TableModel) -> pl.DataFrame:
        seconds = (read_json(self._timing_path(fold, variant)) or {}).get("seconds")
        chosen = ", ".join(
            f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
            for name, value in model.learner.choices().items()
        )
        row = {"fold": fold.name, "variant": variant, "seconds": seconds, "chosen": chosen}
        return pl.DataFrame([row], schema_overrides={"seconds": pl.Float64})

    def _timing_path(self, fold: Fold, variant: str) -> Path:
        return self.model(fold, variant).path.with_suffix(".json")

    def _listed(self, fold: Fold, positions: np.ndarray) -> pl.DataFrame:
        names = self.stored(fold.features).features()[positions].select("feature", "symbol")
        return names.with_row_index("rank", offset=1).with_columns(fold=pl.lit(fold.name))

    def _fit_ranking(self, fold: Fold) -> Any:
        values = self._normalized(fold)[2]
        longest = max(self.count(recipe.size, values.shape[1]) for recipe in self.recipes.values() if recipe.size)
        return clone(self.selector).fit(values, fold.train.y, longest)

    def _normalized(self, fold: Fold) -> tuple[Normalizer, np.ndarray | None, np.ndarray]:
        """The normaliser, its `candidates`, and their values in the training samples."""
        normalizer = persistence.load(self.normalizer(fold).run())
        columns = self.candidates(fold.features, normalizer)
        values = normalizer.transform_training(self.load(fold.features, fold.train))
        return normalizer, columns, values if columns is None else values[:, columns]


def _within(columns: np.ndarray | None, chosen: np.ndarray) -> np.ndarray:
    return chosen if columns is None else columns[chosen]
