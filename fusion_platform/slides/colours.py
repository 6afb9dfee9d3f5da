"""Notices tiles that were decoded in the wrong colour space.

Converters copy compressed tiles under tags that do not fit them, and either the tag or the tile's own markers may be
the false one. So the pixels decide: no stain or glass looks like either mistake.
"""

import numpy as np
from PIL import Image

from fusion_platform.slides.errors import FalseColours
from fusion_platform.slides.probes import boxes_over, changed, sample_of
from fusion_platform.slides.pyramid import Level

_YCBCR_TO_RGB = (1, 0, 1.402, -179.456, 1, -0.344136, -0.714136, 135.459, 1, 1.772, 0, -226.816)
"""JPEG's matrix, a row and its offset for each channel. Pillow's own conversion rounds down, and darkens tiles."""


def in_true_colours(level: Level) -> Level:
    """The level, converted to RGB if its decoder left it in YCbCr. Raises `FalseColours` if it is past repair."""
    corner = np.asarray(level.read(*boxes_over(level, 1, 64)[0]))
    if ((corner > 170) & (corner < 255)).all(axis=2).mean() > 0.9:  # plain glass, as on most slides
        return level
    pixels = _scanned(sample_of(level))
    if _is_converted_twice(pixels):
        raise FalseColours
    return changed(level, _to_rgb) if _is_ycbcr(pixels) else level


def has_false_colours(overview: Image.Image) -> bool:
    size = min(overview.width, 128), min(overview.height, 128)
    pixels = _scanned(np.asarray(overview.resize(size, Image.Resampling.NEAREST)).reshape(-1, 3))
    return _is_converted_twice(pixels) or _is_ycbcr(pixels)


def _scanned(pixels: np.ndarray) -> np.ndarray:
    """Without the pure white or black that fills what was not scanned."""
    return pixels[(pixels.min(axis=1) < 255) & (pixels.max(axis=1) > 0)]


def _is_converted_twice(pixels: np.ndarray) -> bool:
    """RGB that is taken for YCbCr turns glass and pale tissue a pure magenta."""
    red, green, blue = pixels.T
    return bool(((red > 252) & (blue > 252) & (green < 190)).sum() > 0.2 * len(pixels))


def _is_ycbcr(pixels: np.ndarray) -> bool:
    """In YCbCr the last two channels stay near 128, while in RGB all three darken together."""
    if len(pixels) < 64:
        return False
    low, high = np.percentile(pixels, [2, 98], axis=0)
    if high[0] < 150 or low[1:].min() < 85 or high[1:].max() > 230:
        return False
    lightest = np.median(pixels[pixels[:, 0] >= high[0]], axis=0)
    spread = np.cov(pixels.T)
    is_bare_glass = spread[0, 0] < 25 and abs(lightest[1:] - 128).max() < 8
    return bool(is_bare_glass or (abs(lightest[1:] - 128).max() < 55 and spread[0, 1:].sum() < 0.4 * spread[0, 0]))


def _to_rgb(pixels: np.ndarray) -> np.ndarray:
    rgb = np.array(Image.fromarray(pixels).convert("RGB", _YCBCR_TO_RGB))
    rgb[(pixels[..., 1] == 255) & (pixels[..., 2] == 255)] = 255  # not scanned
    return rgb
