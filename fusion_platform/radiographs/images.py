"""Reads radiographs and their masks, and brings them to one scale."""

import io
import struct
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps
from pydicom.errors import BytesLengthException

from fusion_platform.core.dicom_files import START_BYTES, starts_as_dicom
from fusion_platform.core.errors import FusionError
from fusion_platform.core.read_errors import cause_of
from fusion_platform.radiographs import dicom

PICTURE_FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
IMAGE_SUFFIXES = (".dcm", ".dicom", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
MOST_PIXELS = 64_000_000
LONGEST_WORKING_SIDE = 4096
_WINDOW = (0.5, 99.5)
# What the decoders raise on a damaged file.
_UNREADABLE = (
    *(OSError, ValueError, RuntimeError, AttributeError, KeyError, TypeError, EOFError, struct.error),
    *(BytesLengthException, Image.DecompressionBombError),
)


@dataclass(frozen=True)
class Radiograph:
    pixels: np.ndarray
    """Rows x columns; bone is bright."""
    spacing: tuple[float, float] | None = None
    """Millimetres between rows and between columns, where the file says."""
    padding: np.ndarray | None = None
    """The mask of the pixels that only fill the frame. They have the darkest shade."""

    def working_shape(self, size: int, mm_per_pixel: float | None) -> tuple[int, int]:
        """Rows and columns with square pixels: `mm_per_pixel` wide if given, or else `size` along the longer side."""
        if mm_per_pixel and not self.spacing:
            raise FusionError("the image states no pixel spacing, which mm_per_pixel needs")
        extent = np.multiply(self.pixels.shape, self.spacing or 1)
        rows, columns = np.round(extent / (mm_per_pixel or extent.max() / size)).astype(int).tolist()
        if min(rows, columns) < 16 or max(rows, columns) > LONGEST_WORKING_SIDE:
            raise FusionError(
                f"resampled, the image would be {columns} x {rows}; a side must be 16 to {LONGEST_WORKING_SIDE} pixels"
            )
        return rows, columns

    def standardised(self, shape: tuple[int, int]) -> np.ndarray:
        """Resampled, and stretched to 0-1 so that bit depth and linear windowing make no difference."""
        pixels = resample(self.pixels, shape)
        exposed = pixels if self.padding is None else pixels[resample(self.padding, shape) == 0]
        low, high = np.percentile(exposed, _WINDOW) if exposed.size else (0, 0)
        if not high > low:
            raise FusionError("the image is blank")
        return np.clip((pixels - low) / (high - low), 0, 1)


def decode_radiograph(data: bytes) -> Radiograph:
    """Read the bytes of a DICOM, PNG, JPEG, TIFF or BMP file."""
    try:
        return _from_dicom(data) if starts_as_dicom(data[:START_BYTES]) else Radiograph(_from_picture(data))
    except _UNREADABLE as error:
        raise FusionError(f"not a readable DICOM, PNG, JPEG, TIFF or BMP image ({_why(error)})") from None


def decode_mask(data: bytes) -> np.ndarray:
    """A boolean mask of the pixels above half the maximum, so that 0/1, 0/255 and JPEG masks all work."""
    try:
        pixels = _from_picture(data, on_black=True)
    except _UNREADABLE as error:
        raise FusionError(f"the mask is not a readable PNG, JPEG, TIFF or BMP image ({_why(error)})") from None
    if np.unique(pixels[pixels > 0]).size in range(2, 9):
        raise FusionError("the mask marks several kinds of region; save one, as white on black")
    return pixels > pixels.max() / 2


def resample(pixels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    picture = Image.fromarray(pixels.astype(np.float32))
    return np.asarray(picture.resize(shape[::-1], Image.Resampling.BILINEAR), dtype=np.float64)


def _from_dicom(data: bytes) -> Radiograph:
    dataset = dicom.read_dataset(data)
    _check_size(dataset.Columns, dataset.Rows)
    pixels, padding = dicom.shades_and_padding(dataset)
    spacing = dataset.get("PixelSpacing") or dataset.get("ImagerPixelSpacing")
    return Radiograph(pixels, (float(spacing[0]), float(spacing[1])) if spacing and min(spacing) > 0 else None, padding)


def _from_picture(data: bytes, on_black: bool = False) -> np.ndarray:
    with Image.open(io.BytesIO(data), formats=PICTURE_FORMATS) as stored:
        _check_size(*stored.size)
        # Seeds are clicked in a viewer, which turns the picture as its EXIF tag says.
        picture = ImageOps.exif_transpose(stored)
    if on_black and picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "black"), picture.convert("RGBA"))
    grey = len(picture.getbands()) == 1 and picture.mode != "P"
    return np.asarray(picture if grey else picture.convert("L"), dtype=np.float32)


def _check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise FusionError(f"the image has {width} x {height} pixels, and the limit is {MOST_PIXELS:,}")


def _why(error: Exception) -> str:
    return "unknown format" if isinstance(error, Image.UnidentifiedImageError) else cause_of(error)
