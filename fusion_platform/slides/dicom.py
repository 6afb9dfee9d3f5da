"""The DICOM slides that OpenSlide refuses or misreads: focal planes, rarer compressions, a wrong colour space."""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import simplejpeg
from pydicom import encaps, uid

from fusion_platform.core.grouping import lists_by_key
from fusion_platform.slides.colours import in_true_colours
from fusion_platform.slides.errors import NOT_IN_COLOUR, FalseColours, RefusedByOpenSlide, UnusableSlide
from fusion_platform.slides.formats import series_of
from fusion_platform.slides.mosaic import Mosaics
from fusion_platform.slides.probes import in_bytes, sharpest
from fusion_platform.slides.pyramid import Level, Slide, downsample_between

_CODECS: dict[str, Callable[[bytes], np.ndarray]] = {
    uid.JPEGBaseline8Bit: partial(simplejpeg.decode_jpeg, strict=True),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, imagecodecs.jpeg2k_decode),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **{f"1.2.840.10008.1.2.4.{number}": imagecodecs.jpegxl_decode for number in (110, 111, 112)},
}
_UNCOMPRESSED = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
_UNPARSABLE = (pydicom.errors.InvalidDicomError, struct.error, ValueError, AttributeError, EOFError, LookupError)


class _Instance:
    """One file of the series: a level, or part of one, as frames."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._file = stack.enter_context(path.open("rb"))
        self.tags = pydicom.dcmread(self._file, stop_before_pixels=True)
        self._syntax = self.tags.file_meta.TransferSyntaxUID
        self.size = int(self.tags.TotalPixelMatrixColumns), int(self.tags.TotalPixelMatrixRows)
        self.dtype = np.dtype(np.uint16 if self.tags.BitsAllocated > 8 else np.uint8)
        self._edges: list[int] = []

    def frames(self) -> Iterator["_Frame"]:
        tags, count = self.tags, int(self.tags.get("NumberOfFrames") or 1)
        if tags.SamplesPerPixel != 3:
            raise UnusableSlide(NOT_IN_COLOUR)
        self._edges = self._frame_edges(count)
        scan = int(tags.get("InstanceNumber") or 0) if "ConcatenationUID" not in tags else 0
        columns, rows = -(-self.size[0] // tags.Columns), -(-self.size[1] // tags.Rows)
        is_full = tags.get("DimensionOrganizationType") == "TILED_FULL" or count == 1
        first = int(tags.get("ConcatenationFrameOffsetNumber") or 0)
        for number in range(count):
            if is_full:
                depth, place = divmod(first + number, columns * rows)
                x, y = place % columns * tags.Columns, place // columns * tags.Rows
            else:
                stated = tags.PerFrameFunctionalGroupsSequence[number].PlanePositionSlideSequence[0]
                x, y = stated.ColumnPositionInTotalImagePixelMatrix - 1, stated.RowPositionInTotalImagePixelMatrix - 1
                is_stack = int(tags.get("TotalPixelMatrixFocalPlanes") or 1) > 1
                depth = stated.ZOffsetInSlideCoordinateSystem if is_stack else 0
            yield _Frame(self, number, (x, y, tags.Columns, tags.Rows), (scan, float(depth)))

    def _frame_edges(self, count: int) -> list[int]:
        """Where in the file each frame starts, and the last one ends."""
        if self._syntax not in (*_CODECS, *_UNCOMPRESSED):
            raise UnusableSlide(f"its compression, {self._syntax.name}, is not supported; convert it to OME-TIFF")
        start = self._file.seek(8 if self._syntax == uid.ImplicitVRLittleEndian else 12, os.SEEK_CUR)
        if self._syntax in _UNCOMPRESSED:
            length = self.tags.Rows * self.tags.Columns * 3 * self.dtype.itemsize
            edges = [start + number * length for number in range(count + 1)]
        else:
            encaps.parse_basic_offsets(self._file)
            edges = encaps.parse_fragments(self._file)[1]
            if len(edges) > count:
                raise UnusableSlide("its frames are split into fragments, which is not supported")
            edges.append(edges[-1] + 8 + int.from_bytes(os.pread(self._file.fileno(), 4, edges[-1] + 4), "little"))
        if len(edges) <= count or edges[-1] > os.fstat(self._file.fileno()).st_size:
            raise ValueError("it ends before its last frame")
        return edges

    def decode(self, number: int, as_stored: bool) -> np.ndarray:
        """A frame's pixels. With `as_stored`, JPEG is not converted from YCbCr, whatever its markers suggest."""
        start, end = self._edges[number : number + 2]
        data, shape = os.pread(self._file.fileno(), end - start, start), (self.tags.Rows, self.tags.Columns)
        if self._syntax in _UNCOMPRESSED:
            values = np.frombuffer(data, self.dtype)
            is_planar = self.tags.get("PlanarConfiguration")
            return np.moveaxis(values.reshape(3, *shape), 0, 2) if is_planar else values.reshape(*shape, 3)
        pixels = _CODECS[self._syntax](data[8:])  # which also notices a damaged JPEG
        if as_stored and self._syntax == uid.JPEGBaseline8Bit:
            return imagecodecs.jpeg8_decode(data[8:], colorspace="RGB", outcolorspace="RGB")
        return pixels


