"""A DICOM radiograph's shades, as a viewer shows them."""

import io

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import apply_color_lut, apply_modality_lut, pixel_array
from scipy import ndimage

from fusion_platform.core.errors import FusionError
from fusion_platform.radiographs import dicom_codecs  # noqa: F401  # registers its decoders

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_NEAR = 0.02
"""A padding value within this share of the image's range from its shades is one that the image can reach too."""


def read_dataset(data: bytes) -> pydicom.Dataset:
    """The data set of one image, with or without the file's preamble and header."""
    dataset = pydicom.dcmread(io.BytesIO(bytes(128) + data if data.startswith(b"DICM") else data), force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
    if "Rows" not in dataset:
        raise ValueError("it holds no image")
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise FusionError("the DICOM file holds several frames, and a radiograph has one")
    return dataset


def shades_and_padding(dataset: pydicom.Dataset) -> tuple[np.ndarray, np.ndarray | None]:
    """Rows x columns with bright bone, and the mask of any padding, which is given the darkest shade."""
    stored, photometric = dataset.pixel_array, dataset.PhotometricInterpretation
    if photometric == "PALETTE COLOR":
        stored = apply_color_lut(stored, dataset)
    in_colour = stored.ndim == 3
    shades = stored[..., :3] @ _LUMA if in_colour else apply_modality_lut(stored, dataset).astype(np.float32)
    padding = None if in_colour else _padding(dataset, stored)
    # The standard has both tags say so together. Either alone means a negative too.
    if photometric == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE":
        shades = shades.max() - shades
    if padding is not None:
        shades[padding] = shades[~padding].min()
    return shades, padding


def _padding(dataset: pydicom.Dataset, stored: np.ndarray) -> np.ndarray | None:
    stated = [_as_pixel(dataset.get(name), stored.dtype) for name in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if stated[0] is None:
        return None
    ends = [value for value in stated if value is not None]
    low, high = min(ends), max(ends)
    # The value may use bits beyond BitsStored, which pydicom would otherwise clear.
    whole = pixel_array(dataset, correct_unused_bits=False) if high >= 2**dataset.BitsStored else stored
    padding = (whole >= low) & (whole <= high)
    if padding.all():
        raise FusionError("the image is blank")
    darkest, lightest = int(stored[~padding].min()), int(stored[~padding].max())
    if max(darkest - high, low - lightest) <= _NEAR * (lightest - darkest):
        # Dense bone or metal may then have the same value, but padding reaches the frame.
        frame = padding.copy()
        frame[1:-1, 1:-1] = False
        padding = ndimage.binary_propagation(frame, mask=padding)
    return padding if padding.any() else None


def _as_pixel(value: int | bytes | None, dtype: np.dtype) -> int | None:
    """The tag's value as the pixels have it. Files mix up its signed and unsigned forms."""
    if value is None:
        return None
    number = int.from_bytes(value, "little") if isinstance(value, bytes) else value
    return int(np.array(number).astype(np.int16 if dtype.kind == "i" else np.uint16))
