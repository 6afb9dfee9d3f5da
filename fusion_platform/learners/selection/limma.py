"""The moderated t-test of Smyth (2004), for every pair of classes."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import scipy

from fusion_platform.core.errors import FusionError
from fusion_platform.core.false_discoveries import q_values
from fusion_platform.omics.anova import ClassMeans


@dataclass(frozen=True)
class Contrasts:
    """Arrays are contrasts x features. A contrast is a class minus a later one."""

    log_fold_changes: np.ndarray
    t: np.ndarray
    adjusted_p: np.ndarray
    """By Benjamini-Hochberg, within each contrast."""
    f: np.ndarray
    """The moderated F over all contrasts, one per feature."""


def moderated_t(values: np.ndarray, y: np.ndarray) -> Contrasts:
    classes = ClassMeans.of(values, y)
    freedom = classes.degrees_of_freedom
    if freedom < 1:
        raise FusionError("limma needs a class with at least two training samples")
    prior, prior_freedom = _variance_prior(classes.variances, freedom)
    variances = prior + (classes.variances - prior) * freedom / (freedom + prior_freedom)
    first, second = np.transpose(list(combinations(range(len(classes.sizes)), 2)))
    changes = classes.means[first] - classes.means[second]
    t = changes / np.sqrt(np.outer(1 / classes.sizes[first] + 1 / classes.sizes[second], variances))
    p = 2 * scipy.special.stdtr(min(freedom + prior_freedom, freedom * values.shape[1]), -np.abs(t))
    return Contrasts(changes, t, q_values(p), classes.f_statistics(variances))


def _variance_prior(variances: np.ndarray, freedom: int) -> tuple[float, float]:
    """The scale and degrees of freedom of the features' true variances, from the moments of the log variances."""
    variances = np.maximum(variances, 1e-5 * (np.median(variances) or 1))
    logs = np.log(variances) - scipy.special.digamma(freedom / 2) + np.log(freedom / 2)
    excess = logs.var(ddof=1) - scipy.special.polygamma(1, freedom / 2) if len(logs) > 1 else 0
    if excess < 1e-9:  # no more spread than sampling explains: all share one variance
        return float(variances.mean()), np.inf
    half = scipy.optimize.brentq(lambda half: scipy.special.polygamma(1, half) - excess, 1e-6, 1e10)
    return float(np.exp(logs.mean() + scipy.special.digamma(half) - np.log(half))), 2 * half
