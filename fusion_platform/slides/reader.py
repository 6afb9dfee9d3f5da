"""Opens a slide or a plain image as a pyramid of RGB levels, with the reader that gives its true pixels."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import openslide

from fusion_platform.slides import tiff
from fusion_platform.slides.errors import FalseColours, RefusedByOpenSlide
from fusion_platform.slides.plain_images import open_plain_image
from fusion_platform.slides.pyramid import Level, Slide
from fusion_platform.slides.through_openslide import open_with_openslide
from fusion_platform.slides.tiff_levels import TiffTiles

__all__ = ["Level", "Slide", "open_slide"]

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_CZI_SIGNATURE = b"ZISRAWFILE"
_BROKEN_TIFF = "the file is truncated or damaged: it is a TIFF that cannot be opened"


@contextmanager
def open_slide(path: Path, fast: bool = True) -> Iterator[Slide]:
    """Yield the open slide, or raise `UnusableSlide`. With `fast` off, OpenSlide decodes all that it reads rightly."""
    with path.open("rb") as file:
        start = file.read(len(_CZI_SIGNATURE))
    vendor = openslide.OpenSlide.detect_format(path)
    with ExitStack() as stack:
        if vendor == "dicom":
            yield _dicom(path, stack)
        elif start == _CZI_SIGNATURE:
            yield _czi(path, stack)
        elif start.startswith(_TIFF_SIGNATURES) and vendor in ("aperio", "generic-tiff", "hamamatsu", None):
            yield _tiff(path, vendor, fast, stack)
        else:
            yield open_with_openslide(path, stack) if vendor else open_plain_image(path)


def _dicom(path: Path, stack: ExitStack) -> Slide:
    with suppress(RefusedByOpenSlide, FalseColours):
        return open_with_openslide(path, stack)
    from fusion_platform.slides.dicom import open_dicom

    return open_dicom(path, stack)


def _czi(path: Path, stack: ExitStack) -> Slide:
    from fusion_platform.slides.czi import CziImage

    image = CziImage(path, stack)
    if image.is_ordinary():
        with suppress(RefusedByOpenSlide):
            return open_with_openslide(path, stack)
    return image.slide()


def _tiff(path: Path, vendor: str | None, fast: bool, stack: ExitStack) -> Slide:
    try:
        file = tiff.open_whole(path, stack)
        if vendor is None and (file.pages.first.is_tiled or file.is_ndpi):  # OpenSlide knows every sound one
            raise RefusedByOpenSlide(_BROKEN_TIFF)
        tiles = stack.enter_context(closing(TiffTiles(path, file.pages))) if fast and vendor else None
        image = None if vendor == "hamamatsu" else tiff.TiffImage(path, file, vendor or "generic-tiff")
    except tiff.UNPARSABLE:
        if vendor:
            return open_with_openslide(path, stack)
        raise RefusedByOpenSlide(_BROKEN_TIFF) from None
    if image is None:
        return open_with_openslide(path, stack, tiles)
    if image.is_ordinary() and not (image.page.subifds and image.page.is_tiled):  # OpenSlide sees no SubIFD levels
        with suppress(FalseColours):
            slide = open_with_openslide(path, stack, tiles) if vendor else open_plain_image(path)
            return slide if vendor == "aperio" else replace(slide, vendor=image.vendor, mpp=image.mpp or slide.mpp)
    return image.slide(fast, stack)
