"""The Cox solver against R, and the learner and the rules that are built on it. The data is synthetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fusion_platform.evaluation.cox import PartialLikelihood, fit_cox
from fusion_platform.fusion.hazards import CoxRule, MeanHazardRule
from fusion_platform.learners.base import Context
from fusion_platform.learners.tabular.cox import PENALTIES, PenalisedCox
from fusion_platform.outcomes.survival.concordance import harrell_c
from fusion_platform_tests.support.planted_survival import follow_up

# Coefficients, standard errors and the log likelihood from R's survival 3.8.12, by `coxph(Surv(t, e) ~ FORMULA)`.
FROM_R = {
    "a + b + c": ([0.928101978, 0.114858266, 0.0379573246], [0.172410661, 0.1391341, 0.161395625], -165.283224),
    "a + b + c + strata(s)": (
        [0.889298564, 0.142318092, 0.0069566453],
        [0.173518003, 0.142067369, 0.170381522],
        -133.116988,
    ),
    "ridge(a, b, c, theta = 20, scale = FALSE)": (
        [0.591225678, 0.0776204326, 0.0371397577],
        [0.133371877, 0.119472114, 0.12947256],
        -167.282969,
    ),
}


def tied_cohort():
    random = np.random.RandomState(0)
    values = random.normal(size=(80, 3)).round(2)
    time = np.ceil(random.exponential(6 * np.exp(-values[:, 0])))
    return values, time, random.rand(80) < 0.7, random.randint(2, size=80)


def y_of(log_hazards, seed=0):
    return np.column_stack(list(follow_up(log_hazards, seed).values()))


def fitted(values, y):
    return PenalisedCox().fit(values, y, Context(np.arange(len(y)).astype(str), y[:, 1].astype(int)))


def c_index(y, risks):
    return harrell_c(y, risks.ravel(), np.ones((1, len(y))), None)[0]


@pytest.mark.parametrize("formula", FROM_R)
def test_the_solver_gives_what_r_does(formula):
    values, time, event, strata = tied_cohort()
    strata = strata if "strata" in formula else None
    coefficients, covariance = fit_cox(values, time, event, 20 * ("ridge" in formula), strata)
    loss = PartialLikelihood(time, event, strata).loss((values @ coefficients)[:, None])[0][0]
    for found, expected in zip((coefficients, np.sqrt(np.diag(covariance)), -loss), FROM_R[formula], strict=True):
        assert_allclose(found, expected, atol=1e-5)


def test_masked_rows_count_as_absent():
    values, time, event, strata = tied_cohort()
    rows = strata == 1
    loss, gradient = PartialLikelihood(time, event).loss(values[:, :1], rows[:, None])
    expected = PartialLikelihood(time[rows], event[rows]).loss(values[rows, :1])
    assert_allclose([*loss, *gradient[rows, 0]], [*expected[0], *expected[1][:, 0]], atol=1e-12)
    assert not gradient[~rows].any()


@pytest.mark.parametrize("features", [3, 150])
def test_the_learner_ends_at_the_mean_of_exact_ridge_fits(features):
    values = np.random.default_rng(0).normal(size=(100, features))
    y = y_of(values.sum(axis=1) / np.sqrt(features))
    learner = fitted(values, y)
    scaled = learner.scaling_.transform(values).astype(float)
    exact = [fit_cox(scaled, *y.T, penalty * (scaled**2).sum(axis=1).mean())[0] for penalty in PENALTIES]
    expected = scaled @ (learner.shares_[0] @ exact)
    assert not learner.focused_
    assert_allclose(learner.predict(values)[:, 0], expected, atol=0.02 * expected.std())


def test_a_few_features_among_many_are_found_and_noise_is_shrunk_away():
    values = np.random.default_rng(0).normal(size=(1200, 1500)).astype(np.float32)
    y = y_of(values[:, :3].sum(axis=1))
    learner = fitted(values[:200], y[:200])
    assert learner.focused_ and c_index(y[200:], learner.predict(values[200:])) > 0.75
    on_noise = fitted(values[:200, 3:], y[:200])
    assert not on_noise.focused_ and on_noise.predict(values[200:, 3:]).std() < 0.2


def test_an_outlier_counts_as_the_top_rank_and_a_rare_mutation_still_counts():
    values = np.random.default_rng(0).normal(size=(500, 120))
    values[:, 0] = np.arange(500) < 5
    learner = fitted(values, y_of(3 * values[:, 0] + values[:, 1]))
    scaled = learner.scaling_.transform(np.array([[0, 4] + [0] * 118, [1, 4000] + [0] * 118]))
    assert scaled[0, 1] == scaled[1, 1] and scaled[1, 0] - scaled[0, 0] > 1


@pytest.mark.parametrize("rule", [CoxRule, MeanHazardRule])
def test_having_a_modality_is_no_evidence(rule):
    """Those with the worse outlook alone have a risk from elsewhere, which is noise around 5."""
    random, worse = np.random.default_rng(0), np.arange(600) % 2
    y, scores = y_of(2.0 * worse), random.normal(0, 0.3, (2, 600, 1))
    scores[1] = np.where(worse[:, None], scores[1] + 5, np.nan)
    fused = rule().level(scores, ~np.isnan(scores[:, :, 0]), y).fit(scores, y, np.arange(600)).combine(scores)
    assert c_index(y, fused) == pytest.approx(0.5, abs=0.04)


def test_the_cox_rule_adds_evidence_of_any_scale_and_drops_noise():
    first, second, noise = np.random.default_rng(0).normal(size=(3, 1000))
    y, scores = y_of(first + second), np.stack([first, 100 * second, noise])[:, :, None]
    rule = CoxRule().fit(scores, y, np.arange(1000))
    assert_allclose(rule.coefficients_ * [1, 100, 1], [1, 1, 0], atol=0.15)
    assert np.isnan(rule.combine(np.full((3, 1, 1), np.nan))).all()


def test_many_idle_calls_do_not_drown_the_measurements():
    random = np.random.default_rng(0)
    measured, calls = random.normal(size=(1200, 110)), random.integers(-2, 3, (1200, 1500))
    y, both = y_of(1.5 * measured.sum(axis=1) / np.sqrt(110)), np.hstack([measured, calls])
    alone, mixed = (c_index(y[200:], fitted(v[:200], y[:200]).predict(v[200:])) for v in (measured, both))
    assert mixed > alone - 0.03 > 0.6
