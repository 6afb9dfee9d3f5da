"""Writes the heatmaps of a study's held-out slides into a folder."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.files import atomic
from fusion_platform.execution import in_processes
from fusion_platform.heatmaps.qupath import geojson
from fusion_platform.modalities.tiles.details import slide_id
from fusion_platform.modalities.tiles.pictures import HeldOutSlide, TilePictures
from fusion_platform.pipeline.study_run import StudyRun


def export_heatmaps(run: StudyRun, out: Path, prefixes: Sequence[str], mpp: float | None) -> list[str]:
    """Returns lines that say what was written, and what was not."""
    kinds = [pictures for pictures in run.pictures.values() if isinstance(pictures, TilePictures)]
    held_out = {modality: modality.held_out(run.folds(modality.name, run.splits)) for modality in kinds}
    ids = [slide_id(slide.name) for slides in held_out.values() for slide in slides]
    if not ids:
        raise FusionError("Heatmaps need slides or embeddings, with a learner that scores tiles (any but histograms).")
    if unknown := [prefix for prefix in prefixes if not any(name.startswith(prefix) for name in ids)]:
        raise FusionError(f"No held-out slide's id starts with {some_of(unknown)}. They are {some_of(ids, 3)}.")
    tasks = []
    for modality, slides in held_out.items():
        chosen = [slide for slide in slides if slide_id(slide.name).startswith(tuple(prefixes) or "")]
        modality.trainer.predict_tiles(list({id(slide.fold): slide.fold for slide in chosen}.values()))
        drawn = {".masks.jpg": modality.masks(run.features(modality.name)), ".jpg": modality.heatmaps(chosen)}
        for slide in chosen:
            pictures = {suffix: found[slide.name].path for suffix, found in drawn.items() if slide.name in found}
            tasks.append((modality, slide, pictures, out / modality.name, mpp))
    outcomes = Counter(in_processes(_export, tasks, "Writing heatmaps"))
    return [f"{count} slide{'s' * (count > 1)}: {outcome}" for outcome, count in outcomes.items()]


def _export(task: tuple[TilePictures, HeldOutSlide, dict[str, Path], Path, float | None]) -> str:
    modality, slide, pictures, folder, mpp = task
    heatmap = modality.heatmap(slide.fold, slide.name)
    if heatmap is None:
        return "nothing, as the file does not say where its tiles are"
    for suffix, picture in pictures.items():
        with atomic((folder / slide.name).with_suffix(suffix)) as temporary:
            temporary.write_bytes(picture.read_bytes())
    try:
        tiles = geojson(heatmap, mpp)
    except FusionError as error:
        return f"a heatmap in {folder}, but no GeoJSON: {error}"
    with atomic((folder / slide.name).with_suffix(".geojson")) as temporary:
        temporary.write_text(json.dumps(tiles, separators=(",", ":")))
    return f"a heatmap and a GeoJSON in {folder}"
