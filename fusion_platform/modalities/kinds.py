"""The kinds of modality that a study can name. Each has a schema in `study/` and a `modalities.base.Modality`."""

import pkgutil
from typing import Any

from fusion_platform.core.errors import FusionError
from fusion_platform.modalities.base import Modality
from fusion_platform.store.objects import Store
from fusion_platform.study.bag_kinds import BagSpec

KINDS = {
    "expression": "fusion_platform.modalities.table.expression:Expression",
    "methylation": "fusion_platform.modalities.table.methylation:Methylation",
    "clinical": "fusion_platform.modalities.clinical.modality:Clinical",
    "radiographs": "fusion_platform.modalities.radiographs.modality:Radiographs",
    "slides": "fusion_platform.modalities.tiles.slides:Slides",
    "scores": "fusion_platform.modalities.scores:GivenScores",
    "embeddings": "fusion_platform.modalities.tiles.embeddings:Embeddings",
}
PIXEL_LEARNERS = {"finetune": "fusion_platform.modalities.tiles.fine_tuned:FineTunedSlides"}
"""A tile learner that needs pixels brings its own kind of slides."""


def make_modality(name: str, spec: Any, store: Store, seed: int) -> Modality:
    kind = KINDS[spec.kind]
    if isinstance(spec, BagSpec) and spec.learner.method in PIXEL_LEARNERS:
        if spec.kind != "slides":
            raise FusionError(f'modalities.{name}: {spec.learner.method} needs pixels, so kind = "slides".')
        kind = PIXEL_LEARNERS[spec.learner.method]
    return pkgutil.resolve_name(kind)(name, spec, store, seed)
