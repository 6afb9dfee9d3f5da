"""Decides which measurements belong to which labelled sample."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from fusion_platform.core.errors import FusionError
from fusion_platform.core.grouping import sets_by_key
from fusion_platform.core.items import NO_DATA, Exclusion
from fusion_platform.sources.identity.barcodes import (
    SOLID_NORMAL,
    aliquot_rank,
    canonical_id,
    id_key,
    is_tumour,
    parse_barcode,
    patient_in,
)
from fusion_platform.sources.identity.identities import (
    Identity,
    Offer,
    Roster,
    Stated,
    in_one_spelling,
    patients_by_sample,
    shown,
    stated_by,
)
from fusion_platform.sources.identity.patient_columns import ask_about_stems
from fusion_platform.sources.identity.side_tables import refuse_gaps, side_tables
from fusion_platform.sources.labels.doubts import contradicted
from fusion_platform.sources.labels.labelled import (
    NOT_A_TUMOUR,
    OTHER_TYPE,
    REDACTED,
    Labelled,
    Labels,
    check_cohorts_apart,
    how_to_deny,
    numbers_of,
    patients_named,
)
from fusion_platform.sources.tabular.headings import ID_COLUMNS

__all__ = ["Joined", "Offer", "join", "join_unlabelled"]

ByItem = dict[str, Stated]


@dataclass(frozen=True)
class Joined:
    samples: list[Labelled]
    members: dict[str, dict[str, list[str]]]
    """Item names by modality and sample id."""
    left_out: list[Exclusion]
    warnings: list[str] = field(default_factory=list)
    owners: dict[str, dict[str, str]] = field(default_factory=dict)
    """`id_key` of the patient by modality and item name, also of the items that are not used."""
    ids_look_alike: bool = False
    """A sample's id may also be another patient's."""
    measured: frozenset[str] = frozenset()
    """The `id_key` of every sample and patient that some modality has."""


def join(
    labels: list[Labelled],
    offers: dict[str, Offer],
    tumours_by_patient: bool,
    known: Mapping[str, str] | None = None,
    tumours_only: bool = False,
    normal: str | None = None,
    ids: Collection[str] = (),
) -> Joined:
    """Match each modality's items to the labelled samples. The last four are as in `Labels`."""
    labels, stated, roster = _who_is_who(labels, offers, known, ids)
    stated = {name: roster.settled(name, stated[name], ask=not offers[name].describes_patient) for name in offers}
    owners = {
        name: {item: id_key(roster.patient_of(one) or roster.alone(one.source_id)) for item, one in by_item.items()}
        for name, by_item in stated.items()
    }
    if roster.apart:  # ids cannot link a sample to a labelled patient, so use what the other sources say
        whole = {id_key(row.patient_id) for row in labels if not row.sample_id}
        for name, by_item in stated.items():
            reached = (item for item in by_item if owners[name][item] in whole)
            by_item |= {item: replace(by_item[item], patient_id=roster.patient_of(by_item[item])) for item in reached}
    normals = _normal_samples(labels, stated, roster) if tumours_only or normal else {}
    kept, no_tumours = [], []
    for row in labels:
        if normal and normals.get(row.sample_id) == {SOLID_NORMAL}:
            kept.append(replace(row, label=normal, made_from=()))
        elif tumours_only and row.sample_id in normals:
            no_tumours.append(Exclusion(None, str(row.sample_id), NOT_A_TUMOUR))
        else:
            kept.append(row)
    joined = _join(kept, offers, stated, roster, tumours_by_patient)
    joined.left_out.extend(no_tumours)
    for name in offers:
        if roster.apart and not joined.members[name]:
            _refuse_crossed_ids(name, stated[name], labels)
    measured = {id_key(one.source_id) for by_item in stated.values() for one in by_item.values()}
    measured |= {owner for by_item in owners.values() for owner in by_item.values()}
    return replace(joined, owners=owners, ids_look_alike=roster.apart, measured=frozenset(measured))


