"""Decides which of a cohort's patients are, by their data, one person under several ids."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import scipy

from fusion_platform.core.errors import some_of
from fusion_platform.core.files import read_json, write_json
from fusion_platform.core.fitting_code import fitting_key
from fusion_platform.core.keys import key_of
from fusion_platform.evaluation.likeness import alike_pairs, copies
from fusion_platform.modalities.base import Modality
from fusion_platform.modalities.data import FeatureSet, Samples
from fusion_platform.outcomes.base import FEWEST_PATIENTS
from fusion_platform.pipeline.cohort.assembly import Cohort

Groups = list[list[str]]
"""Sample ids."""


def with_people(cohort: Cohort, sources: Iterable[tuple[Modality, FeatureSet]]) -> Cohort:
    """The cohort, with the patients whose samples are identical or far more alike than the rest joined."""
    patient_of = {str(row.sample_id): row.patient_id for row in cohort.rows}
    # Only a class can be a distinct kind of tissue. The censored, or those with a high amount, are not.
    classes = set(cohort.outcome.groups)
    # An external cohort must have no say in the folds. `pipeline.external` finds its patients who are in training.
    internal = {str(row.sample_id): row for row in cohort.rows if not row.external}
    labelled = {sample: (row.label, row.patient_id) for sample, row in internal.items() if row.label in classes}
    class_sizes = Counter(label for label, _ in set(labelled.values()))
    same: Groups = []
    identical, seen_in = {}, set()

    def of_several_patients(groups: Groups) -> Groups:
        return [group for group in groups if len({patient_of[i] for i in group}) > 1]

    for modality, features in sources:
        found = _stored_likeness(modality, features, cohort.samples(modality.name, cohort.internal["patient_id"]))
        alike = [
            group
            for group in _connected(found["alike"])
            if not _is_a_class({labelled[i] for i in group if i in labelled}, class_sizes)
        ]
        with_external = _stored_likeness(modality, features, cohort.samples(modality.name))
        identical[modality.name] = of_several_patients(with_external["copies"])
        for first, *others in alike + of_several_patients(found["copies"]):
            seen_in.add(modality.name)
            same += [[patient_of[first], patient_of[other]] for other in others]
    groups = sorted(group for group in _connected(same) if len(group) > 1)
    if not groups:
        return replace(cohort, copies=identical)
    warning = (
        f"{sum(map(len, groups))} patients fall into {len(groups)} group{'s' * (len(groups) > 1)} whose samples are "
        f"far more alike in {' or '.join(sorted(seen_in))} than the rest of the cohort, as one person's are: "
        f"{some_of(map(' = '.join, groups), 3)}. Each group counts as one patient and stays in one fold."
    )
    same_person = {patient: group[0] for group in groups for patient in group}
    return replace(cohort, same_person=same_person, copies=identical, warnings=[*cohort.warnings, warning])


def _stored_likeness(modality: Modality, features: FeatureSet, samples: Samples) -> dict[str, Groups]:
    """The `copies` and the `alike` pairs among a modality's samples."""

    def write(path: Path) -> None:
        profiles = modality.profiles(features, samples)
        found: dict[str, list[Any]] = {"copies": copies(profiles), "alike": alike_pairs(profiles, samples.patients)}
        write_json(path, {name: [[samples.ids[row] for row in rows] for rows in found[name]] for name in found})

    key = key_of(fitting_key([with_people, type(modality)]), features.key, samples.ids, samples.items, samples.patients)
    return dict(read_json(modality.store.ensure(modality.store.path("likeness", key, ".json"), write)))


def _connected(pairs: Groups) -> Groups:
    if not pairs:  # as in most cohorts, which are spared a slow import
        return []
    joined = scipy.cluster.hierarchy.DisjointSet(sample for pair in pairs for sample in pair)
    for first, second in pairs:
        joined.merge(first, second)
    return [sorted(group) for group in joined.subsets()]


def _is_a_class(labelled: set[tuple[str, str]], class_sizes: Counter[str]) -> bool:
    """Whether these (class, patient) are most of a class: a rare and distinct one, such as normal tissue."""
    inside = Counter(label for label, _ in labelled)
    return any(count >= max(FEWEST_PATIENTS, class_sizes[label] / 2) for label, count in inside.items())
