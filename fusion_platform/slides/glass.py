"""Tells tissue from the slide's own glass, which may be grey or tinted, on an overview at about 8 um/px."""

import numpy as np
from PIL import Image

CLEAR = 243
"""Clear glass, as most scanners show it."""
BLOCK = 4
"""Glass is looked for in squares of this many pixels."""
EVEN = 5
"""Within a few pixels, glass varies by no more than this many of 255 shades, and tissue by more."""
DARKEST_GLASS, MOST_TINT = 110, 0.25
FAINT, STRONG = 0.03, 0.25
"""The shares of the glass's light that tissue takes away: where it is uneven, and anywhere in some channel."""


def glass_colour(overview: Image.Image) -> np.ndarray:
    """The red, green and blue of the commonest light and even areas; clear glass if the slide shows none."""
    rows, columns = overview.height // BLOCK, overview.width // BLOCK
    step = max(int((rows * columns / 20_000) ** 0.5), 1)
    pixels = np.asarray(overview)[: rows * BLOCK, : columns * BLOCK].reshape(rows, BLOCK, columns, BLOCK, 3)
    blocks = pixels[::step, :, ::step].transpose(1, 3, 0, 2, 4).reshape(BLOCK**2, -1, 3)
    colours, greys = blocks.mean(axis=0), blocks.mean(axis=2)
    shades, is_even = greys.mean(axis=0), np.ptp(greys, axis=0) <= EVEN
    is_glass = is_even & (shades >= DARKEST_GLASS) & (np.ptp(colours, axis=1) <= MOST_TINT * colours.max(axis=1))
    if not is_even.all():  # an even area that is darker than much of the tissue is colloid or ink
        is_glass &= shades >= np.percentile(greys.min(axis=0)[~is_even], 90) - EVEN
    # Pure white fills what was not scanned, unless the glass itself is that bright.
    is_white = shades >= 254
    if (is_glass & ~is_white).sum() > 0.01 * (~is_white).sum():
        is_glass &= ~is_white
    if not is_glass.any():
        return np.full(3, float(CLEAR))
    commonest = np.convolve(np.bincount(shades[is_glass].astype(int), minlength=256), [1, 2, 3, 2, 1], "same").argmax()
    return np.median(colours[is_glass & (abs(shades - commonest) <= 3)], axis=0)


def on_clear_glass(overview: Image.Image) -> Image.Image:
    """The overview as it would be if its glass were clear. What is lighter than the glass becomes glass."""
    table = np.minimum(np.outer(CLEAR / glass_colour(overview), np.arange(256)), CLEAR)
    return overview.point(table.round().astype(int).ravel().tolist())


def is_stained(cleared: Image.Image) -> np.ndarray:
    """The mask of what is darker than the glass. Shading is smooth, so a faint area counts only where it is uneven."""
    red, green, blue = (np.asarray(band) for band in cleared.split())
    grey = np.asarray(cleared.convert("L"))  # most of the noise on glass is in its colour
    low, high = grey.copy(), grey.copy()
    for extreme, combine in ((low, np.minimum), (high, np.maximum)):
        for lines in (extreme, extreme.T):
            combine(lines[1:], lines[:-1], out=lines[1:])
            combine(lines[:-1], lines[1:], out=lines[:-1])
    is_strong = np.minimum(np.minimum(red, green), blue) < round(CLEAR * (1 - STRONG))
    return is_strong | ((grey < round(CLEAR * (1 - FAINT))) & (high - low > EVEN))
