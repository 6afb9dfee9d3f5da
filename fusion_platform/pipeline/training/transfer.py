"""Each modality's prior from other studies: one model of all their patients, none of whom is in this study."""

import pkgutil
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fusion_platform.core import persistence
from fusion_platform.core.errors import FusionError
from fusion_platform.core.files import read_json, write_json
from fusion_platform.core.fitting_code import fitting_key
from fusion_platform.core.keys import key_of
from fusion_platform.evaluation.likeness import lookalikes
from fusion_platform.modalities.base import Modality
from fusion_platform.modalities.data import FeatureSet, Samples
from fusion_platform.outcomes.base import Outcome
from fusion_platform.pipeline.cohort.stage import CohortStage
from fusion_platform.sources.identity.barcodes import id_key
from fusion_platform.store.donors import Donor, donors_in
from fusion_platform.store.steps import Step


@dataclass(frozen=True)
class Prior:
    weights: np.ndarray
    """On the modality's scaled features, as `Context.prior`."""
    patients: dict[str, int]
    """How many it learned from, by study."""
    learned_from: np.ndarray
    """Patients x 2: the study and the patient's id there."""


def find_donors(run: CohortStage) -> dict[str, list[Donor]]:
    """By modality, less this study's own patients. Raises for a named study that has nothing to give."""
    if not run.study.transfer:
        return {}
    if not run.outcome.prior_fitter:
        raise FusionError(f'[transfer] does not apply to outcome = "{run.outcome.name}".')
    takers = [name for name, trainer in run.trained.items() if trainer.takes_prior]
    ours = {
        id_key(name) for row in run.labels.rows + run.cohort.rows for name in (row.patient_id, row.sample_id) if name
    }
    ours |= {owner for owners in run.cohort.owners.values() for owner in owners.values()}
    found: dict[str, list[Donor]] = {}
    for study in dict.fromkeys(run.study.transfer.donors):
        if not (donors := donors_in(run.store, study, takers)):
            raise FusionError(
                f"transfer.from: {study} has none of this study's modalities that can take a prior: "
                f"{', '.join(takers) or 'none, since only default learners can'}. Modalities meet by name."
            )
        if not all(run.outcome.knows(label) for donor in donors.values() for label in donor.samples["label"]):
            raise FusionError(f'transfer.from: {study} is no study of outcome = "{run.outcome.name}".')
        others = {name: _without(donor, ours) for name, donor in donors.items()}
        if not any(len(donor.samples) for donor in others.values()):
            raise FusionError(
                f"transfer.from: every patient of {study} has the id of one in this study, and is left out. "
                "If they are other people, give them other ids."
            )
        for name, donor in others.items():
            found.setdefault(name, []).extend([donor] if len(donor.samples) else [])
    return {name: donors for name, donors in found.items() if donors}


def prior_steps(run: CohortStage) -> dict[str, Step]:
    """By modality, the step that stores its `Prior`'s fields."""
    steps, found = {}, find_donors(run)
    # A person who is recognised in one modality is no donor in any.
    overlaps = [_overlap_step(run, name, donors) for name, donors in found.items()]
    for name, donors in found.items():
        fitter = pkgutil.resolve_name(str(run.outcome.prior_fitter))
        modality, features, samples = run.modalities[name], run.features(name), run.cohort.samples(name)
        given = [donor.samples["patient_id", "label"].rows() for donor in donors]
        shared = [step.path.stem for step in overlaps]
        key = key_of(features.key, _keys(donors), given, shared, run.study.seed, fitting_key([fitter, _write]))
        write = partial(_write, fitter, run.outcome_type, modality, features, samples, donors, overlaps)
        path = run.store.path("priors", key, ".skops")
        steps[name] = Step(run.store, path, write, [features, *donors, *overlaps], f"{name}, transfer")
    return steps


def load_prior(step: Step) -> Prior:
    return Prior(**persistence.load(step.run()))


