"""Where a slide's tiles are, given its scale."""

from dataclasses import dataclass

import numpy as np

from fusion_platform.slides.errors import UnknownScale, UnusableSlide
from fusion_platform.slides.reader import Slide
from fusion_platform.slides.recipe import COARSEST_MPP, FINEST_MPP, Recipe

# Image editors fill a TIFF's resolution with a print size: 96 dpi is 264 um/px, 2400 dpi 10.6.
COARSEST_TIFF_MPP = 10.0
WHOLE_FACTOR_TOLERANCE = 0.05
MOST_ENLARGEMENT = 2.1
BAND = 16
"""Tiles are read down the slide in bands of this many columns, so that their neighbours' pixels are still cached."""

_HOW_TO_STATE = "state its microns per pixel, with `scales` in a study or --mpp"


@dataclass(frozen=True)
class Grid:
    """Whole tiles only, side by side from the top-left corner."""

    scan_mpp: float
    scale_stated: bool
    extent: int
    """A tile's side in level-0 pixels."""
    rows: int
    columns: int

    def cells(self) -> np.ndarray:
        """Tiles x 2: each tile's row and column, in the order in which tiles are read and stored."""
        rows, columns = np.indices((self.rows, self.columns)).reshape(2, -1)
        return np.column_stack([rows, columns])[np.argsort(columns // BAND, kind="stable")]


def own_scale(slide: Slide) -> float:
    """The microns per pixel that the file records. Raises `UnknownScale` if they are missing or implausible."""
    if slide.mpp is None:
        raise UnknownScale(f"it records no scale (mpp); {_HOW_TO_STATE}")
    across, down = slide.mpp
    if not FINEST_MPP <= across <= (COARSEST_TIFF_MPP if slide.vendor == "generic-tiff" else COARSEST_MPP):
        raise UnknownScale(f"its scale (mpp) of {across:.4g} um/px is implausible for a scan; {_HOW_TO_STATE}")
    if not abs(down / across - 1) <= WHOLE_FACTOR_TOLERANCE:
        raise UnknownScale(f"its scale (mpp) is {across:.4g} um/px across but {down:.4g} down; {_HOW_TO_STATE}")
    return across


def lay_grid(slide: Slide, recipe: Recipe, mpp: float | None = None, default_mpp: float | None = None) -> Grid:
    """The slide's grid of tiles. `mpp` overrides its scale; `default_mpp` is used only if it has no plausible one."""
    try:
        scan_mpp, stated = mpp or own_scale(slide), bool(mpp)
    except UnknownScale:
        if not default_mpp:
            raise
        scan_mpp, stated = default_mpp, True
    factor = recipe.mpp / scan_mpp
    if factor < 1 / MOST_ENLARGEMENT:
        raise UnusableSlide(
            f"its scale (mpp) of {scan_mpp:.4g} um/px is too coarse for tiles at {recipe.mpp:g} um/px; "
            "it may be an overview without the scan's finer levels"
        )
    whole = max(round(factor), 1)
    extent = round(recipe.tile_size * (whole if abs(factor / whole - 1) <= WHOLE_FACTOR_TOLERANCE else factor))
    if extent > min(slide.width, slide.height):
        raise UnusableSlide(
            f"at {slide.width} x {slide.height} px it is smaller than one tile, "
            f"which takes {extent} px at {scan_mpp:.4g} um/px"
        )
    return Grid(scan_mpp, stated, extent, slide.height // extent, slide.width // extent)
