"""What a few patches of a slide tell that its header does not: the bits in use, and the sharpest focal plane."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from fusion_platform.slides.pyramid import Level

FOCUS_PATCHES, FOCUS_SIDE = 12, 128


def boxes_over(level: Level, across: int, side: int) -> list[tuple[int, int, int, int]]:
    """The left, top, width and height of up to `across` x `across` patches, spread over the level."""
    width, height = min(side, level.width), min(side, level.height)
    lefts = np.linspace(0, level.width - width, min(across, level.width // width), dtype=int).tolist()
    tops = np.linspace(0, level.height - height, min(across, level.height // height), dtype=int).tolist()
    return [(left, top, width, height) for top, left in product(tops, lefts)]


def sample_of(level: Level) -> np.ndarray:
    """Pixels x 3, from all over the level."""
    return np.concatenate([np.asarray(level.read(*box)).reshape(-1, 3) for box in boxes_over(level, 7, 64)])


def changed(level: Level, change: Callable[[np.ndarray], np.ndarray]) -> Level:
    """The level with `change` applied to all that is read from it."""
    return replace(level, read=lambda *box: change(np.asarray(level.read(*box))))


def bits_in(pixels: np.ndarray) -> int:
    """How many of 16 bits the camera fills.

    Headers often say 16 whatever the camera. In brightfield, the lightest pixels are near the top of its range.
    """
    scanned = pixels[(pixels > 0) & (pixels < 65535)]
    lightest = np.percentile(scanned, 99.9) if scanned.size else 65535
    return next(bits for bits in range(8, 17) if lightest < 1.05 * 2**bits)  # lossy compression overshoots


def to_bytes(pixels: np.ndarray, bits: int) -> np.ndarray:
    return np.minimum(pixels >> (bits - 8), 255).astype(np.uint8)


def in_bytes(levels: list[Level]) -> list[Level]:
    """Levels of 16-bit pixels as levels of bytes."""
    bits = bits_in(sample_of(levels[-1]))
    return [changed(level, lambda pixels: to_bytes(pixels, bits)) for level in levels]


def sharpest(planes: Sequence[list[Level]]) -> tuple[int, str | None]:
    """The number of the focal plane with most detail, and that in words. Each plane is its levels, finest first."""
    if len(planes) == 1:
        return 0, None
    finest, coarsest = planes[len(planes) // 2][0], planes[len(planes) // 2][-1]
    contrast = {box: _grey(coarsest, box).std() for box in boxes_over(coarsest, 16, 64)}
    width, height = min(FOCUS_SIDE, finest.width), min(FOCUS_SIDE, finest.height)

    def on_finest(left: int, top: int, across: int, down: int) -> tuple[int, int, int, int]:
        x = int((left + across / 2) * coarsest.downsample - width / 2)
        y = int((top + down / 2) * coarsest.downsample - height / 2)
        return min(max(x, 0), finest.width - width), min(max(y, 0), finest.height - height), width, height

    def detail(grey: np.ndarray) -> float:
        # Pixels two apart, since the camera's noise rules the difference between neighbours.
        return float(np.square(grey[2:] - grey[:-2]).sum() + np.square(grey[:, 2:] - grey[:, :-2]).sum())

    busiest = [on_finest(*box) for box in sorted(contrast, key=contrast.__getitem__)[-FOCUS_PATCHES:]]
    number = int(np.argmax([sum(detail(_grey(levels[0], box)) for box in busiest) for levels in planes]))
    return number, f"{number + 1} of {len(planes)}"


def _grey(level: Level, box: tuple[int, int, int, int]) -> np.ndarray:
    return np.asarray(level.read(*box)).mean(axis=2, dtype=np.float32)
