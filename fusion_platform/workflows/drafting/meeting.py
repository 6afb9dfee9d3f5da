"""Finds how each candidate's ids meet the labels, by the joining that a run does, and which are unwise to use."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.grouping import sets_by_key
from fusion_platform.sources.identity.barcodes import id_key, patient_in
from fusion_platform.sources.identity.joining import Joined, join
from fusion_platform.sources.labels.labelled import Labelled, Labels
from fusion_platform.workflows.drafting.candidates import Candidate
from fusion_platform.workflows.drafting.label_choice import ChosenLabels
from fusion_platform.workflows.drafting.tables import column_of, keys_of

_FEWEST_PATIENTS = 5
_LOPSIDED = 0.1
"""A class is all but missing if this small a share of its patients has the data, beside the best served class's."""


@dataclass(frozen=True)
class Meeting:
    candidate: Candidate
    samples: list[Labelled]
    """Those that have its data."""

    @property
    def patients(self) -> set[str]:
        return {row.patient_id for row in self.samples}


def meet(candidate: Candidate, chosen: ChosenLabels, sheets: list[Path]) -> Meeting:
    """Give the candidate the sheet that joins the most, if any helps, and say in its section how the ids meet."""
    assert chosen.labels and chosen.table
    section, labels = candidate.section, chosen.labels
    joins, errors = {}, []
    for sheet in [None, *(sheet for sheet in sheets if sheet != candidate.path and candidate.kind != "clinical")]:
        try:
            joins[sheet] = joined(labels, {"it": candidate}, sheet=sheet)
        except FusionError as error:
            errors.append(error)
        if sheet is None and joins and len(joins[None].samples) >= 0.9 * len(candidate.items):
            break
    if not joins:
        section.ask(f"Can this be mended? {errors[0]}")
        return Meeting(candidate, [])
    sheet = max(joins, key=lambda sheet: len(joins[sheet].samples))
    found = Meeting(candidate, joins[sheet].samples)
    if sheet:
        section.settings["sheet"] = sheet
    if found.samples:
        counts = Counter(row.label for row in found.samples if row.number is None)
        classes = f" ({', '.join(f'{name} {count:,}' for name, count in sorted(counts.items()))})" * bool(counts)
        met = f"{'At least ' * candidate.has_more}{len(found.samples):,} labelled samples have it{classes}"
        section.notes.append(f"{met}. The ids meet {_how(candidate, joins[sheet], sheet)}.")
    else:
        section.leave_out(_why_apart(candidate, chosen))
    return found


def joined(
    labels: Labels, candidates: dict[str, Candidate], by_patient: bool = False, sheet: Path | None = None
) -> Joined:
    offers = {name: one.offer(sheet or one.section.settings.get("sheet")) for name, one in candidates.items()}
    return join(labels.rows, offers, by_patient, labels.patients, labels.tumours_only, labels.normal, labels.ids)


def leave_out_unwise(meetings: list[Meeting]) -> None:
    """Leave out what would give the label away by being there, and what repeats another modality."""
    used = [one for one in meetings if one.candidate.section.is_used and one.samples]
    classes = sets_by_key((row.label, row.patient_id) for one in used for row in one.samples if row.number is None)
    classes = {name: patients for name, patients in classes.items() if len(patients) >= _FEWEST_PATIENTS}
    lacking = {}
    for number, one in enumerate(used):
        shares = {name: len(patients & one.patients) / len(patients) for name, patients in classes.items()}
        if not one.candidate.has_more and (few := [n for n in shares if shares[n] < _LOPSIDED * max(shares.values())]):
            lacking[number] = some_of(few)
    for number, names in lacking.items():
        section = used[number].candidate.section
        question = f"Where is this data for the patients of {names}? Without theirs, merely having it tells the class."
        section.leave_out(question) if len(lacking) < len(used) else section.ask(question)
    kept: list[Meeting] = []
    for one in sorted(
        used, key=lambda one: (-len(one.samples), one.candidate.section.settings.get("units") != "counts")
    ):
        if one.candidate.section.is_used:
            if twin := next((other for other in kept if _repeats(one, other)), None):
                one.candidate.section.leave_out(_about_twin(one, twin))
            else:
                kept.append(one)


def _repeats(one: Meeting, other: Meeting) -> bool:
    """Whether they hold the same genes' expression, or the same features of different patients."""
    ours, theirs = one.candidate, other.candidate
    is_alike = ours.kind == theirs.kind and (ours.kind == "expression" or not one.patients & other.patients)
    return is_alike and len(ours.features & theirs.features) > min(len(ours.features), len(theirs.features)) / 2


def _about_twin(one: Meeting, twin: Meeting) -> str:
    name = twin.candidate.path.name
    if one.patients & twin.patients:
        return f"Is this better than {name}, which has the same genes of the same patients? One of them is enough."
    return f"{name} has the same of other patients. Should they be one file, or is this an [external.NAME] cohort?"


def _how(candidate: Candidate, found: Joined, sheet: Path | None) -> str:
    sample, (item, *_) = next(iter(found.members["it"].items()))
    own = next(one.source_id for one in candidate.items if one.name == item)
    if sheet:
        return f"through {sheet.name}, which gives {item} to {sample}"
    if candidate.files and id_key(own) not in id_key(item) and not patient_in(Path(item).name):
        return f"through the cart's sheets, which give {Path(item).name} to {sample}"
    if own.casefold() == sample.casefold():
        return f"as they are, such as {sample}"
    return f"by barcode or patient: {own} is {sample}"


def _why_apart(candidate: Candidate, chosen: ChosenLabels) -> str:
    assert chosen.labels and chosen.table
    own = [item.source_id for item in candidate.items]
    theirs = [row.sample_id or row.patient_id for row in chosen.labels.rows]
    column = column_of(chosen.table.cells, keys_of(own))
    hint = f" The labels' column {column!r} seems to hold them: head a copy of it `file`." if column else ""
    return (
        f"Whose data is this? Its ids ({some_of(own[:3])}) meet none of the labels' ({some_of(theirs[:3])}). "
        f"A `sheet` of `file` and `sample_id` can say.{hint}"
    )
