"""DNA methylation, as beta values."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.core.matrix import Matrix
from fusion_platform.modalities.data import FeatureSet
from fusion_platform.modalities.table.omics import OmicsModality, OmicsTrainer, note
from fusion_platform.omics.normalizer import FilledValues, Normalizer
from fusion_platform.sources.omics.matrices import BETA_FILE_SUFFIXES
from fusion_platform.sources.source_files import SourceFile

MOST_MISSING = 0.1
"""A probe missing in more training samples is dropped, as is one that only one of two mixed arrays carries."""
POORLY_MEASURED = 0.3


class MethylationTrainer(OmicsTrainer):
    def default_normalizer(self, units: str) -> Normalizer:
        return FilledValues(MOST_MISSING)


class Methylation(OmicsModality):
    trainer_type = MethylationTrainer
    suffixes = BETA_FILE_SUFFIXES

    def read(self, files: list[SourceFile]) -> Matrix:
        matrix = self.measurements(files)
        lowest, highest = (extreme.reduce(matrix.values, None, initial=0.5) for extreme in (np.fmin, np.fmax))
        if lowest < 0 or highest > 1:
            raise FusionError(
                f"modalities.{self.name} has a value of {lowest if lowest < 0 else highest:.3g}, and beta values lie "
                'between 0 and 1. For M-values use kind = "expression" with units = "log2".'
            )
        return replace(matrix, units="beta")

    def units(self, features: FeatureSet) -> str:
        return f"beta values; normalisation: {self.spec.normalization.method if self.spec.normalization else 'none'}"

    def notes(self, features: FeatureSet) -> list[dict[str, Any]]:
        rows = self.stored(features).quality()
        median, highest = rows.select(pl.median("missing"), most=pl.max("missing")).row(0)
        poor = rows.filter(pl.col("missing") > POORLY_MEASURED)["source_id"].to_list()
        value = f"median {median:.1%} (up to {highest:.1%})"
        return [*super().notes(features), note("probes without a value", value, f"over {POORLY_MEASURED:.0%}", poor)]
