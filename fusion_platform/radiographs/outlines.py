"""Outlines a tumour from a user's mask or seed points, and gives its features and a picture to check it by."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw
from skimage.segmentation import find_boundaries

from fusion_platform.core.errors import FusionError
from fusion_platform.radiographs.features import tumour_features
from fusion_platform.radiographs.graph_cut import graph_cut
from fusion_platform.radiographs.images import Radiograph, resample

VERSION = 2
"""Raise it when a radiograph would get another outline or other features."""

# Okabe and Ito's colours, which colour-blind readers tell apart.
TUMOUR, BONE, FOREGROUND, BACKGROUND = (240, 228, 66), (86, 180, 233), (0, 158, 115), (213, 94, 0)

Point = tuple[float, float]


@dataclass(frozen=True)
class Seeds:
    """Points as x and y, in the original's pixels from its top left corner."""

    foreground: tuple[Point, ...] = ()
    background: tuple[Point, ...] = ()


Marking = np.ndarray | Seeds
"""A mask, or the seed points from which a graph cut makes one."""


@dataclass(frozen=True)
class Outlined:
    """The image and its masks, all rows x columns at the working scale."""

    image: np.ndarray
    tumour: np.ndarray
    bone: np.ndarray | None
    seeds: tuple[np.ndarray, ...]
    """The tumour's foreground and background seeds as rows and columns; none for a given mask."""

    def features(self) -> np.ndarray:
        return tumour_features(self.image, self.tumour, self.bone)

    def overlay(self, file_format: str) -> bytes:
        """An image file's bytes: the radiograph with its outlines and seeds drawn on."""
        pixels = np.repeat((self.image * 255).astype(np.uint8)[..., None], 3, axis=2)
        for mask, colour in ((self.bone, BONE), (self.tumour, TUMOUR)):
            if mask is not None:
                pixels[find_boundaries(mask)] = colour
        picture, file = Image.fromarray(pixels), io.BytesIO()
        for points, colour in zip(self.seeds, (FOREGROUND, BACKGROUND), strict=False):
            for row, column in points.tolist():
                ImageDraw.Draw(picture).circle((column, row), max(picture.size) / 170, colour)
        picture.save(file, file_format, quality=90)
        return file.getvalue()


def outline(
    radiograph: Radiograph, tumour: Marking, bone: Marking | None, size: int, mm_per_pixel: float | None
) -> Outlined:
    """Bring the radiograph to the working scale, and turn each marking into a mask there."""
    original = radiograph.pixels.shape
    image = radiograph.standardised(radiograph.working_shape(size, mm_per_pixel))

    def settle(marking: Marking, name: str) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        if isinstance(marking, Seeds):
            if not marking.foreground or not marking.background:
                raise FusionError(f"the {name} needs both foreground and background seeds")
            seeds = tuple(_place(points, original, image.shape) for points in (marking.foreground, marking.background))
            return graph_cut(image, *seeds), seeds
        if marking.shape != original:
            raise FusionError(f"the {name}'s mask is {_size(marking.shape)}, but the image is {_size(original)}")
        if not marking.any():
            raise FusionError(f"the {name}'s mask is empty")
        return resample(marking, image.shape) >= 0.5, ()

    mask, seeds = settle(tumour, "tumour")
    return Outlined(image, mask, None if bone is None else settle(bone, "bone")[0], seeds)


def _place(points: tuple[Point, ...], original: tuple[int, ...], working: tuple[int, ...]) -> np.ndarray:
    for x, y in points:
        if not (0 <= x < original[1] and 0 <= y < original[0]):
            raise FusionError(f"the seed at x {x:g}, y {y:g} lies outside the image of {_size(original)}")
    if np.max(points) < 1 and np.any(points):
        raise FusionError("the seeds are all below 1; give x and y in pixels, not as shares of the image")
    centres = np.floor(points)[:, ::-1] + 0.5
    return np.unique((centres * working / original).astype(int), axis=0)


def _size(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape[::-1])) + " pixels"
