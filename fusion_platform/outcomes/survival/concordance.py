"""How well risks order the patients. `y` is samples x (time, event), and `weights` draws x samples."""

import numpy as np

from fusion_platform.evaluation.metrics import ratio

_PAIRS_AT_ONCE = 2_000_000


def harrell_c(y: np.ndarray, risk: np.ndarray, weights: np.ndarray, strata: np.ndarray | None = None) -> np.ndarray:
    """For each draw, the share of the comparable pairs in which the earlier event has the higher risk."""
    right, pairs = ordered_pairs(y, risk, weights, strata)
    return ratio(right.sum(axis=1), pairs.sum(axis=1))


def ordered_pairs(
    y: np.ndarray, risk: np.ndarray, weights: np.ndarray, strata: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Draws x events, twice: the pairs with an event's survivors that risks order rightly, and all such pairs.

    Only samples of one stratum are paired. As in R, a patient who is censored at the time of an event outlived it, two
    events at one time are no pair, and a tie in risk counts half.
    """
    strata = np.zeros(len(y), int) if strata is None else strata
    place = np.unique(y[:, 0], return_inverse=True)[1] * 2 + (y[:, 1] == 0)
    risk, is_event = np.round(risk, 12), y[:, 1] > 0
    column_of = is_event.cumsum() - 1
    right, pairs = np.zeros((2, len(weights), is_event.sum()))
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        events, counts = members[is_event[members]], weights[:, members]
        step = max(1, _PAIRS_AT_ONCE // len(members))
        for start in range(0, len(events), step):
            some = events[start : start + step]
            outlives = (place[members, None] > place[some]).astype(float)
            credit = outlives * (np.sign(risk[some] - risk[members, None]) + 1) / 2
            right[:, column_of[some]] = weights[:, some] * (counts @ credit)
            pairs[:, column_of[some]] = weights[:, some] * (counts @ outlives)
    return right, pairs


def misordered_shares(y: np.ndarray, risk: np.ndarray, others: np.ndarray, their_risk: np.ndarray) -> np.ndarray:
    """For each sample, the share of its comparable pairs with `others` that risks order wrongly. NaN if it has none."""
    shares, step = np.full(len(y), np.nan), max(1, _PAIRS_AT_ONCE // len(others))
    their_time, their_event = others[:, 0], others[:, 1] > 0
    for start in range(0, len(y), step):
        some = slice(start, start + step)
        time, event = y[some, :1], y[some, 1:] > 0
        earlier = event & ((time < their_time) | ((time == their_time) & ~their_event))
        later = their_event & ((their_time < time) | ((time == their_time) & ~event))
        order = earlier.astype(np.int8) - later
        agreement = (order * np.sign(risk[some, None].round(12) - their_risk.round(12))).sum(axis=1)
        shares[some] = (1 - ratio(agreement, np.abs(order).sum(axis=1))) / 2
    return shares
