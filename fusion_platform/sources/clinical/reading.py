"""Brings clinical tables of any origin to one form: text, with `sample_id` and `patient_id` first."""

import re
import tempfile
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.sources.archives import is_archive, unpack
from fusion_platform.sources.clinical.diagnoses import FOLLOW_UP, diagnosis_rows, one_diagnosis_each
from fusion_platform.sources.formats.annotated import open_annotated
from fusion_platform.sources.formats.redcap import is_redcap, whole_records
from fusion_platform.sources.identity.barcodes import patient_in
from fusion_platform.sources.identity.patient_cells import refuse_unknown_patients
from fusion_platform.sources.identity.row_ids import id_columns, row_ids
from fusion_platform.sources.identity.sheets import read_metadata
from fusion_platform.sources.tabular.cells import plain, without_missing
from fusion_platform.sources.tabular.headings import ID_COLUMNS
from fusion_platform.sources.tabular.tables import REPEAT_MARK, as_text, find_columns, place_of_row, read_table
from fusion_platform.sources.tabular.text_files import read_json_file

_GROUPS = "cases|project|demographic|diagnoses|exposures|follow_ups|samples"
# The GDC puts a field's group before its name, and Xena after. `Project.ID` is R's spelling of `Project ID`.
_QUALIFIED = re.compile(rf"(?:{_GROUPS})\.(?!id$)(\w+)|(\w+)\.(?:{_GROUPS})")
_RENAMED = {"name.tissue_source_site": "tissue_source_site", "tissue_source_site.name": "tissue_source_site"}
_GDC_IDS = ("submitter_id", "case_submitter_id")


def read_clinical(
    path: Path,
    worksheet: str | None = None,
    sample_column: str | None = None,
    patient_column: str | None = None,
    keep: Collection[str] = (),
    needed: Collection[str] | None = None,
    unwanted: Collection[str] = (),
) -> pl.DataFrame:
    """One row per sample, or per patient where `sample_id` is null.

    Missing values are null; `keep` lists words that look like those but are values. The rows of one id must agree in
    the columns that are `needed` (by default, all) and not `unwanted`. Of the other columns the first row is kept.
    """
    table = clinical_rows(path, worksheet, sample_column, patient_column, keep).drop_nulls("patient_id")
    used = table.columns if needed is None else find_columns(table, map(bare_name, needed))
    used = list({*ID_COLUMNS, *used} - {*find_columns(table, map(bare_name, unwanted))})
    table, key = table.unique(used, keep="first", maintain_order=True), pl.coalesce(ID_COLUMNS)
    if len(repeated := table.filter(key.is_duplicated())):
        name = repeated.select(key).item(0, 0)
        differing = [column.name for column in repeated.filter(key == name)[:, used] if column.n_unique() > 1]
        raise FusionError(
            f"{path} has rows for {name} that disagree on {some_of(differing)}. Keep one row, such as the first "
            "visit's, or do without those columns."
        )
    return table


def clinical_rows(
    path: Path,
    worksheet: str | None = None,
    sample_column: str | None = None,
    patient_column: str | None = None,
    keep: Collection[str] = (),
    for_splitting: bool = False,
) -> pl.DataFrame:
    """Like `read_clinical`, but a lab's table may repeat an id.

    Set `for_splitting` if its patients decide the folds: rarer headings then count, and a blank patient is an error.
    """
    if is_archive(path):
        with tempfile.TemporaryDirectory() as scratch:
            return _read_folder(unpack(path, Path(scratch, "files")), path, keep)
    if path.is_dir():
        return _read_folder(path, path, keep)
    if path.suffix.lower() == ".json":
        records = _records_in(path)
        if isinstance(records, list) and any(isinstance(one, dict) and "file_name" in one for one in records):
            return _samples_of_cart(path, records, keep)
        return clinical_from_cases(records, keep, path)
    place: Callable[[int], str]
    if annotated := open_annotated(path, worksheet):
        table, place = annotated.samples(), lambda row: f"{path}, sample number {row + 1}"
    else:
        table, place = read_table(path, worksheet), partial(place_of_row, path, worksheet)
    if is_redcap(table):
        table, place = whole_records(table, sample_column), lambda _: str(path)
    return _normalize(table, path, sample_column, patient_column, keep, place=place if for_splitting else None)


