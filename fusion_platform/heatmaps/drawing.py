"""A heatmap as a picture. It is painted with Pillow, since a Matplotlib figure for every slide is ten times slower."""

import math
from functools import lru_cache
from io import BytesIO
from typing import Literal

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fusion_platform.core.ranks import mean_ranks
from fusion_platform.heatmaps.heatmap import Heatmap, Layout

PANEL_WIDTH, KEY_HEIGHT, MARGIN = 550, 77, 6
"""In pixels. The key is the colour bar with its title."""
_OVER_TISSUE = 0.6
"""The tiles' opacity."""
_SMALLEST_LETTERS = 10


def draw(heatmap: Heatmap, class_number: int, image_format: Literal["png", "jpeg"]) -> bytes:
    """An image file's bytes: each tile's score in one column and, in a second panel, its attention."""
    panels = [(heatmap.title(class_number), heatmap.probabilities[:, class_number], "coolwarm", heatmap.limits())]
    if heatmap.attention is not None:
        # Ranks, since a few tiles take nearly all the attention and the rest would be one colour.
        ranks = (mean_ranks(heatmap.attention) - 0.5) / len(heatmap.attention)
        panels.append(("Attention, by rank within the slide", ranks, "viridis", (0, 1)))

    ground, boxes, opacity = _ground(heatmap.layout)
    height = ground.height + 2 * MARGIN
    picture = Image.new("RGB", (PANEL_WIDTH * len(panels), height + KEY_HEIGHT), "white")
    for number, (title, values, colours, (low, high)) in enumerate(panels):
        tiles = Image.new("RGBA", ground.size)
        canvas, is_known = ImageDraw.Draw(tiles), ~np.isnan(values)
        fills = matplotlib.colormaps[colours]((values[is_known] - low) / (high - low), opacity, bytes=True)
        for box, fill in zip(boxes[is_known].tolist(), fills.tolist(), strict=True):
            canvas.rectangle(box, tuple(fill))
        canvas.rectangle((0, 0, ground.width - 1, ground.height - 1), outline="black")
        left = number * PANEL_WIDTH
        picture.paste(Image.alpha_composite(ground, tiles), (left + (PANEL_WIDTH - ground.width) // 2, MARGIN))
        picture.paste(_key(title, colours, opacity, low, high), (left, height))
    content = BytesIO()
    picture.save(content, image_format)
    return content.getvalue()


def _ground(layout: Layout) -> tuple[Image.Image, np.ndarray, float]:
    """What lies under the tiles; tiles x 4, each one's left, top, right and bottom pixel; and their opacity."""
    corners = layout.squares()[:, [0, 2]]
    if layout.thumbnail is not None and layout.extent:
        # In grey, so that the stain's pink and blue are not read as scores.
        ground, opacity = Image.fromarray(layout.thumbnail.mean(axis=2).astype(np.uint8)), _OVER_TISSUE
        start, span = np.zeros(2), np.array(layout.extent)
    else:
        ground, opacity, covered = Image.new("L", (1, 1), "white"), 1, np.ptp(corners, axis=(0, 1))
        start, span = corners.min(axis=(0, 1)) - 0.05 * covered, 1.1 * covered
    scale = min((PANEL_WIDTH - 2 * MARGIN) / span[0], 1.3 * PANEL_WIDTH / span[1])
    width, height = (max(round(scale * length), 1) for length in span)
    first, end = np.rint(scale * (corners - start)).astype(int).transpose(1, 0, 2)
    boxes = np.hstack([first, np.maximum(end - 1, first)])
    return ground.resize((width, height), Image.Resampling.BILINEAR).convert("RGBA"), boxes, opacity


@lru_cache(maxsize=64)
def _key(title: str, colours: str, opacity: float, low: float, high: float) -> Image.Image:
    key = Image.new("RGB", (PANEL_WIDTH, KEY_HEIGHT), "white")
    canvas, font = ImageDraw.Draw(key), ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", 15)
    left, right, top, bottom = PANEL_WIDTH // 5, 4 * PANEL_WIDTH // 5, 6, 18
    shades = matplotlib.colormaps[colours](np.linspace(0, 1, right - left)[None], opacity, bytes=True)
    bar = Image.fromarray(shades).resize((right - left, bottom - top))
    key.paste(bar, (left, top), mask=bar)
    canvas.rectangle((left, top, right, bottom), outline="black")
    decimals = max(0, 1 - math.floor(math.log10(high - low)))
    for x, value in zip((left, PANEL_WIDTH // 2, right), np.linspace(low, high, 3), strict=True):
        canvas.line((x, bottom, x, bottom + 5), "black")
        canvas.text((x, bottom + 8), f"{value:z.{decimals}f}", "black", font, anchor="ma")
    title = " ".join(title.split())[:200]
    while font.getlength(title) > PANEL_WIDTH - 2 * MARGIN:  # a class may have a long name
        if font.size > _SMALLEST_LETTERS:
            font = font.font_variant(size=font.size - 1)
        else:
            title = f"{title[:-2]}…"
    canvas.text((PANEL_WIDTH // 2, bottom + 30), title, "black", font, anchor="ma")
    return key
