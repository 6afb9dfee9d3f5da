"""One synthetic section, saved as scanners and converters save it, gives the same tiles every time."""

from functools import partial

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from pydicom import uid
from scipy import ndimage

from fusion_platform.slides.colours import has_false_colours
from fusion_platform.slides.errors import UnknownScale, UnusableSlide
from fusion_platform.slides.reader import open_slide
from fusion_platform.slides.recipe import Recipe
from fusion_platform.slides.tiling import read_tiles
from fusion_platform_tests.support.scanner_files import (
    NO_SCALE,
    write_czi,
    write_dicom_slide,
    write_ome,
    write_tiff,
)
from fusion_platform_tests.support.slides import embed_colours, section, tissue, write_slide

RECIPE = Recipe(tile_size=128)
MIDDLE = [[128, 128], [256, 128], [128, 256], [256, 256]]
RGB = section()
CHANNELS = np.moveaxis(RGB, 2, 0)
BLURRED = ndimage.gaussian_filter(RGB, (2, 2, 0))
STACK = np.stack([BLURRED, ndimage.gaussian_filter(RGB, (1, 1, 0)), BLURRED, RGB])
DEEP = RGB.astype(np.uint16)

JFIF = partial(imagecodecs.jpeg8_encode, level=95, subsampling="444")
RGB_JPEG = partial(JFIF, outcolorspace="RGB")
J2K = partial(imagecodecs.jpeg2k_encode, codecformat="j2k")
FINE_JPEG = {"compression": "jpeg", "compressionargs": {"level": 95}, "subsampling": (1, 1)}


def to_ycbcr(pixels):
    matrix = 0.299, 0.587, 0.114, 0, -0.168736, -0.331264, 0.5, 128, 0.5, -0.418688, -0.081312, 128
    return np.asarray(Image.fromarray(pixels).convert("RGB", matrix))


def dicom(syntax, photometric, encode, planes=(RGB,), **options):
    return lambda path: write_dicom_slide(path, planes, syntax, photometric, encode, **options)


def tiff(pixels=RGB, **options):
    return lambda path: write_tiff(path, pixels, **options)


def ome(pixels=RGB, axes="YXS", **options):
    return lambda path: write_ome(path, pixels, axes, **options)


def jpeg_tiff(encode, photometric):
    tiles = [encode(RGB[y : y + 128, x : x + 128].copy()) for y in range(0, 512, 128) for x in range(0, 512, 128)]
    layout = {"shape": RGB.shape, "dtype": np.uint8, "tile": (128, 128), "compression": 7, "subsampling": (1, 1)}
    colours = {"photometric": photometric, "compressionargs": {"outcolorspace": photometric}}
    return lambda path: write_tiff(path, iter(tiles), **layout, **colours)


def label_first(path):
    with tifffile.TiffWriter(path, ome=True) as file:
        file.write(np.zeros((100, 140, 3), np.uint8))
        file.write(RGB, tile=(96, 96), metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5})


def qptiff(path):
    for pixels, kind in ((RGB, "FullResolution"), (RGB[::8, ::8], "Thumbnail"), (RGB[::2, ::2], "ReducedResolution")):
        text = f"<PerkinElmer-QPI-ImageDescription><ImageType>{kind}</ImageType></PerkinElmer-QPI-ImageDescription>"
        layout = {"tile": None} if kind == "Thumbnail" else {}
        write_tiff(path, pixels, description=text, software="PerkinElmer-QPI", metadata=None, append=True, **layout)


