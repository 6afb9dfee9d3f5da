"""Which of its training patients a network is checked on, to stop it early."""

from collections import defaultdict

import numpy as np

from fusion_platform.core.errors import FusionError


def validation_rows(y: np.ndarray, patients: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A mask of the samples of `share` of the patients: of each class at least one, where another is left."""
    strata = defaultdict(list)
    for patient in np.unique(patients):
        strata[tuple(np.unique(y[patients == patient]))].append(patient)
    random = np.random.default_rng(seed)
    chosen = []
    for _, members in sorted(strata.items()):
        count = min(max(round(share * len(members)), 1), len(members) - 1)
        chosen += list(random.permutation(members)[:count])
    if not chosen:
        raise FusionError("early stopping needs a class with at least two training patients")
    return np.isin(patients, chosen)
