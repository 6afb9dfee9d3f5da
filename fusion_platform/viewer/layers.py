"""The values that can be laid over a slide's tiles."""

from typing import Any

import numpy as np
import polars as pl

from fusion_platform.heatmaps.heatmap import Heatmap, Layout
from fusion_platform.viewer.images import images_of
from fusion_platform.viewer.slide import ShownSlide

GALLERY_TILES = 12
_SHARES = {"tissue_fraction": "tissue", "pen_fraction": "pen", "fold_fraction": "folded tissue"}


def layers(slide: ShownSlide, fold: str | None, call: str) -> dict[str, Any]:
    """For the page's script. The scores are those of the `fold`'s model, and those of the `call` come first."""
    found = _scores(slide, fold, call) + _quality(slide) if len(slide.corners) else []
    x, y = slide.corners.round(1).T.tolist()
    return {"x": x, "y": y, "size": slide.tile_size, "layers": found}


def _scores(slide: ShownSlide, fold: str | None, call: str) -> list[dict[str, Any]]:
    own = {name: slide.image[name] for name in ("modality", "sample_id", "slide_id")}
    rows = slide.run.table("tile_predictions").filter(pl.col("fold").eq_missing(fold), **own).collect()
    # A sample's slides in different folders may share a name. They follow each other, each with a tile 0.
    alike = images_of(slide.run).filter(pl.col("cohort").eq_missing(slide.image["cohort"]), **own)["id"].to_list()
    rows = rows.filter((pl.col("tile") == 0).cum_sum().over("class") == alike.index(slide.image["id"]) + 1)
    if rows.is_empty():
        return []
    parts = sorted(rows.partition_by("class"), key=lambda part: part["class"][0] != call)
    tiles, scores = parts[0]["tile"].to_numpy(), np.column_stack([part["probability"] for part in parts])
    heatmap = Heatmap(Layout(slide.corners[tiles]), [part["class"][0] for part in parts], scores)
    found = [
        _layer(heatmap.title(column), "heat", tiles, values, heatmap.limits()) for column, values in enumerate(scores.T)
    ]
    if not parts[0]["attention"].has_nulls():
        # Ranks, since a few tiles take nearly all the attention and the rest would be one colour.
        ranks = parts[0]["attention"].rank().to_numpy() / len(tiles)
        found.append(_layer("Attention, by rank within the slide", "ranks", tiles, ranks, (0, 1)))
    return found


def _quality(slide: ShownSlide) -> list[dict[str, Any]]:
    tiles, found = np.arange(len(slide.tiles)), []
    for column, name in _SHARES.items():
        if column in slide.tiles:
            found.append(_layer(f"Share of {name}", "ranks", tiles, slide.tiles[column].to_numpy(), (0, 1)))
    return found


def _layer(
    title: str, colours: str, tiles: np.ndarray, values: np.ndarray, ends: tuple[float, float]
) -> dict[str, Any]:
    """`highest` and `lowest` are places in `tiles`, chosen before the values are rounded."""
    return {
        "title": title,
        "colours": colours,
        "ends": ends,
        "tiles": tiles.tolist(),
        "values": [float(f"{value:.4g}") for value in values.tolist()],
        "highest": np.argsort(-values, kind="stable")[:GALLERY_TILES].tolist(),
        "lowest": np.argsort(values, kind="stable")[:GALLERY_TILES].tolist(),
    }
