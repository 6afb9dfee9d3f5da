"""Trains a modality whose samples are rows of a matrix: normalise, select, learn."""

import time
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl

from fusion_platform.core import persistence
from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.files import read_json, write_json
from fusion_platform.core.part import clone
from fusion_platform.learners.tabular.nested import NestedChoice
from fusion_platform.learners.tabular.reduction import Reduced
from fusion_platform.learners.tabular.set_scores import OnSetScores
from fusion_platform.modalities.base import Modality
from fusion_platform.modalities.data import FeatureSet, Fold
from fusion_platform.modalities.table.model import TableModel
from fusion_platform.modalities.table.within_sample import WITHIN_SAMPLE, AsMeasured
from fusion_platform.modalities.training import MAIN, Trainer
from fusion_platform.omics.normalizer import FilledValues, Normalizer
from fusion_platform.outcomes.base import Outcome
from fusion_platform.sources.omics.gene_sets import FEWEST_GENES, MOST_GENES, members_among
from fusion_platform.sources.tabular.tables import numbered
from fusion_platform.store.steps import Step
from fusion_platform.study.fields import Choice
from fusion_platform.study.kinds.tables import TableSpec


@dataclass(frozen=True)
class Variant:
    """What one variant does with the normalised features."""

    size: int | str | None
    """How many of the ranked features it takes. None is all, unranked."""
    reduction: Choice | None
    learner: Choice


