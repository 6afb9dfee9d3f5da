"""From a slide's file to its tiles' features."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fusion_platform.slides import thumbnails
from fusion_platform.slides.encoders import Encoder, ReadTile, Runner
from fusion_platform.slides.errors import UnusableSlide
from fusion_platform.slides.grid import BAND, lay_grid
from fusion_platform.slides.precision import Encoded, FirstPass, check
from fusion_platform.slides.reader import Slide, open_slide
from fusion_platform.slides.recipe import VERSION, Recipe
from fusion_platform.slides.runners import runners_for
from fusion_platform.slides.saturation import EXACT_SUMS
from fusion_platform.slides.survey import KEPT, is_background, survey
from fusion_platform.slides.tiling import Tiler

STRETCH_PIXELS = 256 * 512 * 512
"""How much of a slide is held in memory for several encoders."""

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Embedding:
    features: np.ndarray
    """Kept tiles x dimensions."""
    coords: np.ndarray
    """Kept tiles x 2: the x and y of each top-left corner, in level-0 pixels."""
    index: dict[str, np.ndarray]
    """Every tile of the grid, as in `survey.Survey`. Those that are kept are in the order of `features`."""
    thumbnail: Image.Image
    masks: Image.Image
    facts: dict[str, Any]
    """How the features were made, in plain values."""


@dataclass(frozen=True)
class Job:
    """One way to encode a slide. `mpp` and `default_mpp` are as in `grid.lay_grid`."""

    recipe: Recipe
    encoder: Encoder
    mpp: float | None = None
    default_mpp: float | None = None
    runners: tuple[Runner, Runner] | None = None
    """Instead of those that `runners_for` chooses."""

    def open_runners(self) -> tuple[Runner, Runner]:
        return self.runners or runners_for(self.encoder, self.recipe.precision)


class _Tiles:
    """The tiles of a slide that one recipe may keep, by row number."""

    def __init__(self, slide: Slide, job: Job, pool: Executor, progress: Progress) -> None:
        self.slide, self.recipe = slide, job.recipe
        self.grid = grid = lay_grid(slide, job.recipe, job.mpp, job.default_mpp)
        self.surveyed = survey(slide, grid, job.recipe, pool, lambda: progress(0, grid.rows * grid.columns))
        self.tiler = Tiler(slide, grid, job.recipe)
        self.tiler.fit_stain(self.surveyed)
        index = self.surveyed.index
        self.coords, self.candidates = (
            np.column_stack([index["x"], index["y"]]),
            np.flatnonzero(index["dropped"] == KEPT),
        )
        self.corners: list[list[int]] = self.coords[self.candidates].tolist()

    def read(self, row: int) -> np.ndarray | None:
        tile = self.tiler.scanned(*self.corners[row])
        return None if is_background(tile, self.recipe) else self.tiler.normalized(tile)


@dataclass(frozen=True)
class _Work:
    job: Job
    tiles: _Tiles
    first: FirstPass
    reference: Runner

    def read(self, row: int) -> np.ndarray | None:
        return _resized(self.job.encoder, self.tiles.read, row)


def embed_slide(
    path: Path,
    recipe: Recipe,
    encoder: Encoder,
    mpp: float | None = None,
    threads: int = 1,
    *,
    default_mpp: float | None = None,
    fast_reader: bool = True,
    runners: tuple[Runner, Runner] | None = None,
    progress: Progress = lambda done, total: None,
) -> Embedding:
    """Tile and encode a slide, or raise `UnusableSlide`."""
    return embed_together(path, [Job(recipe, encoder, mpp, default_mpp, runners)], threads, fast_reader, progress)[0]


def embed_together(
    path: Path,
    jobs: Sequence[Job],
    threads: int = 1,
    fast_reader: bool = True,
    progress: Progress = lambda done, total: None,
) -> list[Embedding]:
    """What each job gives by itself, from one decoding of the slide. Raises `UnusableSlide` if any job would."""
    with open_slide(path, fast_reader) as slide, ExitStack() as cleanup:
        pool = ThreadPoolExecutor(threads)
        cleanup.callback(pool.shutdown, cancel_futures=True)  # an error or Ctrl-C must not wait for the other tiles
        tilings: dict[Any, _Tiles] = {}
        works = []
        loading = pool.submit(lambda: [job.open_runners() for job in jobs])  # while the slide is surveyed
        for number, job in enumerate(jobs):
            tiling = replace(job.recipe, precision="auto"), job.mpp, job.default_mpp
            if tiling not in tilings:
                tilings[tiling] = _Tiles(slide, job, pool, progress)
            quick, reference = loading.result()[number]
            works.append(_Work(job, tilings[tiling], FirstPass(quick, pool), reference))
        total = sum(len(tiles.corners) for tiles in tilings.values())
        if len(works) == 1:
            works[0].first.add(works[0].read, range(total), lambda done: progress(done, total))
        else:
            _share_tiles(works, pool, lambda done: progress(done, total))
        encoded = [check(work.first, work.read, work.reference, lambda _: progress(total, total)) for work in works]
    return [_embedding(work.job, work.tiles, each) for work, each in zip(works, encoded, strict=True)]


def _share_tiles(works: list[_Work], pool: Executor, on_progress: Callable[[int], None]) -> None:
    """Make every first pass, a stretch of the slide at a time.

    Tiles of different grids are read in the order of their places, so the reader still holds the pixels they share.
    """
    grids = list(dict.fromkeys(work.tiles for work in works))
    band = BAND * min(tiles.grid.extent for tiles in grids)
    places = [(tiles, row, x, y) for tiles in grids for row, (x, y) in enumerate(tiles.corners)]
    places.sort(key=lambda place: (place[2] // band, place[3], place[2]))
    count, done = max(STRETCH_PIXELS // max(tiles.recipe.tile_size for tiles in grids) ** 2, 1), 0
    while stretch := [place[:2] for place in places[done : done + count]]:
        decoded = list(pool.map(lambda place: place[0].read(place[1]), stretch))
        for work in works:
            own = {row: tile for (tiles, row), tile in zip(stretch, decoded, strict=True) if tiles is work.tiles}
            work.first.add(partial(_resized, work.job.encoder, own.get), list(own), lambda _: on_progress(done))  # noqa: B023
        done += len(stretch)


def _resized(encoder: Encoder, read: ReadTile, row: int) -> np.ndarray | None:
    return None if (tile := read(row)) is None else encoder.resize(tile)


def _embedding(job: Job, tiles: _Tiles, encoded: Encoded) -> Embedding:
    recipe, encoder, slide, grid, surveyed = job.recipe, job.encoder, tiles.slide, tiles.grid, tiles.surveyed
    index, coords, candidates = surveyed.index, tiles.coords, tiles.candidates
    index["dropped"][np.delete(candidates, list(encoded.features))] = "background"
    if not encoded.features:
        reasons = ", ".join(f"{count} {reason}" for reason, count in Counter(index["dropped"].tolist()).most_common())
        raise UnusableSlide(f"no tissue was found: every tile was dropped ({reasons})")
    features = np.stack(list(encoded.features.values())).astype(np.float32, copy=False)
    if not np.isfinite(features).all():
        raise UnusableSlide(f"the encoder {encoder.name} gives numbers that are not finite for it")
    facts = {
        **asdict(recipe),
        "recipe_version": VERSION,
        "encoder": encoder.name,
        "encoder_digest": encoder.digest,
        "precision": encoded.precision,
        EXACT_SUMS: True,
        "fp32_tiles": encoded.fp32_tiles,
        "checked_cosine": encoded.checked_cosine,
        "reader": slide.reader,
        "width": slide.width,
        "height": slide.height,
        "origin": slide.origin,
        "plane": slide.plane,
        "scan_mpp": grid.scan_mpp,
        "scale_stated": grid.scale_stated,
        "tile_mpp": grid.scan_mpp * grid.extent / recipe.tile_size,
        "tile_extent": grid.extent,
        "tiles": len(features),
        "marked_share": float((index["pen_fraction"] + index["fold_fraction"]).mean()),
    }
    plain = thumbnails.thumbnail(surveyed)
    masks = thumbnails.with_masks(plain, surveyed, grid.extent)
    return Embedding(features, coords[index["dropped"] == KEPT], index, plain, masks, facts)
