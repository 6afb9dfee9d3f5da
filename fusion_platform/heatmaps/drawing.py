"""A heatmap as a picture."""

from io import BytesIO
from typing import Any, Literal

import numpy as np
import scipy
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from fusion_platform.heatmaps.heatmap import Heatmap, Layout

PANEL_INCHES = 5.0
KEY_INCHES = 0.7
"""For the colour bar and its title."""


def draw(heatmap: Heatmap, class_number: int, image_format: Literal["png", "jpeg"]) -> bytes:
    """An image file's bytes: each tile's score in one column and, in a second panel, its attention."""
    panels = [(heatmap.title(class_number), heatmap.probabilities[:, class_number], "coolwarm", heatmap.limits())]
    if heatmap.attention is not None:
        # Ranks, since a few tiles take nearly all the attention and the rest would be one colour.
        ranks = (scipy.stats.rankdata(heatmap.attention) - 0.5) / len(heatmap.attention)
        panels.append(("Attention, by rank within the slide", ranks, "viridis", (0, 1)))

    squares = heatmap.layout.squares()
    width, height = heatmap.layout.extent or np.ptp(squares, axis=(0, 1))
    inches = PANEL_INCHES * float(np.clip(height / width, 0.3, 1.3)) + KEY_INCHES
    figure, key, across = Figure((PANEL_INCHES * len(panels), inches)), KEY_INCHES / inches, 1 / len(panels)
    for number, (title, values, colours, ends) in enumerate(panels):
        # Placed by hand, since a layout engine would draw everything twice.
        axes = figure.add_axes(((number + 0.01) * across, key, 0.98 * across, 0.99 - key))
        bar = figure.add_axes(((number + 0.2) * across, 0.7 * key, 0.6 * across, 0.15 * key))
        tiles = PolyCollection(list(squares), array=values, cmap=colours, clim=ends, linewidth=0, antialiased=False)
        _lay_over(axes, tiles, heatmap.layout)
        ticks = np.linspace(*ends, 3)
        figure.colorbar(tiles, bar, orientation="horizontal", ticks=ticks).set_label(title, parse_math=False)
    picture = BytesIO()
    figure.savefig(picture, format=image_format, dpi=110)
    return picture.getvalue()


def _lay_over(axes: Any, tiles: PolyCollection, layout: Layout) -> None:
    axes.set(aspect="equal", xticks=[], yticks=[])
    if layout.thumbnail is not None and layout.extent:
        # In grey, so that the stain's pink and blue are not read as scores.
        axes.imshow(layout.thumbnail.mean(axis=2), "gray", vmin=0, vmax=255, extent=(0, *layout.extent, 0))
        tiles.set_alpha(0.6)
        axes.add_collection(tiles, autolim=False)
    else:
        axes.add_collection(tiles)
        axes.autoscale()
        axes.invert_yaxis()