def also_in_donors(run: CohortStage) -> set[str]:
    """This study's patients whom a donor has too, by id or by likeness. An earlier prior may have learned from them."""
    if not run.study.transfer:
        return set()
    donors = [one for study in run.study.transfer.donors for one in donors_in(run.store, study, run.priors).values()]
    ids = {id_key(name) for donor in donors for row in donor.samples["sample_id", "patient_id"].rows() for name in row}
    for name, others in find_donors(run).items():
        ids.update(map(id_key, read_json(_overlap_step(run, name, others).run())["ours"]))
    return {row.patient_id for row in run.cohort.rows if {id_key(row.patient_id), id_key(str(row.sample_id))} & ids}


def _without(donor: Donor, ours: set[str]) -> Donor:
    ids = donor.samples["sample_id", "patient_id", "person"].rows()
    people = [person for *names, person in ids if not ours.isdisjoint(map(id_key, names))]
    return replace(donor, samples=donor.samples.filter(~pl.col("person").is_in(people)))


def _keys(donors: list[Donor]) -> list[Any]:
    return [(donor.study, donor.matrix.key, donor.samples["person", "item"].rows()) for donor in donors]


def _overlap_step(run: CohortStage, name: str, donors: list[Donor]) -> Step:
    """Stores who is in this study and in a donor under another id: `ours`, samples, and `theirs`, people by study."""
    modality, features, samples = run.modalities[name], run.features(name), run.cohort.samples(name)
    key = key_of(features.key, samples.ids, samples.items, _keys(donors), fitting_key([_write_overlap]))
    write = partial(_write_overlap, modality, features, samples, donors)
    return Step(run.store, run.store.path("likeness", key, ".json"), write, [features, *donors], f"{name}, transfer")


def _write_overlap(modality: Modality, features: FeatureSet, samples: Samples, donors: list[Donor], path: Path) -> None:
    ours, names = modality.shareable(features, samples)
    are_theirs, people = np.zeros(len(ours), bool), {}
    for donor in donors:
        theirs, here = _shared_features(donor, names)
        people[donor.study] = donor.samples.filter(lookalikes(theirs, ours[:, here]))["person"].to_list()
        are_theirs |= lookalikes(ours[:, here], theirs)
    write_json(path, {"ours": list(compress(samples.ids, are_theirs)), "theirs": people})


def _write(
    fitter: Any,
    outcome: type[Outcome],
    modality: Modality,
    features: FeatureSet,
    samples: Samples,
    donors: list[Donor],
    overlaps: list[Step],
    path: Path,
) -> None:
    names, overlap = modality.shareable(features, samples)[1], [read_json(step.run())["theirs"] for step in overlaps]
    cohorts, patients, learned_from = [], {}, set()
    for donor in donors:
        theirs, here = _shared_features(donor, names)
        people, labels = donor.samples["person"].to_numpy().astype(str), donor.samples["label"]
        kept = ~np.isin(people, [person for found in overlap for person in found.get(donor.study, ())])
        if kept.any():
            values = np.zeros((kept.sum(), len(names)), np.float32)
            values[:, here] = _filled(theirs[kept])
            cohorts.append((values, outcome.of(labels.to_list()).targets(labels)[kept], people[kept]))
        patients[donor.study] = len(set(people[kept]))
        learned_from |= {(donor.study, patient) for patient in donor.samples.filter(kept)["patient_id"]}
    weights = fitter(cohorts, modality.seed) if cohorts else np.zeros(len(names))
    persistence.save(vars(Prior(weights, patients, np.array(sorted(learned_from), str))), path)


def _shared_features(donor: Donor, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The donor's samples x the features that are among `names`, and their places there."""
    values, their_names = donor.values()
    if donor.bags and their_names != names:
        raise FusionError(f"{donor.study} has {len(their_names)} features a tile, and this study {len(names)}.")
    _, here, there = np.intersect1d(names, their_names, return_indices=True)
    if not len(here):
        raise FusionError(f"{donor.study} shares no feature with this study. Features meet by name.")
    return values[:, there], here


def _filled(values: np.ndarray) -> np.ndarray:
    """Gaps take the feature's median."""
    return np.where(np.isnan(values), np.ma.median(np.ma.masked_invalid(values), axis=0).filled(0), values)
