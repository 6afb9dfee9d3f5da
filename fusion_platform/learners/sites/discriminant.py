"""A linear discriminant that distrusts the directions in which sites differ. A batch counts as a site here.

It takes the features to be an effect of the label, plus an offset of the site, plus the sample's own variation. Its
weights are (own covariance + strength x between-site covariance + ridge)^-1 x the label's effect.
"""

import numpy as np
import scipy

STRENGTHS = np.array([0.0, 2, 8, 32, 128])
"""Factors on the between-site covariance."""
CORRELATIONS = np.array([0.0, 0.3])
"""Between two samples of a site. Where it is r, a site of n counts as n / (1 + r (n - 1)) towards the label's effect,
so that comparisons within a site count for more than comparisons between sites."""
RIDGES = np.logspace(-5, 0, 9)
"""As shares of the features' total variance."""

_GRID = np.meshgrid(RIDGES, STRENGTHS, CORRELATIONS, indexing="ij")
STRENGTH_OF, CORRELATION_OF = _GRID[1].ravel(), _GRID[2].ravel()
"""By candidate: each combination of the three settings is one."""
UNCORRECTED = (STRENGTH_OF == 0) & (CORRELATION_OF == 0)


def candidates(values: np.ndarray, indicators: np.ndarray, members: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Features x candidates x columns of `indicators`: weights learned from `rows`, whose scores have a spread of 1.

    `values` is samples x centred features. `members` has a 0/1 matrix of sites x samples for each way to group the
    samples. The offsets of all are distrusted, and samples are taken to be correlated within those of the first.
    """
    single = values.astype(np.float32)  # precise enough for the scores' spread
    products, ridges = single.T @ single / len(values), RIDGES * (np.vdot(values, values) / len(values) or 1)
    values, indicators = values[rows], indicators[rows] - indicators[rows].mean(axis=0)
    members = [of_sites[:, rows][of_sites[:, rows].any(axis=1)] for of_sites in members]
    # The weights are sums of the samples, so few samples need only as many axes.
    axes = np.linalg.qr(values.T).Q if 2 * len(values) < values.shape[1] else None
    values = values if axes is None else values @ axes
    effects = np.stack([_effects(values, indicators, members[0], correlation) for correlation in CORRELATIONS])
    within, offsets = _covariances(values, indicators, members)
    if len(offsets) > len(within):
        offsets = np.linalg.qr(offsets).R
    weights = np.stack([_solve(within, ridge, offsets, effects) for ridge in ridges])

    # With three classes or more, this turns distances towards each class into estimates of its indicator.
    spread = indicators.T @ indicators / len(values)
    weights = np.linalg.solve(np.eye(len(spread)) + spread @ effects @ weights.mT, spread).mT @ weights
    weights = weights.reshape(-1, len(within)).T if axes is None else axes @ weights.reshape(-1, len(within)).T
    squares = (weights * (products @ weights.astype(np.float32))).sum(axis=0).reshape(-1, len(spread)).sum(axis=1)
    return weights.reshape(len(weights), len(squares), -1) / np.sqrt(squares.clip(1e-30))[:, None]


def _covariances(
    values: np.ndarray, indicators: np.ndarray, members: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Of what the label leaves unexplained: the covariance, and `offsets`, whose `offsets.T @ offsets` is its part
    between sites."""
    values, indicators = values - values.mean(axis=0), indicators - indicators.mean(axis=0)
    residuals = values - indicators @ (np.linalg.pinv(indicators, 1e-9) @ values)
    offsets = [sites @ residuals / np.sqrt(sites.sum(axis=1, keepdims=True) * len(values)) for sites in members]
    return residuals.T @ residuals / len(values), np.vstack(offsets)


def _effects(values: np.ndarray, indicators: np.ndarray, members: np.ndarray, correlation: float) -> np.ndarray:
    """Columns of `indicators` x features: slopes by generalised least squares, with a random intercept per site."""
    design = np.c_[np.ones(len(values)), indicators]
    pull = correlation / (1 + correlation * (members.sum(axis=1, keepdims=True) - 1))
    weighted = design - members.T @ (pull * (members @ design))
    return (np.linalg.pinv(weighted.T @ design, 1e-9, hermitian=True) @ (weighted.T @ values))[1:]


def _solve(within: np.ndarray, ridge: float, offsets: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """`effects` @ (within + ridge + strength x offsets.T @ offsets)^-1, with the strengths on a new first axis.

    By Woodbury's identity, so one factor of the covariance serves every strength.
    """
    penalised = within.copy()
    penalised.flat[:: len(within) + 1] += ridge
    factor = scipy.linalg.cho_factor(penalised.T, lower=True, overwrite_a=True, check_finite=False)
    solved = scipy.linalg.cho_solve(factor, np.vstack([offsets, *effects]).T, check_finite=False)
    of_offsets, plain = solved[:, : len(offsets)], solved[:, len(offsets) :]
    strengths = STRENGTHS[:, None, None]
    removed = np.linalg.solve(np.eye(len(offsets)) + strengths * (offsets @ of_offsets), strengths * (offsets @ plain))
    return (plain.T - removed.mT @ of_offsets.T).reshape(len(STRENGTHS), *effects.shape)
