"""Normalisers for read counts: each estimates a sample's sequencing depth, divides by it and takes logarithms."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from fusion_platform.core.errors import FusionError
from fusion_platform.omics.normalizer import FaultySample, Normalizer

RATIO_TRIM, ABUNDANCE_TRIM = 0.3, 0.05


class CountNormalizer(Normalizer):
    """log2(count / depth + `offset_`) + `shift_`. A missing count is taken as no reads."""

    per_feature = False
    units = ("counts",)

    offset_: float = 1.0
    shift_: float = 0.0
    training_depths_: np.ndarray

    def depths(self, counts: np.ndarray) -> np.ndarray:
        """Each sample's size factor, shape (samples,), from `counts` (samples x kept features)."""
        raise NotImplementedError

    def transform(self, values: np.ndarray) -> np.ndarray:
        counts = self._kept_counts(values)
        return self._logarithms(counts, self.depths(counts))

    def transform_training(self, values: np.ndarray) -> np.ndarray:
        return self._logarithms(self._kept_counts(values), self.training_depths_)

    def _kept_counts(self, values: np.ndarray) -> np.ndarray:
        counts = values.take(self.kept_, axis=1).astype(np.float32, copy=False)
        _refuse(counts.min(axis=1) < 0, "negative values, where read counts are expected")
        np.fmax(counts, 0, out=counts)
        _refuse(~counts.any(axis=1), "no reads in any of the expressed features")
        return counts

    def _logarithms(self, counts: np.ndarray, depths: np.ndarray) -> np.ndarray:
        for row, depth in zip(counts, depths.tolist(), strict=True):
            np.log2(row / depth + self.offset_, out=row)
            row += self.shift_
        return counts


