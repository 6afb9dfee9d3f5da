"""Decides which measurements belong to which labelled sample."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from fusion_platform.sources.barcodes import aliquot_rank, canonical_id, id_key, is_tumour, parse_barcode, patient_in
from fusion_platform.sources.label_checks import contradicted
from fusion_platform.sources.labels import Labelled, check_cohorts_apart
from fusion_platform.sources.records import Exclusion, Item, SourceFile
from fusion_platform.sources.sheets import Facts, facts_for, read_sheets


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


@dataclass(frozen=True)
class Joined:
    samples: list[Labelled]
    members: dict[str, dict[str, list[str]]]
    """Item names by modality and sample id."""
    left_out: list[Exclusion]
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Identity:
    source_id: str
    owner: str
    """The patient as the source spells them. The next two are keys, for comparing."""
    exact: str
    patient: str
    sample_type: str | None
    project: str | None = None
    sheet_patient: str | None = None


def join(labels: list[Labelled], offers: dict[str, Offer], tumours_by_patient: bool) -> Joined:
    identities = {name: _identities(offer) for name, offer in offers.items()}
    everything = [found for by_item in identities.values() for found in by_item.values()]
    labels = _completed(labels, everything)
    samples = [row for row in labels if row.sample_id]
    named = {id_key(str(row.sample_id)) for row in samples}
    unclaimed = [found for found in everything if found.exact not in named]
    implied = _samples_of(labels, unclaimed, tumours_by_patient)
    samples += [row for row in implied if id_key(str(row.sample_id)) not in named]
    members, left_out = {}, []
    for name, offer in offers.items():
        members[name], reasons = _join_modality(samples, identities[name], offer, tumours_by_patient)
        left_out += [Exclusion(name, item, reason) for item, reason in reasons.items()]
    with_data = {sample_id for found in members.values() for sample_id in found}
    kept = sorted((row for row in samples if row.sample_id in with_data), key=lambda row: str(row.sample_id))
    patients = {row.patient_id for row in kept}
    empty = [row.sample_id or row.patient_id for row in labels if row.sample_id or row.patient_id not in patients]
    left_out += [
        Exclusion(None, name, "no data in any modality") for name in dict.fromkeys(empty) if name not in with_data
    ]
    projects = {found.patient: found.project for found in everything if found.project}
    rows = [(row.sample_id, row.patient_id, row.label) for row in kept]
    return Joined(kept, members, left_out, contradicted(rows, projects, "the GDC project of their files"))


def join_unlabelled(known: Iterable[str], offers: dict[str, Offer], normals: bool, by_patient: bool) -> Joined:
    """The samples of patients other than the `known` ones, with an empty label. Only tumours, unless `normals`."""
    passed = set(map(id_key, known))
    rows: dict[tuple[str, str | None], Labelled] = {}
    for offer in sorted(offers.values(), key=lambda offer: offer.describes_patient):
        if offer.describes_patient:  # a clinical record stands for a sample only where the patient has nothing else
            passed |= {id_key(row.patient_id) for row in rows.values()}
        for found in _identities(offer).values():
            normal_type = None if is_tumour(found.sample_type or "01") else found.sample_type
            if found.patient not in passed and (normals or not normal_type):
                by_type = found.sample_type or by_patient or found.exact == found.patient
                row = Labelled(None if by_type else canonical_id(found.source_id), found.owner, "")
                key = found.patient if by_type else found.exact
                rows.setdefault((key, normal_type), replace(row, sample_type=normal_type))
    return join(list(rows.values()), offers, by_patient)


def _completed(labels: list[Labelled], items: list[_Identity]) -> list[Labelled]:
    """The labelled samples, with the patient and tissue that a sheet gives where the label table does not."""
    owners = {found.exact: found.owner for found in items if found.sheet_patient and found.exact != found.patient}
    spellings = {id_key(row.patient_id): row.patient_id for row in labels}
    # Under a patient's id there may be several tissues, or only the one that the label is not about.
    types: dict[str, set[str]] = defaultdict(set)
    for found in items:
        if found.sample_type and found.exact == found.patient and not found.sheet_patient:
            types[found.exact].add(found.sample_type)

    def completed(row: Labelled) -> Labelled:
        key = id_key(row.sample_id or "")
        if key in owners and key == id_key(row.patient_id):
            row = replace(row, patient_id=spellings.setdefault(id_key(owners[key]), owners[key]))
        return replace(row, sample_type=min(types[key])) if not row.sample_type and len(types[key]) == 1 else row

    rows = list(map(completed, labels))
    check_cohorts_apart(rows, "a sheet")
    return rows


def _identities(offer: Offer) -> dict[str, _Identity]:
    files = {file.name: file for file in offer.files}
    sheets = read_sheets([offer.sheet] if offer.sheet else [])
    found = {}
    for item in offer.items:
        listed = {
            name: value for name in ("sample_type", "project") if (value := getattr(files.get(item.name), name, None))
        }
        facts: Facts = listed | (facts_for(sheets, item.name) or facts_for(sheets, item.source_id))
        source_id = facts.get("source_id") or facts.get("patient_id") or item.source_id
        if id_key(source_id) == id_key(item.source_id):  # which may be the longer barcode, with its aliquot
            source_id = item.source_id
        identity = _identify(source_id, facts.get("patient_id", item.patient_id), facts.get("sample_type"))
        found[item.name] = replace(identity, project=facts.get("project"), sheet_patient=facts.get("patient_id"))
    return found


def _identify(source_id: str, patient_id: str | None, sample_type: str | None) -> _Identity:
    if barcode := parse_barcode(source_id):
        return _Identity(
            source_id, barcode.patient, barcode.sample, barcode.patient, barcode.sample_type or sample_type
        )
    owner = patient_in(patient_id or source_id) or canonical_id(patient_id or source_id)
    return _Identity(source_id, owner, id_key(source_id), id_key(owner), sample_type)


def _samples_of(labels: list[Labelled], items: list[_Identity], by_patient: bool) -> list[Labelled]:
    """The samples that patients' labels stand for: one per sample type found, or one per patient."""
    types: dict[str, set[str]] = defaultdict(set)
    for found in items:
        if found.sample_type:
            types[found.patient].add(found.sample_type)
    samples = []
    for row in labels:
        if row.sample_id:
            continue
        present = types[id_key(row.patient_id)]
        if row.sample_type:
            # Where nothing tells a patient's samples apart, they are the primary tumour.
            codes = {row.sample_type} & (present or {"01"})
        else:
            codes = set() if by_patient else set(filter(is_tumour, present))
            samples += [] if codes else [replace(row, sample_id=row.patient_id)]
        samples += [replace(row, sample_id=_name_for(row.patient_id, code), sample_type=code) for code in sorted(codes)]
    return samples


