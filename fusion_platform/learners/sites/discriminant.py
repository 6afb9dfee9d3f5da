"""A linear discriminant that distrusts the directions in which sites differ. A batch counts as a site here.

It takes the features to be an effect of the label, plus an offset of the site, plus the sample's own variation. Its
weights are (own covariance + strength x between-site covariance + ridge)^-1 x the label's effect.
"""

import numpy as np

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
    products = values.T @ values / len(values)
    values, indicators = values[rows], indicators[rows] - indicators[rows].mean(axis=0)
    members = [of_sites[:, rows][of_sites[:, rows].any(axis=1)] for of_sites in members]
    effects = np.stack([_effects(values, indicators, members[0], correlation) for correlation in CORRELATIONS])
    within, offsets = _covariances(values, indicators, members)
    variances, axes = np.linalg.eigh(within)
    offsets = offsets @ axes
    if len(offsets) > len(axes):
        offsets = np.linalg.qr(offsets).R
    effects = effects @ axes
    ridges = RIDGES * (np.trace(products) or 1)
    weights = np.stack([_solve(variances.clip(0) + ridge, offsets, effects.mT) for ridge in ridges])

    # With three classes or more, this turns distances towards each class into estimates of its indicator.
    spread = indicators.T @ indicators / len(values)
    weights = weights @ np.linalg.solve(np.eye(len(spread)) + spread @ effects @ weights, spread)
    weights = axes @ np.hstack(weights.reshape(-1, *weights.shape[-2:]))
    lengths = (weights * (products @ weights)).sum(axis=0).reshape(-1, len(spread)).sum(axis=1).clip(1e-30) ** 0.5
    return weights.reshape(len(axes), len(lengths), -1) / lengths[:, None]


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


def _solve(variances: np.ndarray, offsets: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """(diag(variances) + strength x offsets.T @ offsets)^-1 @ effects, with the strengths on a new first axis.

    By Woodbury's identity, so one decomposition the size of the number of sites serves every strength.
    """
    spreads = np.sqrt(variances)
    offsets, effects = offsets / spreads, effects / spreads[:, None]
    sizes, turn = np.linalg.eigh(offsets @ offsets.T)
    offsets = turn.T @ offsets
    removed = STRENGTHS[:, None] / (1 + STRENGTHS[:, None] * sizes.clip(0))
    return (effects - offsets.T @ (removed[:, None, :, None] * (offsets @ effects))) / spreads[:, None]
