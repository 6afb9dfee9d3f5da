"""A heatmap as GeoJSON, in the dialect that QuPath imports."""

from itertools import cycle
from typing import Any

import numpy as np

from fusion_platform.core.errors import FusionError
from fusion_platform.heatmaps.heatmap import Heatmap

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = [(0, 114, 178), (213, 94, 0), (0, 158, 115), (240, 228, 66), (204, 121, 167), (86, 180, 233), (230, 159, 0)]


def geojson(heatmap: Heatmap, mpp: float | None = None) -> dict[str, Any]:
    """A tile object for each tile, in level-0 pixels. `mpp`, the slide's scale, is needed for positions in microns.

    QuPath crops a slide to its scanned area, so positions count from that area's corner.
    """
    squares = heatmap.layout.squares()
    if heatmap.layout.in_microns:
        if not mpp:
            raise FusionError("the tiles' positions are in microns, and QuPath needs pixels; give the slide's --mpp")
        squares = squares / mpp
    rings = np.rint(squares[:, [0, 1, 2, 3, 0]] - heatmap.layout.origin).astype(int).tolist()
    classes = [{"name": name, "color": colour} for name, colour in zip(heatmap.classes, cycle(COLOURS))]
    measured = {
        heatmap.title(number): column.astype(float).round(4).tolist()
        for number, column in enumerate(heatmap.probabilities.T)
        if not np.isnan(column).any()
    }
    if heatmap.attention is not None:
        measured["Attention"] = heatmap.attention.tolist()
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [ring]},
            "properties": {
                "objectType": "tile",
                **({"classification": classes[chosen]} if len(classes) > 1 else {}),
                "measurements": {name: values[tile] for name, values in measured.items()},
            },
        }
        for tile, (ring, chosen) in enumerate(zip(rings, np.nanargmax(heatmap.probabilities, axis=1), strict=True))
    ]
    return {"type": "FeatureCollection", "features": features}
