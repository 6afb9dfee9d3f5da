"""The morphology of an H&E tile: its nuclei, how they are arranged, and its open spaces."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import Delaunay, KDTree
from skimage.filters import threshold_otsu
from skimage.segmentation import watershed

FAINTEST_NUCLEUS = 0.25
"""In optical density of haematoxylin. Otsu's threshold alone would find nuclei in bare stroma."""
DARKEST_SPACE = 0.82
SMALLEST_OBJECT = 12
NUCLEAR_SPACING = 9
"""Two peaks of haematoxylin in a window this wide are one nucleus."""
BOX_SIZES = (1, 2, 4, 8, 16)
_STATISTICS: dict[str, Callable] = {"mean": np.mean, "sd": np.std, "median": np.median, "max": np.max}


def morphology(haematoxylin: np.ndarray, grey: np.ndarray) -> dict[str, float]:
    """Features by name, from two rows x columns images. A measure of objects that the tile lacks is 0."""
    nuclei, spaces = _nuclei(haematoxylin), ndimage.label(grey > DARKEST_SPACE)[0]
    nuclear_shapes, centres = _shapes(nuclei, haematoxylin)
    groups = {"nuclei": nuclear_shapes, "spaces": _shapes(spaces, grey)[0], "arrangement": _arrangement(centres)}
    features = {
        f"{group}_{measure}_{name}": float(statistic(values)) if len(values) else 0.0
        for group, measures in groups.items()
        for measure, values in measures.items()
        for name, statistic in _STATISTICS.items()
    }
    for group, labels in {"nuclei": nuclei, "spaces": spaces}.items():
        areas = groups[group]["area"]
        features[f"{group}_per_megapixel"] = len(areas) / grey.size * 1e6
        features[f"{group}_share"] = areas.sum() / grey.size
        features[f"{group}_fractal_dimension"] = _box_dimension(labels > 0)
    return features


def _nuclei(haematoxylin: np.ndarray) -> np.ndarray:
    """A label image of the nuclei. Touching ones are split by a watershed between their peaks of stain."""
    smooth = ndimage.gaussian_filter(haematoxylin, 2, truncate=2.5)
    stained = smooth > max(threshold_otsu(smooth[::2, ::2]), FAINTEST_NUCLEUS)
    peaks = stained & (smooth == ndimage.maximum_filter(smooth, NUCLEAR_SPACING))
    return watershed(-smooth, ndimage.label(peaks)[0], mask=stained)


def _shapes(labels: np.ndarray, image: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each object's measures and centre. All objects at once: `regionprops` takes longer than the rest of the tile."""
    rows, columns = np.nonzero(labels)
    owners, shades = labels[rows, columns], image[rows, columns].astype(np.float64)
    areas = np.bincount(owners)
    large = areas >= SMALLEST_OBJECT

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners, values)[large] / areas[large]

    y, x, shade = mean(rows), mean(columns), mean(shades)
    yy, xx, xy = mean(rows * rows) - y * y, mean(columns * columns) - x * x, mean(rows * columns) - x * y
    middle, half_gap = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    major, minor = 4 * np.sqrt(middle + half_gap), 4 * np.sqrt(np.maximum(middle - half_gap, 0))
    padded = np.pad(labels, 1)
    neighbours = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    open_sides = sum((neighbour != labels).view(np.uint8) for neighbour in neighbours)
    # Counting pixels' sides overstates a length by 4 / pi, on average over its directions.
    perimeter = mean(np.asarray(open_sides)[rows, columns]) * areas[large] * np.pi / 4
    measures = {
        "area": areas[large],
        "perimeter": perimeter,
        "major_axis": major,
        "minor_axis": minor,
        "eccentricity": np.sqrt(1 - (minor / major) ** 2),
        "circularity": 4 * np.pi * areas[large] / perimeter**2,
        "shade": shade,
        "mottling": np.sqrt(np.maximum(mean(shades * shades) - shade * shade, 0)),
    }
    return measures, np.column_stack([x, y])


def _arrangement(centres: np.ndarray) -> dict[str, np.ndarray]:
    """Lengths and areas in the Delaunay triangulation of the nuclei, its spanning tree, and their neighbourhoods."""
    names = ("delaunay_side", "delaunay_area", "spanning_edge", "nearest", "fifth_nearest")
    if len(centres) < 6 or np.linalg.matrix_rank(centres - centres[0], tol=1e-3) < 2:
        return dict.fromkeys(names, np.empty(0))
    triangles = Delaunay(centres).simplices
    ends = np.unique(np.sort(triangles[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)), axis=0).T
    sides = np.linalg.norm(centres[ends[0]] - centres[ends[1]], axis=1)
    areas = np.abs(np.linalg.det(centres[triangles[:, 1:]] - centres[triangles[:, :1]])) / 2
    tree = minimum_spanning_tree(coo_array((sides, tuple(ends)), shape=(len(centres), len(centres))))
    nearest, fifth = KDTree(centres).query(centres, k=[2, 6])[0].T
    return dict(zip(names, (sides, areas, tree.data, nearest, fifth), strict=True))


def _box_dimension(mask: np.ndarray) -> float:
    counts = []
    for _ in BOX_SIZES:
        counts.append(np.count_nonzero(mask))
        mask = mask[:-1:2] | mask[1::2]
        mask = mask[:, :-1:2] | mask[:, 1::2]
    return float(-np.polyfit(np.log(BOX_SIZES), np.log(counts), 1)[0]) if all(counts) else 0.0
