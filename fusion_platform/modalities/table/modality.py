"""Modalities whose samples are rows of a matrix."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.core.keys import key_of
from fusion_platform.evaluation.likeness import informative_features
from fusion_platform.modalities.base import Family, Modality
from fusion_platform.modalities.data import FeatureSet, Samples
from fusion_platform.modalities.model import ModalityModel
from fusion_platform.modalities.table.model import TableModel
from fusion_platform.modalities.table.training import TableTrainer
from fusion_platform.sources.omics.gene_sets import read_gene_sets
from fusion_platform.sources.omics.symbols import with_symbols
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.store.digests import digests
from fusion_platform.store.matrices import StoredMatrix
from fusion_platform.store.objects import Store
from fusion_platform.study.kinds.tables import GenesSpec


class TableModality(Modality):
    family: ClassVar[Family] = "omics"
    trainer_type = TableTrainer

    def __init__(self, name: str, spec: Any, store: Store, seed: int) -> None:
        super().__init__(name, spec, store, seed)
        has_genes = isinstance(spec, GenesSpec)
        self.gene_sets = read_gene_sets(spec.gene_sets) if has_genes and spec.gene_sets else {}
        self.symbol_map = spec.gene_symbols if has_genes else None
        self.symbol_map_key = self.symbol_map and digests(store, [self.symbol_map])
        self.scores_sets = has_genes and spec.pathway_scores
        self.set_scores_key = self.scores_sets and key_of(self.gene_sets, self.symbol_map_key)

    def stored(self, features: FeatureSet) -> StoredMatrix:
        return StoredMatrix(self.store, features.key)

    def named(self, features: FeatureSet, others: Iterable[pl.DataFrame] = ()) -> pl.DataFrame:
        """Each stored `feature` with the best `symbol` known. `others` are the features of the study's other files."""
        return with_symbols(self.stored(features).features(), self.symbol_map, others, self.spec.kind == "expression")

    def describe(self, matrix: StoredMatrix) -> FeatureSet:
        outputs = [matrix.values_path, matrix.features_path]
        return FeatureSet(matrix.key, matrix.items(), len(matrix.features()), outputs, matrix.left_out(self.name), None)

    def load(self, features: FeatureSet, samples: Samples) -> np.ndarray:
        return self.stored(features).rows([items[0] for items in samples.items])

    def stored_units(self, features: FeatureSet) -> str:
        return self.stored(features).features()["units"][0]

    def profiles(self, features: FeatureSet, samples: Samples) -> np.ndarray:
        return informative_features(self.load(features, samples), self.stored_units(features) in ("counts", "linear"))

    def named_values(self, features: FeatureSet, samples: Samples) -> tuple[np.ndarray, list[str]]:
        return self.load(features, samples), self.stored(features).features()["symbol"].to_list()

    def shareable(self, features: FeatureSet, samples: Samples) -> tuple[np.ndarray, list[str]]:
        return self.load(features, samples), self.stored(features).features()["feature"].to_list()

    def values_for(self, model: ModalityModel, features: FeatureSet, files: list[SourceFile], samples: Samples) -> Any:
        """By name, since new files may have brought features or lost some."""
        if not isinstance(model, TableModel):
            return super().values_for(model, features, files, samples)
        today, values = self.stored(features).features(), self.load(features, samples)
        if model.scale_ and model.scale_.units != today["units"][0] and not model.learner.within_sample:
            raise FusionError(f"it learned from {model.scale_.units}, not {today['units'][0]}")
        positions = {name: column for column, name in enumerate(today["feature"])}
        columns = np.array([positions.get(name, -1) for name in model.features.tolist()])
        aligned = np.where(columns >= 0, values[:, columns], np.nan)
        if model.scale_ and (columns[model.needed] < 0).any():
            model.scale_.check(aligned[:, model.needed], model.features[model.needed])
        return aligned
