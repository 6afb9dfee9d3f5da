"""Opens a slide or a plain image as a pyramid of RGB levels."""

import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from math import ceil, floor
from pathlib import Path

import numpy as np
import openslide
import tifffile
from PIL import Image

from fusion_platform.slides.errors import RefusedByOpenSlide, UnusableSlide
from fusion_platform.slides.tiff_levels import CACHE_BYTES, JPEG, TiffTiles

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_FAST_VENDORS = ("aperio", "generic-tiff", "hamamatsu")


@dataclass(frozen=True)
class Level:
    downsample: float
    width: int
    height: int
    read: Callable[[int, int, int, int], np.ndarray | Image.Image]
    """From left, top, width and height, in this level's pixels, to an RGB array or image, as its decoder gives."""
    is_average: bool = False
    """Whether its pixels are plain means of level 0's. Never true of a stored level, which was compressed again."""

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
        image, whole = _as_image(pixels), width // size[0]
        if (width, height) == (whole * size[0], whole * size[1]):
            return np.asarray(image.reduce(whole))
        within = min(left - x, width), min(top - y, height), right - x, bottom - y
        return np.asarray(image.resize(size, resample, within))


@dataclass(frozen=True)
class Slide:
    levels: list[Level]
    vendor: str
    """OpenSlide's name for the format, or `image`."""
    reader: str
    """What decodes level 0: tiff, openslide or image."""
    mpp: tuple[float, float] | None = None
    """Microns per level-0 pixel across and down, as the file claims."""

    @property
    def width(self) -> int:
        return self.levels[0].width

    @property
    def height(self) -> int:
        return self.levels[0].height

    def level_for_overview(self, factor: float) -> Level:
        """The coarsest level, and so the fastest to read, that is fine enough for a reduction by `factor`."""
        return self._coarsest(lambda level: level.downsample <= factor * 1.001)

    def level_for_tiles(self, factor: float) -> Level:
        """The coarsest level that is a plain average of level 0, or at least twice as fine as the tiles.

        A stored level at the tiles' own scale has been filtered and compressed again, differently by each scanner,
        which changes a tile's features more than int8 does.
        """
        return self._coarsest(
            lambda level: level.downsample <= factor / 2 or (level.is_average and factor % level.downsample == 0)
        )

    def _coarsest(self, suits: Callable[[Level], bool]) -> Level:
        # Among equally coarse levels, prefer the last: it is stored at that size, not reduced from a finer one.
        return max(filter(suits, reversed(self.levels)), key=lambda level: level.downsample, default=self.levels[0])


@contextmanager
def open_slide(path: Path, fast: bool = True) -> Iterator[Slide]:
    """Yield the open slide, or raise `UnusableSlide`. With `fast` off, OpenSlide decodes all that it can open."""
    with path.open("rb") as file:
        is_tiff = file.read(4) in _TIFF_SIGNATURES
    with ExitStack() as stack:
        vendor = openslide.OpenSlide.detect_format(path)
        tiles = None
        if is_tiff and vendor in (*_FAST_VENDORS, None):
            # What tifffile cannot parse is left to OpenSlide.
            with suppress(tifffile.TiffFileError, struct.error, ValueError, LookupError, TypeError):
                tiles = stack.enter_context(closing(TiffTiles(path)))
        if vendor is None:
            if is_tiff and (tiles is None or tiles.pages):
                raise RefusedByOpenSlide("the file is truncated or damaged: it is a TIFF that OpenSlide cannot open")
            yield _plain_image(path)
            return
        try:
            handle = stack.enter_context(openslide.OpenSlide(path))
        except openslide.OpenSlideError as error:
            raise RefusedByOpenSlide(f"the file is truncated, damaged or lacks a part (OpenSlide: {error})") from None
        handle.set_cache(openslide.OpenSlideCache(CACHE_BYTES))
        yield _pyramid(handle, vendor, tiles if fast else None)


