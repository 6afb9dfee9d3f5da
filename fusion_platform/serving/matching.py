"""Decides which measurements, across modalities, belong to one sample."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import Any, Protocol

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.grouping import lists_by_key
from fusion_platform.core.items import Item
from fusion_platform.serving.bundle import Bundle
from fusion_platform.serving.reading import Case, Reader, blamed_on, contradict
from fusion_platform.sources.identity.barcodes import canonical_id, id_key, parse_barcode, patient_in
from fusion_platform.sources.identity.joining import Offer, join
from fusion_platform.sources.identity.numbering import look_alike
from fusion_platform.sources.labels.labelled import Labelled


class Served(Protocol):
    """What gathering and matching need of a `Predictor`."""

    bundle: Bundle

    def reader(self, name: str) -> Reader: ...


@dataclass(frozen=True)
class Found:
    """One measurement."""

    source_id: str
    raw: Any
    stated: bool = True
    """Whether its id comes from a table, a sheet or a barcode, and not just from the file's name."""
    file: Path | None = None
    patient_id: str | None = None
    """Set if its table names both the sample and the patient."""
    is_patient: bool = False
    """Its table names patients only."""


@dataclass(frozen=True)
class Gathered:
    cases: list[Case]
    notes: list[str] = field(default_factory=list)


def by_sample(found: dict[str, list[Found]], apart: bool) -> dict[str, list[Found]]:
    """`found`, with each patient-level row copied to the samples that another input gives that patient.

    `apart` means that the study numbered its samples and patients alike, so that equal ids prove nothing.
    """
    everything = [one for measurements in found.values() for one in measurements]
    owners = {one.source_id: one.patient_id for one in everything if one.patient_id and not patient_in(one.source_id)}
    samples_of = lists_by_key((id_key(patient), sample) for sample, patient in owners.items())
    patients = {id_key(one.source_id) for one in everything if one.is_patient and not patient_in(one.source_id)}
    bare = {id_key(one.source_id) for one in everything if not (one.is_patient or one.patient_id)}
    if apart and patients & bare:
        raise FusionError(
            f"{some_of(patients & bare, 3)} name patients in one input and samples in another, and this study numbers "
            "the two alike. Give one table both `sample_id` and `patient_id`, or use a batch sheet that has both."
        )
    apart = apart or look_alike(owners, patients)

    def ids_for(one: Found) -> list[str]:
        if not one.is_patient:
            return [one.source_id]
        return samples_of.get(id_key(one.source_id)) or [f"patient {one.source_id}" if apart else one.source_id]

    return {name: [replace(one, source_id=i) for one in each for i in ids_for(one)] for name, each in found.items()}


def as_one(predictor: Served, found: dict[str, list[Found]], sample_id: str) -> Gathered:
    """One case named `sample_id`, from all the inputs. Of a table of many samples, it takes that sample's row."""
    inputs, files, ids = {}, {}, [sample_id]
    for name, measurements in found.items():
        own = [one for one in measurements if id_key(one.source_id) == id_key(sample_id)]
        pools = predictor.bundle.intakes[name].pools
        chosen = measurements if pools else own or measurements
        if len(chosen) > 1 and not pools:
            raise FusionError(f"{name} holds {len(measurements)} samples, and not exactly one is {sample_id}.")
        if pools:
            _refuse_a_cohort(name, chosen, sample_id)
        ids += [one.source_id for one in chosen]
        for one, other in combinations(ids, 2):
            if contradict(one, other):
                raise FusionError(f"{name}: {one} and {other} are different patients or tissues.")
        with blamed_on(name):
            inputs[name] = predictor.reader(name).pooled([one.raw for one in chosen])
        files[name] = _file_names(chosen)
    return Gathered([Case(sample_id, inputs, files)])


def match_samples(predictor: Served, found: dict[str, list[Found]]) -> Gathered:
    """One case per sample, with the measurements of different modalities matched by their ids."""
    if len(found) > 1 and all(len(measurements) == 1 for measurements in found.values()):
        # With one measurement per modality, take all as one sample, unless their stated ids conflict.
        stated = _join(predictor, {name: each for name, each in found.items() if each[0].stated})
        if len(stated) <= 1:
            ids = {name: each[0].source_id for name, each in found.items()}
            case = Case(
                stated[0].sample_id if stated else next(iter(ids.values())),
                {name: each[0].raw for name, each in found.items()},
                {name: _file_names(each) for name, each in found.items()},
            )
            listing = ", ".join(f"{source_id} ({name})" for name, source_id in ids.items())
            return Gathered([case], [f"Taken as one sample: {listing}."] if len(set(ids.values())) > 1 else [])
    cases = _join(predictor, found)
    if len(found) > 1 and all(len(case.inputs) == 1 for case in cases):
        return Gathered(cases, ["The inputs have no sample id in common, so each was scored on its own."])
    return Gathered(cases)


