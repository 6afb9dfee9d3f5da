"""The fast reader: decodes a TIFF's own JPEG or JPEG 2000 tiles, each once, with no compositing."""

import logging
import os
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from pathlib import Path

import imagecodecs
import numpy as np
import simplejpeg
import tifffile
from PIL import Image

from fusion_platform.slides.errors import UnusableSlide

JPEG, APERIO_J2K_YCBCR, APERIO_J2K_RGB = 7, 33003, 33005
_RGB, _YCBCR = 2, 6
_START, _END = b"\xff\xd8", b"\xff\xd9"
CACHE_BYTES = 96 * 2**20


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

    def __init__(self, path: Path) -> None:
        self.pages = _tiled_pages(path)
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
            place = f"x={column * page.tile_width}, y={row * page.tile_height}"
            raise UnusableSlide(
                f"the file is damaged: the tile at {place} of its {page.width} px wide level is unreadable ({error})"
            ) from None
        return pixels


def _decode_jpeg2000(data: bytes, compression: int) -> np.ndarray:
    pixels = imagecodecs.jpeg2k_decode(data, numthreads=1)
    # The decoder converts to RGB by itself only where the second component is subsampled, as the SIZ marker tells.
    if compression == APERIO_J2K_YCBCR and data[46] == 1:
        return np.asarray(Image.frombytes("YCbCr", pixels.shape[1::-1], pixels.tobytes()).convert("RGB"))
    return pixels


def _tiled_pages(path: Path) -> list[TiledPage]:
    """The pages that we can decode. Refuses a file that ends before its pixels do."""
    size, pages = path.stat().st_size, []
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    with tifffile.TiffFile(path) as file:
        if not file.pages:
            raise UnusableSlide("the file is truncated: it ends before its first image")
        for page in file.pages:
            page = page.aspage()
            offsets, lengths = np.array(page.dataoffsets, np.int64), np.array(page.databytecounts, np.int64)
            if (needed := int((offsets + lengths).max(initial=0))) > size:
                raise UnusableSlide(f"the file is truncated: it has {size:,} bytes, and its pixels run to {needed:,}")
            if (
                page.is_tiled
                and page.shape[2:] == (3,)
                and page.compression in (JPEG, APERIO_J2K_YCBCR, APERIO_J2K_RGB)
                and page.photometric in (_RGB, _YCBCR)
                and len(offsets) == np.prod(grid := page.chunked[:2])
            ):
                layout = (page.imagewidth, page.imagelength, page.tilewidth, page.tilelength)
                places = offsets.reshape(grid), lengths.reshape(grid)
                header = page.jpegheader or _jpeg_header(page.jpegtables, page.photometric)
                pages.append(TiledPage(*layout, *places, page.compression, header, bool(page.jpegheader)))
    return pages


def _jpeg_header(tables: bytes | None, photometric: int) -> bytes:
    """The shared tables, and an Adobe marker that gives the colour space, which only the TIFF knows."""
    adobe = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00" + bytes([photometric == _YCBCR])
    return _START + (tables[2:-2] if tables else b"") + adobe
