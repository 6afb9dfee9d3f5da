"""The formats that OpenSlide reads."""

from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import openslide
from PIL import Image

from fusion_platform.slides.colours import in_true_colours
from fusion_platform.slides.errors import RefusedByOpenSlide
from fusion_platform.slides.pyramid import CACHE_BYTES, Level, Slide, downsample_between, on_white
from fusion_platform.slides.tiff_levels import TiffTiles, faster_levels

_CONVERTED = ("aperio", "dicom", "generic-tiff")
"""The formats that converters write, at times under the wrong colour space."""


def open_with_openslide(path: Path, stack: ExitStack, tiles: TiffTiles | None = None) -> Slide:
    """The slide, open until `stack` closes. Levels come from `tiles` wherever that gives the same pixels."""
    try:
        handle = stack.enter_context(openslide.OpenSlide(path))
    except openslide.OpenSlideError as error:
        raise _refusal("the file is truncated, damaged or lacks a part", error) from None
    handle.set_cache(openslide.OpenSlideCache(CACHE_BYTES))
    facts = handle.properties
    vendor = facts["openslide.vendor"]
    levels, reader = [], "openslide"
    for number, size in enumerate(handle.level_dimensions):
        level = Level(downsample_between(handle.dimensions, size), *size, partial(_read, handle, number))
        faster = faster_levels(tiles, level) if tiles else []
        if faster and number == 0:
            reader = "tiff"
        levels += faster or [in_true_colours(level) if vendor in _CONVERTED else level]
    mpp = None
    with suppress(KeyError, ValueError):
        mpp = float(facts["openslide.mpp-x"]), float(facts["openslide.mpp-y"])
    origin = int(facts.get("openslide.bounds-x", 0)), int(facts.get("openslide.bounds-y", 0))
    return Slide(levels, vendor, reader, mpp, origin)


def _read(handle: openslide.OpenSlide, level: int, left: int, top: int, width: int, height: int) -> Image.Image:
    corner = round(left * handle.level_downsamples[level]), round(top * handle.level_downsamples[level])
    try:
        return on_white(handle.read_region(corner, level, (width, height)))
    except openslide.OpenSlideError as error:
        raise _refusal("the file is damaged: part of it is unreadable", error) from None


def _refusal(usual_cause: str, error: openslide.OpenSlideError) -> RefusedByOpenSlide:
    is_sound = "support" in str(error).lower()
    cause = "it is stored in a way that is not supported; convert it to OME-TIFF" if is_sound else usual_cause
    return RefusedByOpenSlide(f"{cause} (OpenSlide: {error})")