FILES = {
    "ycbcr jpeg called rgb.dcm": dicom(uid.JPEGBaseline8Bit, "RGB", JFIF),
    "ycbcr jpeg called rgb, sparse.dcm": dicom(uid.JPEGBaseline8Bit, "RGB", JFIF, sparse=True),
    "rgb jpeg called ycbcr.dcm": dicom(uid.JPEGBaseline8Bit, "YBR_FULL_422", RGB_JPEG),
    "rgb jpeg called ycbcr, sparse.dcm": dicom(uid.JPEGBaseline8Bit, "YBR_FULL_422", RGB_JPEG, sparse=True),
    "rgb jpeg marked and called ycbcr.dcm": dicom(
        uid.JPEGBaseline8Bit, "YBR_FULL_422", partial(JFIF, colorspace="YCbCr", outcolorspace="YCbCr")
    ),
    "sound jpeg.dcm": dicom(uid.JPEGBaseline8Bit, "YBR_FULL_422", JFIF),
    "ycbcr j2k called ict.dcm": dicom(uid.JPEG2000, "YBR_ICT", lambda tile: J2K(to_ycbcr(tile), mct=False)),
    "j2k called ycbcr.dcm": dicom(uid.JPEG2000Lossless, "YBR_FULL", J2K),
    "jpeg-ls.dcm": dicom(uid.JPEGLSLossless, "RGB", imagecodecs.jpegls_encode),
    "uncompressed ycbcr.dcm": dicom(uid.ExplicitVRLittleEndian, "YBR_FULL", lambda tile: to_ycbcr(tile).tobytes()),
    "planes.dcm": dicom(uid.JPEGBaseline8Bit, "YBR_FULL_422", JFIF, STACK),
    "planes, sparse.dcm": dicom(uid.JPEGBaseline8Bit, "YBR_FULL_422", JFIF, STACK, sparse=True),
    "ycbcr jpeg called rgb.tif": jpeg_tiff(JFIF, "rgb"),
    "rgb jpeg called ycbcr.tif": jpeg_tiff(RGB_JPEG, "ycbcr"),
    "ycbcr jpeg called rgb.svs": lambda path: write_slide(path, RGB, codec="ycbcr, called rgb"),
    "channels.ome.tif": ome(CHANNELS, "CYX"),
    "channels in jpeg, pyramid.ome.tif": ome(CHANNELS, "CYX", compression="jpeg", reductions=(2, 4)),
    "channels untiled.ome.tif": ome(CHANNELS, "CYX", tile=None),
    "channels by name.ome.tif": ome(CHANNELS[::-1], "CYX", metadata={"Channel": {"Name": ["Blue", "Green", "Red"]}}),
    "channels by colour.ome.tif": ome(
        CHANNELS[[1, 2, 0]], "CYX", metadata={"Channel": {"Color": [16711935, 65535, -16776961]}}
    ),
    "channels of imagej.tif": tiff(
        CHANNELS, imagej=True, tile=None, photometric=None, resolution=(2, 2), resolutionunit=None,
        metadata={"axes": "CYX", "unit": "um"},
    ),
    "separate samples.tif": tiff(CHANNELS, planarconfig="separate"),
    "separate samples, untiled.tif": tiff(CHANNELS, planarconfig="separate", tile=None),
    "planes.ome.tif": ome(STACK, "ZYXS"),
    "planes in jpeg, pyramid.ome.tif": ome(STACK, "ZYXS", reductions=(4,), **FINE_JPEG),
    "planes of channels.ome.tif": ome(np.moveaxis(STACK, 3, 0), "CZYX"),
    "planes.tif": tiff(STACK, metadata=None),
    "planes, untiled.tif": tiff(STACK, tile=None),
    "label first.ome.tif": label_first,
    "vectra.qptiff": qptiff,
    "j2k.tif": tiff(compression="jpeg2000"),
    "33003.tif": tiff(compression=33003),
    "33005.tif": tiff(compression=33005),
    "webp.tif": tiff(compression="webp"),
    "jpeg xl.tif": tiff(compression="jpegxl"),
    "jpeg xr.tif": tiff(compression="jpegxr"),
    "zstd with opacity.tif": tiff(np.dstack([RGB, np.full_like(RGB[..., 0], 255)]), compression="zstd"),
    "j2k untiled.tif": tiff(compression="jpeg2000", tile=None),
    "8 bits in 16.tif": tiff(DEEP),
    "12 bits in 16.tif": tiff(DEEP << 4),
    "12 bits in 16, untiled, big-endian.tif": tiff(DEEP << 4, tile=None, byteorder=">"),
    "14 bits in 16.ome.tif": ome(np.moveaxis(DEEP << 6, 2, 0), "CYX"),
    "15 bits in 16.tif": tiff(DEEP << 7),
    "16 bits.tif": tiff(DEEP * 257),
    "scale in xml.ome.tif": ome(),
    "scale in nm beside a print size.ome.tif": ome(
        metadata={"PhysicalSizeX": 500, "PhysicalSizeY": 500, "PhysicalSizeXUnit": "nm", "PhysicalSizeYUnit": "nm"},
        resolution=(72, 72), resolutionunit="INCH",
    ),
    "untiled.tif": tiff(tile=None),
    "untiled, in inches.tif": tiff(tile=None, resolution=(50800, 50800), resolutionunit="INCH"),
    "untiled export of aperio.tif": tiff(tile=None, description="Aperio x|MPP = 0.5000", metadata=None, **NO_SCALE),
    "uncompressed.czi": lambda path: write_czi(path, [RGB], 0),
    "jpeg xr.czi": lambda path: write_czi(path, [RGB], 4),
    "12 bits in jpeg xr.czi": lambda path: write_czi(path, [DEEP << 4], 4),
    "12 bits in zstd.czi": lambda path: write_czi(path, [DEEP << 4], 6),
    "planes.czi": lambda path: write_czi(path, STACK, 5),
    "large profile.png": lambda path: Image.fromarray(RGB).save(path, icc_profile=bytes(13_000_000)),
    "12 bits in 16.png": lambda path: path.write_bytes(imagecodecs.png_encode(DEEP << 4)),
}  # fmt: skip


