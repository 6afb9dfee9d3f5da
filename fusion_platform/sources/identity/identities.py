"""Works out which sample and patient each measurement is of."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.items import Item
from fusion_platform.sources.identity.barcodes import canonical_id, id_key, parse_barcode, patient_in
from fusion_platform.sources.identity.numbering import look_alike, what_ids_name
from fusion_platform.sources.identity.patient_cells import named_patients, without_fillers
from fusion_platform.sources.identity.r_names import as_in_r, respelled
from fusion_platform.sources.identity.sheets import Facts, read_sheets
from fusion_platform.sources.source_files import SourceFile

_PATIENT = "PATIENT:"


@dataclass(frozen=True)
class Offer:
    """A modality's measurements."""

    items: list[Item]
    pools: bool
    """Several items of one sample are used together; otherwise one is chosen."""
    describes_patient: bool = False
    """True of clinical data, which holds for a patient's normal tissue as for their tumour."""
    files: Sequence[SourceFile] = ()
    """The files behind the items, for their sample types and projects."""
    sheet: Path | None = None
    """Says which sample each column of a matrix is."""
    id_settings: tuple[str | None, ...] = (None, None, None)
    """A clinical table's `worksheet`, `sample_column` and `patient_column`."""


@dataclass(frozen=True)
class Stated:
    """A measurement's ids, as its own source and sheet give them."""

    source_id: str
    patient_id: str | None = None
    is_patient: bool = False
    """Its only id is a patient's."""
    sample_type: str | None = None
    project: str | None = None


@dataclass(frozen=True)
class Identity:
    """A measurement's ids, once all sources have been consulted."""

    source_id: str
    owner: str
    """The patient's id, as the source spells it."""
    exact: str
    """The key for comparing its sample."""
    patient: str
    """The key for comparing its patient. Equal to `exact` if the id may stand for the whole patient."""
    sample_type: str | None
    project: str | None = None
    bare: bool = False
    """Its source gives one id, and does not say that it is a patient's."""


def stated_by(offer: Offer) -> dict[str, Stated]:
    """What a modality's files and sheet say of each item, by item name."""
    files = {file.name: file for file in offer.files}
    sheets = read_sheets([offer.sheet] if offer.sheet else [])
    has_both = any(item.patient_id not in (None, item.source_id) for item in offer.items)
    owners = named_patients([item.patient_id for item in offer.items])
    in_sheet = respelled((item.name for item in offer.items), sheets)
    found = {}
    for item, owner in zip(offer.items, without_fillers(owners) if has_both else owners, strict=True):
        file, name_in_sheet = files.get(item.name), in_sheet.get(id_key(item.name), item.name)
        listed = {name: value for name in ("sample_type", "project") if (value := getattr(file, name, None))}
        facts: Facts = listed | (sheets.facts_for(name_in_sheet) or sheets.facts_for(item.source_id))
        source_id = facts.get("source_id") or facts.get("patient_id") or item.source_id
        if id_key(source_id) == id_key(item.source_id):  # keep the item's own, which may include the aliquot
            source_id = item.source_id
        # Where a source gives both ids, sample 7 may happen to be patient 7's.
        is_patient = owner == item.source_id and (offer.describes_patient or not has_both)
        if offer.describes_patient and has_both:
            owner = owner or item.source_id
        if facts.keys() & {"source_id", "patient_id"}:
            is_patient = "source_id" not in facts
        patient_id = facts.get("patient_id", owner)
        found[item.name] = Stated(source_id, patient_id, is_patient, facts.get("sample_type"), facts.get("project"))
    return found


def in_one_spelling(stated: dict[str, dict[str, Stated]], ids: Collection[str]) -> dict[str, dict[str, Stated]]:
    """Each modality's items, with R's and GEO's changes to their ids undone as the labels' `ids` or others show."""

    def has_no_sign_of_r(modality: str) -> bool:
        return any(as_in_r(one.source_id) != one.source_id for one in stated[modality].values())

    known, found = list(ids), dict(stated)
    for modality in sorted(stated, key=has_no_sign_of_r, reverse=True):
        names = [one.source_id for one in stated[modality].values()]
        new = _accessions_in(names, known) | respelled(names, known)
        found[modality] = {
            name: replace(one, source_id=other, patient_id=other if one.patient_id == one.source_id else one.patient_id)
            if (other := new.get(id_key(one.source_id)))
            else one
            for name, one in stated[modality].items()
        }
        known += [one.source_id for one in found[modality].values()]
    return found


