"""Intermediate fusion for every outcome, on synthetic data."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fusion_platform.core import persistence
from fusion_platform.core.part import build
from fusion_platform.evaluation.metrics import aucs
from fusion_platform.learners.base import Context
from fusion_platform.outcomes.base import find_outcome
from fusion_platform_tests.support.planted import Planted
from fusion_platform_tests.support.planted_amounts import planted_amounts
from fusion_platform_tests.support.planted_survival import planted_survival

pytestmark = pytest.mark.slow

TRAINING, WIDTHS = 240, [10, 4]
every_outcome = pytest.mark.parametrize("name", ["class", "survival", "continuous"])


def cohort(name, effect=0.0, lacking=(0.0, 0.0), seed=0):
    """Skewed features, targets, and who is high. `lacking` is how often the low and the high lack the second part."""
    random = np.random.default_rng(seed)
    risk, values = random.normal(size=2000), random.exponential(size=(2000, sum(WIDTHS)))
    high = risk > 0
    values[:, [0, 1, -2, -1]] += effect * risk[:, None]
    values[random.random(2000) < np.array(lacking)[high * 1], WIDTHS[0] :] = np.nan
    times = np.exp(-risk)
    y = {"class": high * 1, "continuous": 100 * risk, "survival": np.column_stack([times.clip(0, 1), high])}
    return values, y[name], high


def network(name, values, y, count=TRAINING):
    outcome = find_outcome(name)
    learner = build(outcome.rules, "intermediate", {}, "fusion.rule").joint_learner(WIDTHS)
    context = Context(np.arange(count).astype(str), outcome(["a", "b"]).group_numbers(y[:count]))
    return learner.fit(values[:count], y[:count], context)


def area(learner, values, high):
    return aucs(high[TRAINING:, None], learner.predict(values[TRAINING:])[:, -1:], np.ones((1, 2000 - TRAINING))).item()


@every_outcome
def test_it_answers_from_any_subset_and_best_from_all(name):
    values, y, high = cohort(name, 0.7)
    learner, first = network(name, values, y), np.arange(sum(WIDTHS)) < WIDTHS[0]
    alone = [area(learner, np.where(kept, values, np.nan), high) for kept in (first, ~first)]
    assert min(alone) > 0.8
    assert area(learner, values, high) > max(alone) + 0.02


@every_outcome
def test_having_a_modality_is_no_evidence(name):
    for seed in range(3):
        values, y, high = cohort(name, 0, (0.1, 0.9), seed)
        assert area(network(name, values, y), values, high) == pytest.approx(0.5, abs=0.06)


def test_a_telling_modality_is_not_held_to_its_patients_mix():
    values, y, high = cohort("class", 4, (0.1, 0.85))
    assert ((network("class", values, y).predict(values)[:, 1] > 0.5) == high)[TRAINING:].mean() > 0.9


def test_it_learns_what_only_two_modalities_show_together():
    values = np.random.default_rng(0).normal(size=(2000, sum(WIDTHS)))
    high = values[:, 0] * values[:, -1] > 0
    assert area(network("class", values, high * 1), values, high) > 0.85


def test_it_is_repeatable_and_predicts_without_pytorch(tmp_path):
    values, y, _ = cohort("survival", 1, (0.3, 0.3))
    learner = network("survival", values, y)
    assert_array_equal(network("survival", values, y).predict(values), learner.predict(values))
    assert learner.predict(values[:TRAINING]).mean() == pytest.approx(0, abs=1e-6)
    persistence.save((learner, values, learner.predict(values)), tmp_path / "stored.skops")
    script = (
        "import sys; from fusion_platform.core.persistence import load; learner, values, scores = load(sys.argv[1]); "
        "assert (learner.predict(values) == scores).all() and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "stored.skops"], check=True)


@pytest.mark.parametrize("count", [1, 2, 4, 9])
@every_outcome
def test_a_tiny_cohort_gets_an_answer_or_is_left_to_the_mean(name, count):
    values, y, _ = cohort(name, 1)
    values[1:, WIDTHS[0] :] = np.nan
    scores = network(name, values, y, count).predict(values[:20])
    assert np.isfinite(scores).all() or (count <= 2 and np.isnan(scores).all())


@pytest.mark.parametrize("make", [Planted.make, planted_survival, planted_amounts])
def test_as_a_studys_rule_it_answers_where_nobody_has_a_modality(make, tmp_path):
    """Only two folds have `two`, so that one fold's held-out samples all lack it."""
    planted = make(90)
    folds = planted.labels.select("patient_id", fold=np.arange(90) % 3)
    folds.write_csv(tmp_path / "folds.csv")
    planted.tables["two"] = planted.tables["two"].filter(folds["fold"] > 0)
    planted.options |= {"fusion": 'rule = "intermediate"\ncompare = ["mean"]'}
    planted.options["evaluation"] = 'folds = "folds.csv"\ninner_folds = 2\nby_site = false\nresamples = 50'
    results = planted.results(tmp_path)
    run, evaluation = results.run, results.evaluation
    assert len(evaluation.fused()) == 90
    assert evaluation.primary()["value"] > run.outcome.chance + 0.1

    split = next(split for split in run.splits if "ps000" in split.test)
    (fold,) = run.folds("one", [split])
    given = {"one": (list(range(30)), run.modalities["one"].load(fold.features, fold.test))}
    held_out = evaluation.fused().filter(pl.col("fold") == split.name)["scores"].to_numpy()
    assert_allclose(results.fusing.model(split).answer(given, 30).fused, held_out, atol=1e-5)
    assert not np.allclose(held_out, evaluation.rows("fused:mean").filter(fold=split.name)["scores"].to_numpy())
