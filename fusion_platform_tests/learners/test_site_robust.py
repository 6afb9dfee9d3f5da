"""Site-robust training, on synthetic cohorts whose sites have offsets of their own."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from fusion_platform.learners.bags.pooling import ArrayBag, MeanPooling
from fusion_platform.learners.base import Context
from fusion_platform.learners.selection.rankings import FTest
from fusion_platform.learners.sites import discriminant
from fusion_platform.learners.tabular import logistic
from fusion_platform.learners.tabular.cox import PenalisedCox
from fusion_platform.learners.tabular.logistic import Logistic
from fusion_platform.learners.tabular.ridge import Ridge
from fusion_platform.outcomes.survival.signature import CoxScore
from fusion_platform_tests.support.planted_survival import follow_up

LEARNERS = {"classes": Logistic, "survival": PenalisedCox, "amounts": Ridge}
every_outcome = pytest.mark.parametrize("outcome", LEARNERS)


def cohort(sites=12, size=20, features=30, effect=2.5, offset=2.0, seed=0, classes=2):
    """Values, a class and a site for each sample. A site has one class, and an offset in 8 directions."""
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(features, 10)))[0].T
    random, site = np.random.default_rng(seed), np.repeat(np.arange(sites), size)
    truth = site % classes
    values = random.normal(size=(len(site), features)) + (offset * random.normal(size=(sites, 8)) @ axes[2:])[site]
    return values + effect * (truth[:, None] == [1, 2]) @ axes[:2], truth, np.char.add("site", site.astype(str))


def target(outcome, truth):
    """`y`, and the groups that stratify."""
    if outcome == "survival":
        y = np.column_stack(list(follow_up(2.5 * (truth - 0.5), 0).values()))
        return y, y[:, 1].astype(int)
    if outcome == "amounts":
        return 50 + 10 * truth + np.random.default_rng(0).normal(0, 2, len(truth)), np.zeros(len(truth), int)
    return truth, truth


def fitted(outcome, values, truth, sites=None, **context):
    y, groups = target(outcome, truth)
    return LEARNERS[outcome]().fit(values, y, Context(np.arange(len(y)).astype(str), groups, sites, **context))


def elsewhere(model, **design):
    values, truth, _ = cohort(sites=600, size=1, seed=99, **design)
    return roc_auc_score(truth, model.predict(values)[:, -1])


@every_outcome
def test_a_corrected_model_does_better_at_new_sites(outcome):
    gains = []
    for seed in range(4):
        values, truth, sites = cohort(sites=16, size=50, effect=2, seed=seed)
        robust, plain = fitted(outcome, values, truth, sites), fitted(outcome, values, truth)
        gains.append(elsewhere(robust, effect=2) - elsewhere(plain, effect=2))
    assert np.mean(gains) > (0.01 if outcome == "survival" else 0.03) and min(gains) > -0.01
    sizes = np.linalg.norm(robust.weights_, axis=1)
    assert_allclose(robust.importances_, sizes / sizes.sum())


def test_probabilities_and_their_spread_hold_at_new_sites():
    values, truth, sites = cohort(sites=20)
    new, new_truth, _ = cohort(sites=600, size=1, seed=99)
    robust, plain = fitted("classes", values, truth, sites), fitted("classes", values, truth)

    def overconfidence(model):
        answers = model.predict(new)
        return answers.max(axis=1).mean() - (answers.argmax(axis=1) == new_truth).mean()

    assert abs(overconfidence(robust)) < 0.05 < overconfidence(plain)
    assert_allclose(logistic.confidence_of(robust.predict(new))[1], robust.confidence_[1], rtol=0.25)


def test_amounts_and_hazards_keep_their_scale():
    values, truth, sites = cohort(sites=20)
    new, new_truth, _ = cohort(sites=600, size=1, seed=99)
    estimates = fitted("amounts", values, truth, sites).predict(new)[:, 0]
    assert estimates.mean() == pytest.approx(55, abs=1)
    assert np.polyfit(estimates, 50 + 10 * new_truth, 1)[0] == pytest.approx(1, abs=0.3)
    model = fitted("survival", values, truth, sites)
    assert model.predict(new).std() == pytest.approx(model.confidence_[1, 0], rel=0.25)


@every_outcome
def test_where_sites_do_not_differ_the_model_is_the_plain_one(outcome):
    values, truth, sites = cohort(offset=0)
    robust = fitted(outcome, values, truth, sites)
    assert robust.site_choice_ == {"tried": ["site"], "by": None}
    assert_array_equal(robust.predict(values), fitted(outcome, values, truth).predict(values))


def test_noise_seldom_gets_a_correction_and_never_confidence():
    chosen = 0
    for seed in range(20):
        values, _, sites = cohort(size=10, effect=0, seed=seed)
        model = fitted("classes", values, np.arange(len(values)) % 2, sites)
        chosen += bool(model.site_choice_["by"])
        assert np.abs(model.predict(cohort(effect=0, seed=99)[0]) - 0.5).mean() < 0.15
    assert chosen <= 3


def test_batches_count_as_sites_do_and_five_are_needed():
    values, truth, batches = cohort(sites=20)
    two = np.array(["East", "West"])[np.arange(len(truth)) % 2]
    model = fitted("classes", values, truth, two, batches=batches)
    assert model.site_choice_["tried"] == ["batch"] and elsewhere(model) > 0.88
    five = np.char.add("hospital", (np.arange(len(truth)) % 5).astype(str))
    assert fitted("classes", values, truth, five).site_choice_["tried"] == ["site"]
    both = fitted("classes", values, truth, five, batches=batches)
    assert both.site_choice_["tried"] == ["site", "batch"] and both.site_choice_["by"] == "batch"
    for too_few in (np.where(five == "hospital4", "", five), np.arange(len(truth)).astype(str)):
        assert fitted("classes", values, truth, too_few).site_choice_ is None


def test_patients_of_no_known_site_train_too():
    values, truth, sites = cohort(sites=20)
    model = fitted("classes", values, truth, np.where(np.arange(len(truth)) % 5, sites, ""))
    assert model.site_choice_["by"] and elsewhere(model) > 0.88


def test_a_third_class_from_a_single_site_is_still_learned():
    values, truth, sites = cohort(sites=30, classes=3, effect=3)
    kept = (truth < 2) | (sites == "site2")
    model = fitted("classes", values[kept], truth[kept], sites[kept])
    assert model.site_choice_["by"]
    assert (model.predict(values[sites == "site2"]).argmax(axis=1) == 2).mean() > 0.7
    new, new_truth, _ = cohort(sites=600, size=1, seed=99, effect=3)
    assert roc_auc_score(new_truth, np.diff(model.predict(new)[:, :2])) > 0.9


@pytest.mark.parametrize("many_samples", [logistic.MANY_SAMPLES, 100])
def test_more_features_than_samples(monkeypatch, many_samples):
    monkeypatch.setattr(logistic, "MANY_SAMPLES", many_samples)
    values, truth, sites = cohort(sites=20, size=15, features=400, effect=3.5, offset=5, seed=2)
    robust, plain = fitted("classes", values, truth, sites), fitted("classes", values, truth)
    design = {"features": 400, "effect": 3.5, "offset": 5}
    assert elsewhere(robust, **design) > elsewhere(plain, **design) + 0.03


@pytest.mark.slow
@every_outcome
def test_a_focused_fit_is_corrected_on_its_few_features(outcome):
    def few_genes(sites, size, seed):
        random, site = np.random.default_rng(seed), np.repeat(np.arange(sites), size)
        truth = (random.random(len(site)) < np.where(site % 2, 0.75, 0.25)) * 1
        offsets = random.normal(size=(sites, 4)) @ np.random.default_rng(0).normal(0, 0.35, (4, 1000))
        values = random.normal(size=(len(site), 1000)) + offsets[site]
        values[:, :8] += 0.9 * truth[:, None]
        return values, truth, site.astype(str)

    (new, new_truth, _), gains = few_genes(600, 1, 99), []
    for values, truth, sites in (few_genes(16, 16, seed) for seed in range(3)):
        robust, plain = (fitted(outcome, values, truth, given) for given in (sites, None))
        gains += np.diff([roc_auc_score(new_truth, model.predict(new)[:, -1]) for model in (plain, robust)]).tolist()
        assert np.count_nonzero(robust.importances_) <= 200
    assert np.mean(gains) > 0.005


@pytest.mark.parametrize("size", [10, 150])
@pytest.mark.parametrize("has_sites", [False, True])
@every_outcome
def test_features_chosen_on_noise_give_timid_answers(outcome, has_sites, size):
    """Unless each inner fold chooses them again, they look like signal."""
    random = np.random.default_rng(0)
    values, truth = random.normal(size=(120, 2000)), np.arange(120) % 2
    values[:, ::10] = values[:, ::10] > 1  # calls, such as mutations
    y, _ = target(outcome, truth)
    ranking, ranked_by = (CoxScore(), y) if outcome == "survival" else (FTest(), truth)
    reselect = partial(ranking.reselect, values, ranked_by, size)
    chosen, sites = reselect(np.arange(120)), (np.arange(120) // 12).astype(str) if has_sites else None
    new = random.permuted(chosen, axis=0)
    honest, misled = (fitted(outcome, chosen, truth, sites, reselect=again) for again in (reselect, None))
    assert honest.predict(new)[:, -1].std() < 0.7 * misled.predict(new)[:, -1].std()


def test_a_prior_from_other_cohorts_is_added_to_the_corrected_fit():
    values, truth, sites = cohort(sites=20)
    alone = fitted("survival", values, truth, sites)
    prior = np.linalg.qr(np.random.default_rng(0).normal(size=(30, 10)))[0][:, 0]
    model = fitted("survival", values, truth, sites, prior=prior)
    assert model.site_choice_["by"] and model.prior_weight_ > 0
    assert_allclose(model.weights_[:, 0], alone.weights_[:, 0] + model.prior_weight_ * prior)


def test_bags_and_the_evidence_of_their_tiles_are_corrected():
    def bags_of(values):
        tiles = np.random.default_rng(0).normal(0, 0.3, (len(values), 3, values.shape[1]))
        return [ArrayBag(bag.astype(np.float32)) for bag in values[:, None] + tiles]

    (values, truth, sites), (new, new_truth, _) = cohort(sites=20, seed=1), cohort(sites=600, size=1, seed=99)
    learner = MeanPooling()
    context, bags = Context(np.arange(len(truth)).astype(str), truth, sites), bags_of(new)
    plain = roc_auc_score(
        new_truth, learner.fit(bags_of(values), truth, replace(context, sites=None)).predict(bags)[:, 1]
    )
    learner.fit(bags_of(values), truth, context)
    assert learner.site_choice_["by"] and roc_auc_score(new_truth, learner.predict(bags)[:, 1]) > plain + 0.03
    assert roc_auc_score(new_truth, [learner.predict_tiles(bag).probabilities[0, 1] for bag in bags]) > plain + 0.02


def test_the_discriminant_is_its_formula():
    values, truth, sites = cohort(features=12)
    values, members = values - values.mean(axis=0), (np.unique(sites)[:, None] == sites) * 1.0
    found = discriminant.candidates(values, truth[:, None] * 1.0, [members], np.arange(len(truth)))[:, :, 0]
    means = np.stack([values[truth == label].mean(axis=0) for label in (0, 1)])
    residuals = values - means[truth]
    of_sites = np.stack([residuals[sites == site].mean(axis=0) for site in sites])
    within, between = (np.cov(rows.T, bias=True) for rows in (residuals, of_sites))
    ridge = discriminant.RIDGES[0] * values.var(axis=0).sum() * np.eye(12)
    expected = np.linalg.solve(within + 8 * between + ridge, means[1] - means[0])
    assert_allclose(found[:, np.argmax(discriminant.STRENGTH_OF == 8)], expected / (values @ expected).std(), atol=1e-8)
