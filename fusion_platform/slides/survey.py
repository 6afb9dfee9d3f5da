"""Decides from an overview which of a slide's tiles are worth reading."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import product
from math import sqrt

import numpy as np
from PIL import Image

from fusion_platform.slides.colours import has_false_colours
from fusion_platform.slides.errors import FalseColours, UnusableSlide
from fusion_platform.slides.grid import Grid
from fusion_platform.slides.masks import MASK_MPP, Masks, find_masks, is_fluorescence
from fusion_platform.slides.reader import Level, Slide
from fusion_platform.slides.recipe import Recipe

WHITE = 220
"""A tile is background when the means of all three channels exceed this."""
OVERVIEW_MARGIN = 5
"""Nearer than this to `WHITE`, an overview's mean is not trusted, and the tile's own pixels decide."""
MOST_PEN, MOST_FOLD, LEAST_TISSUE, TRACE_OF_TISSUE = 0.1, 0.1, 0.5, 0.02
SOME_TISSUE = 0.25
"""About the share of H&E that brings a tile of clear glass down to `WHITE`."""
MOST_OVERVIEW_PIXELS = 32_000_000
KEPT = ""


@dataclass(frozen=True)
class Survey:
    overview: Image.Image
    masks: Masks
    cell: int
    """A tile's side on the overview."""
    index: dict[str, np.ndarray]
    """Columns with a value per tile: x, y, the tissue, pen and fold fractions, and `dropped` (`KEPT` or a reason)."""


def survey(
    slide: Slide, grid: Grid, recipe: Recipe, pool: Executor, on_piece: Callable[[], None] = lambda: None
) -> Survey:
    """Find the masks on a low-resolution overview, and from them which tiles of the grid to drop."""
    most = sqrt(MOST_OVERVIEW_PIXELS / (slide.width * slide.height)) * grid.extent
    cell = max(round(min(recipe.tile_size * recipe.mpp / MASK_MPP, recipe.tile_size, most)), 2)
    # The papers' rules depend on the overview's grain, so their models must always get it from the same level.
    level = slide.level_for_overview(grid.extent / cell, previews=recipe.quality == "glass")
    overview = _overview(slide, level, grid.extent / cell, pool, on_piece)
    if is_fluorescence(overview):
        raise UnusableSlide("its background is black: it is a fluorescence or dark-field scan, not a brightfield one")
    if has_false_colours(overview):
        raise FalseColours
    masks = find_masks(overview, recipe.remove_pen, pool.map, by_glass=recipe.quality == "glass")
    rows, columns = grid.cells().T

    def per_tile(image: np.ndarray) -> np.ndarray:
        lines = image[: grid.rows * cell, : grid.columns * cell].reshape(grid.rows, cell, -1).sum(1, dtype=np.uint32)
        return (lines.reshape(grid.rows, grid.columns, cell).sum(2) / cell**2)[rows, columns]

    tissue, pen, fold = per_tile(masks.tissue), per_tile(masks.pen), per_tile(masks.fold)
    rules = {"pen": (pen > MOST_PEN) & recipe.remove_pen}
    if recipe.quality == "glass":
        rules["background"] = tissue <= SOME_TISSUE
    elif recipe.quality == "background":
        darkest = np.min([per_tile(np.asarray(band)) for band in overview.split()], axis=0)
        # The second clause is for scanners whose glass is greyer than the rule expects.
        rules["background"] = (darkest > WHITE + OVERVIEW_MARGIN) | (tissue < TRACE_OF_TISSUE)
    else:
        rules |= {"background": tissue <= LEAST_TISSUE, "fold": fold >= MOST_FOLD}
    index = {
        "x": columns * grid.extent,
        "y": rows * grid.extent,
        "tissue_fraction": tissue,
        "pen_fraction": pen,
        "fold_fraction": fold,
        "dropped": np.select(list(rules.values()), list(rules), KEPT),
    }
    return Survey(overview, masks, cell, index)


def is_background(tile: np.ndarray, recipe: Recipe) -> bool:
    """Whether a tile that the survey kept is background after all, judged from its own pixels."""
    if recipe.quality == "glass":  # only what the finest level lacks, and so is white
        return bool(tile[::8, ::8].min() > 254)
    means = tile.sum(axis=0, dtype=np.uint32).sum(axis=0) / len(tile) ** 2
    return bool(means.min() > (WHITE if recipe.quality == "background" else 254))


def _overview(slide: Slide, level: Level, factor: float, pool: Executor, on_piece: Callable[[], None]) -> Image.Image:
    """The whole slide reduced by `factor`, read in pieces, since it may have no small level."""
    overview = Image.new("RGB", (int(slide.width / factor + 1e-6), int(slide.height / factor + 1e-6)))
    step = max(int(1024 * level.downsample / factor), 1)

    def piece(corner: tuple[int, int]) -> Image.Image:
        x, y = corner
        width, height = min(step, overview.width - x), min(step, overview.height - y)
        box = (x * factor, y * factor, (x + width) * factor, (y + height) * factor)
        return Image.fromarray(level.region(box, (width, height), Image.Resampling.BOX))

    corners = list(product(range(0, overview.width, step), range(0, overview.height, step)))
    for corner, image in zip(corners, pool.map(piece, corners), strict=True):
        overview.paste(image, corner)
        on_piece()
    return overview
