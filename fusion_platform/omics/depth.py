"""Keeps sequencing depth, or an array's brightness, from passing for a difference between classes.

Dividing by a size factor is not enough. Shallow samples have more zeros and noisier logarithms, which shifts each
weakly expressed gene a little, and a learner adds those shifts up. Regressing each gene on depth is no cure either:
the errors of thousands of slopes add up in the same way.
"""

from typing import Self

import numpy as np

from fusion_platform.core.column_blocks import some_columns
from fusion_platform.omics.counts import CountNormalizer
from fusion_platform.omics.normalizer import LogValues, Normalizer, NormalScores
from fusion_platform.omics.shifts import SD_PER_MAD, ClassShifts, are_usual, differs

COMMON = 1 / 3
"""An effect counts as shared by the features if it makes up this share of their variance or squared shifts."""
LIKELY, CERTAIN = 0.05, 0.001
"""P-value thresholds."""
MODERATE, LARGE = 0.5, 0.8
"""Effect sizes (Cohen's d)."""
SMALLEST_BAND, MOST_BANDS = 15, 10
UNEVEN = 0.3
"""In standard errors. A band is doubtful if its class shift differs by this much from the most abundant band's."""
REACH = 4
"""Depth may move a feature up to this many times as far as it moves the feature's band."""


def without_depth(normalizer: Normalizer, values: np.ndarray, y: np.ndarray) -> Normalizer:
    """The fitted `normalizer` itself, or with a correction after it if the training samples show that they need one."""
    classes = len(np.unique(y))
    if len(normalizer.kept_) < SMALLEST_BAND or not 1 < classes < len(y) - 1:
        return normalizer
    if isinstance(normalizer, CountNormalizer):
        confounded = differs(np.log(normalizer.training_depths_), y, LIKELY, MODERATE)
        return DepthCorrected(normalizer, confounded).fit(values, y) if confounded else normalizer

    normalized = some_columns(normalizer.transform(values)).astype(np.float64)
    levels = overall_levels(normalized)
    unscaled = _is_unscaled(normalized, levels)
    if (unscaled and differs(levels, y, LIKELY, MODERATE)) or _shows_hidden_depth(normalized, some_columns(values), y):
        return DepthCorrected(normalizer, confounded=True).fit(values, y)
    # Linear values whose level varies so much are estimated counts or raw intensities, which always need scaling.
    if unscaled and (isinstance(normalizer, LogValues) or differs(levels, y, LIKELY)):
        return DepthCorrected(normalizer, confounded=False).fit(values, y)
    return normalizer


def apparent_depths(logarithms: np.ndarray) -> np.ndarray:
    """A proxy for each sample's depth: its overall level or, in scaled data with many zeros, its share detected."""
    levels, dropouts = overall_levels(logarithms), _dropouts(logarithms)
    return 1 - dropouts.mean(axis=1) if dropouts.mean() > 0.05 and not _is_unscaled(logarithms, levels) else levels


def overall_levels(logarithms: np.ndarray) -> np.ndarray:
    """Each sample's interquartile mean of its deviations from the feature means; shape (samples,)."""
    deviations = np.sort(np.nan_to_num(logarithms - np.nanmean(logarithms, axis=0)), axis=1)
    quarter = deviations.shape[1] // 4
    return deviations[:, quarter : deviations.shape[1] - quarter].mean(axis=1, dtype=np.float64)


