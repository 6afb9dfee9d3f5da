"""Finds samples that are far more alike than the rest of a cohort, as two samples of one person are. Uses no label."""

from collections import defaultdict

import numpy as np
import scipy

from fusion_platform.core.column_blocks import column_blocks, some_columns
from fusion_platform.core.ranks import mean_ranks

FEWEST_FEATURES = 8
"""With fewer, two patients have much the same values by chance."""
MOST_FEATURES = 2000
FEWEST_OTHERS = 10
"""Samples of other patients, without which nothing can be said to stand out."""
LARGEST_GROUP = 20
"""A group is also at most a tenth of the cohort, or 4 samples. A larger one is a subtype or a batch."""
WIDESPREAD = 0.15
"""The share of samples over the limit from which a cohort plainly repeats people."""
LENIENT, STRICT = 0.75, 1.6
"""Factors on the limit: where repeats are widespread, to miss none; elsewhere, since a few strangers always pass it."""
SAME_SAMPLE = 0.95
"""The correlation of two rows' ranks from which they are taken for one sample in two tables."""
_MOST_DISCRETE_VALUES = 10
_ROWS_AT_ONCE = 1000


def informative_features(values: np.ndarray, is_abundance: bool = False) -> np.ndarray:
    """Samples x the features that vary most, with gaps at their mean: the `profiles` that the rest here take.

    `is_abundance` is for counts and other linear values, whose total is arbitrary.
    """
    totals = np.nansum(values, axis=1, keepdims=True).clip(1e-12) if is_abundance else np.ones(1)

    def prepared(columns: slice | np.ndarray) -> np.ndarray:
        block = values[:, columns].astype(np.float32)
        if is_abundance:  # the division keeps the counting noise of rare features from being the largest variance
            block = np.log1p(block.clip(0) * (np.median(totals) / totals / 5).astype(np.float32))
        known = np.isfinite(block)
        means = np.where(known, block, 0).sum(axis=0) / known.sum(axis=0).clip(1).astype(np.float32)
        return np.where(known, block, means)

    blocks = map(prepared, column_blocks(values))
    spreads = np.concatenate([block.std(axis=0) * (np.ptp(block, axis=0) > 0) for block in blocks])
    chosen = np.argsort(-spreads, kind="stable")[: min(MOST_FEATURES, np.count_nonzero(spreads))]
    return prepared(np.sort(chosen))


def copies(profiles: np.ndarray) -> list[list[int]]:
    """Each group of rows that are identical, beyond what chance explains."""
    groups = defaultdict(list)
    for row, profile in enumerate(profiles if profiles.shape[1] else []):
        groups[profile.tobytes()].append(row)
    if profiles.shape[1] < FEWEST_FEATURES:
        # So few features tell only if the copies themselves do not make their values look common.
        distinct = profiles[[rows[0] for rows in groups.values()]]
        return [rows for n, rows in enumerate(groups.values()) if len(rows) > 1 and not _could_coincide(distinct, n, n)]
    return [rows for rows in groups.values() if len(rows) > 1 and not _could_coincide(profiles, rows[0], rows[1])]