def join_unlabelled(labels: Labels, offers: dict[str, Offer], normals: bool, by_patient: bool) -> Joined:
    """Like `join`, for the patients who have no label. Their `label` is empty. Only tumours, unless `normals`."""
    labelled, stated, roster = _who_is_who(labels.rows, offers, labels.patients, labels.ids)
    for name in offers:
        by_item = roster.settled(name, stated[name], ask=False)
        stated[name] = {item: replace(one, patient_id=roster.patient_of(one)) for item, one in by_item.items()}
    redacted = [Stated(one.item) for one in labels.left_out if one.reason.startswith(REDACTED)]
    passed = {roster.key(row.patient_id) for row in labelled}
    passed |= {roster.key(roster.patient_of(one) or one.source_id) for one in redacted}
    # A labelled sample's id counts too, since a table may call its patient something else.
    unfit = {id_key(row.sample_id) for row in labelled if row.sample_id}
    unfit |= {id_key(one.item) for one in labels.left_out if one.reason.startswith((NOT_A_TUMOUR, OTHER_TYPE))}
    rows: dict[tuple[str, str | None], Labelled] = {}
    for name, offer in sorted(offers.items(), key=lambda named: named[1].describes_patient):
        if offer.describes_patient:  # a clinical record stands for a sample only where the patient has nothing else
            passed |= {roster.key(row.patient_id) for row in rows.values()}
        for found in map(roster.identify, stated[name].values()):
            normal_type = None if is_tumour(found.sample_type or "01") else found.sample_type
            if found.patient not in passed and found.exact not in unfit and (normals or not normal_type):
                by_type = found.sample_type or by_patient or found.exact == found.patient
                row = Labelled(None if by_type else canonical_id(found.source_id), found.owner, "")
                key = found.patient if by_type else found.exact
                rows.setdefault((key, normal_type), replace(row, sample_type=normal_type))
    return _join(list(rows.values()), offers, stated, roster, by_patient)


def _who_is_who(
    labels: list[Labelled], offers: dict[str, Offer], known: Mapping[str, str] | None, ids: Collection[str]
) -> tuple[list[Labelled], dict[str, ByItem], Roster]:
    """The labels with their patients filled in, each modality's stated ids, and the roster built from both."""
    ids = [*ids, *(name for row in labels for name in (row.sample_id, row.patient_id) if name)]
    stated = in_one_spelling({name: stated_by(offer) for name, offer in offers.items()}, ids)
    everything = [one for by_item in stated.values() for one in by_item.values()]
    patients = dict(known or patients_named((row.sample_id, row.patient_id) for row in labels))
    # Where the labels name samples only, other sources must tell who the patients are.
    open_to_doubt = [row for row in labels if not row.settled and not patient_in(row.patient_id)]
    unowned = {id_key(row.sample_id) for row in open_to_doubt if row.sample_id and not patients}
    tables = list(side_tables(offers, for_splitting=bool(unowned))) if open_to_doubt else []
    for table in tables if unowned else ():
        patients = patients_named(table.rows.select(ID_COLUMNS).iter_rows()) | patients
    whole = [row.patient_id for row in labels if not row.sample_id]
    whole += [one.source_id for one in everything if one.is_patient]
    roster = Roster(patients_by_sample(everything) | patients, whole)
    for name, by_item in stated.items():
        refuse_gaps(name, by_item, roster.patients, unowned)
    labels = _with_patients(labels, roster)
    for table in tables:
        table.ask_about_groups(labels)
    if alone := [row for row in labels if row.sample_id == row.patient_id and not row.settled]:
        ask_about_stems(
            [row.patient_id for row in alone], [row.label for row in alone], how_to_deny(True), numbers_of(alone)
        )
    return labels, stated, roster


