"""Late fusion of estimated amounts. `scores` has one column."""

from typing import Self

import numpy as np
import scipy

from fusion_platform.evaluation.bootstrap import estimate, patient_weights
from fusion_platform.fusion.rule import Rule, average, equal_weights, is_scored
from fusion_platform.learners.levelling import CLEAR, earned_lean

FEWEST_TO_WEIGH = 20
"""Patients with out-of-fold scores in all the modalities that are weighed."""
PULL_OF_THE_MEAN = 5
"""The weights are drawn towards the plain mean's as if by this many patients."""


class MeanOfAmounts(Rule):
    """The plain mean of the modalities that a sample has."""

    def level(self, scores: np.ndarray, has: np.ndarray, y: np.ndarray, joint: np.ndarray | None = None) -> Self:
        """A modality starts from the mean of the patients who have it. Each is moved to start from that of all."""
        self.mean_ = float(y.mean()) if len(y) else 0.0
        self.shifts_ = np.zeros(len(scores))
        if not has.all():
            self.shifts_[:] = [self._shift(own[rows], y[rows]) for own, rows in zip(scores, has, strict=True)]
        return self

    def _shift(self, scores: np.ndarray, y: np.ndarray) -> float:
        shift = self.mean_ - y.mean() if len(y) else 0.0
        if (scored := is_scored(scores)).sum() < 3:
            return shift
        given, indicators = scores[scored], y[scored, None]
        shift += earned_lean(given, indicators, indicators.mean(axis=0) + shift, len(given))[0]
        # Our learners' estimates average their training mean. Imported ones need not.
        errors = given - indicators
        return shift - errors.mean() * (abs(errors.mean()) * np.sqrt(len(errors)) > CLEAR * errors.std())

    def _levelled(self, scores: np.ndarray) -> np.ndarray:
        return scores + self.shifts_[:, None, None]


class WeightedAmounts(MeanOfAmounts):
    """The plain mean, unless non-negative weights have a clearly lower squared error on out-of-fold scores.

    The weights need not add up to 1, since modalities that know different things should add up. They are solved for
    whichever modalities a sample has.
    """

    needs = "out-of-fold scores"
    may_be_the_mean = True
    in_words = (
        "their plain mean, unless non-negative weights fitted on out-of-fold training estimates gave a clearly lower "
        "squared error there"
    )
    scatters_: np.ndarray | None = None
    """For each pattern of modalities, the centred sums of products among them and, last, the label. None: the mean."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def shares(self, scores: np.ndarray) -> np.ndarray:
        weights = self._of_samples(scores)
        with np.errstate(invalid="ignore"):
            return weights / weights.sum(axis=0)

    def as_a_sum(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        return self._levelled(scores) - self.mean_, self._of_samples(scores), self.mean_

    def _weigh(self, scores: np.ndarray, y: np.ndarray, patients: np.ndarray) -> np.ndarray:
        self.scatters_, plain = None, equal_weights(scores)
        if len(scores) == 1 or not np.ptp(y):
            return plain
        self.patterns_, places = np.unique(is_scored(scores).T, axis=0, return_inverse=True)
        members = [places == number for number in range(len(self.patterns_))]
        self.patients_ = np.array([len(set(patients[rows])) for rows in members])
        # Centred within each pattern, so that having a modality explains nothing.
        values = np.nan_to_num(np.vstack([scores[:, :, 0], y])) / y.std()
        self.scatters_ = np.stack([np.cov(values[:, rows], ddof=0) * rows.sum() for rows in members])
        gains = ((average(scores, plain)[:, 0] - y) ** 2 - (self._combine(scores)[:, 0] - y) ** 2) / y.var()
        if (estimate(patient_weights(patients, 200, self.seed) @ gains.round(12))["low"] or 0) <= 0:
            self.scatters_ = None
        weights = self._solve(np.ones(len(scores), bool))
        return weights / weights.sum()

    def _combine(self, scores: np.ndarray) -> np.ndarray:
        departures = np.nan_to_num(scores[:, :, 0] - self.mean_) * self._of_samples(scores)
        return np.where(is_scored(scores).any(axis=0), self.mean_ + departures.sum(axis=0), np.nan)[:, None]

    def _of_samples(self, scores: np.ndarray) -> np.ndarray:
        """Modalities x samples: the weights, which are 0 for a modality that a sample lacks."""
        patterns, places = np.unique(is_scored(scores).T, axis=0, return_inverse=True)
        weights = np.zeros(patterns.shape)
        for row, pattern in zip(weights, patterns, strict=True):
            row[pattern] = self._solve(pattern)
        return weights[places].T

    def _solve(self, present: np.ndarray) -> np.ndarray:
        """The weights of the modalities in the mask, from the training samples that have them all."""
        plain = np.ones(present.sum()) / present.sum().clip(1)
        if self.scatters_ is None or not present.any():
            return plain
        covering = self.patterns_[:, present].all(axis=1)
        if (patients := self.patients_[covering].sum()) < FEWEST_TO_WEIGH:
            return plain
        scatter = self.scatters_[covering].sum(axis=0)[:-1][present]
        among, with_label = scatter[:, :-1][:, present], scatter[:, -1]
        pull = PULL_OF_THE_MEAN / patients * among.diagonal().mean() + 1e-9
        factor = np.linalg.cholesky(among + pull * np.eye(len(plain)))
        return np.maximum(scipy.optimize.nnls(factor.T, np.linalg.solve(factor, with_label + pull * plain))[0], 1e-3)
