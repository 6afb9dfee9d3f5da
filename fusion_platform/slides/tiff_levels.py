"""The fast reader: decodes a TIFF's own JPEG or JPEG 2000 tiles, each once, with no compositing."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import product
from pathlib import Path

import imagecodecs
import numpy as np
import simplejpeg
import tifffile
from PIL import Image

from fusion_platform.slides.errors import UnusableSlide, damaged_tile
from fusion_platform.slides.pyramid import CACHE_BYTES, Level, as_image

JPEG, APERIO_J2K_YCBCR, APERIO_J2K_RGB = 7, 33003, 33005
_RGB, _YCBCR = 2, 6
_START, _END = b"\xff\xd8", b"\xff\xd9"


@dataclass(frozen=True)
class TiledPage:
    """Where a page's compressed tiles are in the file."""

    width: int
    height: int
    tile_width: int
    tile_height: int
    offsets: np.ndarray
    lengths: np.ndarray
    """Rows x columns, like `offsets`. Zero for a tile that was not scanned."""
    compression: int
    header: bytes
    """What a JPEG tile lacks to be a whole JPEG file."""
    in_runs: bool
    """Whether the page is one JPEG whose tiles are the runs between restart markers, as in NDPI."""


class TiffTiles:
    """An open TIFF file, which many threads may read at once."""

    def __init__(self, path: Path, pages: Iterable[tifffile.TiffPage | tifffile.TiffFrame]) -> None:
        self.pages = [tiled for page in pages if (tiled := _tiled(page))]
        self._file = path.open("rb", buffering=0)
        largest = max((3 * page.tile_width * page.tile_height for page in self.pages), default=1)
        self._decoded = lru_cache(max(CACHE_BYTES // largest, 4))(self._decode)

    def close(self) -> None:
        self._decoded.cache_clear()
        self._file.close()

    def read(self, number: int, shrink: int, left: int, top: int, width: int, height: int) -> np.ndarray | None:
        """Height x width x 3 bytes of page `number` at 1/`shrink` of its size; None if a tile was not scanned."""
        page = self.pages[number]
        across, down = page.tile_width // shrink, page.tile_height // shrink
        rows = range(top // down, (top + height - 1) // down + 1)
        columns = range(left // across, (left + width - 1) // across + 1)
        if not page.lengths[rows.start : rows.stop, columns.start : columns.stop].all():
            return None
        region = np.empty((height, width, 3), np.uint8)
        for row, column in product(rows, columns):
            y, x = row * down - top, column * across - left
            part = self._decoded(number, shrink, row, column)[max(-y, 0) : height - y, max(-x, 0) : width - x]
            region[max(y, 0) : y + down, max(x, 0) : x + across] = part
        return region

    def stream(self, page: TiledPage, row: int, column: int) -> bytes:
        """A tile as a whole JPEG file or JPEG 2000 code stream."""
        data = os.pread(self._file.fileno(), page.lengths[row, column], page.offsets[row, column])
        if page.compression != JPEG:
            return data
        return page.header + (data[:-2] + _END if page.in_runs else data[2:])

    def is_subsampled(self, page: TiledPage, row: int, column: int) -> bool:
        return simplejpeg.decode_jpeg_header(self.stream(page, row, column))[3] != "444"

    def _decode(self, number: int, shrink: int, row: int, column: int) -> np.ndarray:
        page = self.pages[number]
        data, shape = self.stream(page, row, column), (page.tile_height // shrink, page.tile_width // shrink, 3)
        try:
            if page.compression == JPEG:
                # Strict, or libjpeg would make up grey for damaged data.
                pixels = simplejpeg.decode_jpeg(data, min_height=shape[0], min_width=shape[1], strict=True)
            else:
                pixels = _decode_jpeg2000(data, page.compression)
            if pixels.shape != shape or pixels.dtype != np.uint8:
                raise ValueError(f"its shape is {pixels.shape}")
        except (ValueError, RuntimeError) as error:
            raise damaged_tile(column * page.tile_width, row * page.tile_height, page.width, error) from None
        return pixels


def faster_levels(tiles: TiffTiles, reference: Level) -> list[Level]:
    """The level through our own decoder, for JPEG also at 1/2, 1/4 and 1/8. Empty if it differs from `reference`."""
    sizes = [(page.width, page.height) for page in tiles.pages]
    if sizes.count((reference.width, reference.height)) != 1:
        return []
    number = sizes.index((reference.width, reference.height))
    page = tiles.pages[number]

    def read(shrink: int, *region: int) -> np.ndarray | Image.Image:
        pixels = tiles.read(number, shrink, *region)
        if pixels is None:
            return as_image(reference.read(*(shrink * value for value in region))).reduce(shrink)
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


def _decode_jpeg2000(data: bytes, compression: int) -> np.ndarray:
    pixels = imagecodecs.jpeg2k_decode(data, numthreads=1)
    # The decoder converts to RGB by itself only where the second component is subsampled, as the SIZ marker tells.
    if compression == APERIO_J2K_YCBCR and data[46] == 1:
        return np.asarray(Image.frombytes("YCbCr", pixels.shape[1::-1], pixels.tobytes()).convert("RGB"))
    return pixels


def _tiled(frame: tifffile.TiffPage | tifffile.TiffFrame) -> TiledPage | None:
    """The page's layout, if we can decode it."""
    page = frame.aspage()
    if not (
        page.is_tiled
        and page.shape[2:] == (3,)
        and page.compression in (JPEG, APERIO_J2K_YCBCR, APERIO_J2K_RGB)
        and page.photometric in (_RGB, _YCBCR)
        and len(page.dataoffsets) == np.prod(grid := page.chunked[:2])
    ):
        return None
    layout = (page.imagewidth, page.imagelength, page.tilewidth, page.tilelength)
    places = np.array(page.dataoffsets, np.int64).reshape(grid), np.array(page.databytecounts, np.int64).reshape(grid)
    header = page.jpegheader or _jpeg_header(page.jpegtables, page.photometric)
    return TiledPage(*layout, *places, page.compression, header, bool(page.jpegheader))


def _jpeg_header(tables: bytes | None, photometric: int) -> bytes:
    """The shared tables, and an Adobe marker that gives the colour space, which only the TIFF knows."""
    adobe = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00" + bytes([photometric == _YCBCR])
    return _START + (tables[2:-2] if tables else b"") + adobe
