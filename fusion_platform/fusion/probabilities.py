"""Weighted averaging of class probabilities. A class that a modality never saw is NaN in all its samples."""

from typing import Self

import numpy as np

from fusion_platform.fusion.rule import Rule, average, is_scored


class MeanRule(Rule):
    """The plain mean of the modalities that a sample has."""

    typical_: np.ndarray | None = None
    """Modalities x classes: each one's `starting_point`. None where all training samples had every modality."""

    def level(self, scores: np.ndarray, has: np.ndarray, y: np.ndarray, joint: np.ndarray | None = None) -> Self:
        """Before `fit`, learn what each modality says when it has no evidence. `has` is modalities x samples.

        A modality starts from the class shares of the patients who have it. Unless all are moved to one starting point,
        having a modality counts as evidence for the class that mostly has it.
        """
        self.prior_ = class_shares(y, scores.shape[2])
        if not has.all():
            self.typical_ = np.stack(
                [starting_point(own[rows], y[rows], self.prior_) for own, rows in zip(scores, has, strict=True)]
            )
        return self

    def fit(self, scores: np.ndarray, y: np.ndarray, patients: np.ndarray) -> Self:
        if self.typical_ is None:
            self.prior_ = class_shares(y, scores.shape[2])
        return super().fit(scores, y, patients)

    def as_a_sum(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        return self._completed(self._levelled(scores), self.weights_), self.shares(scores), 0.0

    def _levelled(self, scores: np.ndarray) -> np.ndarray:
        return scores if self.typical_ is None else with_prior(scores, self.typical_[:, None], self.prior_)

    def _fuse(self, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return average(self._completed(scores, weights), weights)

    def _completed(self, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Fill in the classes that a modality never saw, so that it says nothing about them.

        They get their probability from the sample's modalities that know every class, or else from the training
        prior. The modality shares out the rest.
        """
        known = ~np.isnan(scores)
        consensus = average(np.where(known.all(axis=2, keepdims=True), scores, np.nan), weights)
        consensus = np.where(np.isnan(consensus), self.prior_, consensus)
        remainder = 1 - (consensus * ~known).sum(axis=2, keepdims=True)
        return np.where(known.any(axis=2, keepdims=True), np.where(known, scores * remainder, consensus), np.nan)


def class_shares(y: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(y, minlength=classes) / max(len(y), 1)


def starting_point(probabilities: np.ndarray, y: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The class shares that a model's answers start from, by its scores of samples with the classes `y`.

    Moved from there to `prior`, the answers average `prior` in a cohort of that mix. With no scores, those of `y`.
    """
    scored = is_scored(probabilities)
    if not scored.any():
        return class_shares(y, len(prior))
    given, y = np.nan_to_num(probabilities[scored]), y[scored]
    weights, own = prior[y] / np.bincount(y)[y], given.mean(axis=0)
    wanted = np.bincount(y, weights, len(prior)) * (own > 0)
    # The mean answer is the solution for timid answers. Bold ones, such as a forest's, need these few more steps.
    for _ in range(10):
        reached = weights @ with_prior(given, own, prior)
        own = own * np.divide(reached, wanted, out=np.ones(len(own)), where=wanted > 0)
        own /= own.sum()
    return np.where(own > 0, own, np.nan)


def with_prior(probabilities: np.ndarray, own: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """By Bayes' rule, what a model that starts from the class shares `own` would say if it started from `wanted`."""
    moved = probabilities * np.where(own > 0, (wanted + 1e-9) / (own + 1e-9), 1)
    return moved / np.nansum(moved, axis=-1, keepdims=True).clip(1e-300)