def _name_for(patient: str, sample_type: str | None) -> str:
    if parse_barcode(patient):
        return f"{patient}-{sample_type}"
    # Outside barcodes, `-11` could be the id of a real sample of any type.
    return patient if sample_type == "01" else f"{patient}_type{sample_type}"


def _join_modality(
    samples: list[Labelled], identity: dict[str, _Identity], offer: Offer, by_patient: bool
) -> tuple[dict[str, list[str]], dict[str, str]]:
    targets = {str(row.sample_id): _identify(str(row.sample_id), row.patient_id, row.sample_type) for row in samples}
    labels_of: dict[str, set[str]] = defaultdict(set)
    for row in samples:
        labels_of[id_key(row.patient_id)].add(row.label)
    claims = {target.exact: target for target in targets.values()}
    exact: dict[str, list[str]] = defaultdict(list)
    spare: dict[str, list[str]] = defaultdict(list)
    for name, found in identity.items():
        # An item that names a labelled sample is that sample's alone: lending it would count it twice.
        if found.exact in claims and _is_claimed(found, claims[found.exact]):
            exact[found.exact].append(name)
        else:
            spare[found.patient].append(name)

    members: dict[str, list[str]] = {}
    unpadded = {key.lstrip("0"): key for key in (*claims, *labels_of)}
    reasons = {name: _why_unmatched(found, labels_of, unpadded) for name, found in identity.items()}
    for sample_id, target in targets.items():
        near = spare[target.patient]
        if not offer.describes_patient:
            near = [name for name in near if _fits(identity[name], target, by_patient, labels_of[target.patient])]
        # A patient's id stands for all their tumour's items, so one that bears that id does not oust the rest.
        is_patient = offer.pools and target.exact == target.patient
        matches = exact[target.exact] + near if is_patient else exact[target.exact] or near
        if not matches:
            continue
        # Of a patient's tumours, take the sample's own type, or else the earliest: a primary before a metastasis.
        codes = {name: identity[name].sample_type or "~" for name in matches}
        code = target.sample_type if target.sample_type in codes.values() else min(codes.values())
        chosen = [name for name in matches if codes[name] == code]
        if not offer.pools:
            chosen = [max(chosen, key=lambda name: (aliquot_rank(identity[name].source_id), name))]
        members[sample_id] = sorted(chosen)
        for name in exact[target.exact] + near:
            reasons[name] = f"repeats {sample_id}, for which {identity[chosen[0]].source_id} is used"
    used = {name for names in members.values() for name in names}
    return members, {name: reason for name, reason in reasons.items() if name not in used}


def _is_claimed(found: _Identity, target: _Identity) -> bool:
    """They have one id. Where that is a patient's, it does not claim every tissue."""
    if found.exact != found.patient or not found.sample_type:
        return True
    return found.sample_type == target.sample_type if target.sample_type else is_tumour(found.sample_type)


def _fits(found: _Identity, target: _Identity, by_patient: bool, patients_labels: set[str]) -> bool:
    """Whether an item may stand for a sample of the same patient that has another id."""
    if found.sample_type and found.sample_type == target.sample_type:
        return True
    if not all(is_tumour(code) for code in (found.sample_type, target.sample_type) if code):
        return False
    if found.sample_type and target.sample_type:
        return by_patient
    # With no sample type to go by, one side must stand for the whole patient, and the label be beyond doubt.
    whole_names = (target.patient, id_key(_name_for(target.patient, target.sample_type)))
    whole_patient = by_patient or found.exact == found.patient or target.exact in whole_names
    return whole_patient and (bool(target.sample_type) or len(patients_labels) == 1)


def _why_unmatched(found: _Identity, labels_of: dict[str, set[str]], unpadded: dict[str, str]) -> str:
    if labels_of.get(found.patient):
        return f"{found.exact} matches none of the labelled samples of patient {found.patient}"
    if lookalike := unpadded.get(found.exact.lstrip("0")):
        return f"{found.exact} has no label, but {lookalike} has: a spreadsheet may have dropped leading zeros"
    return f"{found.exact} has no label"
