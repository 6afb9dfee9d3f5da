"""Writes the heatmaps of a study's held-out slides into a folder."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fusion_platform.errors import FusionError, some_of
from fusion_platform.execution import in_processes
from fusion_platform.files import atomic
from fusion_platform.heatmaps.drawing import draw
from fusion_platform.heatmaps.qupath import geojson
from fusion_platform.modalities.bag import BagModality, slide_id
from fusion_platform.modalities.data import Fold
from fusion_platform.pipeline.run import StudyRun


@dataclass(frozen=True)
class HeldOutSlide:
    modality: BagModality
    fold: Fold
    name: str
    class_number: int


def export_heatmaps(run: StudyRun, out: Path, prefixes: Sequence[str], mpp: float | None) -> list[str]:
    """Returns lines that say what was written, and what was not."""
    slides = _held_out_slides(run)
    if not slides:
        raise FusionError("Heatmaps need slides or embeddings, with a learner that scores tiles (any but histograms).")
    ids = [slide_id(slide.name) for slide in slides]
    if unknown := [prefix for prefix in prefixes if not any(name.startswith(prefix) for name in ids)]:
        raise FusionError(f"No held-out slide's id starts with {some_of(unknown)}. They are {some_of(ids, 3)}.")
    chosen = [slide for slide, name in zip(slides, ids, strict=True) if name.startswith(tuple(prefixes) or "")]
    for modality in {slide.modality.name: slide.modality for slide in chosen}.values():
        modality.predict_tiles(list({id(s.fold): s.fold for s in chosen if s.modality is modality}.values()))
    outcomes = Counter(in_processes(_export, [(slide, out, mpp) for slide in chosen], "Drawing heatmaps"))
    return [f"{count} slide{'s' * (count > 1)}: {outcome}" for outcome, count in outcomes.items()]


def _held_out_slides(run: StudyRun) -> list[HeldOutSlide]:
    """Where repeated splits hold a slide out more than once, the first counts."""
    slides: dict[tuple[str, str], HeldOutSlide] = {}
    for modality in run.modalities.values():
        if isinstance(modality, BagModality):
            for fold in modality.with_tile_scores(run.folds(modality.name, run.splits)):
                for label, items in zip(fold.test.y.tolist(), fold.test.items, strict=True):
                    shown = label if label in fold.train.y else int(fold.train.y.min())
                    for name in items:
                        slides.setdefault((modality.name, name), HeldOutSlide(modality, fold, name, shown))
    return list(slides.values())


def _export(task: tuple[HeldOutSlide, Path, float | None]) -> str:
    slide, out, mpp = task
    heatmap = slide.modality.heatmap(slide.fold, slide.name)
    if heatmap is None:
        return "nothing, as the file does not say where its tiles are"
    folder = out / slide.modality.name
    if stored := slide.fold.features.details.get("slides"):
        with atomic((folder / slide.name).with_suffix(".masks.jpg")) as temporary:
            temporary.write_bytes(stored[slide.name].masks.read_bytes())
    with atomic((folder / slide.name).with_suffix(".jpg")) as temporary:
        temporary.write_bytes(draw(heatmap, slide.class_number, "jpeg"))
    try:
        tiles = geojson(heatmap, mpp)
    except FusionError as error:
        return f"a heatmap in {folder}, but no GeoJSON: {error}"
    with atomic((folder / slide.name).with_suffix(".geojson")) as temporary:
        temporary.write_text(json.dumps(tiles, separators=(",", ":")))
    return f"a heatmap and a GeoJSON in {folder}"