def alike_pairs(profiles: np.ndarray, patients: np.ndarray) -> list[tuple[int, int]]:
    """Pairs of rows, of different patients, that are far more alike than either is to its other neighbours."""
    patients = np.unique(patients, return_inverse=True)[1]
    if profiles.shape[1] < FEWEST_FEATURES or len(patients) - np.bincount(patients).max() < FEWEST_OTHERS:
        return []
    largest = int(np.clip(len(profiles) // 10, 4, LARGEST_GROUP))
    neighbours, likeness = _nearest(_individual_traits(profiles), patients, largest)

    def pairs_over(limit: float) -> list[tuple[int, int]]:
        stands_out = (likeness > limit) & (likeness > 2 * likeness[:, -1:])
        close = {(row, int(neighbours[row, place])) for row, place in np.argwhere(stands_out).tolist()}
        return sorted((row, other) for row, other in close if row < other and (other, row) in close)

    limit = _limit(likeness)
    is_widespread = len(np.unique(pairs_over(limit))) >= WIDESPREAD * len(profiles)
    pairs = pairs_over(limit * (LENIENT if is_widespread else STRICT))
    is_discrete = np.quantile(_distinct(profiles), 0.9) <= _MOST_DISCRETE_VALUES
    return [
        (row, other)
        for row, other in pairs
        if not ((is_discrete or (profiles[row] == profiles[other]).all()) and _could_coincide(profiles, row, other))
    ]


def lookalikes(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A mask of the rows of `values` that are among `others`, even if each matrix was scaled on its own."""
    found = np.zeros(len(values), bool)
    for rows in copies(np.nan_to_num(np.vstack([values, others], dtype=np.float32))):
        found[[row for row in rows if row < len(values) <= rows[-1]]] = True
    parts = [np.nan_to_num(some_columns(part)) for part in (values, others)]
    # Only measurements are ranked. In mutations or copy numbers, all quiet tumours have much the same ranks.
    larger = max(parts, key=len)
    measured = (_distinct(larger) > _MOST_DISCRETE_VALUES) & ((larger == np.median(larger, axis=0)).mean(axis=0) < 0.5)
    if measured.sum() < 4 * FEWEST_FEATURES:
        return found
    ranks = [mean_ranks(part[:, measured], axis=0) / (len(part) + 1) - 0.5 for part in parts]
    first, second = (part / np.linalg.norm(part, axis=1, keepdims=True).clip(1e-12) for part in ranks)
    return found | ((first @ second.T).max(axis=1) > SAME_SAMPLE)


def _distinct(values: np.ndarray) -> np.ndarray:
    """The number of different values in each column."""
    return 1 + np.count_nonzero(np.diff(np.sort(values, axis=0), axis=0), axis=0)


def _could_coincide(profiles: np.ndarray, row: int, other: int) -> bool:
    """Whether two rows share no more uncommon values than some two patients might, as in copy number or mutations."""
    frequencies = (profiles == profiles[row]).mean(axis=0)
    # A gap stands at its column's mean, and patients who lack one value often lack the next.
    uncommon = (frequencies < 0.5) & ~np.isclose(profiles[row], profiles.mean(axis=0, dtype=float), atol=0)
    shared = np.flatnonzero(uncommon & (profiles[row] == profiles[other]))
    if not len(shared) or 2 * len(shared) < uncommon.sum():
        return True
    shared = shared[np.argsort(frequencies[shared], kind="stable")]
    columns = profiles[:, shared].astype(np.float64)
    columns = (columns - columns.mean(axis=0)) / columns.std(axis=0) / np.sqrt(len(columns))
    # One event, such as a lost arm, sets many genes, so a feature counts only if it does not follow a rarer one.
    chance, unlikely, uncounted = 1.0, len(profiles) ** -4.0, np.ones(len(shared), bool)
    while uncounted.any() and chance > unlikely:
        column = int(uncounted.argmax())
        chance *= frequencies[shared[column]]
        uncounted &= np.abs(columns[:, column] @ columns) < 0.6
    return chance > unlikely


def _individual_traits(profiles: np.ndarray) -> np.ndarray:
    """Rows of length 1, in which what many samples share (a subtype, a batch) weighs no more than the rest."""
    scores = scipy.special.ndtri(mean_ranks(profiles, axis=0) / (len(profiles) + 1)).astype(np.float32)
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    scores -= scores.mean(axis=1, keepdims=True)
    # The singular values, from the products along the shorter side. That is quicker than `svd`.
    is_wide, scores = scores.shape[1] > len(scores), scores.astype(np.float64)
    squares, axes = np.linalg.eigh(scores @ scores.T if is_wide else scores.T @ scores)
    lengths = np.sqrt(squares.clip(1e-12))
    capped = np.minimum(lengths, lengths[-1 - min(len(scores) // 10, len(lengths) // 2)])
    traits = (axes * capped if is_wide else scores @ (axes * (capped / lengths))).astype(np.float32)
    return traits / np.linalg.norm(traits, axis=1, keepdims=True).clip(1e-12)


def _nearest(traits: np.ndarray, patients: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Samples x `count`, twice: each row's nearest rows of other patients, and their likeness to it.

    Likeness is a correlation, in robust standard deviations of the row's correlations with all the others.
    """
    found = []
    for start in range(0, len(traits), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        correlations = np.arctanh((traits[rows] @ traits.T).clip(-0.9999, 0.9999))
        correlations -= np.median(correlations, axis=1, keepdims=True)
        spreads = 1.48 * np.median(np.abs(correlations), axis=1, keepdims=True)
        correlations[patients[rows, None] == patients] = -np.inf
        nearest = np.argsort(-correlations, axis=1)[:, :count].copy()
        found.append((nearest, np.take_along_axis(correlations, nearest, axis=1), spreads))
    neighbours, correlations, spreads = map(np.concatenate, zip(*found, strict=True))
    # One row's spread is a noisy figure in a small cohort, and too small a one would make a likeness of nothing.
    return neighbours, correlations / np.maximum(spreads, np.median(spreads)).clip(1e-6)


def _limit(likeness: np.ndarray) -> float:
    """The likeness that hardly two strangers in this cohort should reach.

    Among independent samples that is the largest of all pairs' normal deviates. Real tumours have relatives in their
    biology, so the limit rises with how much closer a typical sample's nearest stranger is than independence allows.
    """
    count = len(likeness)
    after_widest_gap = np.diff(likeness, axis=1).argmin(axis=1) + 1
    nearest_stranger = np.median(likeness[np.arange(count), after_widest_gap])
    return float(2 * np.sqrt(np.log(count)) + 0.5 + 8 * max(0, nearest_stranger - scipy.special.ndtri(1 - 1 / count)))
