"""Modalities whose samples are bags of tiles."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from fusion_platform.core.keys import key_of
from fusion_platform.core.part import build
from fusion_platform.execution import in_processes
from fusion_platform.heatmaps.heatmap import Heatmap, Layout
from fusion_platform.learners.bags.pooling import BAG_LEARNERS, Bag, TileScores
from fusion_platform.modalities.base import Modality
from fusion_platform.modalities.data import FeatureSet, Fold, Picture, Samples
from fusion_platform.modalities.tiles.model import BagModel
from fusion_platform.store.bags import StoredBag
from fusion_platform.store.objects import Store
from fusion_platform.store.steps import Step, complete
from fusion_platform.study.bag_kinds import BagSpec

TILES_IN_MEMORY = 128
"""Of each training sample: about the most that a learner holds on its defaults."""


@dataclass(frozen=True)
class HeldOutSlide:
    fold: Fold
    name: str
    label: int


class BagModality(Modality):
    """`details["bags"]` gives each item's stored file, and `details["unplaced"]` any whose tiles have no positions."""

    family = "tiles"
    pools = True
    spec: BagSpec

    def __init__(self, name: str, spec: BagSpec, store: Store, seed: int) -> None:
        super().__init__(name, spec, store, seed)
        where = f"modalities.{name}.learner"
        self.learner = build(BAG_LEARNERS, spec.learner.method, spec.learner.settings, where, seed)
        self.costly = hasattr(self.learner, "validation_rows")
        if hasattr(self.learner, "inner_parts"):
            self.learner.inner_parts(where)

    def load(self, features: FeatureSet, samples: Samples) -> list[Bag]:
        return [StoredBag([features.details["bags"][name] for name in items]) for items in samples.items]

    def settings(self, variant: str) -> Any:
        return self.spec.learner

    def fit(self, fold: Fold, variant: str) -> BagModel:
        return BagModel(fold.features.dimensions, self.fit_learner(fold))

    def fit_learner(self, fold: Fold) -> Any:
        given = [self.load(fold.features, fold.train), fold.train.y, fold.train.patients]
        if has_fit_parameter(self.learner, "reference"):
            given.append([StoredBag([fold.features.details["bags"][name]]) for name in fold.unlabelled])
        return clone(self.learner).fit(*given)

    def memory(self, fold: Fold) -> int:
        return TILES_IN_MEMORY * super().memory(fold)

    def validation_patients(self, fold: Fold) -> set[str]:
        train = fold.train
        return set(train.patients[self.learner.validation_rows(train.y, train.patients)].tolist())

    def tile_index(self, features: FeatureSet) -> pl.LazyFrame:
        """A row per tile, with the columns of the `tiles` view."""
        return scan_slides(features.details["bags"])

    def layout(self, features: FeatureSet, name: str) -> Layout | None:
        """Where a slide's tiles are, if its file said."""
        tiles = _positions(features, name).collect()
        unit = "_um" if "x_um" in tiles else ""
        if tiles[f"x{unit}"].has_nulls():
            return None
        size = tiles[f"size{unit}"][0] if f"size{unit}" in tiles else None
        return Layout(tiles.select(f"x{unit}", f"y{unit}").to_numpy(), size, in_microns=bool(unit))

    def predict_tiles(self, folds: Sequence[Fold]) -> list[Path]:
        """Store the held-out tiles' class probabilities, where the learner has any."""
        steps = [self.tile_scores(fold) for fold in self.with_tile_scores(folds)]
        return complete(steps, f"Scoring the tiles of {self.name}")

    def with_tile_scores(self, folds: Sequence[Fold]) -> list[Fold]:
        if not hasattr(self.learner, "predict_tiles"):
            return []
        return [fold for fold in folds if fold.test and fold.scheme not in ("site", "inner")]

    def tile_scores(self, fold: Fold) -> Step:
        """A row per held-out tile. `probabilities` has the study's classes, NaN for those that the model never saw."""
        key = key_of(self.model(fold).path.stem, fold.test.ids, fold.test.items)
        return self.step("tile_predictions", key, ".parquet", fold, partial(self._write_tile_scores, fold))

    def score_tiles(self, fold: Fold, model: BagModel) -> Iterator[TileScores]:
        """For each held-out sample, the scores of its slides' tiles, in order."""
        return map(model.learner.predict_tiles, self.load(fold.features, fold.test))

    def heatmap(self, fold: Fold, name: str) -> Heatmap | None:
        """That of a slide that the fold holds out, if its tiles have positions."""
        layout = self.layout(fold.features, name)
        if layout is None:
            return None
        tiles = pl.scan_parquet(self.tile_scores(fold).run(), glob=False).filter(item=name).collect()
        tiles = tiles.unique("tile", keep="first", maintain_order=True)  # a patient's samples may share the slide
        attention = None if tiles["attention"].has_nulls() else tiles["attention"].to_numpy()
        return Heatmap(layout, fold.classes, tiles["probabilities"].to_numpy(), attention)

    def tables(self, features: FeatureSet, folds: Sequence[Fold]) -> dict[str, pl.LazyFrame]:
        tables = {"tiles": self.tile_index(features)}
        if scored := self.with_tile_scores(folds):
            self.predict_tiles(scored)
            wide = pl.concat(
                pl.scan_parquet(self.tile_scores(fold).path, glob=False).with_columns(fold=pl.lit(fold.name))
                for fold in scored
            )
            tables["tile_predictions"] = pl.concat(
                wide.with_columns(pl.lit(name).alias("class"), probability=pl.col("probabilities").arr.get(number))
                for number, name in enumerate(scored[0].classes)
            ).filter(pl.col("probability").is_not_nan())
        return tables

    def held_out(self, folds: Sequence[Fold]) -> list[HeldOutSlide]:
        """The slides with tile scores. Where repeated splits hold one out more than once, the first counts."""
        slides: dict[str, HeldOutSlide] = {}
        for fold in self.with_tile_scores(folds):
            for label, items in zip(fold.test.y.tolist(), fold.test.items, strict=True):
                for name in items:
                    slides.setdefault(name, HeldOutSlide(fold, name, label))
        return list(slides.values())

    def masks(self, features: FeatureSet) -> dict[str, Picture]:
        """Each slide's thumbnail with its masks, by item."""
        return {}

    def heatmaps(self, slides: Sequence[HeldOutSlide]) -> dict[str, Picture]:
        """Each slide's heatmap by item, where its tiles have positions. Those that are not stored are drawn now."""
        pictures, unfinished = {}, defaultdict(list)
        for slide in slides:
            fold = slide.fold
            if slide.name not in fold.features.details.get("unplaced", ()):
                step = self._drawing(slide)
                about = f"labelled {fold.classes[slide.label]}, held out in fold {fold.name}"
                pictures[slide.name] = Picture(f"{self.name}: {slide_id(slide.name)}, {about}", step.path)
                if not self.store.has(step.path):
                    unfinished[fold.scheme, fold.name].append(step)
        # A task for each fold, since sending a large fold to a worker takes longer than drawing one slide.
        in_processes(_run_all, list(unfinished.values()), f"Drawing each fold's heatmaps of {self.name}")
        return pictures

    def pictures(self, features: FeatureSet, folds: Sequence[Fold]) -> list[Picture]:
        """The heatmap of each class's first held-out slide: not the best, so that it flatters nothing."""
        firsts = {slide.label: slide for slide in reversed(self.held_out(folds))}
        return list(self.heatmaps([firsts[label] for label in sorted(firsts)]).values())

    def _drawing(self, slide: HeldOutSlide) -> Step:
        fold = slide.fold
        shown = slide.label if slide.label in fold.train.y else int(fold.train.y.min())
        key = key_of(self.tile_scores(fold).path.stem, slide.name, shown)
        return self.step("heatmaps", key, ".jpg", fold, partial(self._draw, slide, shown))

    def _draw(self, slide: HeldOutSlide, class_number: int, path: Path) -> None:
        from fusion_platform.heatmaps.drawing import draw

        if heatmap := self.heatmap(slide.fold, slide.name):
            path.write_bytes(draw(heatmap, class_number, "jpeg"))

    def _write_tile_scores(self, fold: Fold, path: Path) -> None:
        model = self.load_model(fold)
        samples = []
        for sample_id, items, scores in zip(fold.test.ids, fold.test.items, self.score_tiles(fold, model), strict=True):
            positions = pl.concat(
                _positions(fold.features, name).select(
                    "tile", "x", "y", item=pl.lit(name), slide_id=pl.lit(slide_id(name))
                )
                for name in items
            )
            probabilities = model.over_all_classes(scores.probabilities, len(fold.classes))
            samples.append(
                positions.with_columns(
                    sample_id=pl.lit(sample_id),
                    probabilities=pl.Series(probabilities.astype(np.float32)),
                    attention=pl.lit(scores.attention).cast(pl.Float32),
                ).collect()
            )
        pl.concat(samples).write_parquet(path)


def slide_id(item: str) -> str:
    return Path(item).stem


def scan_slides(files: Mapping[str, Path]) -> pl.LazyFrame:
    """The rows of each item's file, with its `slide_id`. A scan per file would take a thread per file."""
    alike = defaultdict(list)
    for path in dict.fromkeys(files.values()):
        alike[str(pq.read_schema(path).remove_metadata())].append(path)
    scans = (pl.scan_parquet(paths, glob=False, include_file_paths="path") for paths in alike.values())
    rows = pl.concat((scan.drop("features", strict=False) for scan in scans), how="diagonal_relaxed")
    ids = pl.LazyFrame({"path": list(map(str, files.values())), "slide_id": list(map(slide_id, files))})
    return rows.join(ids, on="path", maintain_order="left_right").drop("path")


def _run_all(steps: list[Step]) -> list[Path]:
    return [step.run() for step in steps]


def _positions(features: FeatureSet, name: str) -> pl.LazyFrame:
    return pl.scan_parquet(features.details["bags"][name], glob=False).drop("features")
