"""Reads a given assignment of patients to folds."""

import re
from collections.abc import Sequence
from pathlib import Path

from fusion_platform.core.errors import FusionError
from fusion_platform.sources.clinical.reading import clinical_rows
from fusion_platform.sources.formats.split_files import folds_in_splits
from fusion_platform.sources.identity.barcodes import id_key, patient_in
from fusion_platform.sources.identity.numbering import look_alike
from fusion_platform.sources.labels.labelled import Labelled, patients_named
from fusion_platform.sources.labels.rules import cells_of, value_key
from fusion_platform.sources.tabular.tables import place_of_row

Entry = tuple[str | None, str, int]
"""Sample, patient and fold. If the file names no patient, the sample's id is used for both."""


def read_folds(path: Path, samples: Sequence[Labelled] = ()) -> dict[str, int]:
    """Fold numbers by `id_key` of the patient. The study's `samples` link the file's sample ids to patients."""
    entries = _entries(path)
    in_study = {id_key(str(row.sample_id)): row.patient_id for row in samples if not row.implied}
    in_file = patients_named((sample, patient) for sample, patient, _ in entries)
    apart = look_alike(in_study, [patient for sample, patient, _ in entries if not sample])
    patients = {id_key(row.patient_id) for row in samples}
    # If the labels name no patients, their ids are samples' and must not be matched with the file's patients.
    by_sample_only = bool(in_file) and bool(in_study) and not patients_named(in_study.items())

    def whose(sample: str | None, patient: str) -> str | None:
        if sample and id_key(sample) in in_study:
            return in_study[id_key(sample)]
        if sample:
            names_patient = id_key(sample) != id_key(patient) or (bool(in_file) and not in_study)
            return patient if not by_sample_only and (names_patient or not apart) else None
        return patient if apart or id_key(patient) in patients else in_study.get(id_key(patient), patient)

    _one_fold_each(path, [(patient, fold) for _, patient, fold in entries])
    return _one_fold_each(path, [(whose(sample, patient), fold) for sample, patient, fold in entries])


def _one_fold_each(path: Path, placed: Sequence[tuple[str | None, int]]) -> dict[str, int]:
    folds: dict[str, int] = {}
    for patient, fold in placed:
        if patient and folds.setdefault(id_key(patient), fold) != fold:
            raise FusionError(f"{path} puts patient {patient} in two folds. Give all their samples one fold.")
    return folds


def _entries(path: Path) -> list[Entry]:
    if folds := folds_in_splits(path):
        # Lists of ids have no heading to say whose they are. `read_folds` tries them as patients', then as samples'.
        return [(None, patient_in(name) or name, fold) for name, fold in folds.items()]
    table, entries = clinical_rows(path), []
    rows = zip(table["sample_id"], table["patient_id"], cells_of(table, "fold", str(path)), strict=True)
    for row, (sample, patient, cell) in enumerate(rows):
        if cell is None:  # such a patient is listed among those left out
            continue
        if patient is None or not (match := re.fullmatch(r"(?:fold[ _-]?)?(\d{1,6})", value_key(cell))):
            raise FusionError(
                f"{place_of_row(path, None, row)}: each row needs a patient and a whole fold number, "
                f"not {patient or ''!r}, {cell!r}."
            )
        entries.append((sample, patient, int(match[1])))
    if not entries:
        raise FusionError(f"{path} gives no patient a fold.")
    return entries
