"""Any TIFF through tifffile: OME-TIFF and QPTIFF, focal planes, a page for each colour, 16 bits, any compression."""

import logging
import os
import struct
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from fusion_platform.slides.colours import in_true_colours
from fusion_platform.slides.errors import NOT_IN_COLOUR, TOO_LARGE_UNTILED, UnusableSlide
from fusion_platform.slides.mosaic import Mosaics
from fusion_platform.slides.probes import changed, in_bytes, sample_of, sharpest
from fusion_platform.slides.pyramid import Level, Slide, downsample_between, on_white
from fusion_platform.slides.tiff_levels import APERIO_J2K_RGB, APERIO_J2K_YCBCR, JPEG, TiffTiles, faster_levels
from fusion_platform.slides.tiff_metadata import channel_order, scale_of

UNPARSABLE = (tifffile.TiffFileError, struct.error, ValueError, LookupError, TypeError, RuntimeError)
MOST_UNTILED_PIXELS = 178_956_970
"""As in Pillow."""
_COMMON_COMPRESSIONS = (1, 5, 6, JPEG, 8, 32773, 32946)  # none, LZW, old JPEG, JPEG, deflate, PackBits, deflate
_IN_PARTS = "it is truncated, or its OME-XML puts some planes in other files; save the image as one file"
_GREY, _RGB, _YCBCR = (0, 1), 2, 6


def open_whole(path: Path, stack: ExitStack) -> tifffile.TiffFile:
    """The file, open until `stack` closes. Refuses one that ends before its pixels do."""
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    # Other files that the OME-XML names are not opened, since the features' key covers this one only.
    file = stack.enter_context(tifffile.TiffFile(path, _multifile=False))
    file.pages.cache = True
    if not file.pages:
        raise UnusableSlide("the file is truncated: it ends before its first image")
    for page in file.pages:
        _check_whole(page)
    # The last page links to no other. tifffile stops without a word at a link that leads out of the file.
    link = os.pread(file.filehandle.fileno(), file.tiff.offsetsize, file.pages.next_page_offset or 0)
    if int.from_bytes(link, "little" if file.byteorder == "<" else "big") >= file.filehandle.size:
        raise UnusableSlide("the file is truncated: it ends before its last image")
    return file


