"""Reads the files that describe a cart: manifest, sample sheet, metadata JSON, or a lab's own sheet."""

import re
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.grouping import sets_by_key
from fusion_platform.sources.archives import is_archive
from fusion_platform.sources.identity.barcodes import (
    id_key,
    is_tumour,
    parse_barcode,
    patient_in,
    sample_type_code,
    sample_type_in,
)
from fusion_platform.sources.identity.patient_cells import named_patients, unknown_patient
from fusion_platform.sources.identity.row_ids import rarer_patient_column
from fusion_platform.sources.tabular.cells import folded, path_tails, posix_path
from fusion_platform.sources.tabular.headings import SAMPLE_COLUMNS, USUAL_PATIENT_COLUMNS
from fusion_platform.sources.tabular.tables import find_column, place_of_row, read_table, text_cells
from fusion_platform.sources.tabular.text_files import read_json_file

# From least to most informative: a later file's facts replace an earlier one's.
SHEET_PATTERNS = ("manifest.txt", "gdc_manifest*", "gdc_sample_sheet*", "metadata*.json")

Facts = dict[str, str]
"""Any of `source_id`, `patient_id`, `md5`, `sample_type` and `project`."""

_HEADINGS = {
    "file": ("file", "file_name", "filename", "path", "file_path", "column", "slide", "slide_id", "image", "bam"),
    "folder": ("file_id", "id"),
    "source_id": SAMPLE_COLUMNS,
    "patient_id": USUAL_PATIENT_COLUMNS,
    "md5": ("md5", "md5sum"),
    "project": ("project_id",),
    "tissue": ("sample_type", "tissue_type"),
    "descriptor": ("tumor_descriptor",),
}


class Sheets(dict[str, Facts]):
    """What the sheets say, by file name, or by path where several files share a name."""

    def key_for(self, name: str) -> str | None:
        """The key that lists a file or a column, ignoring letter case, leading folders and file endings."""
        if not self:
            return None
        tails = path_tails(folded(posix_path(name)))
        stems = tails[-1:]
        while ending := re.search(r"\.[a-z]\w*$", stems[-1]):  # `.2` is part of a name, not an ending
            stems.append(stems[-1][: ending.start()])
        return next((self._keys[form] for form in tails + stems if form in self._keys), None)

    def facts_for(self, name: str) -> Facts:
        """What the sheets say of a file or a column; empty if they do not list it."""
        return self[key] if (key := self.key_for(name)) else {}

    @cached_property
    def _keys(self) -> dict[str, str]:
        return {folded(key).lstrip("/"): key for key in self}


def is_sheet(path: Path) -> bool:
    return any(fnmatch(path.name.lower(), pattern) for pattern in SHEET_PATTERNS)


def sheets_in(folder: Path) -> list[Path]:
    """The GDC's sheets in a folder, from least to most informative."""
    paths = sorted(path for path in folder.iterdir() if path.is_file())
    return [path for pattern in SHEET_PATTERNS for path in paths if fnmatch(path.name.lower(), pattern)]


def sheets_of(cart: Path, root: Path, named: Path | None = None) -> Sheets:
    """Read the sheets in the cart's folder `root`, those beside the cart if it is an archive, and `named`."""
    beside = sheets_in(cart.parent) if is_archive(cart) else []
    return read_sheets([*sheets_in(root), *beside, *([named] if named else [])])


def read_sheets(paths: list[Path]) -> Sheets:
    """Merge what the sheets say. A later sheet's facts replace an earlier one's."""
    entries = [(path, read_metadata(path) if path.suffix.lower() == ".json" else _read_sheet(path)) for path in paths]
    shared = set()
    for _, rows in entries:
        places = sets_by_key((file.name.casefold(), file.parent) for file, _ in rows)
        shared |= {name for name, folders in places.items() if len(folders) > 1}
    sheets = Sheets()
    for path, rows in entries:
        seen: dict[str, Facts] = {}
        for file, facts in rows:
            key = str(file) if file.name.casefold() in shared else file.name
            first, second = seen.setdefault(key.casefold(), facts).get("source_id", ""), facts.get("source_id", "")
            if id_key(first) != id_key(second):
                raise FusionError(f"{path} gives {key} to both {first} and {second}. Keep one row.")
            sheets.setdefault(key, {}).update(facts)
    for facts in sheets.values():
        if aliquot := facts.pop("aliquot", None):
            facts.setdefault("source_id", aliquot)
    return sheets


