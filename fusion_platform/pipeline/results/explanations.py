"""What a run's models lean on, and what drove each held-out prediction."""

from collections import defaultdict
from functools import cached_property, partial

import numpy as np
import polars as pl

from fusion_platform.core.false_discoveries import q_values
from fusion_platform.learners.enrichment import enrichment
from fusion_platform.learners.tabular.set_scores import OnSetScores
from fusion_platform.modalities.contributions import contributions
from fusion_platform.modalities.data import FINAL, Fold
from fusion_platform.modalities.table.leanings import Leanings, OverFolds, leanings, ranked
from fusion_platform.modalities.table.model import TableModel
from fusion_platform.modalities.table.training import TableTrainer
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.sources.omics.gene_sets import members_among

LEADING_GENES = 5


class Explanations:
    def __init__(self, run: StudyRun) -> None:
        self.run = run
        self.trainers = {name: trainer for name, trainer in run.trained.items() if isinstance(trainer, TableTrainer)}

    @cached_property
    def features(self) -> dict[str, pl.DataFrame]:
        """By modality, each `feature` with its `symbol`, which any of the study's modalities may have given."""
        run = self.run
        tables = [trainer.modality.stored(run.features(name)).features() for name, trainer in self.trainers.items()]
        return {name: t.modality.named(run.features(name), tables) for name, t in self.trainers.items()}

    @property
    def key(self) -> list[object]:
        """What they depend on beside the models."""
        return [(trainer.modality.gene_sets, trainer.modality.symbol_map_key) for trainer in self.trainers.values()]

    def named(self, modality: str, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Rows that have `feature` and `symbol`, with the best symbols known."""
        known = self.features.get(modality)
        if known is None or (known := known.filter(pl.col("symbol") != pl.col("feature"))).is_empty():
            return rows
        symbol = pl.col("feature").replace_strict(known["feature"], known["symbol"], default=pl.col("symbol"))
        return rows.with_columns(symbol=symbol)

    def name_terms(self, modality: str, model: TableModel) -> None:
        """Give a model that is to be served its features' symbols."""
        model.term_symbols_ = self.features[modality]["symbol"].gather(model.positions).to_numpy().astype(str)

    def tables(self, modality: str) -> dict[str, pl.LazyFrame]:
        """The modality's rows of the published tables, by table name."""
        if modality not in self.trainers:
            return {}
        run, trainer = self.run, self.trainers[modality]
        parts: dict[str, list[pl.DataFrame]] = defaultdict(list)
        over_folds = OverFolds()
        for fold in run.folds(modality, run.splits):
            model, where = trainer.load_model(fold), {"scheme": pl.lit(fold.scheme), "fold": pl.lit(fold.name)}
            if fold.test:
                rows = contributions(model, trainer.modality.load(fold.features, fold.test), fold.test.ids, run.outcome)
                parts["contributions"] += [] if rows is None else [rows.with_columns(**where)]
            training = partial(trainer.modality.load, fold.features, fold.train)
            if fold.scheme != "cv" or not (found := leanings(model, training)):
                continue
            names = self._names(modality, model)
            parts["importances"].append(ranked(found, names, model.classes_, run.outcome).with_columns(**where))
            if fold.name != FINAL:
                over_folds.add(names["feature"], model.classes_, found)
                continue
            parts["feature_weights"].append(over_folds.beside(names, model.classes_, found, run.outcome.columns))
            if trainer.modality.gene_sets and not isinstance(model.learner, OnSetScores):
                parts["enrichment"] += self._enrichment(modality, fold, model, found)
        return {table: pl.concat(rows).lazy() for table, rows in parts.items() if rows}

    def _names(self, modality: str, model: TableModel) -> pl.DataFrame:
        if isinstance(model.learner, OnSetScores):
            return model.term_names()
        return self.features[modality].select("feature", "symbol")[model.positions]

    def _enrichment(self, modality: str, fold: Fold, model: TableModel, found: Leanings) -> list[pl.DataFrame]:
        """Among all the features that the model could have used. One that it did not select has no weight."""
        trainer, outcome = self.trainers[modality], self.run.outcome
        positions, values = trainer.offered(fold)
        names = self.features[modality][positions]
        sets = members_among(trainer.modality.gene_sets, names)
        if not sets or np.isnan(found.slopes).any():
            return []
        slopes = np.zeros((fold.features.dimensions, len(model.classes_)))
        slopes[model.positions] = found.slopes
        telling = np.isin(model.classes_, outcome.telling_columns)
        slopes, columns = slopes[positions][:, telling], model.classes_[telling]
        tests = enrichment(
            sets.values(), slopes, values, outcome.indicators(fold.train.y)[:, columns], fold.train.patients
        )
        symbols, q = names["symbol"].to_numpy(), q_values(tests.p.ravel()).reshape(tests.p.shape)

        def leading(members: np.ndarray, pulls: np.ndarray) -> str:
            first = np.argsort(-pulls, kind="stable")[:LEADING_GENES]
            return ", ".join(symbols[members[first[pulls[first] > 0]]])

        return [
            pl.DataFrame(
                {
                    "gene_set": list(sets),
                    "class": outcome.columns[column],
                    "features": [len(members) for members in sets.values()],
                    "weights_z": tests.of_weights[:, at],
                    "patients_z": tests.of_patients[:, at],
                    "p": tests.p[:, at],
                    "q": q[:, at],
                    "leading_genes": [
                        leading(members, slopes[members, at] * z)
                        for members, z in zip(sets.values(), tests.of_weights[:, at], strict=True)
                    ],
                }
            )
            for at, column in enumerate(columns.tolist())
        ]
