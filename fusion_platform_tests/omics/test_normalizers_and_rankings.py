import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import f_classif

from fusion_platform.core.errors import FusionError
from fusion_platform.core.part import build
from fusion_platform.learners.selection.rankings import SELECTIONS, CorrelationMrmr, FTest, LimmaMrmr, Mrmr
from fusion_platform.omics.anova import ClassMeans
from fusion_platform.omics.counts import MedianOfRatios, ReferenceTmm, Tmm
from fusion_platform.omics.methods import NORMALIZATIONS
from fusion_platform.omics.normalizer import FilledValues, NormalScores, naming_samples
from fusion_platform.omics.units import settle_units

Y = np.arange(60) % 3


def counts():
    random = np.random.default_rng(0)
    means = random.lognormal(4, 2, 300) * random.uniform(0.5, 2, (len(Y), 1))
    return random.negative_binomial(10, 10 / (10 + means)).astype(np.float32)


def noise(features=50):
    return np.random.default_rng(0).normal(size=(len(Y), features)).astype(np.float32)


@pytest.mark.parametrize("method", NORMALIZATIONS)
def test_a_sample_is_normalised_alike_alone_in_a_batch_or_in_training(method):
    values, normalizer = counts(), build(NORMALIZATIONS, method, {}, "normalization")
    if isinstance(normalizer, ReferenceTmm):
        normalizer.with_references(values[:5] * 2)
    together = normalizer.fit(values, Y).transform(values)
    assert_allclose(normalizer.transform_training(values), together, atol=1e-6)
    # A served model is given only the kept features.
    alone = np.full_like(values[:1], np.nan)
    alone[0, normalizer.kept_] = values[7, normalizer.kept_]
    assert_array_equal(normalizer.transform(alone)[0], together[7])
    assert_array_equal(values, counts())


@pytest.mark.parametrize("normalizer", [Tmm(), MedianOfRatios()])
def test_depth_and_one_dominant_gene_leave_the_other_genes_alone(normalizer):
    values = counts()
    changed = values[:1] * 4
    changed[0, values[0].argmax()] *= 20
    normalizer.fit(values, Y)
    assert np.median(abs(normalizer.transform(changed) - normalizer.transform(values[:1]))) < 0.02


@pytest.mark.parametrize(("value", "message"), [(0, "no reads"), (-1, "negative")])
def test_a_sample_that_is_not_counts_is_refused_by_name(value, message):
    values = counts()[:3]
    values[1] = value
    with pytest.raises(FusionError, match=f"^S2 has {message}"), naming_samples(["S1", "S2", "S3"]):
        Tmm().fit(counts(), Y).transform(values)


def test_count_normalisers_say_why_they_cannot_fit():
    with pytest.raises(FusionError, match="no feature has 10 reads in 17 training samples"):
        Tmm().fit(np.ones((60, 5), np.float32), Y)
    with pytest.raises(FusionError, match="every feature is zero in some sample"):
        MedianOfRatios().fit(1 - np.eye(60, dtype=np.float32), Y)


def test_gaps_take_the_training_median_and_useless_features_go():
    values = noise(5)
    values[:, 0], values[:, 1], values[:31, 2], values[:9, 3] = 7, np.nan, np.nan, np.nan
    filled = FilledValues().fit(values, Y)
    assert_array_equal(filled.kept_, [3, 4])
    assert_allclose(filled.transform(np.full((1, 5), np.nan))[0], np.nanmedian(values[:, 3:], axis=0), rtol=1e-5)


def test_normal_scores_undo_a_skew_and_ignore_the_size_of_an_outlier():
    normal = np.random.default_rng(0).normal(size=(500, 3))
    skewed = np.exp(2 * normal)
    skewed[0], skewed[:400, 2] = 11_574, 0
    scores = NormalScores().fit(skewed, Y).transform(skewed)
    assert np.corrcoef(scores[1:, 0], normal[1:, 0])[0, 1] > 0.99
    assert scores.max() == 2.5
    assert np.ptp(scores[:400, 2]) == 0
    assert scores[0, 2] < scores[400:, 2].min()


def test_the_f_statistic_is_scikit_learns_even_far_from_zero():
    values = noise() + np.float32(10_000)
    assert_allclose(ClassMeans.of(values, Y).f_statistics(), f_classif(values.astype(float) - 10_000, Y)[0], rtol=1e-8)


@pytest.mark.parametrize("method", SELECTIONS)
def test_a_ranking_starts_with_a_planted_gene_and_skips_constant_ones(method):
    values = noise()
    values[:, :10] = 1
    values[:, [20, 30]] += 4 * Y[:, None]
    first, second = build(SELECTIONS, method, {}, "selection").fit(values, Y, 2).ranking_
    assert first in (20, 30)
    assert second >= 10


@pytest.mark.parametrize(("ranking", "expected"), [(FTest(), {0, 1}), (Mrmr(), {0, 2}), (CorrelationMrmr(), {0, 2})])
def test_mrmr_passes_over_a_copy(ranking, expected):
    values = noise(3)
    values[:, 0] += 9 * (Y == 0)
    values[:, 1] = values[:, 0]
    values[:, 2] += 7 * (Y == 1)
    assert set(ranking.fit(values, Y, 2).ranking_) == expected


def test_limma_names_its_thresholds_when_too_few_genes_pass():
    values = noise()
    values[:, 0] += 4 * Y
    with pytest.raises(FusionError, match=r"only 1 genes .* needs 6.*over 2 .*under 0.05 in 3 of 3 .*coverage 2"):
        LimmaMrmr().fit(values, Y, 6)


def test_two_classes_ignore_the_coverage():
    values = noise()
    values[:, 5] += 4 * (Y > 0)
    assert_array_equal(LimmaMrmr(coverage=2).fit(values, Y > 0, 1).ranking_, [5])


@pytest.mark.parametrize(
    ("values", "declared", "expected"),
    [
        ([0, 3, 900], None, "counts"),
        ([0, 3.5, 900], None, "linear"),
        ([0, 3.5], None, "log2"),
        ([-1, 2], "log2", "log2"),
    ],
)
def test_units_are_told_from_the_values(values, declared, expected):
    assert settle_units(np.array([values], float), declared, "rna") == expected


@pytest.mark.parametrize(
    ("values", "declared", "message"),
    [
        ([-1.5, 2], None, "Say which"),
        ([-1, 2], "counts", "negative"),
        ([0.5, 12], "counts", "not counts"),
        ([0, 900], "log2", "too large"),
        ([-np.inf, 2], "log2", "infinite"),
    ],
)
def test_units_that_the_values_contradict_are_refused(values, declared, message):
    with pytest.raises(FusionError, match=message):
        settle_units(np.array([values], float), declared, "rna")