def _entry(file: str, folder: str | None, **facts: str | None) -> tuple[PurePosixPath, Facts]:
    path = PurePosixPath(posix_path(file))
    if folder and len(path.parts) == 1:  # the GDC keeps each file in a folder named after its id
        path = folder / path
    return path, {name: value.lower() if name == "md5" else value for name, value in facts.items() if value}


def read_metadata(path: Path) -> list[tuple[PurePosixPath, Facts]]:
    """Each file in a cart's metadata JSON, with its facts. An id that is no barcode is under `aliquot`."""

    def entry(record: dict[str, Any]) -> tuple[PurePosixPath, Facts]:
        ids = sorted(entity["entity_submitter_id"] for entity in record.get("associated_entities") or [])
        case = (record.get("cases") or [{}])[0]
        source_id = ids[_tumour_among(list(map(sample_type_in, ids)))] if ids else None
        return _entry(
            record["file_name"],
            record.get("file_id"),
            md5=record.get("md5sum"),
            # Outside TCGA and TARGET an aliquot's id says nothing, and must not replace the sample sheet's.
            **{"source_id" if source_id and parse_barcode(source_id) else "aliquot": source_id},
            patient_id=case.get("submitter_id"),
            project=(case.get("project") or {}).get("project_id"),
        )

    try:
        return [entry(record) for record in read_json_file(path)]
    except (AttributeError, KeyError, TypeError) as error:
        raise FusionError(f"{path} is not a GDC cart's metadata JSON ({error!r}).") from None


def _read_sheet(path: Path) -> list[tuple[PurePosixPath, Facts]]:
    table = read_table(path)
    columns = {fact: column for fact, names in _HEADINGS.items() if (column := find_column(table, *names))}
    if "patient_id" not in columns and (rarer := rarer_patient_column(table)):
        columns["patient_id"] = rarer
    if "file" not in columns or not columns.keys() & {"source_id", "patient_id", "md5"}:
        raise FusionError(
            f"{path} needs a `file` column, and `sample_id` or `patient_id`. It has {some_of(table.columns, 12)}."
        )
    from_gdc = find_column(table, "file_id", "md5") is not None
    cells_by_fact = {fact: text_cells(table, column, path) for fact, column in columns.items()}
    if "patient_id" in columns:
        cells_by_fact["patient_id"] = named_patients(cells_by_fact["patient_id"])
        if "source_id" not in columns and any(cells_by_fact["patient_id"]):
            _refuse_blank_patients(path, cells_by_fact["file"], table[columns["patient_id"]])
    entries = []
    for cells in zip(*cells_by_fact.values(), strict=True):
        row = {fact: cell for fact, cell in zip(columns, cells, strict=True) if cell}
        if file := row.pop("file", None):
            folder, row = row.pop("folder", None), _tumour_of_pair(row) if from_gdc else row
            code = sample_type_code(row.pop("tissue", None), row.pop("descriptor", None))
            entries.append(_entry(file, folder if from_gdc else None, **row, sample_type=code))
    return entries


def _refuse_blank_patients(path: Path, files: list[str | None], patients: pl.Series) -> None:
    """Raise for a file with no patient, in a sheet without sample ids. It would count as a new patient."""
    names = {row: PurePosixPath(posix_path(file)).name for row, file in enumerate(files) if file}
    if blank := [row for row, name in names.items() if patients[row] is None and not patient_in(name)]:
        raise unknown_patient(place_of_row(path, None, blank[0]), str(files[blank[0]]), patients.name, len(blank))


def _tumour_of_pair(row: Facts) -> Facts:
    """The tumour's facts, where the GDC describes a file of several samples, such as a MAF, with parallel lists."""
    lists = {fact: cell.split(", ") for fact, cell in row.items()}
    chosen = _tumour_among([sample_type_code(word) for word in lists.get("tissue", [])])
    return {fact: cells[min(chosen, len(cells) - 1)] for fact, cells in lists.items()}


def _tumour_among(codes: list[str | None]) -> int:
    return next((index for index, code in enumerate(codes) if code and is_tumour(code)), 0)
