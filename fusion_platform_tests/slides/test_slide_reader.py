from pathlib import Path

import numpy as np
import openslide
import pydicom
import pytest
import tifffile
from PIL import Image

from fusion_platform.slides.errors import UnknownScale, UnusableSlide
from fusion_platform.slides.formats import slides_among
from fusion_platform.slides.grid import lay_grid
from fusion_platform.slides.reader import Slide, open_slide
from fusion_platform.slides.recipe import Recipe
from fusion_platform.slides.tiling import read_tiles
from fusion_platform_tests.support.slides import CODECS, tissue, write_slide


def by_openslide(path, box):
    with openslide.OpenSlide(path) as slide:
        region = slide.read_region(box[:2], 0, box[2:])
    return Image.alpha_composite(Image.new("RGBA", region.size, "white"), region).convert("RGB")


def read_all(path):
    with open_slide(path) as slide:
        return np.asarray(slide.levels[0].read(0, 0, slide.width, slide.height))


def difference(first, second):
    return np.abs(np.asarray(first, dtype=int) - np.asarray(second))


@pytest.mark.parametrize("codec", CODECS)
def test_every_encoding_reads_as_openslide_has_it_up_to_the_edges(tmp_path, codec):
    pixels = tissue(530, 700)
    path = write_slide(tmp_path / "a.svs", pixels, codec=codec)
    # Here OpenSlide follows a false tag, and gives YCbCr for RGB.
    contradictory = codec == "ycbcr, called rgb"
    with open_slide(path) as slide:
        assert slide.reader == ("openslide" if contradictory else "tiff")
        for box in ((0, 0, 700, 530), (239, 17, 2, 400), (481, 479, 219, 51)):
            assert contradictory or difference(slide.levels[0].read(*box), by_openslide(path, box)).max() <= 2
    assert difference(read_all(path), pixels).mean() < 4


def test_jpeg2000_with_subsampled_colour_is_converted_once(tmp_path):
    # A synthetic 64 px tile from `opj_compress -F 64,64,3,8,u@1x1:2x1:2x1 -mct 0`, subsampled as Aperio does.
    stream = Path(__file__).with_name("ycbcr422.j2k").read_bytes()
    path = write_slide(
        tmp_path / "a.svs", tissue(64, 64), 0.5, "j2k ycbcr", (1,), 64, lambda t: t.__setitem__(0, stream)
    )
    with open_slide(path) as slide:
        assert slide.reader == "tiff"
    assert difference(read_all(path), by_openslide(path, (0, 0, 64, 64))).max() <= 2


@pytest.mark.parametrize(
    "name", ["cmu-1-small-region.svs", "tcga-cr-7395-01a-01-ts1.svs", "CropBreastSlide.tiff", "fluorescence.ndpi"]
)
def test_real_slides_read_exactly_as_openslide_has_them(reference, name):
    path = reference / "histology" / "slides" / name
    with open_slide(path) as slide:
        assert slide.reader == "tiff"
        for box in ((900, 700, 515, 600), (slide.width - 300, slide.height - 300, 300, 300)):
            assert difference(slide.levels[0].read(*box), by_openslide(path, box)).max() == 0


@pytest.mark.parametrize("missing", [0, 4])
def test_a_missing_tile_is_glass_as_in_openslide(tmp_path, missing):
    path = write_slide(tmp_path / "a.svs", tissue(720, 720), edit=lambda tiles: tiles.__setitem__(missing, b""))
    pixels, corner = read_all(path), 240 * (missing // 3)
    assert (pixels[corner : corner + 240, corner : corner + 240] == 255).all()
    assert difference(pixels, by_openslide(path, (0, 0, 720, 720))).max() == 0


@pytest.mark.parametrize(
    ("mpp", "extent"), [(0.499, 128), (0.52, 128), (0.2527, 256), (0.1667, 384), (0.2265, 283), (0.345, 186), (1.0, 64)]
)
@pytest.mark.parametrize("codec", ["rgb", "ycbcr"])
def test_tiles_at_any_scale_are_level_0_reduced(tmp_path, codec, mpp, extent):
    path, recipe = write_slide(tmp_path / "a.svs", tissue(780, 780), mpp, codec, (1, 2)), Recipe(tile_size=128)
    with open_slide(path) as slide:
        assert lay_grid(slide, recipe).extent == extent
    [tile] = read_tiles(path, recipe, np.array([[extent, extent]]))
    whole = by_openslide(path, (extent,) * 4)
    expected = whole.resize((128, 128), Image.Resampling.LANCZOS) if extent % 128 else whole.reduce(extent // 128)
    assert difference(tile, expected).mean() < 0.5


@pytest.mark.parametrize("codec", ["rgb", "j2k rgb"])
@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: bytes(len(data))])
def test_a_damaged_tile_is_named_and_never_filled(tmp_path, codec, damage):
    path = write_slide(tmp_path / "a.svs", tissue(480, 480), codec=codec, edit=lambda t: t.append(damage(t.pop())))
    with pytest.raises(UnusableSlide, match="damaged: the tile at x=240, y=240"):
        read_all(path)


