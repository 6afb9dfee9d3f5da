"""Reads a batch sheet: a row per sample, and a column of paths for each modality."""

from functools import cache
from pathlib import Path
from typing import Any

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.serving.matching import Gathered
from fusion_platform.serving.predictor import Predictor
from fusion_platform.serving.table_ids import table_ids
from fusion_platform.sources.identity.barcodes import patient_in
from fusion_platform.sources.identity.patient_cells import named_patients, unknown_patient
from fusion_platform.sources.tabular.cells import plain, posix_path
from fusion_platform.sources.tabular.headings import PATIENT_COLUMNS
from fusion_platform.sources.tabular.tables import find_column, number_columns, place_of_row, read_table, text_cells

_NUMBER_OPTIONS = ("mpp",)


def read_batch(predictor: Predictor, path: Path) -> Gathered:
    """One case per sample id. Repeated ids add files, and a column such as `slide.mpp` gives their option.

    From a table that has only patient ids, a sample gets the row of the sheet's `patient_id`.
    """
    table, modalities = read_table(path), predictor.modalities
    ids = text_cells(table, "sample_id", path)
    columns = {name: column for name in modalities if (column := find_column(table, name))}
    if not columns:
        raise FusionError(f"{path} needs a column of paths for at least one of: {', '.join(modalities)}.")

    @cache
    def names_patients(name: str, file: Path) -> bool:
        return table_ids(file, predictor.bundle.intakes[name].kind, predictor.reader(name).model).of_patients

    owners = find_column(table, *PATIENT_COLUMNS)
    patients = named_patients(text_cells(table, owners, path))
    uses_patients = any(patients) or predictor.bundle.ids_look_alike
    unused = set(table.columns) - {find_column(table, "sample_id"), owners, *columns.values()}
    records: dict[str, dict[str, Any]] = {sample_id: {"sample_id": sample_id} for sample_id in ids if sample_id}
    for name, column in columns.items():
        cells = {"path": text_cells(table, column, path)}
        for other in table.columns:
            modality, _, option = map(plain, other.partition("."))
            if modality == plain(name) and option:
                unused.remove(other)
                if option in _NUMBER_OPTIONS:
                    cells[option] = number_columns(table, [other], path).to_series().to_list()
                else:
                    cells[option] = text_cells(table, other, path)
        for row, sample_id in enumerate(ids):
            file = {key: _cell(key, values[row], path) for key, values in cells.items() if values[row] is not None}
            if "path" not in file:
                continue
            if not sample_id:
                raise FusionError(f"{path}: the row of {cells['path'][row]} has no sample_id.")
            needs_patient = uses_patients and "sample_id" not in file and not patient_in(sample_id)
            if needs_patient and names_patients(name, file["path"]):
                if not patients[row]:
                    raise unknown_patient(place_of_row(path, None, row), sample_id, owners or "patient_id", 1)
                file["sample_id"] = patients[row]
            if file not in records[sample_id].setdefault(name, []):
                records[sample_id][name].append(file)
    notes = [f"Columns of {path.name} that name no modality were not used: {some_of(unused)}."] if unused else []
    return Gathered(predictor.cases(list(records.values())), notes)


def _cell(key: str, value: Any, sheet: Path) -> Any:
    if key == "sample_id" or key in _NUMBER_OPTIONS:
        return value
    return sheet.parent / Path(posix_path(value)).expanduser()
