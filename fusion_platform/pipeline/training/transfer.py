"""Each modality's prior from other studies: one model of all their patients, none of whom is in this study."""

import pkgutil
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fusion_platform.core import persistence
from fusion_platform.core.errors import FusionError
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
    steps = {}
    for name, donors in find_donors(run).items():
        fitter = pkgutil.resolve_name(str(run.outcome.prior_fitter))
        modality, features, samples = run.modalities[name], run.features(name), run.cohort.samples(name)
        given = [(d.study, d.matrix.key, d.samples["person", "label", "item"].rows()) for d in donors]
        key = key_of(features.key, samples.items, given, run.study.seed, fitting_key([fitter, _write]))
        write = partial(_write, fitter, run.outcome_type, modality, features, samples, donors)
        path = run.store.path("priors", key, ".skops")
        steps[name] = Step(run.store, path, write, [features, *donors], f"{name}, transfer")
    return steps


def load_prior(step: Step) -> Prior:
    return Prior(**persistence.load(step.run()))


def _without(donor: Donor, ours: set[str]) -> Donor:
    ids = donor.samples["sample_id", "patient_id", "person"].rows()
    people = [person for *names, person in ids if not ours.isdisjoint(map(id_key, names))]
    return replace(donor, samples=donor.samples.filter(~pl.col("person").is_in(people)))


def _write(
    fitter: Any,
    outcome: type[Outcome],
    modality: Modality,
    features: FeatureSet,
    samples: Samples,
    donors: list[Donor],
    path: Path,
) -> None:
    ours, names = modality.shareable(features, samples)
    cohorts, patients = [], {}
    for donor in donors:
        theirs, their_names = donor.values()
        if donor.bags and their_names != names:
            raise FusionError(f"{donor.study} has {len(their_names)} features a tile, and this study {len(names)}.")
        _, here, there = np.intersect1d(names, their_names, return_indices=True)
        if not len(here):
            raise FusionError(f"{donor.study} shares no feature with this study. Features meet by name.")
        people, labels = donor.samples["person"].to_numpy().astype(str), donor.samples["label"]
        # One of our patients may be there under another id.
        kept = ~np.isin(people, people[lookalikes(theirs[:, there], ours[:, here])])
        if kept.any():
            values = np.zeros((kept.sum(), len(names)), np.float32)
            values[:, here] = _filled(theirs[kept][:, there])
            cohorts.append((values, outcome.of(labels.to_list()).targets(labels)[kept], people[kept]))
        patients[donor.study] = len(set(people[kept]))
    weights = fitter(cohorts, modality.seed) if cohorts else np.zeros(len(names))
    persistence.save({"weights": weights, "patients": patients}, path)


def _filled(values: np.ndarray) -> np.ndarray:
    """Gaps take the feature's median."""
    return np.where(np.isnan(values), np.ma.median(np.ma.masked_invalid(values), axis=0).filled(0), values)
