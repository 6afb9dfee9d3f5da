import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import ndtri
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from fusion_platform.evaluation.chance import CROSS_VALIDATION, p_above_chance
from fusion_platform.evaluation.figures import Scorer
from fusion_platform.evaluation.likeness import alike_pairs, copies, informative_features
from fusion_platform.evaluation.metrics import auc
from fusion_platform.evaluation.shortcuts import following

RANDOM = np.random.default_rng


def pairs_in(values, is_abundance=False):
    return alike_pairs(informative_features(values, is_abundance), np.arange(len(values)))


@pytest.mark.parametrize(("each", "features", "correlation"), [(2, 40, 0.9), (3, 300, 0.45), (8, 2000, 0.3)])
def test_one_persons_samples_are_found(each, features, correlation):
    random, person = RANDOM(0), np.arange(120) // each
    own, noise = random.normal(size=(120, features))[person], random.normal(size=(120, features))
    pairs = pairs_in(own * correlation**0.5 + noise * (1 - correlation) ** 0.5)
    right = sum(person[row] == person[other] for row, other in pairs)
    assert right >= 0.98 * 120 * (each - 1) / 2 and len(pairs) - right <= 3


@pytest.mark.parametrize("subtypes", [1, 2, 6])
def test_strangers_and_subtypes_are_not_one_person(subtypes):
    random = RANDOM(1)
    assert not pairs_in(random.normal(size=(150, 400)) + random.normal(size=(subtypes, 400))[np.arange(150) % subtypes])


def test_real_tumours_sequenced_again_at_a_tenth_of_the_depth_are_found(reference):
    counts = pd.read_parquet(reference / "skcm" / "rna_counts.parquet").select_dtypes("number").to_numpy(int).T[:100]
    pairs = pairs_in(np.vstack([counts, RANDOM(0).binomial(counts[:4], 0.1)]), is_abundance=True)
    assert {(row, 100 + row) for row in range(4)} <= set(pairs) and len(pairs) <= 6


def test_real_copy_number_profiles_that_coincide_are_no_copies(reference):
    values = pd.read_parquet(reference / "survival" / "omics" / "kirc.parquet").filter(like="_cnv").to_numpy(float)
    assert len(np.unique(values, axis=0)) == 120
    assert not copies(informative_features(values)) and not pairs_in(values)


def test_identical_genotypes_are_copies():
    genotypes = RANDOM(0).binomial(2, 0.3, (50, 200))
    assert copies(informative_features(genotypes[[*range(50), 7]])) == [[7, 50]]


def test_the_auc_within_strata_weighs_each_by_its_pairs():
    random = RANDOM(0)
    y, strata, scores = random.integers(2, size=200), random.integers(4, size=200), random.integers(6, size=200) / 6
    y[strata == 3] = 1
    parts = [strata == number for number in range(3)]
    areas = [roc_auc_score(y[rows], scores[rows]) for rows in parts]
    expected = np.average(areas, weights=[y[rows].sum() * (1 - y[rows]).sum() for rows in parts])
    assert auc(y, np.c_[1 - scores, scores], strata) == pytest.approx(expected)


@pytest.mark.parametrize("each", [1, 4])
def test_the_p_value_allows_for_cross_validation_and_for_repeated_samples(each):
    person, deviates = np.arange(60 * each) // each, []
    for seed in range(150):
        scores = RANDOM(seed).random(60)[person]
        p = p_above_chance(person % 2, np.c_[1 - scores, scores], pl.Series(person % 5), pl.Series(person))
        deviates.append(ndtri(p) * CROSS_VALIDATION)
    assert np.std(deviates) == pytest.approx(1, abs=0.15)


def test_the_exact_interval_counts_patients():
    person = np.arange(200) % 20
    rows = pl.DataFrame({"person": person, "y": person % 2, "probabilities": np.eye(2)[person % 2]})
    rows = rows.with_columns(called="y", stratum=0, in_set=None)
    lows = {(row["metric"], row["class"]): row["low"] for row in Scorer(["a", "b"], resamples=50).figures(rows)}
    assert lows["accuracy", None] == pytest.approx(binomtest(20, 20).proportion_ci().low)
    assert lows["sensitivity", "a"] == lows["ppv", "b"] == pytest.approx(binomtest(10, 10).proportion_ci().low)


def test_features_that_follow_a_labels_source_are_told_from_those_that_separate_its_classes():
    random = RANDOM(0)
    stage, values = random.integers(1, 5, 120).astype(float), random.normal(size=(120, 3000))
    values[:, 5] = -np.exp(stage + random.normal(0, 0.1, 120))
    values[:, 6] = np.where(np.arange(120) < 40, stage, np.nan)
    values[:, 7] += 20 * (stage > 1)
    assert set(following(values, stage, (stage > 1) * 1)) == {5, 6}


def test_a_rare_class_can_be_clearly_above_chance():
    y, folds, people = (np.arange(100) < 6) * 1, pl.Series(np.arange(100) % 3), pl.Series(np.arange(100))

    def p_of(scores):
        return p_above_chance(y, np.c_[1 - scores, scores], folds, people, cross_validated=False)

    assert p_above_chance(y, np.eye(2)[y] + RANDOM(0).random((100, 2)), folds, people) < 0.025
    assert np.std([ndtri(p_of(RANDOM(seed).random(100))) for seed in range(300)]) == pytest.approx(1, abs=0.12)


def test_a_narrow_table_has_copies_only_where_its_values_are_too_fine_to_coincide():
    assert len(copies(RANDOM(0).normal(50, 9, (12, 6)).round(1).repeat(5, axis=0))) == 12
    for seed, count in enumerate([12, 30, 100, 1000] * 5):
        age, codes = RANDOM(seed).normal(60, 9, (count, 1)).round(), RANDOM(seed).integers(3, size=(count, 4))
        assert not copies(np.hstack([age, 12 * age, age**2, codes])) and not copies(codes) and not copies(age * 0)
