"""How often `fusion compare` finds a difference in the primary metric, on synthetic studies.

python -m benchmarks.paired_tests [COHORTS]

Each cohort of 100 patients has six studies, each with 30 features of its own, its own 10 folds and the outcome's
default learner. They give 15 pairs.
"""

import sys
from itertools import combinations, product

import numpy as np
import polars as pl

from fusion_platform.cli.output import print_table
from fusion_platform.core.part import build
from fusion_platform.evaluation.across_studies import shared_weights, with_training_noise
from fusion_platform.evaluation.bootstrap import p_value
from fusion_platform.evaluation.estimates import Scorer
from fusion_platform.evaluation.splits import inner_splits
from fusion_platform.learners.base import Context
from fusion_platform.outcomes.base import find_outcome
from fusion_platform_tests.support.planted_survival import follow_up

PATIENTS, FEATURES, STUDIES, FOLDS = 100, 30, 6, 10
EFFECTS = {"noise": 0.0, "equal signal": 0.5}


def labels_of(name, risk, seed):
    if name == "survival":
        months, events = follow_up(risk, seed).values()
        return [f"{time}{'+' * (not event)} months" for time, event in zip(months, events.tolist(), strict=True)]
    return np.where(risk > 0, "high", "low") if name == "class" else risk.astype(str)


def cross_validated(outcome, y, values, seed):
    context, parts = Context(np.arange(PATIENTS).astype(str), outcome.group_numbers(y)), []
    for fold, (train, test) in enumerate(inner_splits(context.groups, context.patients, FOLDS, seed)):
        learner = build(outcome.learners, next(iter(outcome.learners)), {"folds": 3}, "learner")
        scores = learner.fit(values[train], y[train], context.of(train)).predict(values[test])
        parts.append(pl.DataFrame({"person": test, "y": y[test], "scores": scores}).with_columns(stratum=fold))
    return pl.concat(parts)


def primary_draws(name, effect, seed):
    """Of each of a cohort's studies."""
    risk = np.random.default_rng(seed).normal(size=PATIENTS)
    labels = pl.Series(labels_of(name, risk, seed))
    outcome, studies = find_outcome(name).of(sorted(set(labels))), []
    for study in range(STUDIES):
        values = np.random.default_rng([seed, study, 1]).normal(size=(PATIENTS, FEATURES))
        values[:, :5] += effect * risk[:, None]
        studies.append(cross_validated(outcome, outcome.targets(labels), values, study))
    return list(map(outcome.primary_draws, studies, shared_weights(Scorer(outcome, 500), studies)))


def shares_found(pairs):
    """By the plain bootstrap, and as `fusion compare` widens it."""
    return [np.mean([p_value(with_training_noise(a - b, splits)) < 0.05 for a, b in pairs]) for splits in (1, FOLDS)]


def rows(cohorts):
    for name in ("class", "survival", "continuous"):
        found = {what: [primary_draws(name, size, seed) for seed in range(cohorts)] for what, size in EFFECTS.items()}
        for what, draws in found.items():
            yield name, what, *shares_found([pair for studies in draws for pair in combinations(studies, 2)])
        unlike = [pair for both in zip(*found.values(), strict=True) for pair in product(*both)]
        yield name, "signal against noise", *shares_found(unlike)


if __name__ == "__main__":
    print_table(("outcome", "studies", "plain", "widened"), rows(int(sys.argv[1]) if sys.argv[1:] else 40))
