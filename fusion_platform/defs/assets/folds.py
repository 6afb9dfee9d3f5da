"""Stage 2: everything that learns, fitted on one fold's training patients."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from fusion_platform.defs.assets.cohort import folds
from fusion_platform.defs.assets.features import clinical_features, omics_matrices, radiograph_features
from fusion_platform.defs.assets.fold_asset import Rows, fold_asset
from fusion_platform.defs.assets.tiles import tile_features
from fusion_platform.defs.metadata import Metadata, gallery
from fusion_platform.store.steps import complete

if TYPE_CHECKING:
    from fusion_platform.modalities.base import Modality
    from fusion_platform.modalities.table.training import TableTrainer
    from fusion_platform.pipeline.cohort.splitting import Split
    from fusion_platform.pipeline.results.tables import Results

Done = tuple[list[Path], Callable[["Split"], Rows]]


@fold_asset(omics_matrices, folds)
def normalized_expression(results: "Results", splits: list["Split"]) -> Done:
    """Feature filters and normalisation, fitted on training samples. One row is a modality's normaliser."""
    from fusion_platform.core.persistence import load

    run, modalities = results.run, _table_trainers(results)
    outputs = complete([m.normalizer(fold) for m in modalities for fold in run.folds(m.name, splits)], "Normalising")
    return outputs, lambda split: [
        {"modality": m.name, "features kept": len(load(m.normalizer(fold).path).kept_)}
        for m in modalities
        for fold in run.folds(m.name, [split])
    ]


@fold_asset(normalized_expression)
def selected_signatures(results: "Results", splits: list["Split"]) -> Done:
    """Features ranked on training samples, where a modality asks for a signature. One row is a feature and its rank."""
    run, modalities = results.run, [modality for modality in _table_trainers(results) if modality.selector]
    own = [split for split in splits if split.scheme == "cv"]
    outputs = complete([m.ranking(fold) for m in modalities for fold in run.folds(m.name, own)], "Selecting")
    return outputs, lambda split: [
        {"modality": m.name, "signature": ", ".join(m.signature(fold)["symbol"][:20])}
        for m in modalities
        for fold in run.folds(m.name, [split])
        if split in own
    ]


@fold_asset(selected_signatures, clinical_features, radiograph_features)
def modality_models(results: "Results", splits: list["Split"]) -> Done:
    """A model for each modality that is a table. One row is a model."""
    return _train(results, splits, results.run.of_family("omics", "clinical", "radiographs"))


@fold_asset(tile_features, folds)
def tile_models(results: "Results", splits: list["Split"]) -> Done:
    """A model for each modality of slides or embeddings. One row is a model."""
    return _train(results, splits, results.run.of_family("tiles"))


def _heatmaps(results: "Results", splits: list["Split"]) -> Metadata:
    run = results.run
    found = []
    for modality in run.of_family("tiles"):
        features = run.features(modality.name)
        few = run.pictures[modality.name].few
        found += [p for p in few(features, run.folds(modality.name, splits)) if p not in few(features, [])]
    return {"heatmaps": gallery(found)} if found else {}


@fold_asset(tile_models, illustrate=_heatmaps)
def tile_predictions(results: "Results", splits: list["Split"]) -> Done:
    """What the tile models say of held-out slides, where they score single tiles. One row is a tile.

    A few heatmaps are shown here. `registered_model` links to every slide's masks and heatmap.
    """
    from fusion_platform.modalities.tiles.pictures import TilePictures

    run = results.run
    modalities = [pictures for pictures in run.pictures.values() if isinstance(pictures, TilePictures)]
    outputs = []
    for modality in modalities:
        if modality.trainer.costly:  # so that its one pass over the slides serves fusion too
            outputs += results.fusing.score_modality(modality.name, splits)
        scored = run.folds(modality.name, splits)
        outputs += modality.trainer.predict_tiles(scored)
        outputs += [picture.path for picture in modality.heatmaps(modality.held_out(scored)).values()]
    return outputs, lambda split: [
        {"modality": m.name, "held-out slides": sum(map(len, run.fold(m.name, split).test.items))} for m in modalities
    ]


@fold_asset(modality_models, tile_predictions)
def modality_scores(results: "Results", splits: list["Split"]) -> Done:
    """Each modality's scores, such as class probabilities. One row is a sample."""
    run = results.run
    return results.fusing.score(splits), lambda split: [
        {"modality": name, "held-out samples": len(run.fold(name, split).test)} for name in run.trained
    ]


@fold_asset(modality_scores)
def fusion_weights(results: "Results", splits: list["Split"]) -> Done:
    """How much each modality counts, from training samples alone. One row is a modality's weight."""
    fusing = results.fusing
    outputs = [fusing.fitted(split).run() for split in splits]
    return outputs, lambda split: fusing.weights(split).drop("scheme", "fold").to_dicts()


@fold_asset(fusion_weights)
def fold_predictions(results: "Results", splits: list["Split"]) -> Done:
    """Fused and single-modality predictions. One row is a model's answer for a held-out sample."""
    import polars as pl

    def figures(split: "Split") -> Rows:
        rows = pl.read_parquet(results.fusing.predictions(split).path, glob=False)
        return [
            {"model": model, "samples": len(part)} | results.run.outcome.summary(part.with_columns(stratum=0))
            for (model,), part in rows.group_by("model", maintain_order=True)
        ]

    return [results.fusing.predictions(split).run() for split in splits], figures


def _table_trainers(results: "Results") -> list["TableTrainer"]:
    from fusion_platform.modalities.table.training import TableTrainer

    return [trainer for trainer in results.run.trainers.values() if isinstance(trainer, TableTrainer)]


def _train(results: "Results", splits: list["Split"], modalities: list["Modality"]) -> Done:
    run = results.run
    trainers = [run.trainers[modality.name] for modality in modalities]
    outputs = [path for trainer in trainers for path in trainer.fit_all(run.folds(trainer.name, splits))]
    return outputs, lambda split: [
        {"modality": m.name, "models": len(m.variants_in(fold)), "training samples": len(fold.train)}
        for m in trainers
        for fold in run.folds(m.name, [split])
    ]
