"""Gene, miRNA, isoform, exon and junction expression."""

from dataclasses import replace
from typing import Any

import polars as pl

from fusion_platform.modalities.data import FeatureSet
from fusion_platform.modalities.omics import OmicsModality, note
from fusion_platform.omics.methods import NORMALIZATION_FOR_UNITS, NORMALIZATIONS
from fusion_platform.omics.normalizer import Normalizer
from fusion_platform.omics.units import settle_units
from fusion_platform.sources.matrices import COUNT_FILE_SUFFIXES, Matrix
from fusion_platform.sources.records import SourceFile
from fusion_platform.study.fields import Choice
from fusion_platform.study.table_kinds import ExpressionSpec

SHALLOW = 0.1
"""Of the median library size."""
POORLY_ASSIGNED = 0.3
"""Lower shares usually mean the wrong strand or annotation."""


class Expression(OmicsModality):
    suffixes = COUNT_FILE_SUFFIXES
    spec: ExpressionSpec

    def read(self, files: list[SourceFile]) -> Matrix:
        matrix = self.measurements(files, self.spec.column)
        units = settle_units(matrix.values, self.spec.units or matrix.units, f"modalities.{self.name}")
        return replace(matrix, units=units)

    def default_normalizer(self, units: str) -> Normalizer:
        return self.build(NORMALIZATIONS, Choice(method=NORMALIZATION_FOR_UNITS[units]), "normalization")

    def notes(self, features: FeatureSet) -> list[dict[str, Any]]:
        notes, stored = super().notes(features), self.stored(features)
        if stored.features()["units"][0] != "counts":
            return notes
        rows = stored.quality().with_columns(share=pl.col("total") / (pl.col("total") + pl.col("unassigned")))
        shallow = rows.filter(pl.col("total") < SHALLOW * pl.col("total").median())["source_id"].to_list()
        notes.append(note("library size", _spread(rows["total"], ",.0f"), f"under {SHALLOW:.0%} of median", shallow))
        if rows["share"].count():
            poor = rows.filter(pl.col("share") < POORLY_ASSIGNED)["source_id"].to_list()
            notes.append(
                note("assigned-read share", _spread(rows["share"], ".0%"), f"under {POORLY_ASSIGNED:.0%}", poor)
            )
        return notes


def _spread(values: pl.Series, style: str) -> str:
    median, lowest, highest = (format(value, style) for value in (values.median(), values.min(), values.max()))
    return f"median {median} ({lowest} to {highest})"
