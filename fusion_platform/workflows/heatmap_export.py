"""Writes the heatmaps of a study's held-out slides into a folder."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.files import atomic
from fusion_platform.execution import in_processes
from fusion_platform.heatmaps.qupath import geojson
from fusion_platform.modalities.tiles.details import slide_id
from fusion_platform.modalities.tiles.pictures import HeldOutSlide, TilePictures
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.slides.formats import SLIDE_SUFFIXES
from fusion_platform.sources.listing import sort_out, walk


def export_heatmaps(
    run: StudyRun, out: Path, prefixes: Sequence[str], mpp: float | None, scans: Path | None = None
) -> list[str]:
    """Returns lines that say what was written, and what was not. `scans` holds the slides of imported embeddings."""
    kinds = [pictures for pictures in run.pictures.values() if isinstance(pictures, TilePictures)]
    held_out = {modality: modality.held_out(run.folds(modality.name, run.splits)) for modality in kinds}
    ids = [slide_id(slide.name) for slides in held_out.values() for slide in slides]
    if not ids:
        raise FusionError("Heatmaps need slides or embeddings, with a learner that scores tiles (any but histograms).")
    if unknown := [prefix for prefix in prefixes if not any(name.startswith(prefix) for name in ids)]:
        raise FusionError(f"No held-out slide's id starts with {some_of(unknown)}. They are {some_of(ids, 3)}.")
    scan_of = {slide_id(path.name): path for path in sort_out(scans, walk(scans), SLIDE_SUFFIXES)[0]} if scans else {}
    tasks = []
    for modality, slides in held_out.items():
        chosen = [slide for slide in slides if slide_id(slide.name).startswith(tuple(prefixes) or "")]
        modality.trainer.predict_tiles(list({id(slide.fold): slide.fold for slide in chosen}.values()))
        drawn = {".masks.jpg": modality.masks(run.features(modality.name)), ".jpg": modality.heatmaps(chosen)}
        for slide in chosen:
            pictures = {suffix: found[slide.name].path for suffix, found in drawn.items() if slide.name in found}
            tasks.append((modality, slide, pictures, out / modality.name, mpp, scan_of.get(slide_id(slide.name))))
    outcomes = Counter(in_processes(_export, tasks, "Writing heatmaps"))
    return [f"{count} slide{'s' * (count > 1)}: {outcome}" for outcome, count in outcomes.items()]


def _export(task: tuple[TilePictures, HeldOutSlide, dict[str, Path], Path, float | None, Path | None]) -> str:
    from fusion_platform.slides.reader import open_slide

    modality, slide, pictures, folder, mpp, scan = task
    stem = (folder / slide.name).with_name(slide_id(slide.name))
    heatmap = modality.heatmap(slide.fold, slide.name)
    if heatmap is None:
        return "nothing, as the file does not say where its tiles are"
    for suffix, picture in pictures.items():
        with atomic(Path(f"{stem}{suffix}")) as temporary:
            temporary.write_bytes(picture.read_bytes())
    try:
        if scan:
            with open_slide(scan) as opened:
                heatmap = replace(heatmap, layout=replace(heatmap.layout, origin=opened.origin))
        tiles = geojson(heatmap, mpp)
    except FusionError as error:
        return f"a heatmap in {folder}, but no GeoJSON: {error}"
    with atomic(Path(f"{stem}.geojson")) as temporary:
        temporary.write_text(json.dumps(tiles, separators=(",", ":")))
    return f"a heatmap and a GeoJSON in {folder}"
