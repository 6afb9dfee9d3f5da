import tomllib
from dataclasses import replace
from functools import partial
from importlib.resources import files

import numpy as np
import pytest
from PIL import Image

from fusion_platform.slides.errors import UnusableSlide
from fusion_platform.slides.masks import find_masks
from fusion_platform.slides.reader import open_slide
from fusion_platform.slides.recipe import Recipe
from fusion_platform.slides.tiling import read_tiles
from fusion_platform_tests.support.slides import GLASS, embed_colours, section, tissue, write_slide

RECIPE = Recipe(tile_size=256)
PAPERS = replace(RECIPE, quality="background")
embed = partial(embed_colours, recipe=RECIPE)


def as_image(tmp_path, pixels):
    Image.fromarray(pixels).save(tmp_path / "a.tif")
    return tmp_path / "a.tif"


def test_background_is_exactly_the_tiles_with_all_three_means_over_220(tmp_path):
    pixels = tissue(256, 256 * 20)
    for number, width in enumerate(range(20, 120, 5)):
        pixels[:, 256 * number + width : 256 * (number + 1)] = GLASS
    path = write_slide(tmp_path / "a.svs", pixels)
    made = embed(path, recipe=PAPERS)
    every = np.column_stack([made.index["x"], made.index["y"]])
    means = np.array([tile.mean(axis=(0, 1)) for tile in read_tiles(path, RECIPE, every)])
    is_background = (means > 220).all(axis=1)
    assert 2 < is_background.sum() < 18
    assert made.index["dropped"].tolist() == np.where(is_background, "background", "").tolist()
    np.testing.assert_array_equal(made.coords, every[~is_background])
    np.testing.assert_allclose(made.features, means[~is_background], rtol=1e-6)


def test_the_tissue_rule_drops_folds_and_tiles_that_are_half_glass(tmp_path):
    pixels = tissue(1024, 2048)
    pixels[:256, :150] = GLASS
    pixels[560:720] = 255 * (pixels[560:720] / 255) ** 4
    path = as_image(tmp_path, pixels)
    assert set(embed(path, mpp=0.5).index["dropped"]) == {""}
    index = embed(path, 0.5, recipe=replace(RECIPE, quality="tissue")).index
    assert index["dropped"][0] == "background"
    assert index["tissue_fraction"][0] == pytest.approx(0.4, abs=0.1)
    np.testing.assert_array_equal(index["dropped"] == "fold", index["y"] == 512)


@pytest.mark.parametrize("ink", [(0.15, 0.9, 0.55), (0.1, 0.6, 1), (1, 0.12, 0.1), (0.1, 0.1, 0.1)])
def test_pen_is_removed_by_default(tmp_path, ink):
    pixels = tissue(512, 1024)
    pixels[:, 300:470] = pixels[:, 300:470] * ink
    path = as_image(tmp_path, pixels)
    index = embed(path, mpp=0.5).index
    np.testing.assert_array_equal(index["dropped"] == "pen", index["x"] == 256)
    assert len(embed(path, 0.5, recipe=replace(RECIPE, remove_pen=False)).features) == 8


@pytest.mark.parametrize("recipe", [RECIPE, PAPERS])
@pytest.mark.parametrize("glass", [255, GLASS, 205])
def test_bare_glass_is_set_aside_however_grey(tmp_path, glass, recipe):
    with pytest.raises(UnusableSlide, match=r"no tissue.*4 background"):
        embed(as_image(tmp_path, np.full((512, 512, 3), glass, np.uint8)), mpp=0.5, recipe=recipe)


STAINS = {
    "H&E": ((228, 160, 200), (95, 60, 150)),
    "pale H&E": ((240, 224, 234), (205, 185, 220)),
    "pale IHC": ((229, 229, 234), (185, 190, 213)),
    "blue counterstain": ((150, 178, 225), (105, 135, 200)),
    "strong DAB": ((125, 65, 35), (165, 175, 215)),
}
GLASSES = [(243, 243, 242), (255, 255, 255), (170, 170, 170), (228, 205, 222), (236, 224, 190), (190, 228, 218)]
MIDDLE = [[256, 256], [256, 512], [512, 256], [512, 512]]


@pytest.mark.parametrize("glass", GLASSES, ids=str)
@pytest.mark.parametrize("stain", STAINS)
def test_tissue_is_judged_against_the_slides_own_glass(tmp_path, stain, glass):
    pixels = (section(256, *STAINS[stain]) * (np.array(glass) / GLASS)).clip(0, 255).astype(np.uint8)
    assert sorted(embed(as_image(tmp_path, pixels), 0.5).coords.tolist()) == MIDDLE


@pytest.mark.parametrize("surround", [0, GLASS, 255])
def test_tinted_and_shaded_glass_is_no_tissue_whatever_fills_the_rest(tmp_path, surround):
    shading = np.linspace(1, 0.93, 1024)[:, None] * (0.94, 0.87, 0.91)
    pixels = np.full((1024, 3072, 3), surround, np.uint8)
    pixels[:, :1024] = section(256, *STAINS["pale IHC"]) * shading
    assert sorted(embed(as_image(tmp_path, pixels), 0.5).coords.tolist()) == MIDDLE