class Tmm(CountNormalizer):
    """Keeps expressed genes, and gives log2 counts per million of the library size corrected by TMM.

    The trimmed mean of M-values is Robinson and Oshlack's (2010); the filter is Chen, Lun and Smyth's (2016).
    """

    keeps_training_rows = True  # one: the sample that all others are compared with

    def __init__(
        self,
        min_count: NonNegativeFloat = 10,
        min_share: Annotated[float, Field(ge=0, le=1)] = 0.7,
        prior_count: PositiveFloat = 2,
    ) -> None:
        self.min_count = min_count
        self.min_share = min_share
        self.prior_count = prior_count

    def fit(self, values: np.ndarray, y: np.ndarray) -> Self:
        self.kept_ = self._expressed(values, y)
        counts = self._kept_counts(values)
        self._fit_depths(counts, typical_sample(counts))
        prior = self.prior_count / self.mean_depth_
        self.offset_ = self.prior_count
        self.shift_ = float(np.log2(1e6 / self.mean_depth_ / (1 + 2 * prior)))
        return self

    def depths(self, counts: np.ndarray) -> np.ndarray:
        return _totals(counts) * self.factors(counts) / self.mean_depth_

    def factors(self, counts: np.ndarray) -> np.ndarray:
        """TMM factors, on the scale where the training samples' multiply to 1."""
        return tmm_factors(counts, self.reference_) / self.mean_factor_

    def _fit_depths(self, counts: np.ndarray, reference: np.ndarray) -> None:
        self.reference_ = reference
        factors = tmm_factors(counts, reference)
        self.mean_factor_ = float(np.exp(np.log(factors).mean()))
        corrected = _totals(counts) * (factors / self.mean_factor_)
        self.mean_depth_ = self._common_depth(counts, corrected)
        self.training_depths_ = corrected / self.mean_depth_

    def _common_depth(self, counts: np.ndarray, corrected: np.ndarray) -> float:
        return float(corrected.mean())

    def _expressed(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """edgeR's filter: the indices of genes with `min_count` reads, at the median depth, in enough samples."""
        smallest = np.unique(y, return_counts=True)[1].min()
        needed = min(smallest, 10) + max(smallest - 10, 0) * self.min_share
        totals = np.array([np.fmax(row, 0).sum(dtype=np.float64) for row in values])
        samples, reads = np.zeros(values.shape[1], np.int32), np.zeros(values.shape[1], np.float32)
        for row, least in zip(values, self.min_count * totals / np.median(totals), strict=True):
            samples += row >= np.float32(least)
            reads += np.fmax(row, 0)
        kept = np.flatnonzero((samples >= needed - 1e-9) & (reads >= max(1.5 * self.min_count, 1)))
        if not len(kept):
            raise FusionError(
                f"no feature has {self.min_count:g} reads in {np.ceil(needed):g} training samples. "
                'Lower it with normalization = { method = "tmm", min_count = 1 }, or check `units`.'
            )
        return kept


class ReferenceTmm(Tmm):
    """TMM against a sample that has no label: log2(count / (total x factor) x mean total + 1), with no gene filter."""

    def __init__(self) -> None:
        pass

    def with_references(self, values: np.ndarray) -> Self:
        """Choose the reference among the unlabelled `values` (samples x features). Call it before `fit`."""
        self.reference_ = typical_sample(np.fmax(values, 0))
        return self

    def fit(self, values: np.ndarray, y: np.ndarray) -> Self:
        self.kept_ = _with_reads(values)
        self._fit_depths(self._kept_counts(values), self.reference_[self.kept_])
        return self

    def _common_depth(self, counts: np.ndarray, corrected: np.ndarray) -> float:
        return float(_totals(counts).mean())


class MedianOfRatios(CountNormalizer):
    """DESeq2's size factor (Anders and Huber 2010): the median ratio to the training samples' geometric means."""

    def fit(self, values: np.ndarray, y: np.ndarray) -> Self:
        self.kept_ = _with_reads(values)
        counts = self._kept_counts(values)
        self.common_ = np.flatnonzero(counts.min(axis=0) > 0)
        if not len(self.common_):
            raise FusionError('every feature is zero in some sample, so there is no size factor. Use "tmm".')
        logarithms = sum(np.log(row[self.common_], dtype=np.float64) for row in counts)
        self.geometric_means_ = np.exp(logarithms / len(counts))
        self.training_depths_ = self.depths(counts)
        return self

    def depths(self, counts: np.ndarray) -> np.ndarray:
        common = counts.take(self.common_, axis=1)
        _refuse(~common.any(axis=1), "no reads in the features that every training sample has")
        return np.array([self._size_factor(row) for row in common])

    def _size_factor(self, counts: np.ndarray) -> float:
        seen = counts > 0
        return float(np.exp(np.median(np.log(counts[seen] / self.geometric_means_[seen]))))


def typical_sample(counts: np.ndarray) -> np.ndarray:
    """The counts of the sample whose upper quartile, as a share of its reads, is nearest the mean of all."""
    unseen = np.count_nonzero(~counts.any(axis=0))  # features that are zero throughout sort first, and do not count
    place = unseen + 0.75 * (counts.shape[1] - unseen - 1)
    around = np.array([np.sort(row)[[int(place), int(np.ceil(place))]] for row in counts], dtype=np.float64)
    quartiles = around @ [1 - place % 1, place % 1] / np.maximum(_totals(counts), 1)
    if np.median(quartiles) == 0:  # in a table of mostly zeros, take the sample with the broadest coverage
        return counts[np.argmax([np.sqrt(row).sum() for row in counts])].copy()
    return counts[np.argmin(np.abs(quartiles - quartiles.mean()))].copy()


def tmm_factors(counts: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Each sample's TMM factor against the `reference` counts; shape (samples,)."""
    total = reference.sum(dtype=np.float64)
    return np.array([_tmm_factor(row, reference, total) for row in counts])


def _tmm_factor(counts: np.ndarray, reference: np.ndarray, reference_total: np.float64) -> float:
    total = counts.sum(dtype=np.float64)
    ours, theirs = counts, reference
    if not (is_shared := np.minimum(counts, reference) > 0).all():
        ours, theirs = counts.compress(is_shared), reference.compress(is_shared)
    if not len(ours):
        return 1.0
    # Rounding decides which equal ratios tie, so M is computed in double precision and as published, like edgeR's.
    m = np.log2((ours / total) / (theirs / reference_total))
    # The product of the counts orders genes as A does.
    [middle] = (_untrimmed(m, RATIO_TRIM) & _untrimmed(ours * theirs, ABUNDANCE_TRIM)).nonzero()
    ours, theirs = ours.take(middle).astype(np.float64), theirs.take(middle).astype(np.float64)
    variances = 1 / ours - 1 / total + 1 / theirs - 1 / reference_total
    if not len(middle) or variances.min() <= 0:
        return 1.0
    weights = 1 / variances
    return float(2 ** ((m.take(middle) * weights).sum() / weights.sum()))


def _untrimmed(values: np.ndarray, trim: float) -> np.ndarray:
    """Whether each value's rank is clear of both tails. Tied values share their mean rank, so stay or go together."""
    ordered, cut = np.sort(values), int(len(values) * trim)
    low, high = ordered[cut], ordered[-1 - cut]

    def stays(value: float) -> bool:
        rank = (int(ordered.searchsorted(value, "left")) + 1 + int(ordered.searchsorted(value, "right"))) / 2
        return cut + 1 <= rank <= len(values) - cut

    return (values >= low if stays(low) else values > low) & (values <= high if stays(high) else values < high)


def _refuse(faulty: np.ndarray | np.bool_, fault: str) -> None:
    if faulty.any():
        raise FaultySample(int(faulty.argmax()), fault)


def _totals(counts: np.ndarray) -> np.ndarray:
    return counts.sum(axis=1, dtype=np.float64)


def _with_reads(values: np.ndarray) -> np.ndarray:
    kept = np.flatnonzero(np.fmax.reduce(values) > 0)
    if not len(kept):
        raise FusionError("the training samples have no reads")
    return kept
