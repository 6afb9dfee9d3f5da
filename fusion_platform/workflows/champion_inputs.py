"""Today's stored features, in the form that an earlier model takes."""

from dataclasses import asdict
from typing import Any

import numpy as np

from fusion_platform.core.errors import FusionError
from fusion_platform.modalities.base import Modality, ModalityModel
from fusion_platform.modalities.data import FeatureSet, Samples
from fusion_platform.modalities.scores import GivenScores, ScoresModel
from fusion_platform.modalities.table.modality import TableModality
from fusion_platform.modalities.table.model import TableModel
from fusion_platform.modalities.tiles.modality import BagModality
from fusion_platform.modalities.tiles.model import BagModel
from fusion_platform.modalities.tiles.slide_model import SlideModel
from fusion_platform.modalities.tiles.slides import Slides
from fusion_platform.sources.source_files import Listing
from fusion_platform.store.matrices import StoredMatrix
from fusion_platform.study.patient_kinds import RadiographsSpec


def values_for(model: ModalityModel, modality: Modality, features: FeatureSet, files: Listing, samples: Samples) -> Any:
    """Raises a FusionError where the features no longer mean what the model learned."""
    if isinstance(model, TableModel) and isinstance(modality, TableModality) and _measured_alike(model, modality):
        return _by_name(model, StoredMatrix(modality.store, features.key), modality.load(features, samples))
    if isinstance(model, BagModel) and isinstance(modality, BagModality) and _encoded_alike(model, modality, features):
        return modality.load(features, samples)
    if isinstance(model, ScoresModel) and isinstance(modality, GivenScores):
        scores = model.read(files.files[0].path)
        return model.prepare([scores[items[0]] for items in samples.items])
    raise FusionError(f"the features of {modality.name} are now made in another way")


def _by_name(model: TableModel, matrix: StoredMatrix, values: np.ndarray) -> np.ndarray:
    """New files may have brought features, or lost some."""
    today = matrix.features()
    if model.scale_ and model.scale_.units != today["units"][0]:
        raise FusionError(f"it learned from {model.scale_.units}, not {today['units'][0]}")
    positions = {name: column for column, name in enumerate(today["feature"])}
    columns = np.array([positions.get(name, -1) for name in model.features.tolist()])
    aligned = np.where(columns >= 0, values[:, columns], np.nan)
    if model.scale_ and (columns[model.needed] < 0).any():
        model.scale_.check(aligned[:, model.needed], model.features[model.needed])
    return aligned


def _measured_alike(model: TableModel, modality: TableModality) -> bool:
    if not isinstance(spec := modality.spec, RadiographsSpec):
        return True
    from fusion_platform.modalities.radiographs.model import RadiographModel  # slow, and few studies need it

    return isinstance(model, RadiographModel) and (model.mm_per_pixel or model.size) == (spec.mm_per_pixel or spec.size)


def _encoded_alike(model: BagModel, modality: BagModality, features: FeatureSet) -> bool:
    if isinstance(model, SlideModel) and isinstance(modality, Slides):
        return (model.encoder_digest, model.recipe_settings) == (modality.encoder.digest, asdict(modality.recipe))
    named = {model.encoder_name, features.details.get("encoder")} - {None}
    return not isinstance(model, SlideModel) and model.dimensions == features.dimensions and len(named) < 2
