"""Graph cut from ten foreground and ten background points, against the real tumour masks of BTXRD.

python -m benchmarks.graph_cut
"""

import numpy as np
from scipy import ndimage
from skimage.morphology import convex_hull_image

from benchmarks.timing import DATA, need_reference_data, timed
from fusion_platform.radiographs import graph_cut as cutting
from fusion_platform.radiographs.images import decode_mask, decode_radiograph

SEEDS = 10
PLACES = ("near", "anywhere")


def draw_seeds(truth, place, random):
    """Points drawn evenly from the tumour, and from all the rest or a band as wide as the tumour's radius."""
    allowed = ~truth
    if place == "near":
        allowed &= ndimage.distance_transform_edt(allowed) <= np.sqrt(truth.sum() / np.pi)
    return [random.choice(np.argwhere(region), SEEDS, replace=False) for region in (truth, allowed)]


def dice(mask, truth):
    return 2 * (mask & truth).sum() / (mask.sum() + truth.sum())


def hull(shape, points):
    marked = np.zeros(shape, dtype=bool)
    marked[tuple(points.T)] = True
    return convex_hull_image(marked)


def ellipse(shape, points):
    """A stronger baseline that is as blind to the image: the ellipse that the points would fill evenly."""
    offsets = np.moveaxis(np.indices(shape), 0, -1) - points.mean(axis=0)
    return ((offsets @ np.linalg.inv(np.cov(points.T))) * offsets).sum(axis=-1) <= cutting.REACH**2


def scores(images, place):
    """Dice of the graph cut, the hull and the ellipse: a row per image."""
    rows = []
    for path in images:
        truth = decode_mask((path.parents[1] / "masks" / path.name).read_bytes())
        image = decode_radiograph(path.read_bytes()).standardised(truth.shape)
        inside, outside = draw_seeds(truth, place, np.random.default_rng(list(path.stem.encode())))
        masks = cutting.graph_cut(image, inside, outside), hull(truth.shape, inside), ellipse(truth.shape, inside)
        rows.append([dice(mask, truth) for mask in masks])
    return np.array(rows)


def main():
    need_reference_data()
    images = sorted((DATA / "bone" / "images").glob("*.png"))
    print("background  images              graph cut   hull  ellipse  cut - hull (95% interval)  cut wins")
    for place in PLACES:
        _, seconds, found = timed(scores, images, place)
        # The energy's weights were chosen on every fourth image.
        for name, rows in {"all": found, "not tuned on": np.delete(found, np.s_[::4], axis=0)}.items():
            cut, hulls, ellipses = rows.T
            gain, margin = (cut - hulls).mean(), 1.96 * (cut - hulls).std(ddof=1) / np.sqrt(len(rows))
            print(
                f"{place:10}  {len(rows):3} {name:15} {cut.mean():9.3f}  {hulls.mean():.3f}  {ellipses.mean():7.3f}  "
                f"{gain:.3f} ({gain - margin:.3f} to {gain + margin:.3f})     {(cut > hulls).sum()}"
            )
        print(f"{seconds / len(images) * 1000:.0f} ms of CPU an image, with reading and both baselines")


if __name__ == "__main__":
    main()