class DepthCorrected(Normalizer):
    """Wraps a fitted normaliser, and subtracts each sample's mean level per band: features of similar abundance.

    That is exact only where depth moves a band's features alike. So if depth is `confounded` with the class, the
    features that it moves unevenly are muted (set to zero in every sample), unless they differ between classes by more
    than depth could cause.
    """

    per_feature = False

    def __init__(self, normalizer: Normalizer, confounded: bool) -> None:
        self.normalizer = normalizer
        self.confounded = confounded

    def fit(self, values: np.ndarray, y: np.ndarray) -> Self:
        self.kept_ = self.normalizer.kept_
        normalized = self.normalizer.transform_training(values)
        found = ClassShifts.of(normalized, y)
        bands = _bands(normalized, min(len(self.kept_) // SMALLEST_BAND, MOST_BANDS))
        self.anchors_ = [band[are_usual(found.shifts[:, band], found.errors[:, band])] for band in bands]
        self.band_ = np.empty(len(self.kept_), dtype=np.int8)
        for number, band in enumerate(bands):
            self.band_[band] = number
        self.muted_ = np.zeros(len(self.kept_), dtype=bool)
        if self.confounded and isinstance(self.normalizer, NormalScores):
            # Z-scores have lost each feature's scale, so depth moves no two of them alike.
            self.muted_ = _within_common_shift(ClassShifts.of(np.nan_to_num(values[:, self.kept_]), y))
        elif self.confounded:
            self._mute(values, normalized, found, y)
        self.centres_ = self._levels(normalized).mean(axis=0)
        return self

    def transform(self, values: np.ndarray) -> np.ndarray:
        return self._corrected(self.normalizer.transform(values))

    def transform_training(self, values: np.ndarray) -> np.ndarray:
        return self._corrected(self.normalizer.transform_training(values))

    def _corrected(self, normalized: np.ndarray) -> np.ndarray:
        for row, levels in zip(normalized, self._levels(normalized) - self.centres_, strict=True):
            row -= levels[self.band_]
            row[self.muted_] = 0
        return normalized

    def _levels(self, normalized: np.ndarray) -> np.ndarray:
        """Samples x bands: the mean of each band's anchors, its features that have no class difference of their own."""
        return np.array([[row[anchors].mean(dtype=np.float64) for anchors in self.anchors_] for row in normalized])

    def _mute(self, values: np.ndarray, normalized: np.ndarray, found: ClassShifts, y: np.ndarray) -> None:
        doubtful, explained = self._band_effects(found, ClassShifts.of(self._levels(normalized), y).shifts)
        dropouts = _dropouts(values)[:, self.kept_]
        if differs(dropouts.mean(axis=1), y, LIKELY):
            doubtful |= dropouts.any(axis=0)
        self.muted_ = doubtful & explained
        # Doubtful anchors would hand their bias on to the sound features of their band.
        sound = [anchors[~doubtful[anchors]] for anchors in self.anchors_]
        self.anchors_ = [new if len(new) >= 5 else old for new, old in zip(sound, self.anchors_, strict=True)]
        # Traces of depth stay in the sound features. With nothing else to find, a learner would find those.
        if explained.all() and not doubtful.all():
            left = normalized[:, ~doubtful] - self._levels(normalized).astype(np.float32)[:, self.band_[~doubtful]]
            if not ClassShifts.of(left, y).show_any_difference():
                self.muted_[:] = True

    def _band_effects(self, found: ClassShifts, band_shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each feature: whether depth moves its band unevenly, and whether depth could be all that moves it."""
        errors = np.column_stack([np.median(found.errors[:, anchors], axis=1) for anchors in self.anchors_])
        even = band_shifts[:, [-1]]
        uneven = (band_shifts - even) / errors
        by_chance = 3 * np.sqrt(2 / len(self.anchors_[-1]))
        last_uneven = np.flatnonzero((np.abs(uneven) > max(UNEVEN, by_chance)).any(axis=0)).max(initial=-1)
        farthest = even + REACH * uneven[:, self.band_] * np.maximum(found.errors, errors[:, self.band_])
        return self.band_ <= last_uneven, found.are_within(0, even, farthest)  # depth does not move a silent gene


def _is_unscaled(logarithms: np.ndarray, levels: np.ndarray) -> bool:
    return bool(levels.var() > COMMON * np.median(np.nanvar(logarithms, axis=0)))


def _within_common_shift(found: ClassShifts) -> np.ndarray:
    """Whether each feature's shift lies between none and a generous bound on the shift that most features show."""
    usual = np.median(found.scores, axis=1, keepdims=True)
    spread = SD_PER_MAD * np.median(np.abs(found.scores - usual), axis=1, keepdims=True)
    beyond_chance = np.sqrt(np.maximum(spread**2 - 1, 0))
    return found.are_within(0, (usual + np.sign(usual) * 2 * REACH * beyond_chance) * found.errors)


def _shows_hidden_depth(normalized: np.ndarray, values: np.ndarray, y: np.ndarray) -> bool:
    """Whether the classes differ in a trace of depth: a shared offset, zeros, or weak genes against strong ones."""
    *weaker, strong = (normalized[:, band] for band in _bands(normalized, 3))
    strong = strong[:, are_usual(ClassShifts.of(strong - overall_levels(strong)[:, None], y).scores, 1)]
    dropouts = _dropouts(values)
    views = [normalized, dropouts[:, dropouts.any(axis=0)], np.hstack(weaker) - overall_levels(strong)[:, None]]
    return any(_shift_together(view, y) for view in views if view.shape[1] >= SMALLEST_BAND)


def _shift_together(values: np.ndarray, y: np.ndarray) -> bool:
    """Whether the classes differ strongly by one shift that nearly all features share."""
    scores = ClassShifts.of(values, y).scores
    usual = are_usual(scores, 1)
    common, own = scores[:, usual].mean(axis=1) ** 2, scores[:, usual].var(axis=1) - 1  # chance alone gives 1
    is_shared = (common > COMMON * (common + own))[common.argmax()]
    return bool(is_shared) and differs(values[:, usual].mean(axis=1), y, CERTAIN, LARGE)


def _dropouts(values: np.ndarray) -> np.ndarray:
    """Where a feature was not detected: it is zero, or tied at its lowest value as the z-scores of zeros are."""
    lowest = np.fmin.reduce(values)
    at_lowest = values == lowest
    return at_lowest & ((lowest == 0) | (np.count_nonzero(at_lowest, axis=0) > 1))


def _bands(values: np.ndarray, count: int) -> list[np.ndarray]:
    """Columns from weak to abundant: by how often they are at their lowest value, and then by their mean."""
    at_lowest = np.count_nonzero(values == values.min(axis=0), axis=0)
    return np.array_split(np.lexsort([values.mean(axis=0), -at_lowest]), count)
