"""Modalities whose samples are rows of a matrix."""

from typing import Any, ClassVar

import numpy as np

from fusion_platform.core.errors import FusionError
from fusion_platform.evaluation.likeness import informative_features
from fusion_platform.modalities.base import Family, Modality
from fusion_platform.modalities.data import FeatureSet, Samples
from fusion_platform.modalities.model import ModalityModel
from fusion_platform.modalities.table.model import TableModel
from fusion_platform.modalities.table.training import TableTrainer
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.store.matrices import StoredMatrix


class TableModality(Modality):
    family: ClassVar[Family] = "omics"
    trainer_type = TableTrainer

    def stored(self, features: FeatureSet) -> StoredMatrix:
        return StoredMatrix(self.store, features.key)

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