def _join(predictor: Served, found: dict[str, list[Found]]) -> list[Case]:
    """Match as training does. A measurement that matches no earlier sample starts a new one, so all get scored."""
    intakes, by_patient = predictor.bundle.intakes, predictor.bundle.tumours_by_patient
    samples: dict[str, Labelled] = {}
    offers, shown = {}, {}
    for name in sorted(found, key=lambda name: (intakes[name].describes_patient, intakes[name].pools)):
        items = [Item(str(number), one.source_id) for number, one in enumerate(found[name])]
        if intakes[name].pools:
            _refuse_namesakes(name, found[name])
        else:
            _refuse_repeats(name, items)
        offers[name] = Offer(items, intakes[name].pools, intakes[name].describes_patient)
        members = join(list(samples.values()), {name: offers[name]}, by_patient).members[name]
        used = {item for chosen in members.values() for item in chosen}
        for item in items:
            key = canonical_id(item.source_id)
            if item.name not in used and key not in samples:
                samples[key] = Labelled(key, patient_in(key) or key, "")
                shown[key] = name

    joined = join(list(samples.values()), offers, by_patient).members
    cases = {key: Case(key, {}) for key in samples}
    for name, members in joined.items():
        reader = predictor.reader(name)
        for key, chosen in members.items():
            with blamed_on(f"{name} of sample {key}"):
                cases[key].inputs[name] = reader.pooled([found[name][int(item)].raw for item in chosen])
            cases[key].files[name] = _file_names([found[name][int(item)] for item in chosen])
            if shown[key] == name and not intakes[name].pools:
                cases[key] = replace(cases[key], sample_id=found[name][int(chosen[0])].source_id)
    # Training uses one of a sample's repeated aliquots. Here each of the others gets a row too.
    repeats = defaultdict(list)
    for name, members in joined.items():
        used = {item for chosen in members.values() for item in chosen}
        for one in (one for number, one in enumerate(found[name]) if str(number) not in used):
            key = canonical_id(one.source_id)
            files = cases[key].files | {name: _file_names([one])}
            repeats[key].append(Case(one.source_id, cases[key].inputs | {name: one.raw}, files))
    return [row for key, case in cases.items() for row in (case, *repeats[key])]


def _file_names(measurements: list[Found]) -> list[str]:
    """With the id, where a table's row was used."""
    return [
        one.file.name + f" ({one.source_id})" * (one.stated and one.source_id not in one.file.name)
        for one in measurements
        if one.file
    ]


def _refuse_a_cohort(name: str, slides: list[Found], sample_id: str) -> None:
    """Raise if only some slides are named after `sample_id`: a whole cohort's folder was probably given."""
    start = re.compile(rf"{re.escape(sample_id)}(?![^\W_])", re.IGNORECASE)
    ids = [one.source_id for one in slides if not parse_barcode(one.source_id)]
    if (others := [one for one in ids if not start.match(one)]) and len(others) < len(ids):
        raise FusionError(
            f"{name}: some slides are named after {sample_id}, but not {some_of(others)}. "
            "Give only that sample's slides, or list them in a batch sheet."
        )


def _refuse_namesakes(name: str, slides: list[Found]) -> None:
    """Raise if slides in different folders share a file name, since they would be pooled as one sample."""
    first: dict[str, Path] = {}
    for file in (one.file for one in slides if one.file and not one.stated):
        if first.setdefault(file.name, file) != file:
            raise FusionError(
                f"{name}: {first[file.name]} and {file} have the same name. "
                "Name each after its sample, or list them in a batch sheet."
            )


def _refuse_repeats(name: str, items: list[Item]) -> None:
    # Aliquots of one sample differ only in the rest of their barcodes.
    counts = Counter(" ".join(item.source_id.casefold().split()) for item in items)
    if repeated := [source_id for source_id, count in counts.items() if count > 1]:
        raise FusionError(f"{name}: {some_of(repeated)} is given more than once.")
