"""Orders the patients for a trial with `max_patients`. The order ignores the cap, so raising it only adds some."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from fusion_platform.core.keys import key_of
from fusion_platform.sources.identity.barcodes import id_key, is_tumour
from fusion_platform.sources.labels.labelled import Labelled
from fusion_platform.study.schema import Study

Tissues = Mapping[str, Mapping[str, set[str]]]
"""By modality and patient, the sample types that the GDC has files of."""
Need = tuple[set[str], int]
"""Some patients, and how many of them a trial should have."""

FEWEST, ENOUGH = 3, 10
"""Patients of a class, or of a reference set. Beyond `ENOUGH`, classes come in their natural shares."""


def trial_order(study: Study, projects: Mapping[str, str], tissues: Tissues, labels: Sequence[Labelled]) -> list[str]:
    """All patients: first those the study needs to run, then the other labelled ones, then the unlabelled."""
    order = _by_coverage(study.seed, projects, tissues)
    spelling = {id_key(patient): patient for patient in order}
    rows = [(spelling[key], row) for row in labels if (key := id_key(row.patient_id)) in spelling]
    drawn: list[str] = []
    for patients, count in _needs(study, order, tissues, rows):
        lacking = max(count - len(patients.intersection(drawn)), 0)
        drawn += [patient for patient in order if patient in patients and patient not in drawn][:lacking]
    labelled = {patient for patient, _ in rows}
    return list(dict.fromkeys(drawn + sorted(order, key=lambda patient: patient not in labelled)))


def wants_reference(spec: Any) -> bool:
    """Whether a modality learns something from the patients who have no label."""
    normalization, learner = getattr(spec, "normalization", None), getattr(spec, "learner", None)
    if learner and learner.method == "histograms":
        return bool(learner.settings.get("limits") != "training")
    return bool(normalization and normalization.method == "tmm-reference")


def _by_coverage(seed: int, projects: Mapping[str, str], tissues: Tissues) -> list[str]:
    """Patients with the most modalities first; among them, each project in turn, with and without normals."""
    tiers: dict[int, dict[tuple[bool, str], list[str]]] = defaultdict(lambda: defaultdict(list))
    for patient in sorted(projects, key=lambda patient: key_of(seed, patient)):
        found = [types[patient] for types in tissues.values() if patient in types]
        has_normal = any(code.startswith("1") for codes in found for code in codes)
        tiers[len(found)][has_normal, projects[patient]].append(patient)
    return [
        patient
        for _, groups in sorted(tiers.items(), reverse=True)
        for turn in zip_longest(*(groups[group] for group in sorted(groups)))
        for patient in turn
        if patient
    ]


def _needs(study: Study, order: list[str], tissues: Tissues, rows: list[tuple[str, Labelled]]) -> list[Need]:
    """The sets of patients that a trial must draw from, with how many of each, the most pressing first."""
    groups: dict[tuple[str, str, str], set[str]] = defaultdict(set)  # by role, class and modality
    for patient, row in rows:
        usable = [name for name, types in tissues.items() if _carries_label(study, row, types.get(patient, set()))]
        roles = ["external"] if row.external else ["training", "scored"] if row.scored else ["training"]
        for role in roles:
            for name in usable if tissues else [""]:
                groups[role, row.coarse_label, name].add(patient)
    classes = [patients for (role, *_), patients in sorted(groups.items()) if role != "external"]
    external = [patients for (role, *_), patients in sorted(groups.items()) if role == "external"]
    labelled, sites = {patient for patient, _ in rows}, {patient: row.site for patient, row in rows}
    references = [set(tissues[name]) - labelled for name in tissues if wants_reference(study.modalities[name])]

    def elsewhere(patients: set[str]) -> set[str]:
        """Those who are not from the site of the first."""
        first = next(patient for patient in order if patient in patients)
        return {patient for patient in patients if sites[patient] not in (None, sites[first])}

    def in_turn(sets: list[set[str]], most: int) -> list[Need]:
        return [(patients, count) for count in range(1, most + 1) for patients in sets]

    second_sites = list(map(elsewhere, classes)) if study.evaluation.folds == "site" else []
    essential = in_turn(classes, 1) + in_turn(second_sites, 1) + in_turn(classes, FEWEST)
    essential += in_turn(references + external, 1)
    return essential + in_turn(classes, ENOUGH) + in_turn(external, FEWEST) + in_turn(references, ENOUGH)


def _carries_label(study: Study, row: Labelled, types: set[str]) -> bool:
    """Whether a file of one of these sample types would be the row's."""
    any_tumour = not row.sample_type or (study.labels.join == "patient" and is_tumour(row.sample_type))
    return row.sample_type in types or (any_tumour and any(map(is_tumour, types)))
