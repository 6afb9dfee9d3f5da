"""Gene, miRNA, isoform, exon and junction expression."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fusion_platform.core.column_blocks import some_columns
from fusion_platform.core.matrix import Matrix
from fusion_platform.modalities.data import FeatureSet, Fold, Samples
from fusion_platform.modalities.table.omics import OmicsModality, OmicsTrainer, note
from fusion_platform.omics.depth import apparent_depths, without_depth
from fusion_platform.omics.methods import NORMALIZATION_FOR_UNITS, NORMALIZATIONS
from fusion_platform.omics.normalizer import Normalizer
from fusion_platform.omics.units import LARGEST_PANEL, UNIT_NAMES, settle_units
from fusion_platform.sources.omics.matrices import COUNT_FILE_SUFFIXES
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.study.fields import Choice
from fusion_platform.study.kinds.tables import ExpressionSpec

SHALLOW = 0.1
"""Of the median library size."""
POORLY_ASSIGNED = 0.3
"""Lower shares usually mean the wrong strand or annotation."""


class ExpressionTrainer(OmicsTrainer):
    def default_normalizer(self, units: str) -> Normalizer:
        return self.build(NORMALIZATIONS, Choice(method=NORMALIZATION_FOR_UNITS[units]), "normalization")

    def fit_normalizer(self, fold: Fold) -> Normalizer:
        normalizer = super().fit_normalizer(fold)
        if not self.modality.corrects_depth(fold.features):
            return normalizer
        return without_depth(normalizer, self.modality.load(fold.features, fold.train), fold.context.groups)


class Expression(OmicsModality):
    trainer_type = ExpressionTrainer
    suffixes = COUNT_FILE_SUFFIXES
    spec: ExpressionSpec

    def read(self, files: list[SourceFile]) -> Matrix:
        matrix = self.measurements(files, self.spec.column)
        units = settle_units(matrix.values, self.spec.units, f"modalities.{self.name}", matrix.units)
        return replace(matrix, units=units)

    def units(self, features: FeatureSet) -> str:
        units, chosen = self.stored_units(features), self.spec.normalization
        method = chosen.method if chosen else NORMALIZATION_FOR_UNITS[units]
        return (
            f"{UNIT_NAMES[units]} ({'declared' if self.spec.units else 'inferred'}); normalisation: {method}"
            + ", with a correction for depth where the training samples need one" * self.corrects_depth(features)
        )

    def depths(self, features: FeatureSet, samples: Samples) -> np.ndarray | None:
        """Not the plain total, which a few abundant genes that truly differ would move."""
        units = self.stored_units(features)
        if units == "discrete" or features.dimensions <= LARGEST_PANEL:
            return None
        values = some_columns(self.load(features, samples))
        values = values[:, np.fmax.reduce(values) > np.fmin.reduce(values)]
        if not values.size:
            return None
        return apparent_depths(np.log2(values.clip(0) + 1) if units in ("counts", "linear") else values)

    def notes(self, features: FeatureSet) -> list[dict[str, Any]]:
        notes, stored = super().notes(features), self.stored(features)
        if self.stored_units(features) != "counts":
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

    def corrects_depth(self, features: FeatureSet) -> bool:
        """A normalisation that the study names is applied as published, with nothing after it."""
        has_depth = self.stored_units(features) != "discrete" and features.dimensions > LARGEST_PANEL
        return has_depth and not self.spec.normalization


def _spread(values: pl.Series, style: str) -> str:
    median, lowest, highest = (format(value, style) for value in (values.median(), values.min(), values.max()))
    return f"median {median} ({lowest} to {highest})"
