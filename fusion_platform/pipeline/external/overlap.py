"""Finds an external cohort's measurements that are, by their data, those of a training patient."""

from functools import partial
from pathlib import Path

import numpy as np

from fusion_platform.core.files import write_json
from fusion_platform.core.fitting_code import fitting_key
from fusion_platform.core.keys import key_of
from fusion_platform.evaluation.likeness import FEWEST_OTHERS, MOST_FEATURES, alike_pairs, copies, informative_features
from fusion_platform.modalities.data import Samples
from fusion_platform.omics.even_scale import known_mean
from fusion_platform.pipeline.external.pairing import Pairing
from fusion_platform.store.steps import Step


def overlap_step(pairing: Pairing, training: Samples, about: str) -> Step:
    """Stores, by the name of each such item, the id of the training sample that it is like."""
    store = pairing.ours.modality.store
    key = key_of(pairing.key, training.ids, training.items, training.patients, fitting_key([overlap_step]))
    needs = [pairing.ours.features, pairing.theirs.features]
    return Step(store, store.path("likeness", key, ".json"), partial(_write, pairing, training), needs, about)


def same_people(ours: np.ndarray, theirs: np.ndarray, patients: np.ndarray) -> dict[int, int]:
    """By row of `theirs`, the row of `ours` that is the same person's, even if the two were scaled apart."""
    varied = np.argsort(-known_mean((ours - known_mean(ours)) ** 2), kind="stable")[:MOST_FEATURES]
    ours, theirs = ours[:, varied], theirs[:, varied]
    people = np.append(np.unique(patients, return_inverse=True)[1], len(ours) + np.arange(len(theirs)))
    as_they_are = informative_features(np.vstack([ours, theirs]))
    groups: list[list[int]] = [*copies(as_they_are), *map(list, alike_pairs(as_they_are, people))]
    if len(theirs) >= FEWEST_OTHERS:
        groups += map(list, alike_pairs(informative_features(np.vstack([_standard(ours), _standard(theirs)])), people))
    return {row - len(ours): rows[0] for rows in groups if rows[0] < len(ours) for row in rows if row >= len(ours)}


def _write(pairing: Pairing, training: Samples, path: Path) -> None:
    profiles = pairing.profiles(training)
    found = same_people(*profiles, training.patients) if profiles else {}
    write_json(path, {pairing.everyone.ids[theirs]: training.ids[ours] for theirs, ours in found.items()})


def _standard(values: np.ndarray) -> np.ndarray:
    centred = values - known_mean(values)
    return centred / np.sqrt(known_mean(centred**2)).clip(1e-12)
