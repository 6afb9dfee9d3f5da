"""Opens a lab's tables, and finds which of their columns or headings are ids."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.sources.clinical.personal_data import is_personal_heading
from fusion_platform.sources.clinical.reading import clinical_rows
from fusion_platform.sources.formats.annotated import open_annotated
from fusion_platform.sources.formats.geo import SeriesMatrix
from fusion_platform.sources.identity.barcodes import id_key, patient_in
from fusion_platform.sources.identity.row_ids import NoIdColumn
from fusion_platform.sources.identity.sheets import read_sheets
from fusion_platform.sources.labels.outcome_names import OUTCOME
from fusion_platform.sources.omics.feature_rows import has_samples_in_columns, header_of
from fusion_platform.sources.tabular.cells import plain
from fusion_platform.sources.tabular.headings import ID_COLUMNS
from fusion_platform.sources.tabular.table_finder import WORKBOOK_SUFFIXES
from fusion_platform.sources.tabular.tables import as_text, is_parquet, read_table
from fusion_platform.workflows.drafting.glimpses import first_rows, some_columns_of

_ENDINGS = (".csv", ".tsv", ".txt", ".tab", ".gct", ".json", ".parquet", ".pq", ".h5ad", *WORKBOOK_SUFFIXES)
_FOLDERS_OF = ({"clinical.tsv", "follow_up.tsv"}, {"data_clinical_patient.txt", "data_clinical_sample.txt"})
"""The GDC and cBioPortal spread one table over these files, and their folder is read as that table."""
_WIDE = 300
_FIRST_COLUMNS, _LAST_COLUMNS = 40, 10
_LARGEST_JSON = 64 * 2**20


@dataclass
class Table:
    path: Path
    head: Path
    """Its first rows, or all of it."""
    narrow: Path
    """Those rows without most columns of a wide matrix."""
    header: list[str] = field(default_factory=list)
    cells: pl.DataFrame = field(default_factory=pl.DataFrame)
    """Of `narrow`, as text."""
    rows: pl.DataFrame | None = None
    """As a clinical table, where each row is a sample's or a patient's."""
    id_settings: dict[str, Any] = field(default_factory=dict)
    is_annotated: bool = False
    only_describes: bool = False
    """It is a GEO series matrix whose values are in other files."""
    is_sheet: bool = False

    @property
    def is_split(self) -> bool:
        """Whether it is one split into training and held-out sets, as CLAM writes them."""
        headings = set(map(plain, self.header[:10]))
        return "train" in headings and bool(headings & {"val", "validation", "test"})

    def ids(self) -> set[str]:
        """The `keys_of` what may be ids in it: those of its rows, or else its headings and its first column."""
        if self.rows is not None:
            return keys_of([name for column in ID_COLUMNS for name in self.rows[column]])
        return keys_of([*self.header, *(self.cells.to_series() if self.cells.width else ())])

    def find_ids(self, known: set[str]) -> None:
        """Where no heading is a usual one for ids, take the column that has the most of the `known` ones."""
        if self.only_describes:
            # GEO's supplementary tables go by the submitter's names, which are mostly the samples' titles.
            if known & self.ids():
                return
        elif self.rows is not None or len(known & keys_of(self.header)) > len(self.header) / 2:
            return
        if column := column_of(self.cells, known):
            key = "sample_column" if self.cells[column].drop_nulls().is_unique().all() else "patient_column"
            with suppress(FusionError):
                settings: dict[str, Any] = {key: column}
                self.rows, self.id_settings = clinical_rows(self.narrow, **settings), settings


def keys_of(ids: Iterable[str | None]) -> set[str]:
    """Keys under which ids roughly meet: a barcode counts as its patient."""
    return {patient_in(name) or id_key(name) for name in ids if name}


def column_of(cells: pl.DataFrame, known: set[str]) -> str | None:
    """The column that has the most of the `known` ids, and is mostly of those. Personal data is never chosen."""
    shared = {}
    for column in cells:
        own = keys_of(column.to_list())
        are_ids = len(own) > len(column) / 3 and len(own & known) > min(len(own), len(known)) / 2
        if are_ids and not is_personal_heading(column.name):
            shared[column.name] = len(own & known)
    return max(shared, key=shared.__getitem__, default=None)


def table_paths(files: list[Path]) -> list[Path]:
    """Those of the files that may be tables, with a folder in place of the files that make up one table."""
    paths = [file for file in files if file.name.lower().removesuffix(".gz").removesuffix(".zip").endswith(_ENDINGS)]
    known = set(paths)
    for path, names in ((path, names) for path in list(paths) for names in _FOLDERS_OF if path.name == min(names)):
        if (parts := {path.with_name(name) for name in names}) <= known:
            paths = [path.parent, *(other for other in paths if other not in parts)]
    return paths


def open_table(path: Path, scratch: Path) -> Table:
    if path.is_dir() or path.suffix.lower() == ".json":
        if path.stat().st_size > _LARGEST_JSON:
            raise FusionError("it is too large to look into")
        return Table(path, path, path, rows=clinical_rows(path))
    if annotated := open_annotated(path):
        table = Table(path, path, path, rows=clinical_rows(path), is_annotated=True)
        if isinstance(annotated, SeriesMatrix) and not annotated.has_values():
            table.cells, table.only_describes = annotated.samples(), True
        return table
    head = first_rows(path, scratch)
    header = header_of(head)
    table = Table(path, head, head, header)
    if has_samples_in_columns(header):
        return table
    if len(header) > _WIDE:
        ends = {*range(_FIRST_COLUMNS), *range(len(header) - _LAST_COLUMNS, len(header))}
        outcomes = {
            index
            for index, name in enumerate(header)
            if not name.isupper() and name[-1:].isalpha() and OUTCOME.is_all_of(name)
        }
        table.narrow = some_columns_of(head, sorted(ends | outcomes), scratch)
    cells = read_table(table.narrow)
    table.cells = pl.DataFrame(map(as_text, cells)) if is_parquet(table.narrow) else cells
    with suppress(NoIdColumn):
        table.rows = clinical_rows(table.narrow)
    with suppress(FusionError):
        table.is_sheet = len(header) <= _WIDE and bool(read_sheets([head]))
    return table
