"""Reads the GDC's file records: whose file it is, and whether it may be used."""

import re
from dataclasses import dataclass
from pathlib import PureWindowsPath

from fusion_platform.core.errors import FusionError
from fusion_platform.sources.gdc.annotations import objection_in
from fusion_platform.sources.gdc.client import Record
from fusion_platform.sources.identity.barcodes import is_tumour, parse_barcode, sample_type_code


@dataclass(frozen=True)
class Entry:
    file_id: str
    name: str
    size: int
    md5: str
    controlled: bool
    project: str | None
    patient_id: str | None
    source_id: str | None
    sample_type: str | None
    objection: str | None
    """Why it must not be used."""


def read_entry(record: Record, paired: bool) -> Entry:
    """Parse one file record. A `paired` file compares a tumour with a normal, and is assigned to the tumour."""
    file_id, md5 = str(record.get("file_id")), str(record.get("md5sum")).lower()
    # Both become part of a path or an address.
    if not (re.fullmatch(r"[\w-]+", file_id) and re.fullmatch(r"[0-9a-f]{32}", md5) and "file_size" in record):
        raise FusionError(f"The GDC lists the file {file_id!r} without a valid id, size or MD5.")
    cases = record.get("cases", [])
    samples = _samples(record)
    if paired:
        samples = {name: code for name, code in samples.items() if code and is_tumour(code)}
    source_id = min(samples, default=None)
    objection = objection_in(record.get("annotations", []))
    if len(cases) != 1 or len(set(samples.values())) != 1:
        objection = objection or "the GDC does not tie it to one patient and one type of sample"
    case = cases[0] if cases else {}
    return Entry(
        file_id=file_id,
        name=_plain_name(record.get("file_name") or file_id),
        size=int(record["file_size"]),
        md5=md5,
        controlled=record.get("access") == "controlled",
        project=case.get("project", {}).get("project_id"),
        patient_id=case.get("submitter_id"),
        source_id=source_id,
        sample_type=samples[source_id] if source_id else None,
        objection=objection,
    )


def _samples(record: Record) -> dict[str, str | None]:
    """The type of each aliquot or slide where it has a TCGA barcode, and otherwise of each sample."""
    entities = [entity["entity_submitter_id"] for entity in record.get("associated_entities", [])]
    barcodes = {name: parse_barcode(name) for name in entities}
    if found := {name: barcode.sample_type for name, barcode in barcodes.items() if barcode and barcode.sample_type}:
        return dict(found)
    return {
        sample["submitter_id"]: sample_type_code(
            sample.get("sample_type"), sample.get("tissue_type"), sample.get("tumor_descriptor")
        )
        for case in record.get("cases", [])
        for sample in case.get("samples", [])
    }


def _plain_name(name: str) -> str:
    """A safe file name with no folder in it, so that a download cannot land outside its own folder."""
    return re.sub(r"[^\w.+ -]", "_", PureWindowsPath(name).name, flags=re.ASCII)[-200:].lstrip(". ") or "file"