@pytest.mark.parametrize("share", [0, 0.0001, 0.002, 0.5, 0.88, 0.999])
@pytest.mark.parametrize("suffix", [".svs", ".png", ".jpg"])
def test_a_truncated_file_is_refused(tmp_path, suffix, share):
    path = tmp_path / f"a{suffix}"
    write_slide(path, tissue(720, 720)) if suffix == ".svs" else Image.fromarray(tissue(720, 720)).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(UnusableSlide, match="truncated"):
        read_all(path)


@pytest.mark.parametrize("share", [0.3, 0.67, 0.75, 0.999])
@pytest.mark.parametrize("name", ["cmu-1-small-region.svs", "tcga-cr-7395-01a-01-ts1.svs", "fluorescence.ndpi"])
def test_a_real_slide_cut_short_is_refused_on_opening(reference, tmp_path, name, share):
    content = (reference / "histology" / "slides" / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(len(content) * share)])
    with pytest.raises(UnusableSlide, match="truncated"), open_slide(tmp_path / name):
        pass


@pytest.mark.parametrize("name", ["a.png", "a.JPG"])
def test_a_plain_image_needs_a_scale_whatever_its_dpi(tmp_path, name):
    Image.fromarray(tissue(200, 300)).save(tmp_path / name, dpi=(50800, 50800), quality=95)
    assert difference(read_all(tmp_path / name), tissue(200, 300)).mean() < 3
    with open_slide(tmp_path / name) as slide:
        assert lay_grid(slide, Recipe(tile_size=128), default_mpp=0.5).columns == 2
        with pytest.raises(UnknownScale, match="records no scale"):
            lay_grid(slide, Recipe(tile_size=128))


def test_transparency_is_glass_and_greyscale_is_refused(tmp_path):
    Image.new("RGBA", (8, 8), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    assert (read_all(tmp_path / "clear.png") == 255).all()
    tifffile.imwrite(tmp_path / "channel.tif", np.zeros((64, 64), np.uint16))
    with pytest.raises(UnusableSlide, match="greyscale or fluorescence"):
        read_all(tmp_path / "channel.tif")


@pytest.mark.parametrize(
    ("mpp", "message"),
    [((0, 0), "implausible"), ((np.nan,) * 2, "implausible"), ((264, 264), "implausible"), ((0.25, 0.5), "across")],
)
def test_a_doubtful_scale_is_never_used(tmp_path, mpp, message):
    with open_slide(write_slide(tmp_path / "a.svs", tissue(1030, 1030), factors=(1,))) as slide:
        assert lay_grid(slide, Recipe(), default_mpp=0.25).extent == 512
        assert lay_grid(slide, Recipe(), mpp=0.25).extent == 1024
        doubtful = Slide(slide.levels, "aperio", "tiff", mpp)
        assert lay_grid(doubtful, Recipe(), default_mpp=0.25).extent == 1024
        with pytest.raises(UnknownScale, match=message):
            lay_grid(doubtful, Recipe())


def test_the_files_of_one_slide_count_once(tmp_path):
    for name, series, size in (("low.dcm", "1.2", 2), ("high.dcm", "1.2", 60), ("other.dcm", "1.3", 2)):
        image = pydicom.Dataset()
        image.update({"SeriesInstanceUID": series, "SOPClassUID": "1", "SOPInstanceUID": "1", "PatientID": "x" * size})
        image.save_as(tmp_path / name, implicit_vr=True, enforce_file_format=True)
    (tmp_path / "scan").mkdir()
    for name in ("scan.mrxs", "scan/Data0000.dat"):
        (tmp_path / name).touch()
    found = slides_among(sorted(tmp_path.glob("*.*")))
    assert {path.name: [part.name for part in parts] for path, parts in found.items()} == {
        "high.dcm": ["low.dcm"],
        "other.dcm": [],
        "scan.mrxs": ["Data0000.dat"],
    }
