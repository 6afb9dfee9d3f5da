import numpy as np
import pytest
from scipy import ndimage

from benchmarks.graph_cut import dice, scores
from fusion_platform.core.errors import FusionError
from fusion_platform.radiographs.features import BONE_FEATURES, FEATURE_NAMES, tumour_features
from fusion_platform.radiographs.images import Radiograph
from fusion_platform.radiographs.outlines import Seeds, outline
from fusion_platform_tests.support.xrays import TUMOUR_SEEDS, draw_xray

PIXELS, TUMOUR, BONE = draw_xray(np.random.default_rng(0))
SEEDS = Seeds(**TUMOUR_SEEDS)


def cut(marking, pixels=PIXELS, size=96):
    return outline(Radiograph(pixels), marking, None, size, None)


def measured(image, tumour=TUMOUR, bone=BONE):
    return dict(zip(FEATURE_NAMES, tumour_features(image, tumour, bone), strict=True))


@pytest.mark.parametrize("place", ["near", "anywhere"])
def test_graph_cut_beats_the_seeds_hull_on_real_tumours(reference, place):
    cuts, hulls, _ = scores(sorted((reference / "bone" / "images").glob("*.png"))[1::8], place).T
    assert cuts.mean() > hulls.mean() + 0.05


@pytest.mark.parametrize("size", [96, 384])
def test_the_cut_snaps_to_an_edge_at_any_scale(size):
    assert dice(cut(SEEDS, size=size).tumour, cut(TUMOUR, size=size).tumour) > 0.93


def test_the_cut_follows_the_image_and_not_just_the_seeds():
    narrow = TUMOUR & (np.abs(np.arange(80) - 40) < 7)
    pixels = np.where(TUMOUR & ~narrow, PIXELS - 1200, PIXELS)
    assert dice(cut(SEEDS, pixels).tumour, narrow) > 0.93 > dice(cut(SEEDS).tumour, narrow)


@pytest.mark.parametrize("seed", range(5))
def test_every_seed_is_obeyed_however_they_are_mixed(seed):
    random = np.random.default_rng(seed)
    points = np.column_stack(np.divmod(random.choice(900, 2 + 10 * seed, replace=False), 30)) + 25
    inside, outside = points[::2], points[1::2]
    mask = cut(Seeds(inside.tolist(), outside.tolist())).tumour
    assert mask[inside[:, 1], inside[:, 0]].all() and not mask[outside[:, 1], outside[:, 0]].any()


@pytest.mark.parametrize(
    ("marking", "message"),
    [
        (Seeds(((40, 40),), ()), "both foreground and background"),
        (Seeds(((40, 40),), ((85, 10),)), "x 85, y 10 lies outside the image of 80 x 96"),
        (Seeds(((40, 40),), ((40, 40),)), "same pixel"),
        (Seeds(((0.5, 0.4),), ((0.1, 0.9),)), "in pixels"),
        (TUMOUR.T, "mask is 96 x 80 pixels, but the image is 80 x 96"),
        (TUMOUR & False, "empty"),
        (~TUMOUR, "white on black"),
    ],
)
def test_bad_marks_are_refused(marking, message):
    with pytest.raises(FusionError, match=message):
        cut(marking).features()


def test_features_of_a_striped_rectangle_by_hand():
    tumour = np.zeros_like(TUMOUR)
    tumour[20:60, 30:50] = True
    image = np.random.default_rng(0).random(tumour.shape)
    image[20:60, 30:50] = np.tile([0.25, 0.75], (40, 10))
    across, along = 40 * 19 + 2 * 39 * 19, 39 * 20
    expected = {
        "intensity_mean": 0.5,
        "intensity_sd": 0.25,
        "intensity_entropy": 1,
        "intensity_kurtosis": -2,
        "intensity_skewness": 0,
        "convex_area": 800,
        "solidity": 1,
        "perimeter": 2 * (39 + 19),
        "major_axis_length": 4 * np.sqrt((40**2 - 1) / 12),
        "minor_axis_length": 4 * np.sqrt((20**2 - 1) / 12),
        "glcm_contrast": 16**2 * across / (across + along),
        "glcm_correlation": (along - across) / (across + along),
        "wavelet_approximation_mean": 1,
        "wavelet_vertical_mean": -0.5,
        "wavelet_horizontal_mean": 0,
        "distance_to_joint": 20 - 8,
    }
    found = measured(image, tumour)
    assert len(found) == 11 + 4 + 20 + 2
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_only_two_features_need_the_bone():
    found = measured(PIXELS / 4095, bone=None)
    assert {name for name, value in found.items() if np.isnan(value)} == set(BONE_FEATURES)


def test_a_bone_that_leaves_the_frame_at_both_ends_shows_no_joint():
    assert np.isnan(measured(PIXELS / 4095, bone=BONE | BONE[::-1])["distance_to_joint"])


def test_a_blurred_border_is_less_clear():
    faded = PIXELS + 1200 * (ndimage.gaussian_filter(TUMOUR * 1.0, 4) - TUMOUR)
    assert measured(PIXELS / 4095)["border_clarity"] > 2 * measured(faded / 4095)["border_clarity"]
