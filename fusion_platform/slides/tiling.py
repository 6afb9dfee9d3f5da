"""A slide's tiles as the encoder sees them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from fusion_platform.slides.grid import Grid, lay_grid
from fusion_platform.slides.reader import Slide, open_slide
from fusion_platform.slides.recipe import Recipe
from fusion_platform.slides.stain import Macenko
from fusion_platform.slides.survey import KEPT, Survey, survey

STAIN_SAMPLE_TILES = 32


class Tiler:
    def __init__(self, slide: Slide, grid: Grid, recipe: Recipe) -> None:
        self.grid, self.recipe = grid, recipe
        self.level = slide.level_for_tiles(grid.extent / recipe.tile_size)
        self.stain: Macenko | None = None

    def scanned(self, x: int, y: int) -> np.ndarray:
        """The tile at a level-0 position, in the scanner's colours."""
        box, size = (x, y, x + self.grid.extent, y + self.grid.extent), (self.recipe.tile_size,) * 2
        return self.level.region(box, size, Image.Resampling.LANCZOS)

    def normalized(self, tile: np.ndarray) -> np.ndarray:
        return self.stain(tile) if self.stain else tile

    def fit_stain(self, surveyed: Survey) -> None:
        """If the recipe asks for it, fit one stain normaliser for the whole slide, on tiles spread over it."""
        kept = np.flatnonzero(surveyed.index["dropped"] == KEPT)
        if self.recipe.stain and len(kept):
            rows = kept[np.linspace(0, len(kept) - 1, min(len(kept), STAIN_SAMPLE_TILES)).astype(int)]
            tiles = [self.scanned(surveyed.index["x"][row], surveyed.index["y"][row]) for row in rows]
            self.stain = Macenko.fit(np.stack(tiles)[:, ::4, ::4])


def read_tiles(path: Path, recipe: Recipe, coords: np.ndarray, mpp: float | None = None) -> Iterator[np.ndarray]:
    """Yield a size x size x 3 tile for each level-0 (x, y), fastest in stored order. `mpp` overrides the scale."""
    with open_slide(path) as slide:
        tiler = Tiler(slide, lay_grid(slide, recipe, mpp), recipe)
        if recipe.stain:
            with ThreadPoolExecutor(1) as pool:
                tiler.fit_stain(survey(slide, tiler.grid, recipe, pool))
        for x, y in np.asarray(coords).tolist():
            yield tiler.normalized(tiler.scanned(x, y))