def written(tmp_path, name):
    FILES[name](tmp_path / name)
    return tmp_path / name


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_four_true_tiles(tmp_path, name):
    path, mpp = written(tmp_path, name), 0.5 if name.endswith(".png") else None
    made = embed_colours(path, mpp, recipe=RECIPE, threads=3)
    assert made.coords.tolist() == MIDDLE
    assert made.facts["scan_mpp"] == pytest.approx(0.5)
    assert made.facts["plane"] == ("4 of 4" if name.startswith("planes") else None)
    true = np.stack([RGB[y : y + 128, x : x + 128] for x, y in MIDDLE]).astype(int)
    np.testing.assert_allclose(made.features, true.mean(axis=(1, 2)), atol=1)
    tiles = np.stack(list(read_tiles(path, RECIPE, made.coords, mpp)))
    is_lossy = any(word in name for word in ("jpeg", "ycbcr", "planes.dcm", "sparse"))
    assert abs(tiles - true).mean() <= (4 if is_lossy else 0)
    with open_slide(path, fast=False) as slide:
        for level in slide.levels:
            whole = level.region((0, 0, 512, 512), (4, 4), Image.Resampling.BOX)
            expected = RGB.reshape(4, 128, 4, 128, 3).mean(axis=(1, 3))
            if name.endswith("sparse.dcm") and not name.startswith("planes"):  # there, only the first plane has a gap
                expected[0, 0] = 255
            np.testing.assert_allclose(whole, expected, atol=4)


@pytest.mark.parametrize(
    ("name", "reader", "downsamples"),
    [
        ("channels in jpeg, pyramid.ome.tif", "tifffile", [1, 2, 4]),
        ("planes in jpeg, pyramid.ome.tif", "tiff", [1, 2, 4, 8, 4, 8, 16, 32]),
        ("jpeg xr.czi", "czi", [1, 2]),
        ("uncompressed.czi", "openslide", [1, 2]),
        ("sound jpeg.dcm", "openslide", [1]),
    ],
)
def test_a_files_own_levels_are_used(tmp_path, name, reader, downsamples):
    with open_slide(written(tmp_path, name)) as slide:
        assert (slide.reader, [level.downsample for level in slide.levels]) == (reader, downsamples)


def test_each_level_of_a_dicom_series_has_its_own_colours_checked(tmp_path):
    for step, photometric, encode in ((1, "YBR_FULL_422", RGB_JPEG), (2, "RGB", JFIF), (4, "YBR_FULL_422", JFIF)):
        planes, path = [RGB[::step, ::step]], tmp_path / f"{step}.dcm"
        write_dicom_slide(path, planes, uid.JPEGBaseline8Bit, photometric, encode, SeriesInstanceUID="1.2")
    FILES["planes.dcm"](tmp_path / "another series.dcm")
    with open_slide(tmp_path / "1.dcm") as slide:
        assert [level.downsample for level in slide.levels] == [1, 2, 4]
        for level, step in zip(slide.levels, (1, 2, 4), strict=True):
            assert abs(level.read(0, 0, level.width, level.height) - RGB[::step, ::step].astype(int)).mean() < 3


@pytest.mark.parametrize("quality", ["background", "tissue"])
def test_an_ome_pyramid_changes_nothing_under_the_papers_rules(tmp_path, quality):
    recipe, pixels = Recipe(tile_size=64, mpp=2, quality=quality), tissue(512, 768)
    flat = embed_colours(write_ome(tmp_path / "flat.ome.tif", pixels), recipe=recipe)
    stepped = embed_colours(write_ome(tmp_path / "pyramid.ome.tif", pixels, reductions=(2, 8)), recipe=recipe)
    np.testing.assert_array_equal(stepped.features, flat.features)
    assert stepped.thumbnail == flat.thumbnail


