"""Cuts a slide into the square pictures that a zooming viewer asks for, and keeps a small copy of a whole one."""

from itertools import product
from math import ceil, sqrt
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from fusion_platform.slides.errors import UnusableSlide
from fusion_platform.slides.reader import Slide, open_slide

SIDE = 512
MOST_REDUCED = 16
"""A picture is reduced from at most this many times its side, which bounds its time and memory."""
OVERVIEW_PIXELS, OVERVIEW_MPP = 48_000_000, 1.0
"""A kept overview is about as fine as both of these allow."""


def region(slide: Slide, box: tuple[float, float, float, float], factor: float) -> Image.Image:
    """A box in level-0 pixels, reduced by `factor`. Where no level is near that, a coarser one is enlarged."""
    level = slide.level_for_overview(factor)
    if factor > MOST_REDUCED * level.downsample:
        coarser = [other for other in slide.levels if other.downsample > factor]
        if not coarser:
            raise UnusableSlide("it has no reduced level, so it can only be shown close up")
        level = min(coarser, key=lambda other: other.downsample)
    size = max(round((box[2] - box[0]) / factor), 1), max(round((box[3] - box[1]) / factor), 1)
    return Image.fromarray(level.region(box, size, Image.Resampling.BILINEAR))


def square(slide: Slide, extent: tuple[int, int], factor: float, column: int, row: int) -> Image.Image:
    """One square of the slide reduced by `factor`. Beyond `extent`, its level-0 width and height, it is white."""
    left, top, step = column * SIDE * factor, row * SIDE * factor, SIDE * factor
    part = region(slide, (left, top, min(left + step, extent[0]), min(top + step, extent[1])), factor)
    if part.size == (SIDE, SIDE):
        return part
    whole = Image.new("RGB", (SIDE, SIDE), "white")
    whole.paste(part)
    return whole


def write_overview(source: Path, mpp: float, path: Path) -> None:
    """Write the whole slide, reduced, as a tiled TIFF. `mpp` is the scan's scale."""
    with open_slide(source) as slide:
        extent = slide.width, slide.height
        factor = max(OVERVIEW_MPP / mpp, sqrt(slide.width * slide.height / OVERVIEW_PIXELS), 1)
        # A stored level that is nearly as fine is many times quicker to read than the next finer one.
        near = [level.downsample for level in slide.levels if factor <= level.downsample <= 1.5 * factor]
        factor = min(near, default=factor)
        height, width = max(int(slide.height / factor), 1), max(int(slide.width / factor), 1)
        places = product(range(ceil(height / SIDE)), range(ceil(width / SIDE)))
        tifffile.imwrite(
            path,
            (np.asarray(square(slide, extent, factor, column, row)) for row, column in places),
            shape=(height, width, 3),
            dtype=np.uint8,
            tile=(SIDE, SIDE),
            compression="jpeg",
            compressionargs={"level": 70},
            metadata=None,
            maxworkers=1,
        )