class TiffImage:
    """The largest image in a TIFF, which may also hold a label and a photograph of the glass."""

    def __init__(self, path: Path, file: tifffile.TiffFile, vendor: str) -> None:
        self.path, self.file, self.vendor = path, file, vendor
        self.series = file.series[0] if vendor == "aperio" else max(file.series, key=_area)
        self.page = self.series.keyframe
        self.mpp = scale_of(file, self.series)
        if any(map(self._is_another_scan, file.series)):
            raise UnusableSlide("it holds several scans, which may be of different samples; save each as its own file")

    def is_ordinary(self) -> bool:
        """Whether the first page is the whole image, in a form that OpenSlide and Pillow read rightly."""
        page, aperios = self.page, (APERIO_J2K_YCBCR, APERIO_J2K_RGB) if self.vendor == "aperio" else ()
        return (
            self.series is self.file.series[0]
            and self.series.size == page.size
            and page.dtype == np.uint8
            and page.photometric not in _GREY
            and page.axes in ("YXS", "YX")
            and page.compression in (*_COMMON_COMPRESSIONS, *aperios)
        )

    def slide(self, fast: bool, stack: ExitStack) -> Slide:
        pages = [self._pages(level) for level in self.series.levels]
        self._check_readable(pages[0])
        pages = [level for level in pages if level.shape == pages[0].shape]
        tile_pixels = self.page.tilewidth * self.page.tilelength or _area(self.series)
        mosaics = Mosaics(self._decode, self.page.dtype, tile_pixels, stack)
        planes = [[self._level(mosaics, level[plane]) for level in pages] for plane in range(len(pages[0]))]
        number, plane = sharpest(planes)
        levels = in_bytes(planes[number]) if self.page.dtype == np.uint16 else planes[number]
        if self.page.photometric in _GREY:
            # Three fluorescent dyes are stored in the same way, but are nowhere all bright at once.
            if np.percentile(sample_of(levels[-1]).min(axis=1), 90) < 100:
                raise UnusableSlide(NOT_IN_COLOUR)
            return Slide(levels, self.vendor, "tifffile", self.mpp, plane=plane)
        chosen = [level[number, 0] for level in pages if fast and self.page.compression == JPEG]
        tiles = stack.enter_context(closing(TiffTiles(self.path, chosen)))
        faster = [faster_levels(tiles, level) or [level] for level in map(in_true_colours, levels)]
        reader = "tiff" if len(faster[0]) > 1 else "tifffile"
        previews = bool(self.page.subifds) and self.is_ordinary()
        reduced = [replace(level, is_preview=previews) for group in faster[1:] for level in group]
        return Slide([*faster[0], *reduced], self.vendor, reader, self.mpp, plane=plane)

    def _is_another_scan(self, other: tifffile.TiffPageSeries) -> bool:
        """Whether it is large and at the same scale, and no reduced copy."""
        if other is self.series or not self.file.is_ome or _area(other) < 0.1 * _area(self.series):
            return False
        shapes = [image.keyframe.imagewidth / image.keyframe.imagelength for image in (self.series, other)]
        is_copy = _area(other) < 0.3 * _area(self.series) and abs(shapes[0] / shapes[1] - 1) < 0.01
        return not is_copy and scale_of(self.file, other) == self.mpp

    def _pages(self, level: tifffile.TiffPageSeries) -> np.ndarray:
        """The level's pages, as focal planes x channels. There is one channel if a page has all the colours."""
        try:
            pages = np.fromiter(level, object, len(level))
        except UNPARSABLE as error:
            raise UnusableSlide(f"the file is truncated or damaged ({error})") from None
        if any(page is None for page in pages) or len(pages) * level.keyframe.size != level.size:
            raise UnusableSlide(_IN_PARTS)
        for page in pages:
            _check_whole(page)
        if level.keyframe.samplesperpixel == 1 and level.sizes.get("channel") == 3 and len(pages) > 1:
            stacked = pages.reshape(level.shape[: level.axes.index("Y")])
            return np.moveaxis(stacked, level.axes.index("C"), -1).reshape(-1, 3)
        return pages.reshape(-1, 1)

    def _check_readable(self, pages: np.ndarray) -> None:
        page = self.page
        colours = pages.shape[1] * page.samplesperpixel
        if colours != 3 and not (colours == 4 and page.photometric == _RGB):
            is_part = self.file.is_ome and self.series.kind != "ome"
            raise UnusableSlide(_IN_PARTS if is_part else NOT_IN_COLOUR)
        if page.dtype not in (np.uint8, np.uint16) or page.photometric not in (*_GREY, _RGB, _YCBCR):
            form = f"{getattr(page.photometric, 'name', page.photometric)} in {page.dtype}"
            raise UnusableSlide(f"its pixels are {form}, which is not supported; save it as RGB in 8 or 16 bits")
        if page.compression not in tifffile.TIFF.DECOMPRESSORS or page.imagedepth > 1:
            form = "ImageDepth" if page.imagedepth > 1 else getattr(page.compression, "name", str(page.compression))
            raise UnusableSlide(
                f"it is stored with TIFF's {form} scheme, which is not supported; convert it to OME-TIFF"
            )
        if not page.is_tiled and len(pages) * _area(self.series) > MOST_UNTILED_PIXELS:
            raise UnusableSlide(TOO_LARGE_UNTILED)

    def _level(self, mosaics: Mosaics, pages: np.ndarray) -> Level:
        """One plane of one level, from its one page or its page for each colour."""
        layout = pages[0].keyframe
        size = layout.imagewidth, layout.imagelength
        downsample = downsample_between((self.page.imagewidth, self.page.imagelength), size)
        width, height = (layout.tilewidth, layout.tilelength) if layout.is_tiled else size
        boxes = np.array([(x, y, width, height) for y in range(0, size[1], height) for x in range(0, size[0], width)])
        layers, samples = (layout.shaped[0], layout.shaped[4]) if layout.is_tiled else (1, layout.samplesperpixel)

        def part(page: Any, layer: int) -> Level:
            if not layout.is_tiled:
                return mosaics.level(downsample, size, boxes, [(page, None)], samples)
            first = layer * len(boxes)
            scanned = np.flatnonzero(page.databytecounts[first : first + len(boxes)])
            keys = [(page, first + tile) for tile in scanned.tolist()]
            return mosaics.level(downsample, size, boxes[scanned], keys, samples)

        parts = [part(page, layer) for page in pages for layer in range(layers)]
        level = parts[0]
        if len(parts) > 1:
            level = replace(level, read=lambda *box: np.dstack([np.asarray(one.read(*box)) for one in parts]))
        if layout.samplesperpixel == 4:
            return changed(level, _without_opacity if layout.extrasamples[0] else lambda pixels: pixels[..., :3])
        order = channel_order(self.file, self.series) if layout.photometric in _GREY else [0, 1, 2]
        return level if order == [0, 1, 2] else changed(level, lambda pixels: pixels[..., order])

    def _decode(self, key: tuple[Any, int | None]) -> np.ndarray:
        """A tile by its number, or the whole of an untiled page."""
        page, number = key
        if number is None:
            self.file.filehandle.set_lock(True)
            whole = page.asarray(squeeze=False, maxworkers=1)[:, 0]
            return np.dstack(list(whole))
        data = os.pread(self.file.filehandle.fileno(), page.databytecounts[number], page.dataoffsets[number])
        if page.keyframe.compression == JPEG and not data.rstrip(b"\0").endswith(b"\xff\xd9"):
            raise ValueError("it ends early")  # libjpeg would make up grey for the rest
        return page.keyframe.decode(data, number, jpegtables=page.jpegtables)[0][0]


def _without_opacity(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return np.asarray(on_white(Image.fromarray(pixels)))
    return np.where(pixels[..., 3:] > 0, pixels[..., :3], np.uint16(65535))


def _area(series: tifffile.TiffPageSeries) -> int:
    return series.keyframe.imagewidth * series.keyframe.imagelength


def _check_whole(page: tifffile.TiffPage | tifffile.TiffFrame) -> None:
    size = page.parent.filehandle.size
    needed = int((np.array(page.dataoffsets, np.int64) + np.array(page.databytecounts, np.int64)).max(initial=0))
    if needed > size:
        raise UnusableSlide(f"the file is truncated: it has {size:,} bytes, and its pixels run to {needed:,}")
