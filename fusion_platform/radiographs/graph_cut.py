"""Lazy Snapping (Li, Sun, Tang and Shum, 2004): a minimum cut over watershed superpixels, held by seed points."""

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow
from scipy.spatial import KDTree
from skimage.filters import sobel
from skimage.measure import label
from skimage.morphology import local_minima
from skimage.segmentation import watershed

from fusion_platform.core.errors import FusionError

SHADE_WEIGHT = 0.5
BORDER_WEIGHT = 0.2
"""The cost per pixel of border. It is multiplied by the object's radius, so that resolution does not matter."""
REACH = 2.1
"""The object's expected radius, in standard deviations of its seeds: 2 for a filled ellipse, plus a margin."""
ROUNDING = 0.025
_TOTAL_CAPACITY = 2**28  # SciPy's flows are 32-bit integers


def graph_cut(image: np.ndarray, foreground: np.ndarray, background: np.ndarray) -> np.ndarray:
    """A mask of the image's shape with every foreground seed and no background seed. Seeds are n x (row, column)."""
    if set(map(tuple, foreground.tolist())) & set(map(tuple, background.tolist())):
        raise FusionError("a foreground seed and a background seed lie on the same pixel")
    smooth = ndimage.gaussian_filter(image, 1)
    regions = _superpixels(smooth, np.concatenate([foreground, background]))
    inside, outside = regions[tuple(foreground.T)], regions[tuple(background.T)]
    areas = np.bincount(regions.ravel())
    shades, *centre = (np.bincount(regions.ravel(), v.ravel()) / areas for v in (smooth, *np.indices(image.shape)))
    centres = np.column_stack(centre)

    spread = _spread(foreground, background)
    offsets = centres - foreground.mean(axis=0)
    deviations = np.sqrt(np.einsum("ij,ij->i", offsets @ np.linalg.inv(spread), offsets))
    # The paper's likelihood term is intensity, which cannot tell a grey tumour from grey tissue far away. Two terms
    # for position are added: a penalty near background seeds, and a reward among the foreground seeds.
    preference = areas * (
        SHADE_WEIGHT * _closer(shades[:, None], shades[inside, None], shades[outside, None], slack=0.05)
        + np.minimum(_closer(centres, foreground, background, slack=1), 0)
        + np.maximum(REACH - deviations, -2)
    )
    radius = 2 * np.linalg.det(spread) ** 0.25
    borders = BORDER_WEIGHT * radius * _borders(regions, shades, near=deviations < 2 * REACH)
    mask = _source_side(preference, borders, inside, outside)[regions]

    pieces = label(mask, connectivity=1)
    mask = np.isin(pieces, pieces[tuple(foreground.T)])
    gaps = label(~mask, connectivity=1)
    holes = ndimage.binary_fill_holes(mask) & ~np.isin(gaps, gaps[tuple(background.T)])
    return mask | holes


def _superpixels(image: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """A label image, numbered from 0. Each seed starts its own basin, so no superpixel has seeds of both kinds."""
    gradient = sobel(image)
    markers = label(local_minima(gradient, connectivity=1), connectivity=1)
    markers[tuple(seeds.T)] = markers.max() + 1 + np.arange(len(seeds))
    return np.unique(watershed(gradient, markers), return_inverse=True)[1].reshape(image.shape)


def _spread(foreground: np.ndarray, background: np.ndarray) -> np.ndarray:
    """The seeds' covariance, widened so that one seed, or a line of them, still stands for an area."""
    covariance = np.cov(foreground.T) if len(foreground) > 1 else np.zeros((2, 2))
    room = KDTree(background).query(foreground)[0].min()
    # A single seed is assumed to reach half way to the background. That assumption fades with more seeds.
    widening = (room / 4) ** 2 / len(foreground) ** 2 + ROUNDING * np.trace(covariance) + 0.25
    return covariance + widening * np.eye(2)


def _closer(values: np.ndarray, foreground: np.ndarray, background: np.ndarray, slack: float) -> np.ndarray:
    """For each row of `values`, a score from 1, at a foreground example, to -1, at a background one."""
    near, far = (KDTree(examples).query(values)[0] for examples in (foreground, background))
    return (far - near) / (far + near + slack)


def _borders(regions: np.ndarray, shades: np.ndarray, near: np.ndarray) -> csr_array:
    """Superpixels x superpixels: the cost of a cut, which is their shared length, lower where intensities differ."""
    first = np.concatenate([regions[:-1].ravel(), regions[:, :-1].ravel()])
    second = np.concatenate([regions[1:].ravel(), regions[:, 1:].ravel()])
    first, second = first[first != second], second[first != second]
    steps = (shades[first] - shades[second]) ** 2
    typical = np.mean(steps[near[first] | near[second]]) + 1e-9
    costs = coo_array((1 / (1 + steps / typical), (first, second)), shape=(len(shades), len(shades)))
    return csr_array(costs + costs.T)


def _source_side(preference: np.ndarray, borders: csr_array, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Which nodes the minimum cut leaves with the foreground."""
    count, links = len(preference), borders.tocoo()
    source, sink, nodes = count, count + 1, np.arange(count)
    # An edge to the source or sink that outweighs all of a node's borders is never cut, so capacities are capped there.
    unbreakable = borders.sum(axis=1) * 1.01 + borders.data.mean()
    ties = np.clip(preference, -unbreakable, unbreakable)
    ties[inside], ties[outside] = unbreakable[inside], -unbreakable[outside]
    tails = np.concatenate([links.row, np.where(ties > 0, source, nodes)])
    heads = np.concatenate([links.col, np.where(ties > 0, nodes, sink)])
    capacities = np.concatenate([links.data, np.abs(ties)])
    whole = np.round(capacities * _TOTAL_CAPACITY / capacities.sum()).astype(np.int32)
    graph = csr_array((whole, (tails, heads)), shape=(count + 2, count + 2))
    unsaturated = (graph - maximum_flow(graph, source, sink).flow) > 0
    return np.isin(nodes, breadth_first_order(unsaturated, source, return_predecessors=False))
