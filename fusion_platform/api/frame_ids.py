"""Says what the ids in a frame's index are ids of, where a file would have a heading to say so."""

import re
from dataclasses import dataclass

import pyarrow as pa

from fusion_platform.core.errors import FusionError
from fusion_platform.sources.clinical.personal_data import is_personal_heading
from fusion_platform.sources.identity.barcodes import id_key
from fusion_platform.sources.tabular.cells import plain, squeezed
from fusion_platform.sources.tabular.headings import (
    NAME_COLUMNS,
    PATIENT_COLUMNS,
    PATIENT_HEADINGS,
    PERSON_WORDS,
    SAMPLE_COLUMNS,
)

_INDEX_OF = {"sheet": "file", "seeds": "file", "panel": "gene", "probe_map": "probe"}
"""By key of the study, the tables whose rows are not samples."""
_MATRIX_KINDS = ("expression", "methylation", "table")


@dataclass(frozen=True)
class FrameIds:
    key: str
    """The key of the study under which the frame stands."""
    kind: object
    """That of its modality, if it is a modality's data."""
    named: frozenset[str]
    """The id columns that the study names, in their `plain` spelling."""
    labelled: frozenset[str]
    """The `id_key` of every sample and patient in the labels."""

    def index_heading(self, name: str | None, ids: list[str], headings: list[str]) -> str:
        """An index is of samples, unless its name, a column or a matrix's other side says otherwise."""
        others = set(map(plain, headings))
        if usual := _INDEX_OF.get(self.key):
            return name or (usual if usual not in others else "sample_id" if self.key == "sheet" else "index")
        if name and (self._is_known(name) or is_personal_heading(name) or len(set(ids)) < len(ids)):
            return name
        if not others.isdisjoint(SAMPLE_COLUMNS):
            return name or "index"
        if self.kind not in _MATRIX_KINDS or not others.isdisjoint(PATIENT_COLUMNS):
            return "sample_id"
        down, across = (
            sum(id_key(one) in self.labelled for one in side) / max(len(side), 1) for side in (ids, headings)
        )
        return "sample_id" if down > across else "feature" if across > down else name or "id"

    def require_ids(self, table: pa.Table) -> None:
        """Raise for a frame of nothing but numbers, whose first column a reader would take for its ids."""
        is_numeric = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in table.schema.types)
        is_headed = re.search(r"(?i)id$", table.column_names[0]) if table.num_columns else False
        if (
            is_numeric
            and self.key not in _INDEX_OF
            and not is_headed
            and not any(map(self._names_ids, table.column_names))
        ):
            raise FusionError(
                "it has no ids. Put them in its index, or in a column such as `sample_id`. An index of whole numbers "
                'counts as row numbers until it has a name: `frame.rename_axis("sample_id")`, or "gene_id".'
            )

    def _is_known(self, name: str) -> bool:
        return plain(name) not in ("id", "name") and self._names_ids(name)

    def _names_ids(self, name: str) -> bool:
        is_person = squeezed(name) in PATIENT_HEADINGS or squeezed(name) in PERSON_WORDS
        return is_person or plain(name) in NAME_COLUMNS or plain(name) in self.named
