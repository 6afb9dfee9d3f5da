"""What every learner of every outcome must do, on synthetic data. One that needs pixels has its own tests."""

import importlib
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fusion_platform.core import persistence
from fusion_platform.core.foreign_parts import load_foreign
from fusion_platform.core.part import Part, build, clone
from fusion_platform.learners.bags.pooling import ArrayBag
from fusion_platform.learners.base import Context
from fusion_platform.outcomes.base import Outcome

LABELS = {
    "class": lambda risk: np.where(risk > 0, "high", "low"),
    "continuous": lambda risk: (40 + 15 * risk).astype(str),
    "survival": lambda risk: [
        f"{min(time, 30):.2f}{'+' * (time > 30)} months" for time in (20 * np.exp(-risk)).tolist()
    ],
}
"""By outcome: each sample's label, from a standard normal number. A new outcome adds a line."""
SAMPLES, FEATURES, TILES = 120, 12, 8
REPEATS = 10
"""Fresh samples have the training labels this many times over, in order, so that remembering them would show."""


def outcomes():
    for module in persistence.modules_in("fusion_platform.outcomes"):
        importlib.import_module(module)
    ours = (part for part in Part.by_name.values() if part.__module__.startswith("fusion_platform."))
    return {part.name: part for part in ours if issubclass(part, Outcome) and "name" in vars(part)}


OUTCOMES = outcomes()


@dataclass(frozen=True)
class Case:
    outcome_name: str
    table: str
    method: str

    def __str__(self):
        return "-".join(vars(self).values())

    def learner(self):
        return build(getattr(OUTCOMES[self.outcome_name], self.table), self.method, {}, "learner", seed=3)

    def cohort(self, effect, repeats=1):
        """The outcome, the values and the targets. A third of the features rise with the risk, by `effect`."""
        risk = np.tile(np.random.default_rng(0).normal(size=SAMPLES), repeats)
        labels = pl.Series(LABELS[self.outcome_name](risk))
        outcome = OUTCOMES[self.outcome_name].of(sorted(set(labels)))
        tiles = np.random.default_rng(repeats).normal(size=(len(risk), TILES, FEATURES)).astype(np.float32)
        tiles[:, :, : FEATURES // 3] += effect * risk[:, None, None]
        values = tiles[:, 0] if self.table == "learners" else list(map(ArrayBag, tiles))
        return outcome, values, outcome.targets(labels)

    def fit(self, learner, effect):
        outcome, values, y = self.cohort(effect)
        return learner.fit(values, y, Context(np.arange(SAMPLES).astype(str), outcome.group_numbers(y)))


CASES = [
    case
    for name, outcome in OUTCOMES.items()
    for table in ("learners", "bag_learners")
    for method in getattr(outcome, table)
    if not getattr((case := Case(name, table, method)).learner(), "needs_pixels", False)
]
every_learner = pytest.mark.parametrize("case", CASES, ids=str)


@cache
def fitted(case, effect):
    return case.fit(case.learner(), effect)


@cache
def on_fresh_samples(case, effect):
    outcome, values, y = case.cohort(effect, REPEATS)
    return outcome, y, fitted(case, effect).scores(values, len(outcome.columns))


def above_chance(case, effect):
    outcome, y, scores = on_fresh_samples(case, effect)
    return outcome.discrimination(y, scores, np.ones((1, len(y)))).mean() - outcome.chance


@every_learner
def test_a_clone_is_unfitted_and_learns_the_same_from_the_same_seed(case):
    copy, values = clone(fitted(case, 2)), case.cohort(2)[1]
    assert vars(copy) == vars(case.learner())
    assert_array_equal(case.fit(copy, 2).predict(values), fitted(case, 2).predict(values))


@every_learner
def test_it_answers_alike_once_stored_and_for_a_sample_alone(case, tmp_path):
    persistence.save(fitted(case, 2), tmp_path / "learner.skops")
    loaded, values = persistence.load(tmp_path / "learner.skops"), case.cohort(2)[1]
    expected = fitted(case, 2).predict(values)
    assert_array_equal(loaded.predict(values), expected)
    assert_array_equal(load_foreign(tmp_path / "learner.skops").predict(values), expected)  # so it can be shared
    assert_allclose(loaded.predict(values[:1]), expected[:1], atol=1e-5)


@every_learner
def test_it_finds_a_signal_and_none_in_noise(case):
    assert above_chance(case, 2) > 0.25
    assert above_chance(case, 0) == pytest.approx(0, abs=0.06)


@pytest.mark.parametrize("case", [case for case in CASES if case.outcome_name == "class"], ids=str)
def test_its_probabilities_on_noise_are_not_clearly_worse_than_the_class_shares(case, request):
    """The bound is a Brier score of 0.28 for two even classes, whose shares give 0.25."""
    if case == Case("class", "learners", "knn"):
        reason = "the votes of five neighbours are not calibrated: a Brier score of 0.285 against 0.248"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))
    outcome, y, scores = on_fresh_samples(case, 0)
    truth = outcome.indicators(y)
    assert ((scores - truth) ** 2).mean() < 1.12 * truth.var(axis=0).mean()
