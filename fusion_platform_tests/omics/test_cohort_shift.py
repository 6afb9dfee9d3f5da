"""The correction of a cohort's shift. The data is synthetic."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from fusion_platform import FusionError
from fusion_platform.omics.cohort_shift import TrainingSummary

GENES = 40
_RANDOM = np.random.default_rng(0)
LEVELS, EFFECTS = _RANDOM.normal(9, 2, GENES), np.where(np.arange(GENES) < 16, _RANDOM.choice([-2.0, 2.0], GENES), 0)


def cohort(first, second, seed):
    y = np.repeat([0, 1], [first, second])
    return np.random.default_rng(seed).normal(LEVELS + np.outer(y, EFFECTS)), y


def on_another_platform(values, seed=0):
    random = np.random.default_rng(seed)
    return (values + random.normal(-4, 1.5, GENES)) * random.uniform(0.3, 0.7, GENES)


TRAINING, Y = cohort(80, 80, seed=1)
MODEL, SUMMARY = LogisticRegression(C=0.1).fit(TRAINING, Y), TrainingSummary("log2", ["a", "b"]).fit(TRAINING, Y)


def errors(values, y):
    return int((MODEL.predict(values) != y).sum())


@pytest.mark.parametrize("sizes", [(30, 30), (50, 5), (0, 40), (300, 0), (2, 1), (1, 0)])
def test_a_cohort_with_no_shift_is_left_as_it_is_whatever_its_mix(sizes):
    for seed in range(2, 12):
        values = cohort(*sizes, seed)[0]
        correction = SUMMARY.correction(values, "log2")
        assert correction.method == "no shift" and correction.apply(values) is values


@pytest.mark.parametrize("sizes", [(30, 30), (36, 4), (2, 18), (0, 30), (30, 0), (4, 0)])
def test_the_mix_is_found_without_labels_where_standardising_each_gene_fails(sizes):
    values, y = cohort(*sizes, seed=2)
    given = on_another_platform(values)
    correction = SUMMARY.correction(given, "log2")
    assert correction.mix["b"] == pytest.approx(y.mean(), abs=0.1 if len(y) > 4 else 0.25)
    assert errors(correction.apply(given), y) == 0
    assert f"{correction.mix['a']:.0%} a" in correction.in_words()
    standardised = (given - given.mean(axis=0)) / given.std(axis=0) * TRAINING.std(axis=0) + TRAINING.mean(axis=0)
    assert (errors(standardised, y) > 0) == (sizes[0] != sizes[1])


def test_a_cohort_of_two_among_eight_classes_is_recognised():
    random = np.random.default_rng(8)
    means, y, theirs = LEVELS + random.normal(0, 1.2, (8, GENES)), np.arange(240) % 8, np.repeat([2, 5], [30, 10])
    summary = TrainingSummary("log2", list("abcdefgh")).fit(random.normal(means[y]), y)
    mix = summary.correction(on_another_platform(random.normal(means[theirs])), "log2").mix
    assert (mix["c"], mix["f"]) == pytest.approx((0.75, 0.25), abs=0.1)


def test_linear_values_come_back_as_log2_and_log2_as_counts():
    values, y = cohort(24, 8, seed=3)
    assert errors(SUMMARY.correction(2**values, "linear").apply(2**values), y) == 0
    counts = TrainingSummary("counts", ["a", "b"]).fit((2**TRAINING).round(), Y)
    given = on_another_platform(values)
    assert errors(np.log2(counts.correction(given, "log2").apply(given) + 1), y) == 0


def test_z_scores_of_linear_values_are_met_by_their_order():
    linear = 2**TRAINING
    summary = TrainingSummary("zscore", ["a", "b"]).fit((linear - linear.mean(axis=0)) / linear.std(axis=0), Y)
    values, y = cohort(30, 10, seed=4)
    given = on_another_platform(values)
    moved = summary.correction(given, "log2").apply(given) * linear.std(axis=0) + linear.mean(axis=0)
    assert errors(np.log2(moved), y) == 0


def test_a_small_shift_loses_only_what_all_features_share():
    values = cohort(0, 60, seed=5)[0]
    correction = SUMMARY.correction(values + 0.7, "log2")
    assert correction.method == "one offset" and correction.apply(values + 0.7) == pytest.approx(values, abs=0.1)
    uneven = values + 0.6 * (-1) ** np.arange(GENES)
    assert SUMMARY.correction(uneven, "log2").method == "left"


def test_it_makes_no_signal_of_noise_and_keeps_codes_and_survives_gaps():
    noise = on_another_platform(cohort(400, 0, seed=6)[0])
    noise[:, 0], noise[:, 1], noise[::3, 2] = np.nan, 5, np.nan
    moved = SUMMARY.correction(noise, "log2").apply(noise)
    assert roc_auc_score(np.arange(400) >= 200, MODEL.decision_function(moved)) == pytest.approx(0.5, abs=0.08)
    calls = np.column_stack([TRAINING, np.arange(160) % 7 == 0])
    given = np.column_stack([on_another_platform(TRAINING), np.arange(160) % 2])
    moved = TrainingSummary("numbers", ["a", "b"]).fit(calls, Y).correction(given, "numbers").apply(given)
    assert (moved[:, -1] == given[:, -1]).all() and errors(moved[:, :-1], Y) == 0


def test_two_samples_are_measured_but_not_moved():
    given = on_another_platform(cohort(1, 1, seed=7)[0])
    assert SUMMARY.correction(given, "log2").method == "left"
    with pytest.raises(FusionError, match="3 samples or more"):
        SUMMARY.correction(2**given, "linear")
