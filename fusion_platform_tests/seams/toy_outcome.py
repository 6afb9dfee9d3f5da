"""A whole outcome in one module: which of two samples has the larger number."""

from typing import ClassVar

import numpy as np
import polars as pl

from fusion_platform.learners.base import Learner
from fusion_platform.outcomes.base import Outcome


class ToyLine(Learner):
    def fit(self, values, y, context):
        self.weights_ = np.linalg.lstsq(np.c_[values, np.ones(len(y))], y)[0]
        return self

    def predict(self, values):
        return (np.c_[values, np.ones(len(values))] @ self.weights_)[:, None]


class ToyOrder(Outcome):
    name = "toy"
    learners: ClassVar = {"line": f"{__name__}:ToyLine"}
    headings: ClassVar = {"samples": "Samples", "in_order": "Share of pairs in order"}
    headline, compared = ("samples", "in_order"), ("in_order",)

    def targets(self, labels):
        return labels.cast(pl.Float64).to_numpy()

    def indicators(self, y):
        return y[:, None]

    def discrimination(self, y, scores, weights, strata=None):
        pairs = (y[:, None] > y) & (True if strata is None else strata[:, None] == strata)
        in_order = pairs * (np.sign(scores - scores.T) + 1) / 2
        with np.errstate(invalid="ignore"):
            return (np.vecdot(weights @ in_order, weights) / np.vecdot(weights @ pairs, weights))[:, None]