@dataclass(frozen=True)
class _Frame:
    instance: _Instance
    number: int
    box: tuple[int, int, int, int]
    plane: tuple[int, float]


def open_dicom(path: Path, stack: ExitStack) -> Slide:
    """The slide that the files of `path`'s series in its folder make up, open until `stack` closes."""
    series = series_of(path)
    try:
        files = [file for file in sorted(path.parent.iterdir()) if series_of(file) == series] if series else [path]
        instances = {one.tags.SOPInstanceUID: one for one in (_Instance(file, stack) for file in files)}
        volumes = [one for one in instances.values() if "VOLUME" in one.tags.ImageType]
        sizes = lists_by_key((one.size, frame) for one in volumes for frame in one.frames())
    except _UNPARSABLE as error:
        raise RefusedByOpenSlide(f"the file is truncated, damaged or lacks a part ({error})") from None
    if not sizes:
        raise UnusableSlide("it is a label or an overview, without the scan's own levels")
    base = sizes[max(sizes)][0].instance
    tile_pixels = base.tags.Rows * base.tags.Columns
    mosaics = Mosaics(lambda key: key[0].instance.decode(key[0].number, key[1]), base.dtype, tile_pixels, stack)

    def level(frames: list[_Frame], as_stored: bool = False) -> Level:
        size, boxes = frames[0].instance.size, np.array([frame.box for frame in frames])
        return mosaics.level(downsample_between(base.size, size), size, boxes, [(one, as_stored) for one in frames])

    def true_level(frames: list[_Frame]) -> Level:
        try:
            return in_true_colours(level(frames))
        except FalseColours:
            return in_true_colours(level(frames, as_stored=True))

    stacks = [_planes(sizes[size]) for size in sorted(sizes, reverse=True)]
    # Coarse levels often hold one plane only.
    planes = [[one[min(number, len(one) - 1)] for one in stacks] for number in range(len(stacks[0]))]
    number, plane = sharpest([list(map(level, levels)) for levels in planes])
    is_deep = base.dtype == np.uint16
    levels = in_bytes(list(map(level, planes[number]))) if is_deep else list(map(true_level, planes[number]))
    return Slide(levels, "dicom", "dicom", _scale(base.tags), plane=plane)


def _planes(frames: list[_Frame]) -> list[list[_Frame]]:
    by_plane = lists_by_key((frame.plane, frame) for frame in frames)
    return [by_plane[plane] for plane in sorted(by_plane)]


def _scale(tags: pydicom.Dataset) -> tuple[float, float] | None:
    try:
        down, across = tags.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing
        return 1000 * float(across), 1000 * float(down)
    except (AttributeError, LookupError, TypeError, ValueError):
        return None
