"""Builds Aperio slides of any size from four real 40x fields of lung tissue (MoNuSeg), for the slide benchmarks."""

from collections.abc import Iterator
from functools import cache
from math import ceil, pi, sqrt
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from benchmarks.timing import DATA, SCRATCH
from fusion_platform.core.files import atomic

WORK = SCRATCH / "slides"
HISTOLOGY = DATA / "histology"
TILE, PERIOD, GLASS = 240, 1920, 243
MPP = {20: 0.499, 40: 0.2527}


def slide_with(tiles: int, power: int, codec: str, name: str = "") -> Path:
    """A slide that is half glass, with about `tiles` tiles of tissue."""
    side = round(sqrt(2 * tiles) * 512 * power / 20)
    return build(WORK / f"{power}x-{codec}-{tiles}{name}.svs", round(side * 1.1), round(side / 1.1), power, codec, 0.5)


def build(path: Path, width: int, height: int, power: int, codec: str, tissue_share: float) -> Path:
    """An ellipse of tissue on glass. The tissue repeats, so few distinct tiles need to be compressed."""
    if path.exists():
        return path
    rows, columns = np.ogrid[-1 : 1 : ceil(height / TILE) * 1j, -1 : 1 : ceil(width / TILE) * 1j]
    tissue = rows**2 + columns**2 <= tissue_share * 4 / pi
    kind = "JPEG/RGB" if codec == "jpeg" else "J2K/KDU"
    description = f"Aperio Image Library (benchmark)\n{width}x{height} {kind}|AppMag = {power}|MPP = {MPP[power]}"
    with atomic(path) as temporary, tifffile.TiffWriter(temporary, bigtiff=True) as file:
        for factor in (1, 4, 16):
            shape = (height // factor, width // factor, 3)
            file.write(
                _tiles(tissue, power, codec, factor, ceil(shape[0] / TILE), ceil(shape[1] / TILE)),
                shape=shape,
                dtype=np.uint8,
                tile=(TILE, TILE),
                photometric="rgb",
                compression=7 if codec == "jpeg" else 33005,
                compressionargs={"outcolorspace": "RGB"} if codec == "jpeg" else None,
                description=description,
                metadata=None,
            )
    return path


def _tiles(tissue: np.ndarray, power: int, codec: str, factor: int, rows: int, columns: int) -> Iterator[bytes]:
    tissue = np.pad(tissue, (0, factor))
    for row in range(rows):
        for column in range(columns):
            covered = tissue[row * factor : (row + 1) * factor, column * factor : (column + 1) * factor]
            phase = [index * TILE % (PERIOD // factor) * int(covered.any()) for index in (row, column)]
            yield _compressed(power, codec, factor, *phase, covered.tobytes())


@cache
def _compressed(power: int, codec: str, factor: int, top: int, left: int, covered: bytes) -> bytes:
    pixels = _texture(power, factor).take(range(top, top + TILE), 0, mode="wrap")
    pixels = pixels.take(range(left, left + TILE), 1, mode="wrap")
    mask = np.frombuffer(covered, bool).reshape(factor, factor).repeat(TILE // factor, 0).repeat(TILE // factor, 1)
    pixels[~mask] = GLASS
    if codec == "jpeg":
        return imagecodecs.jpeg8_encode(pixels, level=70, outcolorspace="RGB", subsampling="444")
    # About 1.6 bits a pixel, like the tissue of a TCGA slide at Aperio's usual Q=70.
    return imagecodecs.jpeg2k_encode(pixels, level=39, codecformat="j2k", reversible=False, resolutions=6, mct=True)


@cache
def _texture(power: int, factor: int) -> np.ndarray:
    fields = [np.asarray(Image.open(path))[:960, :960] for path in sorted((HISTOLOGY / "lung_40x").glob("*.png"))]
    mosaic = np.vstack([np.hstack(fields[:2]), np.hstack(fields[2:])])
    if power == 20:
        mosaic = np.pad(mosaic, ((0, PERIOD), (0, PERIOD), (0, 0)), "symmetric")
    return np.asarray(Image.fromarray(mosaic).reduce(factor * 40 // power))
