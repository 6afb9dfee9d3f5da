"""A level that is put together from a file's own tiles, wherever they lie."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

import numpy as np

from fusion_platform.slides.errors import damaged_tile
from fusion_platform.slides.pyramid import CACHE_BYTES, Level

FEWEST_CACHED = 20
"""Two rows of a camera's large frames, across a band of the grid."""


class Mosaics:
    """Makes the levels of one file, which share a cache of decoded tiles until `stack` closes."""

    def __init__(self, decode: Callable[[Any], np.ndarray], dtype: Any, tile_pixels: int, stack: ExitStack) -> None:
        """`decode` takes a tile's key, and gives rows x columns x channels. Many threads may call it at once."""
        self._dtype = np.dtype(dtype)
        self._decoded = lru_cache(max(CACHE_BYTES // (3 * self._dtype.itemsize * tile_pixels), FEWEST_CACHED))(decode)
        stack.callback(self._decoded.cache_clear)

    def level(
        self, downsample: float, size: tuple[int, int], boxes: np.ndarray, keys: Sequence[Any], channels: int = 3
    ) -> Level:
        """`boxes` is tiles x 4: left, top, width and height. Later tiles cover earlier ones, and gaps are white."""
        lefts, tops, widths, heights = np.asarray(boxes, np.int64).reshape(-1, 4).T.copy()
        rights, bottoms = np.minimum(lefts + widths, size[0]), np.minimum(tops + heights, size[1])

        def read(left: int, top: int, width: int, height: int) -> np.ndarray:
            region = np.full((height, width, channels), np.iinfo(self._dtype).max, self._dtype)
            touched = (lefts < left + width) & (rights > left) & (tops < top + height) & (bottoms > top)
            for tile in np.flatnonzero(touched).tolist():
                x, y = lefts[tile], tops[tile]
                x0, y0, x1, y1 = (
                    max(x, left),
                    max(y, top),
                    min(rights[tile], left + width),
                    min(bottoms[tile], top + height),
                )
                try:
                    pixels = self._decoded(keys[tile])
                    if pixels.shape[0] < y1 - y or pixels.shape[1] < x1 - x or pixels.shape[2:] != (channels,):
                        raise ValueError(f"its shape is {pixels.shape}")
                except (ValueError, RuntimeError) as error:
                    raise damaged_tile(x, y, size[0], error) from None
                region[y0 - top : y1 - top, x0 - left : x1 - left] = pixels[y0 - y : y1 - y, x0 - x : x1 - x]
            return region

        return Level(downsample, *size, read)
