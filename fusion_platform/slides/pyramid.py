"""What every reader gives: a slide as levels of RGB pixels."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, floor

import numpy as np
from PIL import Image

CACHE_BYTES = 96 * 2**20
"""For a slide's decoded tiles."""


@dataclass(frozen=True)
class Level:
    downsample: float
    width: int
    height: int
    read: Callable[[int, int, int, int], np.ndarray | Image.Image]
    """From left, top, width and height, in this level's pixels, to an RGB array or image, as its decoder gives."""
    is_average: bool = False
    """Whether its pixels are plain means of level 0's. Never true of a stored level, which was compressed again."""
    is_preview: bool = False
    """Whether it is a reduced copy that OpenSlide does not see in a file that it reads: an OME-TIFF's pyramid."""

    def region(
        self, box: tuple[float, float, float, float], size: tuple[int, int], resample: Image.Resampling
    ) -> np.ndarray:
        """A box in level-0 pixels as height x width x 3 bytes of `size`. Whole factors average, others `resample`."""
        left, top, right, bottom = (edge / self.downsample for edge in box)
        right, bottom = min(right, self.width), min(bottom, self.height)
        x, y = min(floor(left), self.width - 1), min(floor(top), self.height - 1)
        width, height = ceil(right) - x, ceil(bottom) - y
        pixels = self.read(x, y, width, height)
        if (width, height) == size:
            return np.asarray(pixels)  # Pillow would copy it twice, and hold up the other threads meanwhile
        image, whole = as_image(pixels), width // size[0]
        if (width, height) == (whole * size[0], whole * size[1]):
            return np.asarray(image.reduce(whole))
        within = min(left - x, width), min(top - y, height), right - x, bottom - y
        return np.asarray(image.resize(size, resample, within))


@dataclass(frozen=True)
class Slide:
    levels: list[Level]
    vendor: str
    """OpenSlide's name for the format, or `image`. Any TIFF that is no scanner's own is `generic-tiff`."""
    reader: str
    """What decodes level 0: tiff, tifffile, openslide, dicom, czi or image."""
    mpp: tuple[float, float] | None = None
    """Microns per level-0 pixel across and down, as the file claims."""
    origin: tuple[int, int] = (0, 0)
    """The level-0 x and y at which the scanned area starts. MIRAX and SCN files span the whole glass."""
    plane: str | None = None
    """Which focal plane is read, such as `2 of 3`, if there are several."""

    @property
    def width(self) -> int:
        return self.levels[0].width

    @property
    def height(self) -> int:
        return self.levels[0].height

    def level_for_overview(self, factor: float, previews: bool = True) -> Level:
        """The coarsest level, and so the fastest to read, that is fine enough for a reduction by `factor`."""
        return self._coarsest(lambda level: level.downsample <= factor * 1.001 and (previews or not level.is_preview))

    def level_for_tiles(self, factor: float) -> Level:
        """The coarsest level that is a plain average of level 0, or at least twice as fine as the tiles.

        A stored level at the tiles' own scale has been filtered and compressed again, differently by each scanner,
        which changes a tile's features more than int8 does.
        """
        return self._coarsest(
            lambda level: (
                not level.is_preview
                and (level.downsample <= factor / 2 or (level.is_average and factor % level.downsample == 0))
            )
        )

    def _coarsest(self, suits: Callable[[Level], bool]) -> Level:
        # Among equally coarse levels, prefer the last: it is stored at that size, not reduced from a finer one.
        return max(filter(suits, reversed(self.levels)), key=lambda level: level.downsample, default=self.levels[0])


def downsample_between(base: tuple[int, int], size: tuple[int, int]) -> float:
    """The factor between two levels' widths and heights. Sizes are rounded, so 4.0003 is taken for 4."""
    factor = (base[0] / size[0] + base[1] / size[1]) / 2
    whole = round(factor)
    return whole if abs(base[0] / whole - size[0]) < 2 and abs(base[1] / whole - size[1]) < 2 else factor


def as_image(pixels: np.ndarray | Image.Image) -> Image.Image:
    return pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)


def on_white(image: Image.Image) -> Image.Image:
    """The RGBA image on white, since areas that were not scanned are transparent and count as glass."""
    if image.getchannel("A").getextrema()[0] == 255:
        return image.convert("RGB")
    glass = Image.new("RGB", image.size, "white")
    glass.paste(image, mask=image)
    return glass