def _join(
    labels: list[Labelled], offers: dict[str, Offer], stated: dict[str, ByItem], roster: Roster, by_patient: bool
) -> Joined:
    identities = {name: {item: roster.identify(one) for item, one in stated[name].items()} for name in offers}
    everything = [found for by_item in identities.values() for found in by_item.values()]
    labels = _with_tissues(labels, everything)
    samples = [row for row in labels if row.sample_id]
    named = {id_key(str(row.sample_id)) for row in samples}
    unclaimed = [found for found in everything if found.exact not in named]
    for row in _samples_of(labels, unclaimed, roster, by_patient):
        if id_key(str(row.sample_id)) not in named:
            samples.append(row)
        elif roster.apart and not patient_in(row.patient_id):
            samples.append(replace(row, sample_id=f"patient {row.sample_id}"))
    members, left_out = {}, []
    for name, offer in offers.items():
        members[name], reasons = _join_modality(samples, identities[name], offer, roster, by_patient)
        left_out += [Exclusion(name, item, reason) for item, reason in reasons.items()]
    with_data = {sample_id for found in members.values() for sample_id in found}
    kept = sorted((row for row in samples if row.sample_id in with_data), key=lambda row: str(row.sample_id))
    patients = {row.patient_id for row in kept}
    empty = [row.sample_id or row.patient_id for row in labels if row.sample_id or row.patient_id not in patients]
    left_out += [Exclusion(None, name, NO_DATA) for name in dict.fromkeys(empty) if name not in with_data]
    projects = {found.patient: found.project for found in everything if found.project}
    rows = [(row.sample_id, row.patient_id, row.label) for row in kept]
    return Joined(kept, members, left_out, contradicted(rows, projects, "the GDC project of their files"))


def _with_patients(labels: list[Labelled], roster: Roster) -> list[Labelled]:
    """The labelled samples, with the patient that another source gives where the label table does not."""
    spellings = {id_key(row.patient_id): row.patient_id for row in labels}

    def completed(row: Labelled) -> Labelled:
        if not row.sample_id or id_key(row.sample_id) != id_key(row.patient_id):
            return row
        owner = roster.patients.get(id_key(row.sample_id)) or roster.alone(row.sample_id)
        owner = patient_in(owner) or canonical_id(owner)
        return replace(row, patient_id=spellings.setdefault(id_key(owner), owner))

    rows = list(map(completed, labels))
    check_cohorts_apart(rows, "a sheet or table")
    return rows


def _with_tissues(labels: list[Labelled], items: list[Identity]) -> list[Labelled]:
    """The labelled samples, with the tissue that a sheet gives where the label table does not."""
    # Items named after a patient are ignored: they may be of several tissues, or of one that the label is not about.
    types = sets_by_key((found.exact, found.sample_type) for found in items if found.sample_type and found.bare)

    def completed(row: Labelled) -> Labelled:
        codes = types[id_key(row.sample_id or "")]
        return replace(row, sample_type=min(codes)) if not row.sample_type and len(codes) == 1 else row

    return list(map(completed, labels))


def _normal_samples(labels: list[Labelled], stated: dict[str, ByItem], roster: Roster) -> dict[str | None, set[str]]:
    """The labelled samples that the sheets know only as normal tissue, each with its sample type codes."""
    items = (roster.identify(one) for by_item in stated.values() for one in by_item.values())
    # An item that is named after its patient may be any of their samples.
    own = (found for found in items if found.bare or found.exact != found.patient)
    types = sets_by_key((found.exact, found.sample_type) for found in own if found.sample_type)
    codes = {row.sample_id: types[id_key(row.sample_id)] for row in labels if row.sample_id and not row.sample_type}
    return {sample: found for sample, found in codes.items() if found and not any(map(is_tumour, found))}


def _refuse_crossed_ids(modality: str, stated: ByItem, labels: list[Labelled]) -> None:
    """Raise if a modality matched nothing although it shares ids with the labels: its id heading may be wrong."""
    labelled = {id_key(row.sample_id or row.patient_id) for row in labels}
    if any(id_key(one.source_id) in labelled for one in stated.values()):
        raise FusionError(
            f"modalities.{modality} has ids in common with the labels only where one has samples and the other "
            "patients, and those are numbered alike. Check which column is headed `sample_id` and which `patient_id`."
        )


