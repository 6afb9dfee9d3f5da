"""Synthetic slides in the encodings that scanners use, and an encoder that is made once."""

import io
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

from fusion_platform.demo.tissue import draw_slide
from fusion_platform.slides.embedding import embed_slide
from fusion_platform.slides.encoder_preparation import prepare_encoder
from fusion_platform.slides.encoders import Encoder, EncoderRequest, TileByTile
from fusion_platform.slides.precision import FirstPass, check

GLASS = 243


@cache
def _tissue(seed):
    return draw_slide({"LUAD": 0.5, "LUSC": 0.5}, np.random.default_rng(seed), 2, 2)[:, :1024]


def tissue(height, width, seed=0):
    return np.tile(_tissue(seed), (-(-height // 1024), -(-width // 1024), 1))[:height, :width].copy()


@cache
def section(side=128, stroma=(228, 160, 200), nuclei=(95, 60, 150)):
    """Glass of 4 x 4 tiles of `side` pixels, with tissue on exactly the middle four. Not to be changed."""
    random = np.random.default_rng(0)
    pixels = np.full((4 * side, 4 * side, 3), GLASS, float)
    blobs = ndimage.gaussian_filter(random.normal(size=(2 * side, 2 * side)), 5)
    pixels[side : 3 * side, side : 3 * side] = np.where((blobs > blobs.std())[..., None], nuclei, stroma)
    return (pixels + random.normal(0, 1.5, pixels.shape)).clip(0, 255).astype(np.uint8)


def embed_colours(path, mpp=None, *, recipe, **options):
    """The slide's embedding, with a tile's mean colour for its features."""
    runner = TileByTile("fp32", lambda tile: tile.mean(axis=(0, 1)))
    encoder = Encoder(path.parent, "colour", "", 3, recipe.tile_size)
    return embed_slide(path, recipe, encoder, mpp, runners=(runner, runner), **options)


def _jpeg(tile, **options):
    stream = io.BytesIO()
    Image.fromarray(tile).save(stream, "JPEG", quality=85, **options)
    return stream.getvalue()


def _j2k(tile, mct):
    return imagecodecs.jpeg2k_encode(tile, level=45, codecformat="j2k", reversible=False, mct=mct)


# Each: the TIFF's compression and photometric tags, and what compresses a tile.
CODECS = {
    "rgb": (7, "rgb", lambda tile: _jpeg(tile, keep_rgb=True)),
    "rgb, shared tables": (7, "rgb", lambda tile: _jpeg(tile, keep_rgb=True, streamtype=2)),
    "ycbcr": (7, "ycbcr", lambda tile: _jpeg(tile, subsampling="4:2:0")),
    "ycbcr, shared tables": (7, "ycbcr", lambda tile: _jpeg(tile, subsampling="4:2:0", streamtype=2)),
    "ycbcr, called rgb": (7, "rgb", lambda tile: _jpeg(tile, subsampling="4:4:4")),
    "j2k rgb": (33005, "rgb", lambda tile: _j2k(tile, True)),
    "j2k ycbcr": (33003, "rgb", lambda tile: _j2k(np.asarray(Image.fromarray(tile).convert("YCbCr")), False)),
}


def write_slide(path, pixels, mpp=0.5, codec="rgb", factors=(1, 4), tile=240, edit=None):
    """An Aperio file. `edit` may change level 0's list of compressed tiles; an empty one is missing."""
    compression, photometric, compress = CODECS[codec]
    tables = _jpeg(pixels[:8, :8], keep_rgb=photometric == "rgb", streamtype=1) if "shared" in codec else None
    with tifffile.TiffWriter(path) as file:
        for factor in factors:
            level = np.asarray(Image.fromarray(pixels).reduce(factor))
            padded = np.pad(level, ((0, tile), (0, tile), (0, 0)))
            corners = product(range(0, level.shape[0], tile), range(0, level.shape[1], tile))
            tiles = [compress(padded[y : y + tile, x : x + tile].copy()) for y, x in corners]
            if edit and factor == 1:
                edit(tiles)
            file.write(
                iter(tiles),
                shape=level.shape,
                dtype=np.uint8,
                tile=(tile, tile),
                compression=compression,
                compressionargs={"outcolorspace": photometric} if compression == 7 else None,
                photometric=photometric,
                jpegtables=tables,
                description="Aperio Image Library (synthetic)\n" + (f"|MPP = {mpp}" if mpp else ""),
                metadata=None,
            )
    return path


def encode_checked(tiles, quick, exact):
    with ThreadPoolExecutor(1) as pool:
        first = FirstPass(quick, pool)
        first.add(tiles.__getitem__, range(len(tiles)), lambda done: None)
        return check(first, tiles.__getitem__, exact, lambda done: None)


@pytest.fixture
def resnet(home, tmp_path_factory):
    """The default encoder, in an otherwise empty FUSION_HOME. Making it takes seconds, so homes share it."""
    shared = tmp_path_factory.getbasetemp() / "encoders"
    for folder in (home, shared):
        folder.mkdir(exist_ok=True)
    (home / "encoders").symlink_to(shared)
    return prepare_encoder(EncoderRequest(), 512)


def write_dicom_level(path, series, pixels, mpp):
    """One level of a DICOM slide, as a single uncompressed frame."""
    height, width, _ = pixels.shape
    image, groups, measures = pydicom.Dataset(), pydicom.Dataset(), pydicom.Dataset()
    measures.PixelSpacing, groups.PixelMeasuresSequence = [mpp / 1000] * 2, [measures]
    image.SOPClassUID, image.SOPInstanceUID = pydicom.uid.VLWholeSlideMicroscopyImageStorage, f"{series}.{width}"
    image.SeriesInstanceUID, image.ImageType = series, ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]
    image.TotalPixelMatrixRows, image.TotalPixelMatrixColumns = height, width
    image.DimensionOrganizationType, image.SharedFunctionalGroupsSequence = "TILED_FULL", [groups]
    image.set_pixel_data(pixels, "RGB", 8, generate_instance_uid=False)
    image.NumberOfFrames = 1
    image.save_as(path, enforce_file_format=True)
