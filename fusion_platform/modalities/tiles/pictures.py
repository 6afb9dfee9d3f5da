"""Slides' masks and heatmaps."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from fusion_platform.core.fitting_code import fitting_key
from fusion_platform.core.keys import key_of
from fusion_platform.execution import in_processes
from fusion_platform.heatmaps.heatmap import Heatmap
from fusion_platform.modalities.data import FeatureSet, Fold, Picture
from fusion_platform.modalities.pictures import Pictures
from fusion_platform.modalities.tiles.details import TileDetails, slide_id
from fusion_platform.modalities.tiles.stored_slides import StoredSlide
from fusion_platform.store.steps import Step

MASKS_SHOWN = 4


@dataclass(frozen=True)
class HeldOutSlide:
    fold: Fold
    name: str
    group: int
    column: int
    """Of the outcome: the one that its heatmap shows."""


class TilePictures(Pictures):
    def heatmap(self, fold: Fold[TileDetails], name: str) -> Heatmap | None:
        """That of a slide that the fold holds out, if its tiles have positions."""
        layout = self.modality.layout(fold.features, name)
        if layout is None:
            return None
        tiles = pl.scan_parquet(self.trainer.tile_scores(fold).run(), glob=False).filter(item=name).collect()
        tiles = tiles.unique("tile", keep="first", maintain_order=True)  # a patient's samples may share the slide
        attention = None if tiles["attention"].has_nulls() else tiles["attention"].to_numpy()
        return Heatmap(layout, fold.outcome.columns, tiles["probabilities"].to_numpy(), attention)

    def held_out(self, folds: Sequence[Fold]) -> list[HeldOutSlide]:
        """The slides with tile scores. Where repeated splits hold one out more than once, the first counts."""
        slides: dict[str, HeldOutSlide] = {}
        for fold in self.trainer.with_tile_scores(folds):
            groups, columns = (
                fold.outcome.group_numbers(fold.test.y),
                fold.outcome.indicators(fold.test.y).argmax(axis=1),
            )
            for group, column, items in zip(groups.tolist(), columns.tolist(), fold.test.items, strict=True):
                for name in items:
                    slides.setdefault(name, HeldOutSlide(fold, name, group, column))
        return list(slides.values())

    def masks(self, features: FeatureSet[TileDetails]) -> dict[str, Picture]:
        """Each slide's thumbnail with its masks, by item. Imported embeddings have none."""
        from fusion_platform.slides.thumbnails import LEGEND

        slides = features.details.slides
        return {name: Picture(f"{self.name}: {slide_id(name)}; {LEGEND}", slides[name].masks) for name in slides}

    def heatmaps(self, slides: Sequence[HeldOutSlide]) -> dict[str, Picture]:
        """Each slide's heatmap by item, where its tiles have positions. Those that are not stored are drawn now."""
        pictures, unfinished = {}, defaultdict(list)
        for slide in slides:
            fold = slide.fold
            if slide.name not in fold.features.details.unplaced:
                step = self._drawing(slide)
                groups = fold.outcome.groups
                about = f"labelled {groups[slide.group]}, " * (len(groups) > 1) + f"held out in fold {fold.name}"
                pictures[slide.name] = Picture(f"{self.name}: {slide_id(slide.name)}, {about}", step.path)
                if not self.trainer.store.has(step.path):
                    unfinished[fold.scheme, fold.name].append(step)
        # A task for each fold, since sending a large fold to a worker takes longer than drawing one slide.
        in_processes(_run_all, list(unfinished.values()), f"Drawing each fold's heatmaps of {self.name}")
        return pictures

    def few(self, features: FeatureSet[TileDetails], folds: Sequence[Fold]) -> list[Picture]:
        """The masks that lost most to pen and folds, and each group's first heatmap, since the best would flatter."""
        firsts = {slide.group: slide for slide in reversed(self.held_out(folds))}
        masks, slides = self.masks(features), features.details.slides
        worst = sorted(masks, key=lambda name: -slides[name].facts["marked_share"])[:MASKS_SHOWN]
        return [masks[name] for name in worst] + list(
            self.heatmaps([firsts[group] for group in sorted(firsts)]).values()
        )

    def _drawing(self, slide: HeldOutSlide) -> Step:
        from fusion_platform.heatmaps.drawing import draw

        fold = slide.fold
        seen = fold.outcome.indicators(fold.train.y).argmax(axis=1)
        shown = slide.column if slide.column in seen else int(seen.min())
        scores = self.trainer.tile_scores(fold)
        key = key_of(scores.path.stem, slide.name, shown, fitting_key([type(self), Heatmap, draw]))
        return self.trainer.step("heatmaps", key, ".jpg", fold, partial(self._draw, slide, shown), scores)

    def _draw(self, slide: HeldOutSlide, class_number: int, path: Path) -> None:
        from fusion_platform.heatmaps.drawing import draw

        if heatmap := self.heatmap(slide.fold, slide.name):
            path.write_bytes(draw(heatmap, class_number, "jpeg"))

    def of_slides(self, features: FeatureSet, folds: Sequence[Fold]) -> list[tuple[str, list[Picture]]]:
        masks, heatmaps = self.masks(features), self.heatmaps(self.held_out(folds))
        return [
            (slide_id(item), [found[item] for found in (masks, heatmaps) if item in found])
            for item in sorted(masks | heatmaps, key=slide_id)
        ]

    def for_viewer(self, features: FeatureSet[TileDetails]) -> dict[str, dict[str, Any]]:
        slides, scans = features.details.slides, self.modality.scans()
        images: dict[str, dict[str, Any]] = {}
        for name, bag in features.details.bags.items():
            images[name] = {"slide_id": slide_id(name), "tiles": bag}
            if name in slides:
                images[name] |= _stored_pictures(slides[name])
            elif scan := scans.get(slide_id(name).casefold()):
                images[name] |= {"source": scan, "source_size": scan.stat().st_size}
        return images


def _stored_pictures(slide: StoredSlide) -> dict[str, Any]:
    files = {"tiles": slide.index, "picture": slide.thumbnail, "masks": slide.masks}
    if slide.overview.exists():
        files["overview"] = slide.overview
    source = {} if slide.file.is_streamed else {"source": slide.file.path, "source_size": slide.file.size}
    facts = {"width": slide.facts["width"], "height": slide.facts["height"], "mpp": slide.facts["scan_mpp"]}
    return files | source | facts


def _run_all(steps: list[Step]) -> list[Path]:
    return [step.run() for step in steps]
