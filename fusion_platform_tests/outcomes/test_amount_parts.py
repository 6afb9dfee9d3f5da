"""The metrics, intervals, leak check, learner and rules of amounts, on synthetic numbers."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import pearsonr, spearmanr
from sklearn import linear_model
from sklearn.metrics import mean_absolute_error, r2_score

from fusion_platform.evaluation.bootstrap import patient_weights
from fusion_platform.fusion.amounts import MeanOfAmounts, WeightedAmounts
from fusion_platform.learners.base import Context
from fusion_platform.learners.tabular.ridge import PENALTIES, Ridge, ridge_path
from fusion_platform.learners.tabular.variable_importance import out_of_bag_importance
from fusion_platform.outcomes.continuous.intervals import Intervals
from fusion_platform.outcomes.continuous.metrics import correlation
from fusion_platform.outcomes.continuous.outcome import Continuous
from fusion_platform.serving.answer_table import as_rows

OUTCOME = Continuous(["estimate"])


@pytest.fixture
def random():
    return np.random.default_rng(0)


def context_of(count, **more):
    return Context(np.arange(count).astype(str), np.zeros(count, int), **more)


@pytest.mark.parametrize("unit", [2**-30, 1, 2**30])
def test_each_draws_metrics_are_scipys_and_scikit_learns_on_the_resample(random, unit):
    y = random.integers(8, size=60) * unit
    scores, weights = y + random.integers(-4, 5, 60) * unit, patient_weights(np.arange(60) // 2, 3, 0)
    rows = pl.DataFrame({"y": y * 1.0, "scores": scores[:, None] * 1.0}).with_columns(stratum=0, low=None)
    found = OUTCOME.draws(rows, weights)
    for draw, counts in enumerate(weights.astype(int)):
        pair = y.repeat(counts), scores.repeat(counts)
        theirs = [pearsonr(*pair)[0], spearmanr(*pair)[0], r2_score(*pair), mean_absolute_error(*pair)]
        assert_allclose([found[name, None][0][draw] for name in ("pearson", "spearman", "r2", "mae")], theirs, 1e-6)


@pytest.mark.parametrize("ranked", [False, True])
def test_fold_means_make_no_correlation(random, ranked):
    folds, ones = np.arange(600) % 3, np.ones((1, 600))
    y, scores = 5 * folds + random.normal(size=(2, 600))
    assert correlation(y, scores, ones, None, ranked) > 0.85
    assert abs(correlation(y, scores, ones, folds, ranked)) < 0.1
    assert correlation(y, folds + 0.1, ones, folds, ranked) == 0
    assert np.isnan(correlation(folds + 0.1, y, ones, folds, ranked))


@pytest.mark.parametrize("count", [19, 45, 300])
def test_intervals_cover_as_promised_with_skewed_errors(random, count):
    def covered():
        fitted = Intervals(0.95).fit(np.zeros((count, 1)), random.lognormal(size=count), np.ones(count))
        return (random.lognormal(size=200) <= fitted.bounds(np.zeros(200))[1]).mean()

    assert 0.945 < np.mean([covered() for _ in range(1000)]) < 0.955 + 1 / count


def test_too_few_samples_give_no_interval():
    decision = Intervals(0.95).fit(np.zeros((18, 1)), np.arange(18.0), np.ones(18))
    [answer] = as_rows(OUTCOME.answer(decision, np.ones((1, 1))))
    assert OUTCOME.in_words(answer) == ("1", "The model gives no interval.", 0)


def test_the_label_is_recognised_in_any_form_and_honest_predictors_are_not(random):
    y = random.normal(size=200)
    copies = [y, -np.exp(3 * y), y.round(1), y > 0, np.digitize(y, [-1, 1]), np.where(np.arange(200) % 4, y, np.nan)]
    honest = [y + 0.3 * random.normal(size=200), y + 0.3 * random.normal(size=200) > 0, y == y.max(), 0 * y]
    shares = OUTCOME.explained_by(np.column_stack([*copies, *honest, *random.normal(size=(500, 200))]), y)
    assert (shares > 0.95).tolist() == [True] * len(copies) + [False] * (len(honest) + 500)
    assert OUTCOME.explained_by_variable(np.array(["low", "mid", "high"])[copies[4]], y) == 1
    assert OUTCOME.explained_by_variable(np.arange(200).astype(str), y) == 0


def test_a_wild_sample_and_a_real_switch_are_no_leak(random):
    y, feature = random.normal(size=(2, 200))
    y[0] = feature[0] = 1e4
    assert OUTCOME.explained_by_variable(feature, y) < 0.1
    mutated = np.arange(200) % 4 == 0
    assert OUTCOME.explained_by_variable(mutated * 1.0, 8 * mutated + random.normal(size=200)) < 0.6


@pytest.mark.parametrize("features", [5, 80])
def test_the_ridge_path_is_scikit_learns(random, features):
    values, y = random.normal(size=(40, features)), random.normal(size=40)
    for number in (0, 12, 20):
        theirs = linear_model.Ridge(40 * PENALTIES[number]).fit(values, y)
        assert_allclose(ridge_path(values, y)[:, number], theirs.coef_, atol=1e-7)


def test_ridge_finds_a_few_features_among_thousands_and_stays_timid_on_noise(random):
    values = random.normal(size=(400, 3000)).astype(np.float32)
    y = 1e6 + values[:, :3].sum(axis=1) + random.normal(size=400)
    ridge = Ridge().fit(values[:150], y[:150], context_of(150))
    assert r2_score(y[150:], ridge.predict(values[150:])) > 0.55
    assert set(np.argsort(ridge.importances_)[-3:]) == {0, 1, 2}
    assert Ridge().fit(values[:150], random.normal(size=150), context_of(150)).predict(values[150:]).std() < 0.3


@pytest.mark.parametrize("values", [np.ones((6, 2)), np.eye(2)])
def test_ridge_copes_with_constant_features_and_two_samples(values):
    y = np.arange(len(values), dtype=float)
    assert Ridge().fit(values, y, context_of(len(y))).predict(values).mean() == pytest.approx(y.mean())


def test_pruning_keeps_the_variable_that_an_amount_follows(random):
    values = random.normal(size=(100, 3))
    gains = out_of_bag_importance(values, values[:, 1], np.array(list("abc")), {"n_estimators": 20}, 0)
    assert gains["b"] > 1 > 20 * max(gains["a"], gains["c"])


def fused(rule, scores, y):
    has = ~np.isnan(scores)
    return rule.level(scores[:, :, None], has, y).fit(scores[:, :, None], y, np.arange(len(y)))


def test_weights_add_up_what_differs_and_drop_noise(random):
    scores = random.normal(size=(3, 500))
    y = 50 + scores[0] + scores[1] + 0.3 * random.normal(size=500)
    scores[1, ::3] = np.nan
    rule = fused(WeightedAmounts(), 50 + scores, y)
    asked = 50 + np.array([[1, 1, 1], [1, np.nan, np.nan], [np.nan] * 3]).T[:, :, None]
    assert_allclose(rule.combine(asked)[:, 0], [52, 51, np.nan], atol=0.2)
    assert_allclose(rule.shares(asked)[:, :2].T, [[0.5, 0.5, 0], [1, 0, 0]], atol=0.05)


def test_weights_stay_equal_where_they_gain_nothing_clear(random):
    truth = random.normal(size=200)
    scores = 0.8 * (truth + 0.5 * random.normal(size=(2, 200)))
    assert fused(WeightedAmounts(), scores, truth + random.normal(size=200)).weights_.tolist() == [0.5, 0.5]


@pytest.mark.parametrize("rule", [MeanOfAmounts, WeightedAmounts])
def test_having_a_modality_is_no_evidence_but_a_perfect_one_is_not_moved(random, rule):
    y = random.normal(size=400)
    has = random.random(400) < np.where(y > 0, 0.9, 0.1)
    noise = np.array([[y.mean()], [y[has].mean()]]) + 0.01 * random.normal(size=(2, 400))
    noise[1, ~has] = np.nan
    assert abs(pearsonr(fused(rule(), noise, y).combine(noise[:, :, None])[:, 0], y)[0]) < 0.15
    perfect = np.stack([y, np.where(has, y, np.nan)])
    assert_allclose(fused(rule(), perfect, y).combine(perfect[:, :, None])[:, 0], y, atol=1e-6)
