"""The second stage: everything that learns, fitted on one fold's training patients."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fusion_platform.defs.assets.made import FoldWork, Rows
from fusion_platform.defs.metadata import Metadata, gallery
from fusion_platform.store.steps import Step, complete

if TYPE_CHECKING:
    from fusion_platform.modalities.table.training import TableTrainer
    from fusion_platform.modalities.training import Trainer
    from fusion_platform.pipeline.cohort.splitting import Split
    from fusion_platform.pipeline.results.tables import Results

Splits = list["Split"]


def normalized_expression(results: "Results", splits: Splits) -> FoldWork:
    """Feature filters and normalisation, fitted on training samples. One row is a modality's normaliser."""
    from fusion_platform.core.persistence import load

    pairs = partial(_with_folds, results, _table_trainers(results))
    steps = [trainer.normalizer(fold) for trainer, fold in pairs(splits)]

    def kept(split: "Split") -> Rows:
        return [{"modality": t.name, "features kept": len(load(t.normalizer(f).path).kept_)} for t, f in pairs([split])]

    return FoldWork(steps, partial(complete, steps, "Normalising"), kept)


def selected_signatures(results: "Results", splits: Splits) -> FoldWork:
    """Features ranked on training samples, where a modality asks for a signature. One row is a feature and its rank."""

    def pairs(chosen: Splits) -> list[tuple[Any, Any]]:
        every = _with_folds(results, _table_trainers(results), chosen)
        return [(t, fold) for t, fold in every if any(t.by_variant[variant].size for variant in t.variants_in(fold))]

    steps = [trainer.ranking(fold) for trainer, fold in pairs(splits)]

    def firsts(split: "Split") -> Rows:
        return [{"modality": t.name, "signature": ", ".join(t.signature(f)["symbol"][:20])} for t, f in pairs([split])]

    return FoldWork(steps, partial(complete, steps, "Selecting"), firsts)


def modality_models(results: "Results", splits: Splits) -> FoldWork:
    """A model for each modality that is a table. One row is a model."""
    trainers = [trainer for trainer in results.run.trained.values() if trainer.modality.family != "tiles"]
    return _train(results, trainers, splits)


def tile_models(results: "Results", splits: Splits) -> FoldWork:
    """A model for each modality of slides or embeddings. One row is a model."""
    trainers = [trainer for trainer in results.run.trained.values() if trainer.modality.family == "tiles"]
    return _train(results, trainers, splits)


def inner_models(results: "Results", splits: Splits) -> FoldWork:
    """Each modality refitted, from its normaliser on, within a fold's training patients. One row is a model."""
    return _train(results, results.fusing.refitted(), splits, results.fusing.new_inner_splits)


def early_fusion_models(results: "Results", splits: Splits) -> FoldWork:
    """One model on all modalities' features, for a fusion rule that asks for it. One row is a model."""
    models = results.fusing.joint_models
    steps = models(splits)
    return FoldWork(steps, partial(complete, steps, "Joint models"), lambda split: [{"models": len(models([split]))}])


def modality_scores(results: "Results", splits: Splits) -> FoldWork:
    """Each model's scores, such as class probabilities, of held-out and training samples. One row is a sample."""
    run, fusing = results.run, results.fusing

    def held_out(split: "Split") -> Rows:
        return [{"modality": name, "held-out samples": len(run.fold(name, split).test)} for name in run.trained]

    return FoldWork(fusing.score_steps(splits), partial(fusing.score, splits), held_out)


def tile_predictions(results: "Results", splits: Splits) -> FoldWork:
    """What the tile models say of held-out slides, where they score single tiles. One row is a tile.

    A few heatmaps are shown here. `registered_model` links to every slide's masks and heatmap.
    """
    from fusion_platform.modalities.tiles.pictures import TilePictures

    run = results.run
    tiled = [(p, run.folds(name, splits)) for name, p in run.pictures.items() if isinstance(p, TilePictures)]

    def make() -> list[Path]:
        scores = [path for p, folds in tiled for path in p.trainer.predict_tiles(folds)]
        return scores + [drawn.path for p, folds in tiled for drawn in p.heatmaps(p.held_out(folds)).values()]

    def slides(split: "Split") -> Rows:
        return [
            {"modality": p.name, "held-out slides": sum(map(len, run.fold(p.name, split).test.items))} for p, _ in tiled
        ]

    def heatmaps(here: Splits) -> Metadata:
        found = []
        for pictures, _ in tiled:
            few = partial(pictures.few, run.features(pictures.name))
            found += [picture for picture in few(run.folds(pictures.name, here)) if picture not in few([])]
        return {"heatmaps": gallery(found)} if found else {}

    steps = [p.trainer.tile_scores(fold) for p, folds in tiled for fold in p.trainer.with_tile_scores(folds)]
    return FoldWork(steps, make, slides, heatmaps)


def fusion_weights(results: "Results", splits: Splits) -> FoldWork:
    """How much each modality counts, from training samples alone. One row is a modality's weight."""
    fusing = results.fusing
    steps = [fusing.fitted(split) for split in splits]
    return FoldWork(steps, partial(_in_turn, steps), lambda s: fusing.weights(s).drop("scheme", "fold").to_dicts())


def fold_predictions(results: "Results", splits: Splits) -> FoldWork:
    """Fused and single-modality predictions. One row is a model's answer for a held-out sample."""
    import polars as pl

    steps = {split: results.fusing.predictions(split) for split in splits}

    def figures(split: "Split") -> Rows:
        return [
            {"model": model, "samples": len(part)} | results.run.outcome.summary(part.with_columns(stratum=0))
            for (model,), part in pl.read_parquet(steps[split].path, glob=False).group_by("model", maintain_order=True)
        ]

    return FoldWork([*steps.values()], partial(_in_turn, [*steps.values()]), figures)


def _table_trainers(results: "Results") -> list["TableTrainer"]:
    from fusion_platform.modalities.table.training import TableTrainer

    return [trainer for trainer in results.run.trainers.values() if isinstance(trainer, TableTrainer)]


def _with_folds(results: "Results", trainers: list[Any], splits: Splits) -> list[tuple[Any, Any]]:
    return [(trainer, fold) for trainer in trainers for fold in results.run.folds(trainer.name, splits)]


def _train(
    results: "Results", trainers: list["Trainer"], splits: Splits, fitted_on: Callable[[Splits], Splits] = list
) -> FoldWork:
    folds = {trainer: results.run.folds(trainer.name, fitted_on(splits)) for trainer in trainers}

    def sizes(split: "Split") -> Rows:
        return [
            {"modality": trainer.name, "models": len(trainer.variants_in(fold)), "training samples": len(fold.train)}
            for trainer, fold in _with_folds(results, trainers, fitted_on([split]))
        ]

    steps = [step for trainer in trainers for step in trainer.models(folds[trainer])]
    return FoldWork(steps, lambda: [path for trainer in trainers for path in trainer.fit_all(folds[trainer])], sizes)


def _in_turn(steps: list[Step]) -> list[Path]:
    """In this process: these steps are quicker than sending them to a worker."""
    return [step.run() for step in steps]
