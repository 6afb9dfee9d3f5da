"""From a slide's file to its tiles' features."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fusion_platform.slides import thumbnails
from fusion_platform.slides.encoders import Encoder, Runner
from fusion_platform.slides.errors import UnusableSlide
from fusion_platform.slides.grid import lay_grid
from fusion_platform.slides.precision import Progress, encode_checked
from fusion_platform.slides.reader import open_slide
from fusion_platform.slides.recipe import VERSION, Recipe
from fusion_platform.slides.runners import runners_for
from fusion_platform.slides.saturation import EXACT_SUMS
from fusion_platform.slides.survey import KEPT, is_background, survey
from fusion_platform.slides.tiling import Tiler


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
    """Tile and encode a slide, or raise `UnusableSlide`. `mpp` and `default_mpp` are as in `grid.lay_grid`."""
    with open_slide(path, fast_reader) as slide, ExitStack() as cleanup:
        pool = ThreadPoolExecutor(threads)
        cleanup.callback(pool.shutdown, cancel_futures=True)  # an error or Ctrl-C must not wait for the other tiles
        grid = lay_grid(slide, recipe, mpp, default_mpp)
        surveyed = survey(slide, grid, recipe, pool, lambda: progress(0, grid.rows * grid.columns))
        index, tiler = surveyed.index, Tiler(slide, grid, recipe)
        tiler.fit_stain(surveyed)
        coords, candidates = np.column_stack([index["x"], index["y"]]), np.flatnonzero(index["dropped"] == KEPT)

        def read(row: int) -> np.ndarray | None:
            tile = tiler.scanned(*coords[candidates[row]].tolist())
            return None if is_background(tile, recipe) else encoder.resize(tiler.normalized(tile))

        quick, reference = runners or runners_for(encoder, recipe.precision)
        encoded = encode_checked(read, len(candidates), quick, reference, pool, progress)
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
