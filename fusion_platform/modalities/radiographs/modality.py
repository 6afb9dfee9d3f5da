"""Plain radiographs, each with a mask of its tumour or the seed points to cut one from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.core.items import Exclusion
from fusion_platform.core.keys import key_of
from fusion_platform.core.matrix import Matrix
from fusion_platform.execution import Lost, guarded, watched
from fusion_platform.modalities.base import Modality
from fusion_platform.modalities.data import FeatureSet, Fold, Picture, Samples, item_of
from fusion_platform.modalities.model import ModalityModel
from fusion_platform.modalities.pictures import Pictures
from fusion_platform.modalities.radiographs.markings import MarkFinder, Marks, is_mask_beside_image, read_seeds
from fusion_platform.modalities.radiographs.model import RadiographModel
from fusion_platform.modalities.table.modality import TableModality
from fusion_platform.modalities.table.training import TableTrainer
from fusion_platform.radiographs.features import FEATURE_NAMES
from fusion_platform.radiographs.images import IMAGE_SUFFIXES, decode_radiograph
from fusion_platform.radiographs.outlines import VERSION, outline
from fusion_platform.sources.listing import walk
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.store.digests import digests, stamp
from fusion_platform.store.matrices import StoredMatrix
from fusion_platform.study.kinds.clinic import RadiographsSpec

PICTURES = 6


@dataclass(frozen=True)
class _ImageTask:
    file: SourceFile
    marks: Marks
    mask_stamps: tuple[tuple[int, ...], ...]
    key: str


class RadiographTrainer(TableTrainer):
    model_type = RadiographModel
    spec: RadiographsSpec

    def fit(self, fold: Fold, variant: str) -> RadiographModel:
        model = super().fit(fold, variant)
        model.size, model.mm_per_pixel = self.spec.size, self.spec.mm_per_pixel
        return model


class Outlines(Pictures):
    def few(self, features: FeatureSet[dict[str, Path]], folds: Sequence[Fold]) -> list[Picture]:
        overlays = list(features.details.items())
        spread = overlays[:: max(len(overlays) // PICTURES, 1)][:PICTURES]
        return [Picture(f"{name}: the tumour's outline in yellow", path) for name, path in spread]

    def for_viewer(self, features: FeatureSet[dict[str, Path]]) -> dict[str, dict[str, Any]]:
        return {name: {"picture": path} for name, path in features.details.items()}


class Radiographs(TableModality):
    """The `details` of its features are each image's picture of its outline, by item."""

    trainer_type, pictures_type = RadiographTrainer, Outlines
    family = "radiographs"
    suffixes = IMAGE_SUFFIXES
    spec: RadiographsSpec

    def extract(self, files: list[SourceFile]) -> FeatureSet:
        marked, faults = self._find_marks(files)
        masks = sorted({path for marks in marked.values() for path in marks.files()})
        stamps = {path: tuple(stamp(path)) for path in masks}
        md5s: dict[object, str] = dict(zip(masks, digests(self.store, masks), strict=True))
        scale = self.spec.mm_per_pixel or self.spec.size, bool(self.spec.mm_per_pixel)
        keys = {
            file: key_of(VERSION, scale, file.md5, [md5s.get(mark, mark) for mark in (marks.tumour, marks.bone)])
            for file, marks in marked.items()
        }
        tasks = {
            _ImageTask(file, marked[file], tuple(map(stamps.__getitem__, marked[file].files())), key): file.size
            for file, key in keys.items()
            if not all(map(self.store.has, self._paths(key)))
        }
        for task, fault in guarded(self._measure, tasks, f"Outlining {self.name}").items():
            if fault:
                faults[task.file] = fault.reason if isinstance(fault, Lost) else fault
        left_out = [Exclusion(self.name, file.name, why) for file, why in faults.items()]
        usable = {file: self._paths(key) for file, key in keys.items() if file not in faults}
        if not usable:
            return FeatureSet("", [], 0, [], left_out, {})

        items = [item_of(file) for file in usable]
        stored = StoredMatrix(self.store, key_of(items, [keys[file] for file in usable]))
        if not stored.exists():
            values = np.stack([pl.read_parquet(table, glob=False)["value"].to_numpy() for table, _ in usable.values()])
            stored.write(Matrix(items, np.array(FEATURE_NAMES), values))
        features = self.describe(stored)
        return replace(
            features,
            outputs=[*features.outputs, *(path for paths in usable.values() for path in paths)],
            left_out=left_out,
            details={file.name: overlay for file, (_, overlay) in usable.items()},
        )

    def values_for(self, model: ModalityModel, features: FeatureSet, files: list[SourceFile], samples: Samples) -> Any:
        scale = self.spec.mm_per_pixel or self.spec.size
        if not isinstance(model, RadiographModel) or (model.mm_per_pixel or model.size) != scale:
            return Modality.values_for(self, model, features, files, samples)
        return super().values_for(model, features, files, samples)

    def _find_marks(self, files: list[SourceFile]) -> tuple[dict[SourceFile, Marks], dict[SourceFile, str]]:
        """Each image's marks, or why it has none. Masks that lie among the images are not images."""
        folders = {"tumour": self.spec.masks, "bone": self.spec.bone_masks}
        masks = {
            structure: walk(folder) for structure, folder in folders.items() if folder not in (None, self.spec.path)
        }
        taken = {path for paths in masks.values() for path in paths}
        images = [file for file in files if file.path not in taken and not is_mask_beside_image(file.path)]
        seeds = read_seeds(self.spec.seeds) if self.spec.seeds else {}
        finder = MarkFinder([file.name for file in images], masks, seeds)
        marked, faults = {}, {}
        for file in images:
            try:
                marked[file] = finder.find(file.name, file.path)
            except FusionError as error:
                faults[file] = str(error)
        return marked, faults

    def _paths(self, key: str) -> tuple[Path, Path]:
        return self.store.path("radiographs", key), self.store.path("outlines", key, ".jpg")

    def _measure(self, task: _ImageTask) -> str | None:
        """Store one image's features and overlay, or say why not."""
        try:
            with watched():
                radiograph, markings = decode_radiograph(task.file.path.read_bytes()), task.marks.read()
            outlined = outline(radiograph, *markings, self.spec.size, self.spec.mm_per_pixel)
            features = pl.DataFrame({"feature": FEATURE_NAMES, "value": outlined.features()})
        except FusionError as error:
            return str(error)
        task.file.check_unchanged()
        for path, before in zip(task.marks.files(), task.mask_stamps, strict=True):
            replace(task.file, path=path, stamp=before).check_unchanged()
        table, overlay = self._paths(task.key)
        self.store.ensure(table, features.write_parquet)
        self.store.ensure(overlay, partial(Path.write_bytes, data=outlined.overlay("JPEG")))
        return None
