"""What is asked of the GDC, and its last answers, which are kept on disk.

A run reads only the kept answers. So all its assets see the same files, and it goes on while the GDC is down.
"""

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.files import atomic
from fusion_platform.core.home import fusion_home
from fusion_platform.core.keys import key_of
from fusion_platform.sources.gdc.client import Client, Record
from fusion_platform.store.digests import stamp

CASES = "clinical"
MUTATIONS = "mutations"


def _betas(platform: str) -> dict[str, str]:
    workflow = "SeSAMe Methylation Beta Estimation"
    return {"data_type": "Methylation Beta Value", "analysis.workflow_type": workflow, "platform": platform}


_COPY_NUMBER_WORKFLOWS = {
    "copy_number": "ASCAT3",
    "copy_number_absolute": "ABSOLUTE LiftOver",
    "copy_number_ascat2": "ASCAT2",
    "copy_number_wgs": "AscatNGS",
}
PAIRED = (MUTATIONS, *_COPY_NUMBER_WORKFLOWS)
"""Files that describe a tumour, and may be tied to its normal as well."""
FILE_FILTERS = {
    "star_counts": {"data_type": "Gene Expression Quantification", "analysis.workflow_type": "STAR - Counts"},
    "mirna": {"data_type": "miRNA Expression Quantification", "analysis.workflow_type": "BCGSC miRNA Profiling"},
    "frozen_slides": {"data_type": "Slide Image", "experimental_strategy": "Tissue Slide"},
    "diagnostic_slides": {"data_type": "Slide Image", "experimental_strategy": "Diagnostic Slide"},
    "methylation_27": _betas("Illumina Human Methylation 27"),
    "methylation_450": _betas("Illumina Human Methylation 450"),
    "methylation_epic": _betas("Illumina Methylation Epic"),
    "methylation_epic_v2": _betas("Illumina Methylation Epic v2"),
    MUTATIONS: {
        "data_type": "Masked Somatic Mutation",
        "analysis.workflow_type": "Aliquot Ensemble Somatic Variant Merging and Masking",
    },
    **{
        data: {"data_type": "Gene Level Copy Number", "analysis.workflow_type": workflow}
        for data, workflow in _COPY_NUMBER_WORKFLOWS.items()
    },
    "proteins": {"data_type": "Protein Expression Quantification"},
}
# Groups are expanded whole where the GDC is apt to retire a field, since naming a retired one is an error.
_FILE_QUERY = {
    "fields": "file_id,file_name,md5sum,file_size,access,associated_entities.entity_submitter_id,"
    "cases.submitter_id,cases.project.project_id",
    "expand": "annotations,cases.samples",
    "sort": "file_id:asc",
}
_CASE_QUERY = {
    "fields": "case_id,submitter_id,disease_type,primary_site,project.project_id",
    "expand": "annotations,demographic,diagnoses,diagnoses.pathology_details,exposures,follow_ups,samples,"
    "tissue_source_site",
    "sort": "case_id:asc",
}


def gdc_folder() -> Path:
    return fusion_home() / "gdc"


class Query:
    """The case records of some projects, or their files of one kind."""

    def __init__(self, client: Client, projects: Sequence[str], data: str) -> None:
        self.client, self.projects, self.data = client, sorted(set(projects)), data
        if data == CASES:
            self.endpoint, self.body = "cases", _CASE_QUERY | _filters({"project.project_id": self.projects})
        else:
            wanted = {field: [value] for field, value in FILE_FILTERS[data].items()}
            self.endpoint = "files"
            self.body = _FILE_QUERY | _filters({"cases.project.project_id": self.projects, **wanted})
        self.path = gdc_folder() / "listings" / f"{data}-{key_of(client.api, self.body)}.json"

    def records(self) -> list[Record]:
        """The stored answer. The GDC is queried only if there is none."""
        if not self.path.exists():
            self.ask()
        return _read(self.path, *stamp(self.path))

    def ask(self) -> None:
        """Query the GDC, and store its answer if that has changed."""
        hits = self.client.search(self.endpoint, self.body)
        if self.data == CASES and (unknown := set(self.projects) - {hit["project"]["project_id"] for hit in hits}):
            raise FusionError(f"gdc.projects: the GDC has no cases in {some_of(unknown)}. Ids look like TCGA-LUAD.")
        if not hits:
            raise FusionError(f"The GDC has no {self.data} files in {some_of(self.projects)}.")
        text = json.dumps(_steady(hits))
        if not self.path.exists() or self.path.read_text(encoding="utf-8") != text:
            with atomic(self.path) as temporary:
                temporary.write_text(text, encoding="utf-8")


def _filters(wanted: dict[str, list[str]]) -> Record:
    leaves = [{"op": "in", "content": {"field": field, "value": values}} for field, values in wanted.items()]
    return {"filters": {"op": "and", "content": leaves}}


def _steady(value: Any) -> Any:
    """The JSON value sorted and without time stamps, which both change whenever the GDC re-indexes."""
    if isinstance(value, dict):
        return {key: _steady(item) for key, item in sorted(value.items()) if not key.endswith("_datetime")}
    if isinstance(value, list):
        return sorted(map(_steady, value), key=json.dumps)
    return value


@lru_cache(maxsize=32)
def _read(path: Path, *_stamp: int) -> list[Record]:
    return list(json.loads(path.read_bytes()))
