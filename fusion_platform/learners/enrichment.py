"""Tests whether a model's weights favour a set of genes.

Genes of one set rise and fall together, so their weights do too, and a test that takes genes as independent finds
many sets in pure noise. So a set must pass a second test as well, whose units are patients: its level must follow the
label in the same direction. The larger p-value counts.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import scipy

from fusion_platform.core.ranks import mean_ranks
from fusion_platform.learners.scaling import Scaling
from fusion_platform.learners.tabular.set_scores import averaging, set_scores


class Enrichment(NamedTuple):
    """Each is sets x columns. The first two are z-scores."""

    of_weights: np.ndarray
    of_patients: np.ndarray
    p: np.ndarray


def enrichment(
    sets: Collection[np.ndarray], slopes: np.ndarray, values: np.ndarray, indicators: np.ndarray, patients: np.ndarray
) -> Enrichment:
    """`slopes` is genes x columns, `values` training samples x genes, and `indicators` those samples x columns."""
    genes, sizes = len(slopes), np.array([len(members) for members in sets])[:, None]
    means = averaging([*sets, np.arange(genes)], genes)

    ranks = _centred_ranks(slopes)
    of_weights = (means.T @ ranks)[:-1] / np.sqrt(ranks.var(axis=0) * (genes - sizes) / (sizes * (genes - 1)) + 1e-12)

    scores = set_scores(Scaling("robust").fit(values), values, means)
    # Alone, a set's level may only share a shift of all genes. Against the rest, it may only mirror another set's.
    alone, against_the_rest = (
        np.column_stack([_association(levels, column - column.mean(), patients) for column in indicators.T])
        for levels in map(_centred_ranks, (scores[:, :-1], scores[:, :-1] - scores[:, -1:]))
    )
    of_patients = _weaker(alone, against_the_rest)
    return Enrichment(of_weights, of_patients, 2 * scipy.special.ndtr(-np.abs(_weaker(of_weights, of_patients))))


def _weaker(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The z-score that is nearer to 0, or 0 where their signs differ."""
    return np.median([one, other, 0 * one], axis=0)


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    return np.asarray(mean_ranks(values, axis=0) - (len(values) + 1) / 2)


def _association(levels: np.ndarray, label: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """A z-score for each column. Its variance is that over shuffled labels or, if larger, that over whole patients."""
    products, owners = levels * label[:, None], np.unique(patients, return_inverse=True)[1]
    by_patient = np.zeros((owners.max() + 1, levels.shape[1]))
    np.add.at(by_patient, owners, products)
    shuffled = (levels**2).sum(axis=0) * (label**2).sum() / (len(label) - 1)
    return products.sum(axis=0) / np.sqrt(np.maximum(shuffled, len(by_patient) * by_patient.var(axis=0)) + 1e-12)