@pytest.mark.parametrize("stain", STAINS)
def test_a_field_with_no_glass_in_it_is_all_tissue(tmp_path, stain):
    assert len(embed(as_image(tmp_path, section(256, *STAINS[stain])[256:768, 256:768]), 0.5).coords) == 4


def test_the_papers_rule_is_kept_for_its_preset(tmp_path):
    preset = tomllib.loads((files("fusion_platform.study") / "presets/nsclc.toml").read_text())
    recipe = replace(RECIPE, quality=preset["modalities"]["slide"]["quality"])
    assert recipe == PAPERS
    with pytest.raises(UnusableSlide, match="no tissue"):
        embed(as_image(tmp_path, section(256, *STAINS["pale IHC"])), 0.5, recipe=recipe)


def test_real_tissue_that_is_faded_or_tinted_keeps_its_tiles(reference, tmp_path):
    with open_slide(reference / "histology/slides/cmu-1-small-region.svs") as slide:
        pixels = np.asarray(Image.fromarray(slide.levels[0].read(0, 0, slide.width, slide.height)).reduce(2))

    def kept(change):
        table = change(np.arange(256) * np.ones((3, 1))).round().astype(int).ravel().tolist()
        path = as_image(tmp_path, np.asarray(Image.fromarray(pixels).point(table)))
        return set(map(tuple, embed(path, 1.0, recipe=Recipe(tile_size=128, mpp=1.0)).coords.tolist()))

    plain = kept(lambda shades: shades)
    faded = kept(lambda shades: GLASS * (shades / GLASS) ** 0.2)
    tinted = kept(lambda shades: shades * [[0.92], [0.8], [0.88]])
    assert len(plain) > 30
    assert len(plain ^ faded) <= 0.15 * len(plain) and len(plain ^ tinted) <= 1


@pytest.mark.parametrize(
    ("name", "reduction", "inked", "clean"),
    [
        ("tcga-green-pen", 4, [(380, 130), (270, 330), (250, 560)], [(60, 450), (600, 300), (150, 150)]),
        ("medium-nuclei-score-green-pen-level1", 4, [(400, 120), (30, 100)], [(450, 420), (300, 450)]),
        ("high-nuclei-score-red-pen-level1", 4, [(270, 60), (290, 190)], [(100, 100), (200, 420), (170, 268)]),
        ("no-tissue-red-pen", 4, [(150, 150), (100, 400), (470, 420)], [(450, 40)]),
        ("wsi-blue-pen", 1, [(165, 67), (152, 115)], [(100, 30), (138, 80)]),
    ],
)
@pytest.mark.parametrize("by_glass", [False, True])
def test_real_pen_marks(reference, by_glass, name, reduction, inked, clean):
    """The points are model-labelled."""
    image = Image.open(reference / "histology" / "pen" / f"{name}.png").convert("RGB")
    pen = find_masks(image.reduce(reduction), by_glass=by_glass).pen
    assert [pen[y // reduction, x // reduction] for x, y in inked + clean] == [True] * len(inked) + [False] * len(clean)


def test_a_real_fold_is_found_and_clean_tissue_is_left_alone(reference):
    folder = reference / "histology"
    fold = find_masks(Image.open(folder / "pen/high-nuclei-score-red-pen-level1.png").convert("RGB").reduce(4)).fold
    assert fold[67, 42] and 0.03 < fold.mean() < 0.12
    assert find_masks(Image.open(folder / "pen/almost-white-2.png").convert("RGB").reduce(4)).tissue.mean() < 0.08
    inked = [find_masks(Image.open(path).reduce(8)).pen.mean() > 0.1 for path in (folder / "lung_tiles").iterdir()]
    assert np.mean(inked) < 0.02


def test_macenko_brings_two_stainings_of_one_tissue_together(tmp_path):
    random = np.random.default_rng(0)
    amounts = (0.15 + random.gamma(0.7, 0.5, (64, 64, 2))).repeat(8, 0).repeat(8, 1)
    stainings = [[[0.65, 0.70, 0.29], [0.20, 0.90, 0.35]], 0.8 * np.array([[0.55, 0.70, 0.45], [0.28, 0.75, 0.6]])]
    recipe, plain, normalized = replace(RECIPE, stain="macenko", remove_pen=False), [], []
    for stains in stainings:
        path = as_image(tmp_path, (240 * np.exp(-amounts @ stains)).astype(np.uint8))
        made = embed(path, 0.5, recipe=recipe)
        plain.append(embed(path, 0.5, recipe=replace(recipe, stain=None)).features)
        normalized.append(np.stack(list(read_tiles(path, recipe, made.coords, 0.5))).astype(int))
        np.testing.assert_allclose(made.features, normalized[-1].mean(axis=(1, 2)), rtol=1e-6)
    assert np.abs(plain[0] - plain[1]).mean() > 10
    assert np.abs(normalized[0] - normalized[1]).mean() < 3