class TableTrainer(Trainer):
    modality: Any
    spec: TableSpec
    model_type: ClassVar[Any] = TableModel

    def __init__(self, modality: Modality, outcome: type[Outcome]) -> None:
        super().__init__(modality, outcome)
        spec, selection = self.spec, self.spec.selection
        main = Variant(selection.size if selection else None, spec.reduction, self.chosen_learner(outcome.learners))
        self.by_variant = {MAIN: main}
        self.learner = self.make_learner(main)
        self.takes_prior = self.learner.takes_prior and not selection and not self.modality.scores_sets
        self.selector = self.build(outcome.selections, selection, "selection") if selection else None
        for size in selection.compare_sizes if selection else ():
            if size != main.size:
                self.by_variant[str(size)] = replace(main, size=size)
        for variant, other in zip(numbered((other.method for other in spec.compare), "-"), spec.compare, strict=True):
            self.build(self.outcome.learners, other, "compare")
            self.by_variant[variant] = replace(main, learner=other)

    def make_normalizer(self, features: FeatureSet) -> Normalizer:
        return FilledValues()

    def make_learner(self, recipe: Variant) -> Any:
        learner = self.build(self.outcome.learners, recipe.learner, "learner")
        if learner.within_sample and (recipe.size or recipe.reduction or self.model_type not in WITHIN_SAMPLE):
            raise FusionError(
                f"modalities.{self.name}: {recipe.learner.method} takes measurements that share a unit, such as "
                "expression, and picks its own. It goes with no `selection`, `reduction`, clinical table or image."
            )
        if self.modality.scores_sets and (learner.within_sample or isinstance(learner, NestedChoice)):
            raise FusionError(
                f"modalities.{self.name}: {recipe.learner.method} picks genes, so it takes no `pathway_scores`."
            )
        if recipe.reduction is None:
            return learner
        return Reduced(self.build(self.outcome.reductions, recipe.reduction, "reduction"), learner, self.seed)

    def variants(self) -> list[str]:
        return list(self.by_variant)

    def on_fewer(self, features: int) -> Trainer:
        other, main = copy(self), self.by_variant[MAIN]
        other.by_variant = {MAIN: replace(main, size=min(main.size, features)) if isinstance(main.size, int) else main}
        return other

    def settings(self, variant: str) -> Any:
        sets = [self.modality.set_scores_key] * self.modality.scores_sets
        return self.preparation(), self.spec.selection, self.by_variant[variant], *sets

    def preparation(self) -> Any:
        """Every setting that the normaliser and `candidates` depend on."""
        return None

    def candidates(self, features: FeatureSet, normalizer: Normalizer) -> np.ndarray | None:
        """The normalised columns that may be used, if not all."""
        return None

    def normalizer(self, fold: Fold) -> Step:
        return self.fitted("normalizers", fold, self.preparation(), partial(self.fit_normalizer, fold))

    def ranking(self, fold: Fold) -> Step:
        settings = self.preparation(), self.spec.selection, [recipe.size for recipe in self.by_variant.values()]
        return self.fitted("rankings", fold, settings, partial(self._fit_ranking, fold), self.normalizer(fold))

    def model_needs(self, fold: Fold, variant: str) -> list[Step]:
        return [self.normalizer(fold), *([self.ranking(fold)] if self.by_variant[variant].size else [])]

    def fit_normalizer(self, fold: Fold) -> Normalizer:
        return self.make_normalizer(fold.features).fit(
            self.modality.load(fold.features, fold.train), fold.context.groups
        )

    def fit(self, fold: Fold, variant: str) -> Any:
        recipe = self.variant_in(fold, variant)
        ranked = persistence.load(self.ranking(fold).run()).ranking_ if recipe.size else None
        learner = self.make_learner(recipe)
        normalizer, columns, values = self._normalized(fold, learner.within_sample)
        positions = normalizer.kept_ if columns is None else normalizer.kept_[columns]
        context = fold.context_with_prior(positions)
        if recipe.size and ranked is not None and self.selector:
            chosen = ranked[: self.count(recipe.size, values.shape[1])]
            reselect = partial(self.selector.reselect, values, fold.train.y, len(chosen))
            context = replace(
                context, reselect=reselect, prior=None if context.prior is None else context.prior[chosen]
            )
            columns, values = _within(columns, chosen), values[:, chosen]

        if self.modality.scores_sets:
            learner, chosen = self._on_set_scores(learner, fold, positions)
            columns, values = _within(columns, chosen), values[:, chosen]

        started = time.perf_counter()
        learner = learner.fit(values, fold.train.y, context)
        # Beside the model and not in it, so that the same data always gives the same model.
        write_json(self._timing_path(fold, variant), {"seconds": time.perf_counter() - started})
        if isinstance(learner, NestedChoice) or learner.within_sample:
            columns = _within(columns, learner.narrow())
        model_type = WITHIN_SAMPLE[self.model_type] if learner.within_sample else self.model_type
        return model_type(self.modality.stored(fold.features).names(), normalizer, columns, learner)

    def variant_in(self, fold: Fold, variant: str) -> Variant:
        return self.by_variant[variant]

    def count(self, size: int | str, available: int) -> int:
        return size if isinstance(size, int) else max(1, round(available * float(size.rstrip("%")) / 100))

    def for_serving(self, fold: Fold) -> TableModel:
        model = self.load_model(fold)
        features, values = self.modality.stored(fold.features).features(), self.modality.load(fold.features, fold.train)
        return model.expect(features, values, getattr(self.spec, "column", None))

    def represented_training(self, fold: Fold, model: TableModel) -> np.ndarray | None:
        if model.learner.within_sample:
            return super().represented_training(fold, model)
        values = model.normalizer.transform_training(self.modality.load(fold.features, fold.train))
        return values if model.columns is None else values[:, model.columns]

    def signature(self, fold: Fold) -> pl.DataFrame:
        """The fold's ranked features."""
        if self.selector is None:  # the learner chose them
            model = self.load_model(fold)
            return self._listed(fold, model.positions)
        normalizer = persistence.load(self.normalizer(fold).run())
        ranked = persistence.load(self.ranking(fold).run()).ranking_
        return self._listed(fold, normalizer.kept_[_within(self.candidates(fold.features, normalizer), ranked)])

    def offered(self, fold: Fold) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the stored features that a model may use, and their normalised values in training."""
        normalizer, columns, values = self._normalized(fold)
        return normalizer.kept_ if columns is None else normalizer.kept_[columns], values

    def tables(self, features: FeatureSet, folds: Sequence[Fold]) -> dict[str, pl.LazyFrame]:
        parts: dict[str, list[pl.DataFrame]] = {"signatures": [], "training_times": []}
        for fold in folds:
            if self.selector or isinstance(self.learner, NestedChoice):
                parts["signatures"].append(self.signature(fold))
            for variant in self.variants_in(fold):
                model = self.load_model(fold, variant)
                parts["training_times"].append(self._training_time(fold, variant, model))
        return {table: pl.concat(rows).lazy() for table, rows in parts.items() if rows}

    def in_words(self, features: FeatureSet) -> str:
        words = self._learner_in_words(self.outcome.learners, features)
        if not self.modality.scores_sets:
            return words
        count = len(members_among(self.modality.gene_sets, self.modality.named(features)))
        words = self._learner_in_words(self.outcome.learners, replace(features, dimensions=count))
        return f"reduced to a score for each of up to {count} gene sets (the mean of its genes' z-scores) and {words}"

    def _on_set_scores(self, learner: Any, fold: Fold, positions: np.ndarray) -> tuple[OnSetScores, np.ndarray]:
        """The learner with set scores before it, and which of the features at `positions` those take."""
        features = self.modality.named(fold.features)[positions]
        if not (sets := members_among(self.modality.gene_sets, features)):
            raise FusionError(
                f"no set in `gene_sets` has {FEWEST_GENES} to {MOST_GENES} genes among the features, which are named "
                f"like {some_of(features['symbol'][:3], 3)}. `gene_symbols` can map their ids to symbols."
            )
        chosen, members = np.unique(np.concatenate([*sets.values()]), return_inverse=True)
        return OnSetScores(learner, np.array([*sets]), np.array([*map(len, sets.values())]), members), chosen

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
        names = self.modality.stored(fold.features).features()[positions].select("feature", "symbol")
        return names.with_row_index("rank", offset=1).with_columns(fold=pl.lit(fold.name))

    def _fit_ranking(self, fold: Fold) -> Any:
        values = self._normalized(fold)[2]
        longest = max(self.count(recipe.size, values.shape[1]) for recipe in self.by_variant.values() if recipe.size)
        assert self.selector
        return clone(self.selector).fit(values, fold.train.y, longest)

    def _normalized(self, fold: Fold, as_measured: bool = False) -> tuple[Normalizer, np.ndarray | None, np.ndarray]:
        """The normaliser, its `candidates`, and their values in the training samples."""
        normalizer = persistence.load(self.normalizer(fold).run())
        normalizer = AsMeasured().like(normalizer) if as_measured else normalizer
        columns = self.candidates(fold.features, normalizer)
        values = normalizer.transform_training(self.modality.load(fold.features, fold.train))
        return normalizer, columns, values if columns is None else values[:, columns]


def _within(columns: np.ndarray | None, chosen: np.ndarray) -> np.ndarray:
    return chosen if columns is None else columns[chosen]
