"""Decides, on inner folds of whole sites, whether a linear learner's weights give way to site-robust ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fusion_platform.core.ranks import mean_ranks
from fusion_platform.core.softmax import softmax
from fusion_platform.evaluation.splits import assign_folds, site_folds
from fusion_platform.learners.base import Context
from fusion_platform.learners.sites.discriminant import STRENGTH_OF, UNCORRECTED, candidates
from fusion_platform.learners.tabular.designs import Designs

FEWEST_SITES = 5
"""Of those with two patients or more. One patient cannot tell a site's offset from their own."""
FOLDS = 5
AXES = 256
"""The most principal axes that the discriminant works on, which bounds its time."""
FOCUS = 200
"""The features that it works on in their place, for a focused fit. Some serve only to reveal a site's offset."""
CLEAR = 1.5
"""In standard errors: how far the correction must beat both no correction and chance."""
TEMPERATURE = 0.01
"""Candidates are averaged. One whose held-out AUC is this much lower has 1 / e of the weight."""


class Correction(NamedTuple):
    choice: dict[str, Any] | None = None
    """For `Learner.site_choice_`."""
    weights: np.ndarray | None = None
    """Scaled features x columns of the indicators. None where the learner is to keep its own."""
    held_out: np.ndarray = np.empty(0)
    """Samples x those columns: scores by weights that never saw the sample's site, for the learner to calibrate on."""


@dataclass(frozen=True)
class _Trial:
    by: str
    gain: float
    """In standard errors, over no correction or over chance, whichever is less."""
    shares: np.ndarray
    """Of each candidate."""
    held_out: np.ndarray


def correct_for_sites(
    designs: Designs, focused: bool, indicators: np.ndarray, context: Context, seed: int, clear: float = CLEAR
) -> Correction:
    """`indicators` is samples x columns that good scores rise with. A `focused` learner kept few features."""
    if not (names := _groupings(context)):
        return Correction()
    search = _Search(designs, FOCUS * (focused and designs.values.shape[1] > FOCUS), indicators, names, seed)
    # To choose the features again in each fold is slow, so that is done only to confirm a gain.
    best = max((search.trial(by, replace(context, reselect=None)) for by in names), key=lambda trial: trial.gain)
    if best.gain > clear and context.reselect:
        best = search.trial(best.by, context)
    if best.gain <= clear:
        return Correction({"tried": list(names), "by": None})
    choice = {"tried": list(names), "by": best.by, "strength": float(best.shares @ STRENGTH_OF)}
    return Correction(choice, search.weights(best), best.held_out)


@dataclass(frozen=True)
class _Search:
    designs: Designs
    focus: int
    indicators: np.ndarray
    names: dict[str, np.ndarray]
    seed: int

    def trial(self, by: str, context: Context) -> _Trial:
        """Holds whole sites out, or whole batches."""
        folds = _folds(self.names[by], context, self.seed)
        held_out = np.zeros((len(UNCORRECTED), *self.indicators.shape))
        tests = [folds == fold for fold in np.unique(folds) if (folds != fold).any()]
        trains, members = [np.flatnonzero(~test) for test in tests], _members(self.names, by)
        for train, test, design in zip(trains, tests, self._designs(trains, context), strict=True):
            weights = candidates(design, self.indicators, members, train)
            held_out[:, test] = np.tensordot(design[test], weights, 1).swapaxes(0, 1)

        areas = _concordance(held_out, self.indicators, folds).sum(axis=1)
        shares = [softmax(np.where(some, areas / TEMPERATURE, -np.inf)) for some in (~UNCORRECTED, UNCORRECTED)]
        averaged = np.tensordot(shares, held_out, 1)
        corrected, plain = _concordance(averaged, self.indicators, folds)
        gain = min(_in_errors(parts, context.patients) for parts in (corrected - plain, corrected))
        return _Trial(by, gain, shares[0], averaged[0])

    def weights(self, trial: _Trial) -> np.ndarray:
        rows = np.arange(len(self.indicators))
        [(design, to_features)] = self.designs.reduced(self.indicators, [rows], self.focus, AXES)
        weights = candidates(design, self.indicators, _members(self.names, trial.by), rows)
        return to_features(trial.shares @ weights)

    def _designs(self, trains: list[np.ndarray], context: Context) -> Iterator[np.ndarray]:
        """Samples x columns for each set of training rows. The sets share a matrix, unless each chooses features."""
        for some in [trains] if trains and not context.reselect else ([train] for train in trains):
            designs = self.designs.on(some[0], context)
            yield from (design for design, _ in designs.reduced(self.indicators, some, self.focus, AXES))


def _groupings(context: Context) -> dict[str, np.ndarray]:
    """Each sample's site and batch, or whichever of the two there are enough of."""
    known = {"site": context.sites, "batch": context.batches}
    return {by: names for by, names in known.items() if names is not None and _are_enough(names, context.patients)}


def _members(groupings: dict[str, np.ndarray], first: str) -> list[np.ndarray]:
    ordered = (groupings[by] for by in sorted(groupings, key=lambda by: by != first))
    return [(np.unique(names[names != ""])[:, None] == names).astype(float) for names in ordered]


def _are_enough(names: np.ndarray, patients: np.ndarray) -> bool:
    pairs = set(zip(names.tolist(), patients.tolist(), strict=True))
    counts = np.unique([name for name, _ in pairs if name], return_counts=True)[1]
    return bool((counts > 1).sum() >= FEWEST_SITES)


def _folds(names: np.ndarray, context: Context, seed: int) -> np.ndarray:
    """Each sample's fold. Patients are dealt singly if their site is unknown, or their class would be in one fold."""
    known, patients = names != "", context.patients.astype(str)
    of_site = site_folds(context.groups[known], names[known], FOLDS, seed)
    of_patient = {patient: of_site[name] for patient, name in zip(patients[known], names[known], strict=True)}
    for group in np.unique(context.groups):
        members = patients[context.groups == group]
        if len({of_patient[patient] for patient in members if patient in of_patient}) == 1:
            for patient in members:
                of_patient.pop(patient, None)
    of_patient = assign_folds(context.groups, patients, max(of_site.values()) + 1, seed, of_patient)
    return np.array([of_patient[patient] for patient in patients])


def _concordance(scores: np.ndarray, indicators: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Models x samples, from models x samples x columns: each sample's part in how well its fold is ordered.

    For two classes the parts add up to the AUC within folds, less a half.
    """
    scores = np.concatenate([scores, indicators[None]])  # the last model is perfect
    parts = np.zeros(scores.shape[:2])
    for fold in np.unique(folds):
        rows = folds == fold
        places = (mean_ranks(scores[:, rows].mT, axis=2) - 0.5) / rows.sum() - 0.5
        parts[:, rows] = (places * (indicators[rows] - indicators[rows].mean(axis=0)).T).sum(axis=1)
    return parts[:-1] / (2 * parts[-1].sum() or 1)


def _in_errors(parts: np.ndarray, patients: np.ndarray) -> float:
    """The sum of the samples' parts, in its standard errors over patients."""
    parts = np.bincount(np.unique(patients, return_inverse=True)[1], parts)
    return float(parts.sum() / (np.sqrt(len(parts)) * parts.std() + 1e-9))
