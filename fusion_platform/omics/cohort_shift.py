"""Measures how far a cohort's features lie from the training data, and moves them back. It sees no label of theirs."""

from typing import Literal, NamedTuple, Self

import numpy as np
import scipy

from fusion_platform.core.column_blocks import column_blocks, some_columns
from fusion_platform.core.errors import FusionError
from fusion_platform.core.part import Part
from fusion_platform.omics.case_mix import MixSearch, line_through, mixed
from fusion_platform.omics.even_scale import EvenScale, known_mean
from fusion_platform.omics.units import LARGEST_SCORE

FEWEST_SAMPLES = 3
"""With fewer, a shift cannot be told from the samples' own biology."""
MOST_MARKERS = 50
SMALLEST_SHIFT, LARGE_SHIFT = 0.3, 1.0
"""In standard deviations within a training class. A shift between the two, such as another hospital's, may in part be
other patients' biology, and taking that away would do more harm than the shift does."""
SMALLEST_STRETCH = 1.5
BY_CHANCE = 0.001
_CLASS_PRIOR = 10
"""A class's covariance is drawn towards the pooled one as if by this many samples."""

Method = Literal["no shift", "left", "one offset", "each feature"]
Numbers = np.ndarray | float


class Shift(NamedTuple):
    size: float
    """The root mean square of the features' shifts that neither chance nor any mix of the classes explains."""
    is_clear: bool
    """Whether it is beyond chance, and large enough to matter."""
    is_large: bool
    common: float
    """The offset that all features share, or 0 if that is a small part of the shift."""


class Correction(Part):
    """What was found of one cohort, and the map of its values onto the training data."""

    def __init__(self, method: Method, size: float | None, mix: dict[str, float] | None = None) -> None:
        """`size` is the features' typical shift in standard deviations, or None between different units.

        `mix` is the shares of the classes that a map of each feature assumes.
        """
        self.method = method
        self.size = size
        self.mix = mix

    @property
    def moves(self) -> bool:
        return self.method in ("one offset", "each feature")

    def through(self, theirs: EvenScale, factors: Numbers, offsets: Numbers, training: "TrainingSummary") -> Self:
        self.theirs_, self.factors_, self.offsets_ = theirs, factors, offsets
        self.ours_, self.fills_, self.coded_ = training.scale_, training.shares_ @ training.means_, training.coded_
        return self

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Samples x features, in the training data's units and with gaps at its means. Each row is moved on its own."""
        if not self.moves:
            return values
        moved = self.theirs_.forward(values) * self.factors_ + self.offsets_
        moved = self.ours_.back(np.where(np.isnan(moved), self.fills_, moved))
        return np.where(self.coded_, values, moved).astype(np.float32)

    def in_words(self) -> str:
        """What was found and done, and what that assumes."""
        found = "It is in other units than the training data"
        if self.size is not None:
            found = f"Its features are shifted by {self.size:.1f} SD from the training data"
        if self.method == "no shift":
            return "It shows no shift from the training data, and was taken as it came."
        if self.method == "left":
            return f"{found}. The values were taken as they came."
        if self.method == "one offset":
            return f"{found}. Only the part that they all share was taken away, since the rest may be biology."
        assumed = "its patients are on the whole like the training patients"
        if self.mix and len(self.mix) > 1:
            shares = ", ".join(f"{share:.0%} {name}" for name, share in self.mix.items())
            assumed = f"it holds {shares} (estimated without labels), each like that group in training"
        return f"{found}. Each feature was moved onto the training scale, assuming that {assumed}."


