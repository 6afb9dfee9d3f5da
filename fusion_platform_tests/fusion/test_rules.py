import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from fusion_platform.core.part import build
from fusion_platform.evaluation.metrics import auc, decide
from fusion_platform.outcomes.classes.decision import Decision
from fusion_platform.outcomes.classes.outcome import Classes

NONE = [np.nan] * 3


def scores_of(signals, count=400, classes=3, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(count) % classes
    return np.stack([softmax(s * np.eye(classes)[y] + random.normal(size=(count, classes)), 1) for s in signals]), y


def fitted(method, scores, y):
    return build(Classes.rules, method, {}, "fusion.rule").fit(scores, y, np.arange(len(y)))


@pytest.mark.parametrize("method", Classes.rules)
@settings(derandomize=True, deadline=None, max_examples=8)
@given(st.integers(1, 4), st.integers(2, 4), st.integers(0, 99))
def test_any_rule_gives_probabilities_whichever_modalities_are_missing(method, modalities, classes, seed):
    scores, y = scores_of([1] * modalities, 60, classes, seed)
    scores[1:][np.random.default_rng(seed).random((modalities - 1, 60)) < 0.4] = np.nan
    rule = fitted(method, scores, y)
    scores[0, :5] = np.nan
    fused, anything = rule.combine(scores), ~np.isnan(scores).all(axis=(0, 2))
    assert np.isnan(fused[~anything]).all()
    assert (fused[anything] >= 0).all() and np.allclose(fused[anything].sum(axis=1), 1)
    assert np.allclose(rule.shares(scores)[:, anything].sum(axis=0), 1)
    assert np.allclose(rule.combine(scores[:, 7:8]), fused[7])


def test_a_modality_says_nothing_about_a_class_that_it_never_saw():
    rule = fitted("mean", *scores_of([1, 1], 30))
    rna, slide = [[0.1, 0.8, 0.1], NONE], [[0.9, np.nan, 0.1]] * 2
    with_rna, alone = rule.combine(np.array([rna, slide]))
    assert with_rna[1] == pytest.approx(0.8) and with_rna[0] > with_rna[2]
    assert alone[1] == pytest.approx(1 / 3)


@pytest.mark.parametrize("method", ["auto", "convex", "stacking", "logistic", "f1"])
def test_learned_rules_favour_the_informative_modality(method):
    rule, (unseen, y) = fitted(method, *scores_of([2, 0])), scores_of([2, 0], seed=1)
    assert rule.weights_[0] > 0.65
    assert auc(y, rule.combine(unseen)) > auc(y, unseen.mean(axis=0)) + 0.01


def test_the_default_keeps_the_plain_mean_without_clear_evidence():
    assert all(fitted("auto", *scores_of([1.1, 1], seed=seed)).weights_[0] == 0.5 for seed in range(5))


def test_ties_go_to_the_class_listed_first():
    assert decide(np.array([[0.2, 0.4, 0.1 + 0.3 + 1e-16], [0.5, 0, 0.5]])).tolist() == [1, 0]


def test_conformal_sets_cover_each_class_and_hold_the_top_one():
    ([known], y), ([unseen], _) = scores_of([1.5], 3000), scores_of([1.5], 3000, seed=1)
    known[:, 2] /= 5  # a class that the model underrates needs a floor of its own
    unseen[:, 2] /= 5
    sets = Decision(0.9).fit(known, y).sets(unseen)
    assert [sets[y == number, number].mean() for number in range(3)] == pytest.approx([0.9] * 3, abs=0.035)
    assert sets[np.arange(3000), decide(unseen)].all()


def test_a_class_with_too_few_samples_is_never_ruled_out():
    [probabilities], y = scores_of([9], 36, 2)
    assert Decision(0.95).fit(probabilities, y).sets(probabilities).all()


def test_thresholds():
    [probabilities], y = scores_of([1.5], 2000, 2)
    probabilities[:, 1] /= 4
    probabilities[:, 0] = 1 - probabilities[:, 1]
    sensitive = Decision(None, 1, 0.9).fit(probabilities, y).predict(probabilities)
    assert sensitive[y == 1].mean() == pytest.approx(0.9, abs=0.002)
    assert (Decision(None, 1, "youden").fit(probabilities, y).predict(probabilities) == y).mean() > 0.83
    assert not Decision().fit(probabilities, y).predict(probabilities).any()


def test_a_threshold_does_not_call_a_class_that_the_model_never_saw():
    y = np.array([0, 0, 1, 1, 2])
    probabilities = np.eye(3)[[0, 0, 1, 1, 1]]
    assert Decision(positive=2, threshold="youden").fit(probabilities, y).predict(probabilities).max() == 1


def test_weights_make_a_skewed_mix_of_samples_stand_for_the_true_one():
    ([sure], y), ([unsure], _) = scores_of([4], 4000, 2), scores_of([0.5], 4000, 2, seed=1)
    known, weights = np.vstack([sure[:3000], unsure[:300]]), np.repeat([1, 10], [3000, 300])
    unseen = np.vstack([sure[3000:], unsure[3000:]])
    decision = Decision(0.9, 1, 0.9).fit(known, y[:3300], weights)
    assert (unseen[np.arange(2000), y[:2000]] >= decision.floors_[y[:2000]]).mean() == pytest.approx(0.9, abs=0.025)
    assert decision.predict(unseen)[y[:2000] == 1].mean() == pytest.approx(0.9, abs=0.03)
