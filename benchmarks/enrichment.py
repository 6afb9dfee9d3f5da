"""How often gene sets are called enriched in synthetic studies whose genes are correlated: [STUDIES].

Each set's genes share a factor, all genes share five more, and some patients give two samples. The labels are noise,
or follow the first set's factor. "Genes alone" is the rank-sum test of the weights, which is the usual one.
"""

import sys

import numpy as np
from scipy.special import ndtr
from scipy.stats import false_discovery_control

from fusion_platform.learners.base import Context
from fusion_platform.learners.enrichment import enrichment
from fusion_platform.learners.tabular.cox import PenalisedCox
from fusion_platform.learners.tabular.logistic import Logistic
from fusion_platform.learners.tabular.ridge import Ridge
from fusion_platform.outcomes.survival.curves import martingale_residuals

PATIENTS, REPEATED, SETS, SIZE, GENES = 100, 20, 40, 25, 1500
MEMBERS = [np.arange(SIZE) + SIZE * number for number in range(SETS)]


def study(outcome, effect, seed):
    random = np.random.default_rng(seed)
    factors = random.normal(size=(PATIENTS, SETS))
    values = random.normal(size=(PATIENTS, GENES)) + random.normal(size=(PATIENTS, 5)) @ random.normal(
        0, 0.2, (5, GENES)
    )
    values[:, : SETS * SIZE] += np.repeat(factors * random.uniform(0.4, 1.2, SETS), SIZE, axis=1)
    patients = np.r_[np.arange(PATIENTS), np.arange(REPEATED)]
    values = (values[patients] + random.normal(0, 0.3, (len(patients), GENES))).astype(np.float32)
    latent = (effect * factors[:, 0] + random.normal(size=PATIENTS))[patients]
    if outcome == "classes":
        learner, y = Logistic(), (latent > 0.5).astype(int)
        groups, indicators = y, y[:, None].astype(float)
    elif outcome == "amounts":
        learner, y, groups, indicators = Ridge(), latent, np.zeros(len(latent), int), latent[:, None]
    else:
        death, last_seen = np.exp(-latent), random.uniform(0, 3, PATIENTS)[patients]
        learner, y = PenalisedCox(), np.c_[np.minimum(death, last_seen), death < last_seen]
        groups, indicators = y[:, 1].astype(int), martingale_residuals(y)[:, None]
    slopes = learner.fit(values, y, Context(patients, groups)).slopes[:, -1:]
    tests = enrichment(MEMBERS, slopes, values, indicators, patients)
    return {"genes alone": 2 * ndtr(-np.abs(tests.of_weights[:, 0])), "ours": tests.p[:, 0]}


def main(studies=100):
    for outcome in ("classes", "survival", "amounts"):
        for effect, count in ((0, studies), (0.8, max(studies // 3, 1))):
            found = [study(outcome, effect, seed) for seed in range(count)]
            for test in found[0]:
                p = np.array([one[test] for one in found])
                called, null = false_discovery_control(p, axis=1) < 0.05, slice(int(effect > 0), None)
                print(
                    f"{outcome}, {count} studies, effect {effect}, {test}: p < 0.05 in {(p[:, null] < 0.05).mean():.1%}"
                    f" of null sets; a false q < 0.05 in {called[:, null].any(axis=1).mean():.0%} of studies"
                    + f"; the true set found in {called[:, 0].mean():.0%}"
                    * (effect > 0),
                    flush=True,
                )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