def _accessions_in(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """GEO names a sample's files `GSM123_...`. By `id_key` of each such name that is not `known`, its known GSM."""
    keys = set(map(id_key, known))
    starts = ((id_key(name), re.match(r"GSM\d+(?=[_.-])", name)) for name in names)
    return {key: start[0] for key, start in starts if start and key not in keys and id_key(start[0]) in keys}


def patients_by_sample(stated: Iterable[Stated]) -> dict[str, str]:
    """Patient ids by `id_key` of the sample, for non-barcode items that have both. The first statement counts."""
    both = [one for one in stated if one.patient_id and not one.is_patient and not parse_barcode(one.source_id)]
    return {id_key(one.source_id): str(one.patient_id) for one in reversed(both)}


class Roster:
    """The patient of each sample in a study, from all its sources together."""

    def __init__(self, patients: Mapping[str, str], more_patients: Collection[str]) -> None:
        """`patients` maps a sample's `id_key` to its patient. `more_patients` are those named without a sample."""
        self.patients = patients
        self.apart = look_alike(patients, more_patients)
        """Sample ids look like patient ids, so the two kinds must never be matched with each other."""
        self._everyone = set(map(id_key, [*patients.values(), *more_patients]))

    def key(self, patient: str) -> str:
        """The key for comparing a patient. If `apart`, a prefix keeps it from equalling a sample's key."""
        return _PATIENT + id_key(patient) if self.apart and not patient_in(patient) else id_key(patient)

    def alone(self, sample: str) -> str:
        """A stand-in patient id for a sample whose patient no source names."""
        return f"sample {canonical_id(sample)}" if self.apart and not patient_in(sample) else canonical_id(sample)

    def settled(self, modality: str, stated: dict[str, Stated], ask: bool) -> dict[str, Stated]:
        """`stated`, with its lone ids marked as patients' if they fit those. With `ask`, a doubt is an error."""
        bare = {name: id_key(one.source_id) for name, one in stated.items() if not one.patient_id}
        named = what_ids_name(bare.values(), self.patients, self._everyone) if self.apart else "samples"
        if named == "either" and ask:
            raise FusionError(
                f"modalities.{modality}: its ids ({some_of(set(bare.values()), 3)}) may be samples' or patients', "
                "which are numbered alike. Say which with a `sheet` that has `file` (each such id), and "
                "`sample_id` or `patient_id`."
            )
        if named != "patients":
            return stated
        return stated | {
            name: replace(stated[name], patient_id=stated[name].source_id, is_patient=True) for name in bare
        }

    def patient_of(self, one: Stated) -> str | None:
        """The measurement's patient, from its barcode, its own source or any other source."""
        if barcode := parse_barcode(one.source_id):
            return barcode.patient
        return one.patient_id or self.patients.get(id_key(one.source_id)) or patient_in(one.source_id)

    def identify(self, one: Stated) -> Identity:
        """The keys under which a measurement is matched to samples and patients."""
        if barcode := parse_barcode(one.source_id):
            exact, owner, code = barcode.sample, barcode.patient, barcode.sample_type or one.sample_type
        else:
            exact, code = self.key(one.source_id) if one.is_patient else id_key(one.source_id), one.sample_type
            named = one.patient_id and canonical_id(one.patient_id)
            owner = patient_in(named or one.source_id) or named or self.alone(one.source_id)
        bare = not one.patient_id and patient_in(one.source_id) in (None, exact)
        return Identity(one.source_id, owner, exact, self.key(owner), code, one.project, bare)


def shown(key: str) -> str:
    """An `Identity`'s key in a form fit for a message."""
    return key.replace(_PATIENT, "patient ", 1)
