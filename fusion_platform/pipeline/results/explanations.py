"""What a run's models lean on, and what drove each held-out prediction."""

from collections.abc import Iterator
from functools import cached_property

import polars as pl

from fusion_platform.modalities.contributions import contributions
from fusion_platform.modalities.table.training import TableTrainer
from fusion_platform.pipeline.study_run import StudyRun


class Explanations:
    def __init__(self, run: StudyRun) -> None:
        self.run = run
        self.trainers = {name: trainer for name, trainer in run.trained.items() if isinstance(trainer, TableTrainer)}

    @cached_property
    def features(self) -> dict[str, pl.DataFrame]:
        """By modality, each `feature` with its `symbol`, which any of the study's files may have given."""
        run = self.run
        tables = [trainer.modality.stored(run.features(name)).features() for name, trainer in self.trainers.items()]
        return {name: t.modality.named(run.features(name), tables) for name, t in self.trainers.items()}

    def named(self, modality: str, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Rows that have `feature` and `symbol`, with the best symbols known."""
        known = self.features.get(modality)
        if known is None or (known := known.filter(pl.col("symbol") != pl.col("feature"))).is_empty():
            return rows
        symbol = pl.col("feature").replace_strict(known["feature"], known["symbol"], default=pl.col("symbol"))
        return rows.with_columns(symbol=symbol)

    def tables(self, modality: str) -> dict[str, pl.LazyFrame]:
        """The modality's rows of the published tables, by table name."""
        if modality not in self.trainers:
            return {}
        parts = {"contributions": list(self._contributions(modality))}
        return {table: pl.concat(rows).lazy() for table, rows in parts.items() if rows}

    def _contributions(self, modality: str) -> Iterator[pl.DataFrame]:
        run, trainer = self.run, self.trainers[modality]
        for fold in run.folds(modality, run.splits):
            if fold.test:
                model, values = trainer.load_model(fold), trainer.modality.load(fold.features, fold.test)
                if (rows := contributions(model, values, fold.test.ids, run.outcome)) is not None:
                    yield rows.with_columns(scheme=pl.lit(fold.scheme), fold=pl.lit(fold.name))
