"""A small synthetic study of an amount, into which a test plants what it is about."""

import numpy as np
import polars as pl

from fusion_platform_tests.support.planted import Planted


def planted_amounts(patients=120, effects=(1.0, 1.0), noise=0.5, seed=0):
    """The label follows the feature `g0` of each of `one` and `two`, about a mean of 50."""
    planted = Planted.make(patients, shift=0, seed=seed)
    truth = np.array(effects) @ [table["g0"].to_numpy() - 8 for table in planted.tables.values()]
    label = 50 + truth + noise * np.random.default_rng(seed + 1000).normal(size=patients)
    planted.labels = planted.labels.with_columns(label=pl.Series(label))
    planted.options = {
        "labels": 'outcome = "continuous"\n',
        "evaluation": "folds = 3\nby_site = false\nresamples = 100\n",
    }
    return planted
