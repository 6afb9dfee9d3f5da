"""Modalities whose samples are bags of tiles."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from fusion_platform.evaluation.likeness import informative_features
from fusion_platform.heatmaps.heatmap import Layout
from fusion_platform.learners.bags.pooling import Bag, means
from fusion_platform.modalities.base import Modality
from fusion_platform.modalities.data import FeatureSet, Samples
from fusion_platform.modalities.model import ModalityModel
from fusion_platform.modalities.tiles.details import TileDetails, slide_id
from fusion_platform.modalities.tiles.model import BagModel
from fusion_platform.modalities.tiles.pictures import TilePictures
from fusion_platform.modalities.tiles.training import BagTrainer
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.store.bags import StoredBag
from fusion_platform.study.kinds.tiles import BagSpec


class BagModality(Modality):
    trainer_type = BagTrainer
    pictures_type = TilePictures
    family = "tiles"
    pools = True
    spec: BagSpec

    def load(self, features: FeatureSet[TileDetails], samples: Samples) -> list[Bag]:
        return [StoredBag([features.details.bags[name] for name in items]) for items in samples.items]

    def tile_index(self, features: FeatureSet[TileDetails]) -> pl.LazyFrame:
        """A row per tile, with the columns of the `tiles` view."""
        return scan_slides(features.details.bags)

    def layout(self, features: FeatureSet[TileDetails], name: str) -> Layout | None:
        """Where a slide's tiles are, if its file said."""
        tiles = features.details.positions(name).collect()
        unit = "_um" if "x_um" in tiles else ""
        if tiles[f"x{unit}"].has_nulls():
            return None
        size = tiles[f"size{unit}"][0] if f"size{unit}" in tiles else None
        origin = tuple(map(int, pq.read_metadata(features.details.bags[name]).metadata.get(b"origin", b"0 0").split()))
        return Layout(tiles.select(f"x{unit}", f"y{unit}").to_numpy(), size, in_microns=bool(unit), origin=origin)

    def scans(self) -> dict[str, Path]:
        """The slides that another tool's features are of, by their ids in lower case."""
        return {}

    def bag_files(self, features: FeatureSet[TileDetails]) -> dict[str, Path]:
        return features.details.bags

    def profiles(self, features: FeatureSet, samples: Samples) -> np.ndarray:
        return informative_features(means(self.load(features, samples)))

    def shareable(self, features: FeatureSet, samples: Samples) -> tuple[np.ndarray, list[str]]:
        return means(self.load(features, samples)), [str(number) for number in range(features.dimensions)]

    def values_for(self, model: ModalityModel, features: FeatureSet, files: list[SourceFile], samples: Samples) -> Any:
        if isinstance(model, BagModel) and self.encodes_like(model, features):
            return self.load(features, samples)
        return super().values_for(model, features, files, samples)

    def encodes_like(self, model: BagModel, features: FeatureSet[TileDetails]) -> bool:
        named = {model.encoder_name, features.details.encoder} - {None}
        return type(model) is BagModel and model.dimensions == features.dimensions and len(named) < 2


def scan_slides(files: Mapping[str, Path]) -> pl.LazyFrame:
    """The rows of each item's file, with its `slide_id`. A scan per file would take a thread per file."""
    alike = defaultdict(list)
    for path in dict.fromkeys(files.values()):
        alike[str(pq.read_schema(path).remove_metadata())].append(path)
    scans = (pl.scan_parquet(paths, glob=False, include_file_paths="path") for paths in alike.values())
    rows = pl.concat((scan.drop("features", strict=False) for scan in scans), how="diagonal_relaxed")
    ids = pl.LazyFrame({"path": list(map(str, files.values())), "slide_id": list(map(slide_id, files))})
    return rows.join(ids, on="path", maintain_order="left_right").drop("path")
