"""Table II of "Automated Classification of Osteosarcoma and Benign Tumors using RNA-seq and Plain X-ray"."""

import numpy as np
import pywt
from scipy import ndimage, stats
from skimage.feature import graycomatrix, graycoprops
from skimage.measure import regionprops
from skimage.segmentation import find_boundaries

from fusion_platform.core.errors import FusionError

SMALLEST_TUMOUR = 9
GREY_LEVELS = 32
BORDER_WIDTH = 3
_STATISTICS = ("mean", "sd", "entropy", "kurtosis", "skewness")
_SHAPE = {
    "convex_area": "area_convex",
    "eccentricity": "eccentricity",
    "perimeter": "perimeter",
    "major_axis_length": "axis_major_length",
    "minor_axis_length": "axis_minor_length",
    "solidity": "solidity",
}
_COOCCURRENCE = ("contrast", "correlation", "energy", "homogeneity")
_BANDS = ("approximation", "horizontal", "vertical", "diagonal")

BONE_FEATURES = ("distance_to_joint", "border_clarity")
FEATURE_NAMES = (
    *(f"intensity_{name}" for name in _STATISTICS),
    *_SHAPE,
    *(f"glcm_{name}" for name in _COOCCURRENCE),
    *(f"wavelet_{band}_{name}" for band in _BANDS for name in _STATISTICS),
    *BONE_FEATURES,
)


def tumour_features(image: np.ndarray, tumour: np.ndarray, bone: np.ndarray | None) -> np.ndarray:
    """One value per `FEATURE_NAMES`, from an image in 0-1 and its masks. The last two are NaN without `bone`."""
    if tumour.sum() < SMALLEST_TUMOUR:
        raise FusionError(f"the tumour covers {tumour.sum()} pixels, too few to measure")
    if tumour[[0, 0, -1, -1], [0, -1, 0, -1]].all():
        raise FusionError("the tumour's mask covers all four corners; save it as white on black")
    region = regionprops(tumour.astype(np.uint8))[0]
    approximation, details = pywt.dwt2(image, "haar")
    halved = pywt.dwt2(tumour.astype(float), "haar")[0] > 0
    return np.array(
        [
            *_statistics(image[tumour]),
            *(region[name] for name in _SHAPE.values()),
            *_cooccurrence(image[region.slice], region.image),
            *(value for band in (approximation, *details) for value in _statistics(band[halved])),
            np.nan if bone is None else _distance_to_joint(tumour, bone | tumour),
            np.nan if bone is None else _border_clarity(image, tumour, bone),
        ],
        dtype=np.float32,
    )


def _statistics(values: np.ndarray) -> list[float]:
    if values.std() < 1e-6:
        return [values.mean(), 0, 0, 0, 0]
    entropy = stats.entropy(np.histogram(values, GREY_LEVELS)[0], base=2)
    return [values.mean(), values.std(), entropy, stats.kurtosis(values), stats.skew(values)]


def _cooccurrence(image: np.ndarray, tumour: np.ndarray) -> list[float]:
    """GLCM measures over pairs of tumour pixels in four directions. Level 0 marks the outside, and is dropped."""
    levels = (np.minimum(image * GREY_LEVELS, GREY_LEVELS - 1).astype(np.uint8) + 1) * tumour
    counts = graycomatrix(levels, [1], np.arange(4) * np.pi / 4, GREY_LEVELS + 1, symmetric=True)
    return [graycoprops(counts[1:, 1:].sum(axis=3, keepdims=True), name).item() for name in _COOCCURRENCE]


def _distance_to_joint(tumour: np.ndarray, bone: np.ndarray) -> float:
    """Pixels along the bone's long axis from the tumour to the nearer end. An end cut off by the frame is ignored."""
    points = np.argwhere(bone)
    axis = np.linalg.eigh(np.cov(points.T))[1][:, -1]
    at_frame = ((points == 0) | (points == np.subtract(bone.shape, 1))).any(axis=1)
    distances = []
    for direction in (axis, -axis):
        along = points @ direction
        if not at_frame[along > along.max() - 0.05 * np.ptp(along)].any():
            distances.append(along.max() - (np.argwhere(tumour) @ direction).max())
    return min(distances, default=np.nan)


def _border_clarity(image: np.ndarray, tumour: np.ndarray, bone: np.ndarray) -> float:
    """The mean intensity gradient where the tumour meets healthy bone, divided by that within the healthy bone."""
    healthy = bone & ~tumour
    border = find_boundaries(tumour) & ndimage.binary_dilation(healthy)
    inner = ndimage.binary_erosion(healthy, iterations=BORDER_WIDTH)
    if not border.any() or not inner.any():
        return np.nan
    slope = ndimage.gaussian_gradient_magnitude(image, 1)
    return slope[border].mean() / (slope[inner].mean() + 1e-4)
