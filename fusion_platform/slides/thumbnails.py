"""Thumbnails of a slide: plain, and with the quality-control masks and kept tiles drawn on."""

import numpy as np
from PIL import Image, ImageDraw

from fusion_platform.slides.survey import KEPT, Survey

LONGEST_SIDE = 1024
BLANK, PEN, FOLD, KEPT_TILE = (150, 150, 150), (255, 214, 0), (0, 229, 255), (0, 110, 40)
LEGEND = "green squares are kept tiles, yellow is pen, cyan is a fold, and grey is blank"


def thumbnail(surveyed: Survey) -> Image.Image:
    overview = surveyed.overview
    scale = min(LONGEST_SIDE / max(overview.size), 1)
    size = max(round(overview.width * scale), 1), max(round(overview.height * scale), 1)
    return overview.resize(size, Image.Resampling.BILINEAR, reducing_gap=2)


def with_masks(plain: Image.Image, surveyed: Survey, extent: int) -> Image.Image:
    picture, masks = plain.copy(), surveyed.masks
    blank = ~masks.tissue & ~masks.pen
    for mask, colour, opacity in ((blank, BLANK, 70), (masks.pen, PEN, 150), (masks.fold, FOLD, 170)):
        shade = Image.fromarray(mask * np.uint8(opacity)).resize(plain.size, Image.Resampling.BOX)
        picture.paste(colour, mask=shade)
    side = surveyed.cell * plain.width / surveyed.overview.width
    kept, canvas = surveyed.index["dropped"] == KEPT, ImageDraw.Draw(picture, "RGBA")
    for x, y in zip(surveyed.index["x"][kept] * side / extent, surveyed.index["y"][kept] * side / extent, strict=True):
        canvas.rectangle((x, y, x + side, y + side), outline=(*KEPT_TILE, 255 if side > 12 else 90))
    return picture