def clinical_from_cases(
    cases: Sequence[dict[str, Any]], keep: Collection[str] = (), source: Path | str = "The GDC's reply"
) -> pl.DataFrame:
    """One row per patient, from the records of the GDC's `/cases` endpoint or of a cart's clinical JSON."""
    try:
        rows = [row for case in cases for row in diagnosis_rows(case)]
    except (AttributeError, KeyError, TypeError, ValueError):
        rows = []
    if not rows:
        raise FusionError(f"{source} holds no GDC case records.")
    schema = dict.fromkeys((name for row in rows for name in row), pl.String)
    return _normalize(pl.DataFrame(rows, schema=schema), source, None, None, keep, from_gdc=True)


def bare_name(column: str) -> str:
    """A column's name without its GDC or Xena group: `diagnoses.tumor_grade` gives `tumor_grade`."""
    match = _QUALIFIED.fullmatch(column.lower())
    return (match[1] or match[2]) if match else _RENAMED.get(column.lower(), column)


def _samples_of_cart(path: Path, files: list[dict[str, Any]], keep: Collection[str]) -> pl.DataFrame:
    """A row for the sample of each file in a cart's metadata, with its case's record where the cart has those."""
    rows, cases = [], {}
    for file, (_, facts) in zip(files, read_metadata(path), strict=True):
        sample = facts.get("source_id") or facts.get("aliquot")
        case_id = next((entity.get("case_id") for entity in file.get("associated_entities") or []), None)
        patient = facts.get("patient_id") or patient_in(sample or "") or case_id
        rows.append((sample, patient))
        if patient and file.get("cases"):
            cases[patient] = file["cases"][0] | {"submitter_id": patient}
    table = _normalize(pl.DataFrame(rows, dict.fromkeys(ID_COLUMNS, pl.String), orient="row"), path, None, None, keep)
    if cases:
        clinical = clinical_from_cases(list(cases.values()), keep, path).drop("sample_id")
        table = table.join(clinical, on="patient_id", how="left", maintain_order="left")
    return table


def _records_in(path: Path) -> Any:
    document = read_json_file(path)
    reply = document.get("data") if isinstance(document, dict) else None
    return reply.get("hits") if isinstance(reply, dict) else document


def _read_folder(folder: Path, shown: Path, keep: Collection[str]) -> pl.DataFrame:
    """A GDC clinical download or a cBioPortal study, whose facts are spread over two files."""

    def table(name: str) -> pl.DataFrame | None:
        found = [*folder.glob(name), *folder.glob(f"*/{name}")]
        if len(found) > 1:
            raise FusionError(f"{shown} holds {len(found)} files called {name}. Name the folder of one.")
        return clinical_rows(found[0], keep=keep) if found else None

    if (clinical := table("clinical.tsv")) is not None:
        visits = table("follow_up.tsv")
        if visits is None or FOLLOW_UP not in visits:
            return clinical
        visits = visits.select("patient_id", FOLLOW_UP)
        return clinical.drop(FOLLOW_UP, strict=False).join(visits, on="patient_id", how="left", maintain_order="left")
    patients, samples = table("data_clinical_patient.txt"), table("data_clinical_sample.txt")
    if patients is None or samples is None:
        raise FusionError(
            f"{shown} holds neither the GDC's clinical.tsv nor cBioPortal's two clinical files. Name the table itself."
        )
    patients = patients.drop(set(samples.columns) - {"patient_id"}, strict=False)
    return samples.join(patients, on="patient_id", how="full", coalesce=True, maintain_order="left_right")


def _normalize(
    table: pl.DataFrame,
    source: Path | str,
    sample_column: str | None,
    patient_column: str | None,
    keep: Collection[str],
    from_gdc: bool = False,
    place: Callable[[int], str] | None = None,
) -> pl.DataFrame:
    names: dict[str, str] = {}
    for column in table.columns:
        names.setdefault(bare_name(column), column)
    from_gdc = from_gdc or ({"case_id", "project_id"} <= names.keys() and not names.keys().isdisjoint(_GDC_IDS))
    if from_gdc:  # GDC tables of 2020 repeat `submitter_id` for each part of a case
        names = {name: column for name, column in names.items() if REPEAT_MARK not in name}
    table = pl.DataFrame({name: as_text(table[column]) for name, column in names.items()})
    samples, patients = (bare_name(column) if column else None for column in (sample_column, patient_column))
    found = id_columns(table, source, samples, patients, eager=place is not None)
    ids = row_ids(table, source, *found)
    if place and found[0] and found[1]:
        refuse_unknown_patients(table, found[0], found[1], place)
    others = [name for name in table.columns if name not in found and plain(name) not in ID_COLUMNS]
    table = ids.hstack(without_missing(pl.DataFrame([table[name] for name in others]), keep)) if others else ids
    return one_diagnosis_each(table) if from_gdc and not found[0] else table