def _pyramid(handle: openslide.OpenSlide, vendor: str, tiles: TiffTiles | None) -> Slide:
    levels, reader = [], "openslide"
    for number, (width, height) in enumerate(handle.level_dimensions):
        downsample = handle.level_downsamples[number]
        # OpenSlide divides the rounded sizes, and so reports 4.0003 for a level that was reduced by 4.
        whole = round(downsample)
        if abs(handle.dimensions[0] / whole - width) < 2 and abs(handle.dimensions[1] / whole - height) < 2:
            downsample = whole
        reference = Level(downsample, width, height, partial(_through_openslide, handle, number))
        faster = _faster_levels(tiles, reference) if tiles else []
        levels += faster or [reference]
        if faster and number == 0:
            reader = "tiff"
    mpp = None
    with suppress(KeyError, ValueError):
        mpp = float(handle.properties["openslide.mpp-x"]), float(handle.properties["openslide.mpp-y"])
    return Slide(levels, vendor, reader, mpp)


def _faster_levels(tiles: TiffTiles, reference: Level) -> list[Level]:
    """The level through our own decoder, for JPEG also at 1/2, 1/4 and 1/8. Empty if that differs from OpenSlide."""
    sizes = [(page.width, page.height) for page in tiles.pages]
    if sizes.count((reference.width, reference.height)) != 1:
        return []
    number = sizes.index((reference.width, reference.height))
    page = tiles.pages[number]

    def read(shrink: int, *region: int) -> np.ndarray | Image.Image:
        pixels = tiles.read(number, shrink, *region)
        if pixels is None:
            return _as_image(reference.read(*(shrink * value for value in region))).reduce(shrink)
        return pixels

    def agrees(row: int, column: int) -> bool:
        left, top = column * page.tile_width, row * page.tile_height
        probe = left, top, min(page.tile_width, page.width - left), min(page.tile_height, page.height - top)
        colours = [np.asarray(image).mean(axis=(0, 1)) for image in (read(1, *probe), reference.read(*probe))]
        return np.ptp(colours, axis=0).max() <= 2

    scanned = np.argwhere(page.lengths)[:1].tolist()
    try:
        if not scanned or not agrees(*scanned[0]):
            return []
    except UnusableSlide:
        return []
    if page.compression != JPEG:
        return [replace(reference, read=partial(read, 1))]
    # Decoding at half size averages the pixels, unless the colours are stored at half size already.
    is_average = reference.downsample == 1 and not tiles.is_subsampled(page, *scanned[0])
    return [
        Level(reference.downsample * k, page.width // k, page.height // k, partial(read, k), is_average)
        for k in (1, 2, 4, 8)
        if k <= min(page.width, page.height) and page.tile_width % k == page.tile_height % k == 0
    ]


def _through_openslide(
    handle: openslide.OpenSlide, level: int, left: int, top: int, width: int, height: int
) -> Image.Image:
    corner = round(left * handle.level_downsamples[level]), round(top * handle.level_downsamples[level])
    try:
        return _on_white(handle.read_region(corner, level, (width, height)))
    except openslide.OpenSlideError as error:
        raise RefusedByOpenSlide(f"the file is damaged: part of it is unreadable (OpenSlide: {error})") from None


def _plain_image(path: Path) -> Slide:
    try:
        with Image.open(path, formats=("PNG", "JPEG", "TIFF")) as file:
            if file.mode not in ("RGB", "RGBA", "P", "CMYK", "YCbCr"):
                raise UnusableSlide("it is a greyscale or fluorescence image, not a colour brightfield one")
            image = _on_white(file.convert("RGBA")) if file.has_transparency_data else file.convert("RGB")
    except Image.DecompressionBombError:
        raise UnusableSlide("it is too large for a plain image; convert it to a tiled, pyramidal TIFF") from None
    except Image.UnidentifiedImageError:
        raise RefusedByOpenSlide(
            "it is no slide that OpenSlide opens, nor a PNG, JPEG or TIFF image; it may be truncated or lack a part"
        ) from None
    except (OSError, SyntaxError, ValueError) as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        raise UnusableSlide(f"the file is truncated or damaged ({error})") from None

    def read(left: int, top: int, width: int, height: int) -> Image.Image:
        return image.crop((left, top, left + width, top + height))

    return Slide([Level(1, *image.size, read)], "image", "image")


def _as_image(pixels: np.ndarray | Image.Image) -> Image.Image:
    return pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)


def _on_white(image: Image.Image) -> Image.Image:
    """The RGBA image on white, since areas that were not scanned are transparent and count as glass."""
    if image.getchannel("A").getextrema()[0] == 255:
        return image.convert("RGB")
    glass = Image.new("RGB", image.size, "white")
    glass.paste(image, mask=image)
    return glass