@pytest.mark.parametrize("share", [0.02, 0.5, 0.8])
@pytest.mark.parametrize(
    "name",
    ["planes.dcm", "jpeg-ls.dcm", "channels.ome.tif", "planes.ome.tif", "webp.tif", "jpeg xr.czi", "12 bits in 16.png"],
)
def test_a_file_cut_short_is_called_truncated(tmp_path, name, share):
    path = written(tmp_path, name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(UnusableSlide, match="truncated"):
        embed_colours(path, 0.5, recipe=RECIPE)


@pytest.mark.parametrize("name", ["j2k.tif", "webp.tif", "channels in jpeg, pyramid.ome.tif"])
def test_a_damaged_tile_is_never_filled_in(tmp_path, name):
    path = written(tmp_path, name)
    with tifffile.TiffFile(path) as file:
        start, length = file.pages[0].dataoffsets[14], file.pages[0].databytecounts[14]
    with path.open("r+b") as file:
        file.seek(start + length // 2 * ("jpeg" in name))
        file.write(bytes(length - length // 2))
    with pytest.raises(UnusableSlide, match="damaged: the tile at x=192, y=192"):
        embed_colours(path, recipe=RECIPE)


IN_THREE_FILES = (
    '<OME UUID="0"><Image><Pixels DimensionOrder="XYCZT" Type="uint8" SizeX="512" SizeY="512" SizeC="3" SizeZ="1" '
    'SizeT="1">'
    + "".join(f'<TiffData FirstC="{c}" PlaneCount="1"><UUID FileName="{c}.tif">{c}</UUID></TiffData>' for c in "012")
    + "</Pixels></Image></OME>"
)


def two_scans(path):
    with tifffile.TiffWriter(path, ome=True) as file:
        for pixels in (RGB, RGB[:400]):
            file.write(pixels, tile=(96, 96), metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5})


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (tiff(RGB[..., 0], photometric="minisblack"), "greyscale or fluorescence"),
        (ome(STACK[:3, ..., 0], "ZYX"), "greyscale or fluorescence"),
        (ome(np.concatenate([CHANNELS, CHANNELS[:1]]), "CYX"), "greyscale or fluorescence"),
        (ome((245 - CHANNELS.clip(max=245)).astype(np.uint16) * 40, "CYX"), "greyscale or fluorescence"),
        (tiff(RGB / 255), "float64, which is not supported"),
        (lambda path: write_czi(path, STACK, 1), "compression 1 is not supported"),
        (dicom(uid.RLELossless, "RGB", np.ndarray.tobytes), "RLE Lossless, is not supported"),
        (jpeg_tiff(partial(JFIF, colorspace="YCbCr", outcolorspace="YCbCr"), "ycbcr"), "false colours"),
        (tiff(RGB[..., 0], photometric="minisblack", description=IN_THREE_FILES, metadata=None), "in other files"),
        (two_scans, "several scans"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused_with_its_true_cause(tmp_path, write, cause):
    write(tmp_path / "slide")
    with pytest.raises(UnusableSlide, match=cause):
        embed_colours(tmp_path / "slide", recipe=RECIPE)


@pytest.mark.parametrize("dpi", [1, 72, 300, 2400])
def test_a_print_size_is_no_scale(tmp_path, dpi):
    path = write_tiff(tmp_path / "a.tif", RGB, tile=None, resolution=(dpi, dpi), resolutionunit="INCH")
    with pytest.raises(UnknownScale):
        embed_colours(path, recipe=RECIPE)
    assert len(embed_colours(path, recipe=RECIPE, default_mpp=0.5).coords) == 4


def test_real_tissue_is_told_from_its_ycbcr_even_without_glass(reference):
    images = [Image.open(path) for path in sorted((reference / "histology/lung_tiles").iterdir())[::4]]
    images += [Image.open(path).convert("RGB") for path in (reference / "histology/pen").iterdir()]
    assert not any(map(has_false_colours, images))
    assert np.mean([has_false_colours(Image.fromarray(np.asarray(one.convert("YCbCr")))) for one in images]) > 0.95
