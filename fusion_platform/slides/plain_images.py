"""PNG, JPEG and ordinary untiled TIFF images, which are decoded whole."""

from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image, PngImagePlugin

from fusion_platform.slides.errors import NOT_IN_COLOUR, TOO_LARGE_UNTILED, RefusedByOpenSlide, UnusableSlide
from fusion_platform.slides.probes import bits_in, to_bytes
from fusion_platform.slides.pyramid import Level, Slide, on_white

# A scanner's colour profile can take 13 MB, and Pillow would refuse a PNG with over 1 MB.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY


def open_plain_image(path: Path) -> Slide:
    try:
        with Image.open(path, formats=("PNG", "JPEG", "TIFF")) as file:
            if file.mode not in ("RGB", "RGBA", "P", "CMYK", "YCbCr"):
                raise UnusableSlide(NOT_IN_COLOUR)
            stored = _deep_png(path) if file.format == "PNG" and "16" in str(file.tile[0].args) else file
            image = on_white(stored.convert("RGBA")) if stored.has_transparency_data else stored.convert("RGB")
    except Image.DecompressionBombError:
        raise UnusableSlide(TOO_LARGE_UNTILED) from None
    except Image.UnidentifiedImageError:
        raise RefusedByOpenSlide(
            "it is in no format that is read, or is truncated or lacks a part; convert other formats to OME-TIFF"
        ) from None
    except (OSError, SyntaxError, ValueError, imagecodecs.PngError) as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        raise UnusableSlide(f"the file is truncated or damaged ({error})") from None

    def read(left: int, top: int, width: int, height: int) -> Image.Image:
        return image.crop((left, top, left + width, top + height))

    return Slide([Level(1, *image.size, read)], "image", "image")


def _deep_png(path: Path) -> Image.Image:
    """Pillow would keep the upper 8 of 16 bits, which leaves a 12-bit camera's picture black."""
    pixels = imagecodecs.png_decode(path.read_bytes())
    if pixels.shape[2] < 3:
        raise UnusableSlide(NOT_IN_COLOUR)
    colours, opacity = pixels[..., :3], pixels[..., 3:]
    return Image.fromarray(np.dstack([to_bytes(colours, bits_in(colours[::4, ::4])), to_bytes(opacity, 16)]))
