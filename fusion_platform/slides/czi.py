"""The Zeiss CZI files that OpenSlide refuses or misreads: those in JPEG XR, in 16 bits, or with focal planes."""

import struct
import warnings
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Lock
from typing import Any
from xml.etree import ElementTree

import czifile
import imagecodecs
import numpy as np

from fusion_platform.core.grouping import lists_by_key
from fusion_platform.slides.errors import NOT_IN_COLOUR, UnusableSlide
from fusion_platform.slides.mosaic import Mosaics
from fusion_platform.slides.probes import in_bytes, sharpest
from fusion_platform.slides.pyramid import Level, Slide

_RAW, _JPEG_XR, _ZSTD, _ZSTD_WITH_HEADER = 0, 4, 5, 6
_COLOUR_TYPES = {"<3u1": np.uint8, "<3u2": np.uint16}
_UNPARSABLE = (czifile.SegmentNotFoundError, struct.error, ValueError, LookupError, AssertionError, UserWarning)


class CziImage:
    """All of a file's scenes, each where it lies on the glass. A block is one of its tiles."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        try:
            with warnings.catch_warnings(action="error", category=UserWarning):  # czifile only warns of a lost part
                file = stack.enter_context(czifile.CziFile(str(path), multifile=False))
                blocks, self._xml = file.subblock_directory, file.metadata()
        except _UNPARSABLE as error:
            raise UnusableSlide(f"the file is truncated, damaged or lacks a part ({error})") from None
        self._blocks = sorted((b for b in blocks if b.dtype in _COLOUR_TYPES), key=lambda b: b.mosaic_index or 0)
        self._planes = lists_by_key((_plane_of(block), block) for block in self._blocks)
        self._stack, self._lock = stack, Lock()
        if not self._blocks:
            raise UnusableSlide(NOT_IN_COLOUR)

    def is_ordinary(self) -> bool:
        """Whether OpenSlide reads it rightly."""
        return len(self._planes) == 1 and all(b.dtype == "<3u1" and b.compression != _JPEG_XR for b in self._blocks)

    def slide(self) -> Slide:
        if unknown := {block.compression for block in self._blocks} - {_RAW, _JPEG_XR, _ZSTD, _ZSTD_WITH_HEADER}:
            raise UnusableSlide(f"CZI's compression {min(unknown)} is not supported; convert it to OME-TIFF")
        finest = np.array([_box(block) for block in self._blocks if _downsample(block) == 1]).reshape(-1, 4)
        if not len(finest) or any(block.file_part for block in self._blocks):
            raise UnusableSlide("the file lacks a part: some of its tiles are in other files")
        corner = finest[:, :2].min(axis=0)
        size = (finest[:, :2] + finest[:, 2:]).max(axis=0) - corner
        dtype = _COLOUR_TYPES[self._blocks[0].dtype]
        mosaics = Mosaics(self._decode, dtype, int(finest[:, 2:].prod(axis=1).max()), self._stack)

        def level(downsample: int, blocks: list[Any]) -> Level:
            boxes = np.array([_box(block) for block in blocks])
            boxes[:, :2] = np.rint((boxes[:, :2] - corner) / downsample)
            width, height = np.maximum(size // downsample, 1).tolist()
            return mosaics.level(downsample, (width, height), boxes, blocks)

        def levels(blocks: list[Any]) -> list[Level]:
            # A small scene has fewer levels, and would be missing from the coarser ones.
            layers = sorted(lists_by_key((_downsample(block), block) for block in blocks).items())
            return [level(factor, layer) for factor, layer in layers if _scenes(layer) == _scenes(blocks)]

        planes = [levels(self._planes[key]) for key in sorted(self._planes)]
        number, plane = sharpest(planes)
        chosen = in_bytes(planes[number]) if dtype == np.uint16 else planes[number]
        return Slide(chosen, "zeiss", "czi", self._scale(), plane=plane)

    def _scale(self) -> tuple[float, float] | None:
        with suppress(ElementTree.ParseError, ValueError):
            root = ElementTree.fromstring(self._xml)
            metres = [root.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value", "") for axis in "XY"]
            return float(metres[0]) * 1e6, float(metres[1]) * 1e6
        return None

    def _decode(self, block: Any) -> np.ndarray:
        try:
            with self._lock:
                segment = block.data_segment()
                data = segment.data(raw=True)
        except _UNPARSABLE as error:
            raise ValueError(error) from None
        if len(data) < segment.data_size:
            raise ValueError("it ends early")
        if block.compression == _JPEG_XR:
            return imagecodecs.jpegxr_decode(data)
        if block.compression == _ZSTD:
            data = imagecodecs.zstd_decode(data)
        elif block.compression == _ZSTD_WITH_HEADER:
            is_split, data = data[0] == 3 and data[2] & 1, imagecodecs.zstd_decode(data[data[0] :])
            if is_split:  # all the low bytes, and then all the high ones
                data = np.frombuffer(data, np.uint8).reshape(2, -1).T.tobytes()
        _, _, width, height = _box(block)
        return np.frombuffer(data, _COLOUR_TYPES[block.dtype]).reshape(height, width, 3)[..., ::-1]


def _axes(block: Any) -> dict[str, Any]:
    return {axis.dimension: axis for axis in block.dimension_entries}


def _box(block: Any) -> tuple[int, int, int, int]:
    """Its left and top in level-0 pixels, and its width and height as stored."""
    axes = _axes(block)
    return axes["X"].start, axes["Y"].start, axes["X"].stored_size, axes["Y"].stored_size


def _downsample(block: Any) -> int:
    longer = max((_axes(block)[name] for name in "XY"), key=lambda axis: axis.size)
    return max(round(longer.size / longer.stored_size), 1)


def _plane_of(block: Any) -> tuple[int, ...]:
    axes = _axes(block)
    return tuple(axes[name].start if name in axes else 0 for name in "CTZ")


def _scenes(blocks: list[Any]) -> set[int]:
    return {axis.start for block in blocks for axis in block.dimension_entries if axis.dimension == "S"}
