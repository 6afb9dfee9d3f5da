"""Tells whether a table given for scoring has sample ids, patient ids or both. Models' readers return only one."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.modalities.model import ModalityModel
from fusion_platform.sources.formats.annotated import open_annotated, patients_in
from fusion_platform.sources.identity.barcodes import id_key
from fusion_platform.sources.identity.patient_cells import named_patients
from fusion_platform.sources.tabular.cells import plain
from fusion_platform.sources.tabular.headings import PATIENT_COLUMNS, SAMPLE_COLUMNS
from fusion_platform.sources.tabular.table_finder import open_grid
from fusion_platform.sources.tabular.tables import as_text, is_parquet

_TABLE_KINDS = ("clinical", "expression", "methylation", "scores", "table")


@dataclass(frozen=True)
class TableIds:
    of_patients: bool = False
    """It has a column of patients, and none of samples."""
    patients: dict[str, str] = field(default_factory=dict)
    """Patient ids by `id_key` of the sample, if it has both columns."""


def table_ids(path: Path, kind: str, model: ModalityModel) -> TableIds:
    """What the file's id columns say of patients. Empty if it is no table."""
    if kind not in _TABLE_KINDS:
        return TableIds()
    try:
        if annotated := open_annotated(path):
            return TableIds(patients={id_key(name): owner for name, owner in patients_in(annotated, path).items()})
        grid = None if is_parquet(path) else open_grid(path)
        header = grid.header if grid else pl.scan_parquet(path, glob=False).collect_schema().names()
    except (FusionError, pl.exceptions.PolarsError, OSError):  # no table; the model's own reader deals with it
        return TableIds()
    headings = [plain(name) for name in header]
    own_sample, own_patient = getattr(model, "id_columns", (None, None))
    patient = _first(headings, own_patient, PATIENT_COLUMNS)
    sample = _first(headings, own_sample, SAMPLE_COLUMNS)
    if patient is None or sample is None or sample == patient:
        return TableIds(of_patients=patient is not None and (sample is None or own_sample is None))
    if grid:
        rows = [cells for _, cells in grid.rows(max(sample, patient) + 1) if len(cells) > max(sample, patient)]
        samples, owners = ([cells[index] for cells in rows] for index in (sample, patient))
    else:
        samples, owners = (
            as_text(pl.read_parquet(path, columns=[i], glob=False)[:, 0]).to_list() for i in (sample, patient)
        )
    pairs = zip(samples, named_patients(owners), strict=True)
    return TableIds(patients={id_key(name): owner for name, owner in pairs if name and owner})


def _first(headings: list[str], chosen: str | None, usual: tuple[str, ...]) -> int | None:
    return next((headings.index(name) for name in (plain(chosen or "") or None, *usual) if name in headings), None)
