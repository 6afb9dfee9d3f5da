"""The tables that only the viewer needs: each sample's images, and the training patients who are most like it."""

import os
from pathlib import Path
from typing import Any

import polars as pl

from fusion_platform.core.files import atomic
from fusion_platform.core.home import fusion_home
from fusion_platform.evaluation.estimates import EXTERNAL
from fusion_platform.evaluation.neighbours import nearest
from fusion_platform.execution import in_processes
from fusion_platform.modalities.data import Fold, Samples
from fusion_platform.modalities.pictures import Pictures
from fusion_platform.modalities.training import Trainer
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.store import runs, tables

Rows = list[dict[str, Any]]


def write_viewer_tables(results: Results) -> list[Path]:
    store, key = results.run.store, results.run.study.cancer_type
    images, neighbours = (tables.table_path(store, name, key, results.key) for name in ("images", "neighbours"))

    def write(name: str, rows: Rows, path: Path) -> None:
        table = pl.DataFrame(rows, runs.RUN_SCHEMAS[name])
        table.select(pl.lit(key).alias("cancer_type"), pl.lit(results.key).alias("run_key"), pl.all()).write_parquet(
            path
        )

    # Written every time: slides can move to another folder while the run's key stays the same.
    with atomic(images) as temporary:
        write("images", _images(results), temporary)
    return [images, store.ensure(neighbours, lambda path: write("neighbours", _neighbours(results), path))]


def _images(results: Results) -> Rows:
    run, rows = results.run, []

    def portable(value: Any) -> Any:
        """A path within the home is given from the store, so that it moves with the home."""
        if not isinstance(value, Path):
            return value
        return os.path.relpath(value, run.store.root) if value.is_relative_to(fusion_home()) else str(value)

    externals = ((external.name, external.stage, external.cohort) for external in results.externals)
    for cohort_name, stage, cohort in [(None, run, run.cohort), *externals]:
        for name, trainer in stage.trainers.items():
            images = (trainer.modality.pictures_type or Pictures)(trainer).for_viewer(stage.features(name))
            rows += [
                {"modality": name, "cohort": cohort_name, "sample_id": sample_id, "item": item}
                | {column: portable(value) for column, value in images[item].items()}
                for sample_id, items in cohort.members[name].items()
                for item in items
                if item in images
            ]
    return rows


def _neighbours(results: Results) -> Rows:
    run, rows = results.run, []
    for name, trainer in run.trained.items():
        if not trainer.modality.has_features:
            continue
        folds = [fold for fold in run.folds(name, run.own_splits) if fold.test]
        memory = max(map(trainer.memory, folds), default=0)
        tasks = [(trainer, fold) for fold in folds]
        for found in in_processes(_of_fold, tasks, f"Finding similar patients by {name}", memory=memory):
            rows += found
        for validation in results.validations:
            if name in validation.external.pairings and validation.external.cohort.members[name]:
                theirs = validation.fusing.run  # with fewer features, where the model was refitted
                final, place = theirs.fold(name, theirs.splits[-1]), {"scheme": EXTERNAL, "fold": validation.name}
                found = _nearest(theirs.trainers[name], final, *validation.answering.corrected(name))
                rows += [row | place for row in found]
    return rows


def _of_fold(task: tuple[Trainer, Fold]) -> Rows:
    trainer, fold = task
    return _nearest(trainer, fold, fold.test, trainer.modality.load(fold.features, fold.test))


def _nearest(trainer: Trainer, fold: Fold, samples: Samples, values: Any) -> Rows:
    """Among the fold's training samples, by the features that its model sees."""
    model = trainer.load_model(fold)
    train = trainer.represented_training(fold, model)
    if train is None:
        return []
    place = {"scheme": fold.scheme, "fold": fold.name, "modality": trainer.name}
    return [
        place | {"sample_id": sample_id, "rank": rank, "neighbour": fold.train.ids[row], "distance": distance}
        for sample_id, closest in zip(
            samples.ids, nearest(train, fold.train.patients, model.represent(values)), strict=True
        )
        for rank, (row, distance) in enumerate(closest, 1)
    ]
