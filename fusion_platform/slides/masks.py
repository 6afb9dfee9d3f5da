"""Tissue, pen and folds on an overview of a slide, after Kothari et al. (2013). Sizes suit 8 um/px."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import scipy
from PIL import Image

from fusion_platform.slides.glass import is_stained, on_clear_glass

MASK_MPP = 8.0
SOFT_SHARE, HARD_SHARE = 0.64, 0.34
"""Each fold threshold is where the count of connected objects falls below this share of its peak."""
PALEST_FOLD = -0.2
"""The thresholds adapt to the slide, and without a floor would find folds in the palest tissue."""
SMALLEST_TISSUE, SMALLEST_FOLD = 16, 100
"""In pixels: 32 and 80 microns square."""
COUNTS_AT_ONCE = 4
"""How many thresholds' objects are counted in parallel. Each count takes up to 160 MB."""
_DIAGONALS_TOO = np.ones((3, 3), bool)


@dataclass(frozen=True)
class _Ink:
    """Where blue and red ink end, and stains begin."""

    sure_blue: float
    likely_blue: float
    """Each is the least saturation."""
    last_red: float
    """A hue, in degrees."""


_INK_BESIDE_HE = _Ink(0.3, 0.1, 20)
_INK_BESIDE_IHC = _Ink(0.55, 0.35, 10)  # haematoxylin without eosin is blue, and DAB is a reddish brown


@dataclass(frozen=True)
class Masks:
    tissue: np.ndarray
    """Neither blank nor pen."""
    pen: np.ndarray
    fold: np.ndarray


def find_masks(
    overview: Image.Image, remove_pen: bool = True, each: Callable[..., Iterable] = map, by_glass: bool = False
) -> Masks:
    """Boolean masks of the overview's size. Without `remove_pen`, pen counts as tissue. `each` may be a pool's map.

    With `by_glass`, colours are judged against the slide's own glass, and otherwise by fixed thresholds for H&E.
    """
    if by_glass:
        overview = on_clear_glass(overview)
    hue, saturation, value = (np.asarray(band) for band in overview.convert("HSV").split())
    pen = _pen(
        hue, saturation, value, _INK_BESIDE_IHC if by_glass and _lacks_eosin(hue, saturation) else _INK_BESIDE_HE
    )
    if by_glass:
        stained = _closed(is_stained(overview), 1)
    else:
        # Glass has a faint tint of any hue, but pale tissue is never green.
        faintly_pink = (saturation > 0.05 * 255) & ((hue < 30 / 360 * 255) | (hue > 200 / 360 * 255))
        stained = _closed(faintly_pink | (saturation > 0.15 * 255) | (value < 0.6 * 255), 1)
    tissue = _larger_than(stained & ~pen if remove_pen else stained, SMALLEST_TISSUE)
    intensity = np.asarray(overview.convert("L", (1 / 3, 1 / 3, 1 / 3, 0)))
    return Masks(tissue, pen, _folds(saturation.astype(np.int16) - intensity, tissue & ~pen, each))


def is_fluorescence(overview: Image.Image) -> bool:
    """Whether the overview is mostly black, and almost nowhere as bright as glass."""
    red, green, blue = (np.asarray(band)[::2, ::2] for band in overview.split())
    darkest = np.minimum(np.minimum(red, green), blue)
    return bool((darkest < 20).mean() > 0.6 and (darkest > 160).mean() < 0.005)


def _lacks_eosin(hue: np.ndarray, saturation: np.ndarray) -> bool:
    """Whether little of what is moderately coloured, and not green like ink, is pink or purple."""
    degrees, saturation = hue[::3, ::3] * (360 / 255), saturation[::3, ::3]
    degrees = degrees[(saturation > 0.05 * 255) & (saturation < 0.55 * 255) & ((degrees < 70) | (degrees > 200))]
    return bool((degrees > 265).sum() < 0.25 * len(degrees))


def _pen(hue: np.ndarray, saturation: np.ndarray, value: np.ndarray, ink: _Ink) -> np.ndarray:
    """Strokes in colours that stains do not take, and the half-inked margin around them."""

    def tinted(first: float, last: float, least_saturation: float) -> np.ndarray:
        # Bytes wrap around, as hues do.
        turned = hue - np.uint8(round(first / 360 * 255))
        return (turned <= round((last - first) % 360 / 360 * 255)) & (saturation >= round(least_saturation * 255))

    grey = saturation < 0.3 * 255
    sure = tinted(70, 200, 0.15) | tinted(200, 228, ink.sure_blue)
    sure |= (value < 0.12 * 255) | (grey & (value < 0.35 * 255))
    # Red ink differs from strong eosin and from blood only by its purity, so it must hold over a wider patch.
    red = _opened(tinted(346, ink.last_red, 0.68), 2)
    strokes = _opened(sure, 1) | red
    if not strokes.any():
        return strokes
    likely = tinted(60, 200, 0.1) | tinted(60, 240, ink.likely_blue)
    likely |= (value < 0.3 * 255) | ((saturation < 0.4 * 255) & (value < 0.55 * 255))
    likely |= tinted(338, 25, 0.5) & _grown(red, 12)
    return _grown(_closed(scipy.ndimage.binary_propagation(strokes, mask=_opened(likely, 1) | strokes), 2), 1)


def _folds(excess: np.ndarray, tissue: np.ndarray, each: Callable[..., Iterable]) -> np.ndarray:
    """The mask of folded tissue, which is more saturated and darker. `excess` is saturation minus intensity."""
    excess[~tissue] = -256
    thresholds = np.arange(-255, 256, 12.75)
    present = excess[tissue]
    if not present.size:
        return tissue
    thresholds = thresholds[(thresholds >= present.min() - 12.75) & (thresholds <= present.max() + 12.75)]

    def count_objects(group: np.ndarray) -> list[int]:
        return [scipy.ndimage.label(excess > int(threshold), _DIAGONALS_TOO)[1] for threshold in group]

    counts = np.concatenate(list(each(count_objects, np.array_split(thresholds, COUNTS_AT_ONCE))))

    def beyond(share: float) -> np.ndarray:
        last = np.flatnonzero(counts >= share * counts.max())[-1]
        return excess > int(max(thresholds[min(last + 1, len(thresholds) - 1)], PALEST_FOLD * 255))

    return _larger_than(beyond(SOFT_SHARE) & _grown(beyond(HARD_SHARE), 2), SMALLEST_FOLD)


def _grown(mask: np.ndarray, radius: int) -> np.ndarray:
    """Dilation by a square. Shifted ORs are many times quicker than a general filter."""
    grown = mask.copy()
    for lines in (grown, grown.T) * radius:
        lines[1:] |= lines[:-1]
        lines[:-1] |= lines[1:]
    return grown


def _opened(mask: np.ndarray, radius: int) -> np.ndarray:
    return _grown(~_grown(~mask, radius), radius)


def _closed(mask: np.ndarray, radius: int) -> np.ndarray:
    return ~_opened(~mask, radius)


def _larger_than(mask: np.ndarray, pixels: int) -> np.ndarray:
    labels = scipy.ndimage.label(mask, _DIAGONALS_TOO)[0][mask]
    kept = mask.copy()
    kept[mask] = np.bincount(labels)[labels] >= pixels
    return kept
