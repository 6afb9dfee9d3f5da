"""A small synthetic survival study, into which a test plants what it is about."""

import numpy as np
import polars as pl

from fusion_platform_tests.support.planted import Planted

LABELS = 'outcome = "survival"\ntime_column = "months"\nevent_column = "event"\n'


def follow_up(log_hazards, seed=0):
    """Months and events. The median survival is about 2.5 years, and about 40% are censored."""
    random = np.random.default_rng(seed + 1000)
    death, last_seen = random.exponential(42 * np.exp(-log_hazards)), random.uniform(6, 110, len(log_hazards))
    return {"months": np.minimum(death, last_seen).round(1), "event": (death <= last_seen).astype(int)}


def planted_survival(patients=120, effect=0.9, seed=0):
    """The feature `g0` of each of `one` and `two` raises the hazard. The label table has their sum as `truth`."""
    planted = Planted.make(patients, shift=0, seed=seed)
    truth = effect * sum(table["g0"].to_numpy() - 8 for table in planted.tables.values())
    planted.labels = planted.labels.drop("label").hstack(pl.DataFrame({"truth": truth} | follow_up(truth, seed)))
    planted.options = {"labels": LABELS, "evaluation": "folds = 3\nby_site = false\nresamples = 100\n"}
    return planted
