"""One slide's pixels, from the best copy that is left, and where its tiles lie on them."""

import weakref
from contextlib import ExitStack, suppress
from dataclasses import replace
from io import BytesIO
from math import ceil, floor, log2
from threading import Lock
from typing import Any

import numpy as np
import polars as pl
from cachetools import TTLCache, cached
from PIL import Image

from fusion_platform.heatmaps.heatmap import Layout
from fusion_platform.slides import deep_zoom
from fusion_platform.slides.errors import UnknownScale, UnusableSlide
from fusion_platform.slides.grid import own_scale
from fusion_platform.slides.reader import Level, Slide, open_slide
from fusion_platform.viewer.images import find_image
from fusion_platform.viewer.published import NotFound, Run

GALLERY_PIXELS, PREVIEW_PIXELS = 256, 768
_OPEN_SLIDES = Lock()


class ShownSlide:
    """Lengths are in the scan's level-0 pixels. Without the scan, they are in the unit of the tiles' positions."""

    def __init__(self, run: Run, image: dict[str, Any]) -> None:
        self.run, self.image, self.mpp = run, image, image["mpp"]
        self.notes: list[str] = []
        # Closed only when the last request lets go of it, since one may still be reading when the cache drops it.
        self._files = ExitStack()
        weakref.finalize(self, self._files.close)
        self.tiles = self._read_tiles()
        scan = self._open_scan()
        self.has_scan = scan is not None
        if scan:
            self.mpp = self.mpp or _recorded_mpp(scan)
        self.corners, self.tile_size = self._place_tiles()
        self.extent = self._extent(scan)
        levels = self._levels(scan)
        self.pixels = Slide(levels, "image", "image") if levels else None

    def describe(self) -> dict[str, Any]:
        """What the page needs to set its map up. At zoom 0 a screen pixel is a level-0 pixel, and at -1 it is two."""
        finest = min(level.downsample for level in self.pixels.levels) if self.pixels else None
        return {
            "width": self.extent[0],
            "height": self.extent[1],
            "mpp": self.mpp,
            "square": deep_zoom.SIDE,
            "finestZoom": None if finest is None else -floor(log2(finest)),
            "hasScan": self.has_scan,
        }

    def square(self, halvings: int, column: int, row: int) -> bytes:
        """A JPEG of one square of the slide, reduced by 2 to the power of `halvings`."""
        step = deep_zoom.SIDE * 2 ** min(halvings, 32)
        is_within = column < ceil(self.extent[0] / step) and row < ceil(self.extent[1] / step)
        if not self.pixels or halvings > 32 or not is_within:
            raise NotFound("The slide has no such part.")
        return _jpeg(deep_zoom.square(self.pixels, self.extent, 2**halvings, column, row))

    def whole(self) -> bytes:
        """A small JPEG of it all."""
        if not self.pixels:
            raise NotFound("The slide's pixels are not at hand.")
        return _jpeg(deep_zoom.region(self.pixels, (0, 0, *self.extent), max(max(self.extent) / PREVIEW_PIXELS, 1)))

    def tile(self, number: int) -> bytes:
        """A JPEG of one of the model's tiles."""
        if not self.pixels or number >= len(self.corners):
            raise NotFound("The slide has no such tile.")
        corner = self.corners[number]
        box = (*corner.tolist(), *np.minimum(corner + self.tile_size, self.extent).tolist())
        return _jpeg(deep_zoom.region(self.pixels, box, max(self.tile_size / GALLERY_PIXELS, 1)))

    def _read_tiles(self) -> pl.DataFrame:
        """In the order of their numbers. Empty if they have no positions."""
        if not (path := self.run.file(self.image["tiles"])):
            self.notes.append("Its tiles are no longer in the store. Run the study again.")
            return pl.DataFrame()
        tiles = pl.scan_parquet(path, glob=False).drop("features", strict=False).collect()
        if "x_um" not in tiles and tiles["x"].has_nulls():
            self.notes.append("The embeddings do not say where their tiles are, so there is no heatmap.")
            return pl.DataFrame()
        return tiles

    def _open_scan(self) -> Slide | None:
        source = self.image["source"] and self.run.store.root / self.image["source"]
        try:
            if not source:
                self.notes.append(self._why_no_source())
            elif source.stat().st_size != self.image["source_size"]:
                self.notes.append(f"{source.resolve()} has changed since the run, so it is not shown.")
            elif self._fits(scan := self._files.enter_context(open_slide(source))):
                return scan
            else:
                self.notes.append(f"The tiles do not fit {source.resolve()}, which is taken for another slide.")
        except FileNotFoundError:
            self.notes.append(f"{source.resolve()} is gone. If it has moved, correct the study file and run it again.")
        except (OSError, UnusableSlide) as error:
            self.notes.append(f"{source.resolve()} cannot be read: {error}.")
        return None

    def _why_no_source(self) -> str:
        if not self.run.has("images"):
            return "This run did not record where its slides are. Run the study again to zoom in."
        if self.image["picture"]:
            return "The slide was streamed and then deleted, so this is the reduced copy that was kept."
        return (
            'To see the tissue, give this modality `slides = "FOLDER"` in the study file, and run it again. '
            f"The folder must hold exactly one slide named {self.image['slide_id']}."
        )

    def _fits(self, scan: Slide) -> bool:
        if self.image["width"]:
            return bool((scan.width, scan.height) == (self.image["width"], self.image["height"]))
        if self.tiles.is_empty() or ("x_um" in self.tiles and not _recorded_mpp(scan)):
            return True
        return bool((self._layout(_recorded_mpp(scan)).coords < (scan.width, scan.height)).all())

    def _layout(self, mpp: float | None) -> Layout:
        unit, scale = ("_um", mpp or 1.0) if "x_um" in self.tiles else ("", 1.0)
        size = self.tiles[f"size{unit}"][0] if f"size{unit}" in self.tiles else None
        return Layout(self.tiles.select(f"x{unit}", f"y{unit}").to_numpy() / scale, size and size / scale)

    def _place_tiles(self) -> tuple[np.ndarray, float]:
        """Tiles x 2 top-left corners, and a tile's side."""
        if "x_um" in self.tiles and not self.mpp:
            if self.has_scan:
                self.notes.append("Its tiles are placed in microns, but the slide records no scale to draw them by.")
                self.tiles = pl.DataFrame()
            else:
                self.mpp = 1.0
        if self.tiles.is_empty():
            return np.empty((0, 2)), 0.0
        layout = self._layout(self.mpp)
        return layout.coords, float(np.ptp(layout.squares()[0, :, 0]))

    def _extent(self, scan: Slide | None) -> tuple[int, int]:
        if scan:
            return scan.width, scan.height
        right, bottom = np.ceil(self.corners.max(axis=0, initial=0) + self.tile_size).astype(int).tolist()
        return self.image["width"] or right, self.image["height"] or bottom

    def _levels(self, scan: Slide | None) -> list[Level]:
        """The scan's or else the kept overview's, and the thumbnail where they have nothing nearly as small."""
        levels = list(scan.levels) if scan else self._stored_levels("overview")
        coarsest = max((level.downsample for level in levels), default=0)
        return levels + [level for level in self._stored_levels("picture") if level.downsample > 4 * coarsest]

    def _stored_levels(self, column: str) -> list[Level]:
        if path := self.run.file(self.image[column]):
            with suppress(UnusableSlide):
                copy = self._files.enter_context(open_slide(path))
                scale = self.extent[0] / copy.width
                return [replace(level, downsample=level.downsample * scale) for level in copy.levels]
        return []


@cached(TTLCache(maxsize=4, ttl=600), lock=_OPEN_SLIDES)
def shown_slide(run: Run, image_id: str) -> ShownSlide:
    image = find_image(run, image_id)
    if not image["tiles"]:
        raise NotFound("That image is no slide.")
    return ShownSlide(run, image)


def reopened(run: Run, image_id: str) -> ShownSlide:
    """For a page that is loaded anew: the slide's disk may have been plugged in, or its file replaced."""
    with _OPEN_SLIDES:
        shown_slide.cache.pop(shown_slide.cache_key(run, image_id), None)
    return shown_slide(run, image_id)


def _recorded_mpp(scan: Slide) -> float | None:
    with suppress(UnknownScale):
        return own_scale(scan)
    return None


def _jpeg(picture: Image.Image) -> bytes:
    file = BytesIO()
    picture.save(file, "JPEG", quality=90, subsampling="4:4:4")
    return file.getvalue()
