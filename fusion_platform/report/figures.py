"""The report's figures as files for a manuscript."""

import io
from collections.abc import Iterable, Iterator

import PIL.Image

from fusion_platform.evaluation.blocks import Drawing, Image

FOLDER = "figures"
_PICTURE_DPI = 150


def figure_stem(number: int, image: Image) -> str:
    """Its path from the report's folder, without a suffix. `number` is the one in its caption."""
    return f"{FOLDER}/{number:02d}-{image.content.name if isinstance(image.content, Drawing) else 'picture'}"


def figure_files(images: Iterable[Image]) -> Iterator[tuple[str, bytes]]:
    """The path and the content of each figure's SVG and PDF."""
    for number, image in enumerate(images, start=1):
        content = image.content
        assert not callable(content), "it has not been drawn"
        svg, pdf = (content.svg, content.pdf) if isinstance(content, Drawing) else _wrapped(content, image.uri)
        yield from ((f"{figure_stem(number, image)}.{suffix}", file) for suffix, file in (("svg", svg), ("pdf", pdf)))


def _wrapped(content: bytes, uri: str) -> tuple[bytes, bytes]:
    """A picture of pixels, such as a heatmap, in each format."""
    picture, pdf = PIL.Image.open(io.BytesIO(content)).convert("RGB"), io.BytesIO()
    picture.save(pdf, "PDF", resolution=_PICTURE_DPI, quality=95)
    size = f'width="{picture.width}" height="{picture.height}"'
    spaces = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
    return f'<svg {spaces} {size}><image {size} xlink:href="{uri}"/></svg>'.encode(), pdf.getvalue()