def _samples_of(labels: list[Labelled], items: list[Identity], roster: Roster, by_patient: bool) -> list[Labelled]:
    """Turn patient-level labels into samples: one per sample type found, or one per patient."""
    types = sets_by_key((found.patient, found.sample_type) for found in items if found.sample_type)
    samples = []
    for row in labels:
        if row.sample_id:
            continue
        present = types[roster.key(row.patient_id)]
        if row.sample_type:
            # Where nothing tells a patient's samples apart, they are the primary tumour.
            codes = {row.sample_type} & (present or {"01"})
        else:
            codes = set() if by_patient else set(filter(is_tumour, present))
            samples += [] if codes else [replace(row, sample_id=row.patient_id)]
        samples += [replace(row, sample_id=_name_for(row.patient_id, code), sample_type=code) for code in sorted(codes)]
    return [replace(row, implied=True) for row in samples]


def _name_for(patient: str, sample_type: str | None) -> str:
    if parse_barcode(patient):
        return f"{patient}-{sample_type}"
    # Outside barcodes, `-11` could be the id of a real sample of any type.
    return patient if sample_type == "01" else f"{patient}_type{sample_type}"


def _target(row: Labelled, roster: Roster) -> Identity:
    name = str(row.sample_id)
    if row.implied and roster.apart and not parse_barcode(name):  # a patient's id may equal another sample's
        name = _name_for(row.patient_id, row.sample_type or "01")
    return roster.identify(Stated(name, row.patient_id, row.implied, row.sample_type))


def _join_modality(
    samples: list[Labelled], identity: dict[str, Identity], offer: Offer, roster: Roster, by_patient: bool
) -> tuple[dict[str, list[str]], dict[str, str]]:
    """The item names that each sample uses, and the reason for leaving out each other item."""
    targets = {str(row.sample_id): _target(row, roster) for row in samples}
    labels_of = sets_by_key((roster.key(row.patient_id), row.label) for row in samples)
    claims = {target.exact: target for target in targets.values()}
    exact: dict[str, list[str]] = defaultdict(list)
    spare: dict[str, list[str]] = defaultdict(list)
    for name, found in identity.items():
        # An item that names a labelled sample serves that sample only, or it would be counted twice.
        if found.exact in claims and _is_claimed(found, claims[found.exact]):
            exact[found.exact].append(name)
        else:
            spare[found.patient].append(name)

    members: dict[str, list[str]] = {}
    unpadded = {_unpadded(key): key for key in (*claims, *labels_of)}
    reasons = {name: _why_unmatched(found, labels_of, unpadded) for name, found in identity.items()}
    for sample_id, target in targets.items():
        near = spare[target.patient]
        if not offer.describes_patient:
            near = [name for name in near if _fits(identity[name], target, by_patient, labels_of[target.patient])]
        # A sample named after its patient pools all their tumour items, and not only those with that very id.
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


def _is_claimed(found: Identity, target: Identity) -> bool:
    """Whether an item belongs to the sample of the same id. If that is a patient's id, the tissue must fit too."""
    if found.exact != found.patient or not found.sample_type:
        return True
    return found.sample_type == target.sample_type if target.sample_type else is_tumour(found.sample_type)


def _fits(found: Identity, target: Identity, by_patient: bool, patients_labels: set[str]) -> bool:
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


def _why_unmatched(found: Identity, labels_of: dict[str, set[str]], unpadded: dict[str, str]) -> str:
    if labels_of.get(found.patient):
        return f"{shown(found.exact)} matches none of the labelled samples of patient {id_key(found.owner)}"
    name = shown(found.exact)
    if lookalike := unpadded.get(_unpadded(found.exact)):
        return f"{name} has no label, but {shown(lookalike)} has: a spreadsheet may have dropped leading zeros"
    return f"{name} has no label"


def _unpadded(key: str) -> str:
    return re.sub(r"^(patient )?0+", r"\1", shown(key))
