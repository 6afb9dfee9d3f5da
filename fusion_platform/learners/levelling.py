"""Keeps the mix of patients who have a modality out of its scores."""

import numpy as np

CLEAR = 3.5
"""In standard errors. A model of noise says nearly the same of everyone, so even a small shift would order them."""


def earned_lean(scores: np.ndarray, indicators: np.ndarray, overall: np.ndarray, patients: int) -> np.ndarray:
    """For each column, how far a modality's mean score should lie from that of all patients.

    Its patients may differ from the rest: their mean `indicators` against the `overall` ones. It may say so as far as
    its out-of-fold `scores` follow the indicators, which for noise is not at all. Both are its samples x columns.
    """
    scores, centred = scores - scores.mean(axis=0), indicators - indicators.mean(axis=0)
    lengths = np.linalg.norm(scores, axis=0) * np.linalg.norm(centred, axis=0)
    if not ((scores * centred).sum(axis=0) * np.sqrt(patients) > CLEAR * lengths).any():
        return np.zeros(scores.shape[1])
    return (indicators.mean(axis=0) - overall) @ np.linalg.lstsq(centred, scores, rcond=1e-8)[0]
