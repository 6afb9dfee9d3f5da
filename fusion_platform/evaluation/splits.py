"""Patient-wise, stratified splits."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np


def assign_folds(
    labels: Iterable[object], patients: Iterable[str], count: int, seed: int, fixed: Mapping[str, int] | None = None
) -> dict[str, int]:
    """Give each patient a fold, evenly within each combination of labels. Patients in `fixed` keep theirs."""
    strata = _strata(labels, patients)
    folds = {patient: fold for patient, fold in (fixed or {}).items() if patient in strata}
    in_stratum: dict[tuple[str, ...], list[int]] = defaultdict(lambda: [0] * count)
    in_all = [0] * count
    for patient in [*folds, *sorted(strata.keys() - folds.keys(), key=lambda name: (strata[name], _lot(seed, name)))]:
        alike = in_stratum[strata[patient]]
        if (fold := folds.setdefault(patient, min(zip(alike, in_all, range(count), strict=True))[-1])) < count:
            alike[fold] += 1
            in_all[fold] += 1
    return folds


def is_stratified(labels: Iterable[object], patients: Iterable[str], folds: Mapping[str, int], count: int) -> bool:
    """Whether each combination of labels is spread about evenly. A few corrected labels do not undo that."""
    sizes = [np.bincount([folds[name] for name in found], minlength=count) for found in _members(labels, patients)]
    return all(np.ptp(by_fold) <= max(3, by_fold.mean() / 5) for by_fold in sizes)


def inner_splits(y: np.ndarray, patients: np.ndarray, count: int, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Row numbers to train and to test on, less any split whose training side would lose a class."""
    names = patients.astype(str).tolist()
    by_patient = assign_folds(y.tolist(), names, count, seed)
    folds = np.array([by_patient[name] for name in names])
    for fold in np.unique(folds):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        if np.isin(y[test], y[train]).all():
            yield train, test


def hold_out(
    labels: Iterable[object],
    patients: Iterable[str],
    share: float,
    shuffle: Callable[[list[str]], Any],
    fewest: int = 0,
) -> set[str]:
    """That share of the patients with each combination of labels, in the order of `shuffle`. One is always left."""
    return {
        patient
        for found in _members(labels, patients)
        for patient in shuffle(found)[: min(max(round(share * len(found)), fewest), len(found) - 1)]
    }


def by_lot(seed: object) -> Callable[[list[str]], list[str]]:
    """A shuffle in which new patients barely change who comes first."""
    return partial(sorted, key=partial(_lot, seed))


def counterweights(
    labels: Iterable[object], patients: Iterable[str], tests: Sequence[frozenset[str]], seed: int
) -> list[set[str]]:
    """For each held-out set, a patient of each combination of labels that it is short of, to leave out of training.

    Otherwise the class held out is always the one that is short in training, every model leans away from the truth,
    and data with no signal gets a pooled AUC far under 0.5: with one patient to a fold, 0.
    """
    resting: list[set[str]] = [set() for _ in tests]
    for members in _members(labels, patients):
        remaining = [[patient for patient in members if patient not in test] for test in tests]
        fewest = min(map(len, remaining))
        for test, others, found in zip(tests, remaining, resting, strict=True):
            if len(others) > fewest > 1:
                found.add(others[int.from_bytes(_lot(seed, min(test))) % len(others)])
    return resting


def assign_sites(y: np.ndarray, sites: np.ndarray, count: int, seed: int) -> dict[str, int]:
    """Give each site a fold, so that the folds' classes are as even as whole sites allow."""
    names, numbers = np.unique(sites, return_inverse=True)
    shares = np.zeros((len(names), y.max() + 1))
    np.add.at(shares, (numbers, y), 1 / np.bincount(y)[y])
    filled = np.zeros((count, shares.shape[1]))
    folds = {}
    for site in sorted(range(len(names)), key=lambda site: (-round(shares[site].sum(), 9), _lot(seed, names[site]))):
        # The fold that has least of what this site brings; among equals, the emptiest.
        fold = int(np.lexsort((filled.sum(axis=1), filled @ shares[site]))[0])
        filled[fold] += shares[site]
        folds[str(names[site])] = fold
    return folds


def site_folds(y: np.ndarray, sites: np.ndarray, most: int, seed: int) -> dict[str, int]:
    """As `assign_sites`, with fewer than the `most` folds where each would otherwise hold about one class."""
    # An AUC compares two classes within a fold. Where each site has one class, that takes several sites to a fold.
    for count in range(most, 1, -1):
        folds = assign_sites(y, sites, count, seed)
        pairs = {(folds[site], label) for site, label in zip(sites.tolist(), y.tolist(), strict=True)}
        if len(pairs) >= min(1.5, len(set(y))) * len(set(folds.values())):
            break
    return folds


def _strata(labels: Iterable[object], patients: Iterable[str]) -> dict[str, tuple[str, ...]]:
    classes: dict[str, set[str]] = defaultdict(set)
    for label, patient in zip(labels, patients, strict=True):
        classes[str(patient)].add(str(label))
    return {patient: tuple(sorted(found)) for patient, found in classes.items()}


def _members(labels: Iterable[object], patients: Iterable[str]) -> list[list[str]]:
    """The patients with each combination of labels."""
    members = defaultdict(list)
    for patient, stratum in sorted(_strata(labels, patients).items()):
        members[stratum].append(patient)
    return [members[stratum] for stratum in sorted(members)]


def _lot(seed: object, name: str) -> bytes:
    return hashlib.sha256(f"{seed}:{name}".encode()).digest()