class TrainingSummary(Part):
    """Each class's means and variances in training, and its covariance over a few markers. It keeps no sample."""

    def __init__(self, units: str | None, names: list[str]) -> None:
        self.units = units
        self.names = names

    def fit(self, values: np.ndarray, classes: np.ndarray) -> Self:
        """`values` are samples x features, and `classes` their places among the `names`."""
        self.scale_ = EvenScale(self.units).fit(values)
        even, self.samples_ = self.scale_.forward(values), len(values)
        self.classes_, classes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
        self.shares_ = sizes / sizes.sum()
        averaging = np.eye(len(sizes))[classes].T / sizes[:, None]
        self.means_, variances = np.empty((2, len(sizes), values.shape[1]))
        self.coded_, self.varies_ = np.zeros((2, values.shape[1]), bool)
        for block in column_blocks(values):
            part = _filled(even[:, block])
            self.means_[:, block] = averaging @ part
            variances[:, block] = averaging @ (part - self.means_[classes, block]) ** 2
            self.coded_[block] = self.units == "numbers" and _are_codes(values[:, block])
            self.varies_[block] = (np.ptp(part, axis=0) > 0) & ~self.coded_[block]
        total = mixed(self.shares_, self.means_, variances)[1]
        self.variances_ = _towards_pooled(variances, sizes) + 1e-3 * np.where(self.varies_, total, 1)
        self.markers_ = self._markers()
        self.covariances_ = self._covariances(_filled(even[:, self.markers_]), classes, sizes)
        self.freedom_ = _freedom(_filled(some_columns(even)) - some_columns(self.means_)[classes])
        return self

    def correction(self, values: np.ndarray, units: str | None, wanted: bool = True) -> Correction:
        """For a cohort's samples x the same features, in `units`. Unless it is `wanted`, the shift is only measured."""
        size, theirs = None, self.scale_
        if units == self.units:
            shift = self._shift(theirs.forward(values))
            size = shift.size
            if not shift.is_clear:
                return Correction("no shift", size)
            if not wanted or len(values) < FEWEST_SAMPLES or not (shift.is_large or shift.common):
                return Correction("left", size)
            if not shift.is_large:
                return Correction("one offset", size).through(theirs, 1.0, -shift.common, self)
        elif not wanted or len(values) < FEWEST_SAMPLES:
            hindrance = f"which takes {FEWEST_SAMPLES} samples or more" if wanted else "but `correct` is false"
            raise FusionError(
                f"its units are {units} and the model's {self.units}, so it has to be corrected, {hindrance}"
            )
        if units != self.units or theirs.scores_ or units == "numbers":  # then its own values tell which scale is even
            theirs = EvenScale(units).fit(values)
        even = theirs.forward(values)
        usable = self.varies_ & (known_mean((even - known_mean(even)) ** 2) > 1e-12)
        if not usable.any():
            raise FusionError("none of the model's features varies among these samples")
        mix = self._mix(even, usable)
        shares = {self.names[number]: float(share) for number, share in zip(self.classes_, mix, strict=True)}
        return Correction("each feature", size, shares).through(theirs, *self._map(even, usable, mix), self)

    def _markers(self) -> np.ndarray:
        """The features that best tell each class from the rest, taking the classes in turn."""
        contrasts = np.abs(self.means_ - self.shares_ @ self.means_) / np.sqrt(self.shares_ @ self.variances_)
        in_turn = np.argsort(-contrasts, axis=1, kind="stable")[:, : 2 * MOST_MARKERS].T.ravel()
        return np.array(
            [column for column in dict.fromkeys(in_turn.tolist()) if self.varies_[column]][:MOST_MARKERS], int
        )

    def _covariances(self, markers: np.ndarray, classes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Classes x markers x markers. A small class's correlations are mostly chance, and are drawn towards none."""
        within = markers - self.means_[:, self.markers_][classes]
        own = np.stack([within[classes == n].T @ within[classes == n] / size for n, size in enumerate(sizes)])
        diagonals = self.variances_[:, self.markers_, None] * np.eye(len(self.markers_))
        doubt = np.clip(len(self.markers_) / (len(self.markers_) + 2 * sizes), 0.05, 1)[:, None, None]
        return np.asarray((1 - doubt) * _towards_pooled(own, sizes) + doubt * diagonals)

    def _shift(self, even: np.ndarray) -> Shift:
        known = self.varies_ & ~np.isnan(even).all(axis=0)
        if not known.any():
            return Shift(0.0, False, False, 0.0)
        even, means, variances = even[:, known], self.means_[:, known], self.variances_[:, known]
        theirs, within = known_mean(even), self.shares_ @ variances
        mix = _nearest_mix(theirs, means, within)
        mean, variance = mixed(mix, means, variances)
        misfit = np.mean((theirs - mean) ** 2 / within)
        chance = np.mean((mix / len(even) + mix**2 / self.shares_ / self.samples_) @ variances / within)
        size = float(np.sqrt(max(misfit - chance, 0)))
        is_moved = (
            size > SMALLEST_SHIFT and misfit > chance * scipy.special.chdtri(self.freedom_, BY_CHANCE) / self.freedom_
        )
        # Values that were centred in both cohorts may still differ in their spread.
        stretch = np.median(np.log(known_mean((even - theirs) ** 2).clip(1e-12) / variance)) / 2
        is_stretched = len(even) >= 10 and abs(stretch) > np.log(SMALLEST_STRETCH) + 3 / np.sqrt(len(even))

        def centred(rows: np.ndarray) -> np.ndarray:
            return rows - np.average(rows, axis=-1, weights=1 / within, keepdims=True)

        rest = theirs - _nearest_mix(centred(theirs), centred(means), within) @ means
        common = float(np.average(rest, weights=1 / within))
        matters = np.mean((rest - common) ** 2 / within) < misfit - SMALLEST_SHIFT**2
        return Shift(size, bool(is_moved or is_stretched), bool(size > LARGE_SHIFT or is_stretched), common * matters)

    def _mix(self, even: np.ndarray, usable: np.ndarray) -> np.ndarray:
        kept = np.flatnonzero(usable[self.markers_])
        if len(self.shares_) < 2 or not len(kept):
            return self.shares_
        markers = self.markers_[kept]
        values = _filled(even[:, markers])
        return MixSearch(values, self.shares_, self.means_[:, markers], self.covariances_[:, kept][:, :, kept]).best()

    def _map(self, even: np.ndarray, usable: np.ndarray, mix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's factor and offset, which give it the mean and spread that this mix has in training.

        What a few samples show of one feature is mostly chance, so that is drawn towards what all features show.
        """
        mean, variance = mixed(mix, self.means_, self.variances_)
        factors, offsets = np.zeros(len(mean)), mean.copy()  # a feature that does not vary there says nothing
        even, mean, variance = even[:, usable], mean[usable], variance[usable]
        counts, theirs = np.count_nonzero(~np.isnan(even), axis=0), known_mean(even)
        stretches = np.log(known_mean((even - theirs) ** 2) * counts / (counts - 1) / variance) / 2
        stretch = np.exp(_shrunk(stretches, np.median(stretches), 1 / (counts - 1)))
        expected = line_through(theirs, mean, 1 / (stretch**2 * variance))
        level = _shrunk(theirs, expected, stretch**2 * (mix @ self.variances_[:, usable]) / counts)
        factors[usable], offsets[usable] = 1 / stretch, mean - level / stretch
        return factors, offsets


def _filled(values: np.ndarray) -> np.ndarray:
    """With each gap at its column's mean, in double precision."""
    return np.where(np.isnan(values), known_mean(values), values)


def _are_codes(values: np.ndarray) -> np.ndarray:
    """A mask of the features that are a few whole numbers, such as calls and scores, which no platform moves."""
    return np.asarray(
        ~(values % 1 > 0).any(axis=0) & (np.fmax.reduce(values) - np.fmin.reduce(values) <= LARGEST_SCORE)
    )


def _nearest_mix(theirs: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The shares of the classes, whose `means` are classes x features, that come nearest to `theirs`."""
    # With the last row, the best shares that are not negative are a multiple of the best that add up to 1.
    design = np.vstack([((means - theirs) / np.sqrt(variances * len(theirs))).T, np.ones(len(means))])
    mix = scipy.optimize.nnls(design, np.append(np.zeros(len(theirs)), 1))[0]
    return np.asarray(mix / mix.sum())


def _shrunk(seen: np.ndarray, expected: np.ndarray | float, noise: np.ndarray) -> np.ndarray:
    """Empirical Bayes: `seen`, moved towards `expected` by the share of their difference that is `noise` variance."""
    by_chance = max(len(seen) - 4, 0) / max(float(((seen - expected) ** 2 / noise).sum()), 1e-12)
    return np.asarray(seen - min(by_chance, 1) * (seen - expected))


def _towards_pooled(by_class: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    own = (sizes / (sizes + _CLASS_PRIOR)).reshape(-1, *[1] * (by_class.ndim - 1))
    return np.asarray(own * by_class + (1 - own) * np.average(by_class, axis=0, weights=sizes))


def _freedom(within: np.ndarray) -> float:
    """How many independent features these correlated ones are worth (Satterthwaite's approximation)."""
    within = within[:: -(-len(within) // 300)]
    scaled = within / np.linalg.norm(within, axis=0).clip(1e-12)
    products = scaled @ scaled.T
    return max(1.0, float(np.trace(products) ** 2 / max((products**2).sum(), 1e-12)))
