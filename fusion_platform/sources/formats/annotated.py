"""Matrices that describe their own samples, so that one file can be a modality, the labels, or both."""

from pathlib import Path
from typing import Protocol

import polars as pl

from fusion_platform.sources.formats import gct, geo, h5ad
from fusion_platform.sources.identity.patient_cells import named_patients
from fusion_platform.sources.identity.row_ids import id_columns
from fusion_platform.sources.omics.matrix_parsing import ParsedMatrix
from fusion_platform.sources.tabular.table_finder import open_grid
from fusion_platform.sources.tabular.tables import is_parquet, text_cells


class AnnotatedMatrix(Protocol):
    def values(self, layer: str | None = None) -> ParsedMatrix:
        """The measurements. `layer` chooses among several matrices, in a format that has them."""

    def samples(self) -> pl.DataFrame:
        """A row of text for each sample, with `sample_id` first."""


def open_annotated(path: Path, worksheet: str | None = None) -> AnnotatedMatrix | None:
    """The reader for an h5ad, GEO series matrix or GCT file. None for a plain table."""
    if h5ad.is_h5ad(path):
        return h5ad.H5ad(path)
    if is_parquet(path):
        return None
    grid = open_grid(path, worksheet)
    return geo.recognised(grid) or gct.recognised(grid)


def patients_in(file: AnnotatedMatrix, path: Path) -> dict[str, str]:
    """Patient ids by sample id, for the samples whose patient the file names."""
    table = file.samples()
    column = id_columns(table, path, None, None, eager=True)[1]
    pairs = zip(table["sample_id"], named_patients(text_cells(table, column, path)), strict=True)
    return {sample: patient for sample, patient in pairs if patient}
