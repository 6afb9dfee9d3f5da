"""The fitted model of a modality whose samples are bags of tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fusion_platform.core.errors import FusionError
from fusion_platform.heatmaps.heatmap import Heatmap, Layout
from fusion_platform.learners.bags.pooling import ArrayBag, Bag, PooledBag, means
from fusion_platform.learners.base import over_all_columns
from fusion_platform.modalities.model import ModalityModel, Unread
from fusion_platform.sources.bags import BagFile, as_tiles, read_bag


@dataclass(frozen=True)
class SeveralSlides:
    """The raw inputs of one sample's slides."""

    raws: Sequence[Any]


@dataclass(frozen=True)
class MovedBag:
    """A bag with an offset added to every tile."""

    bag: Bag
    offset: np.ndarray

    def features(self) -> np.ndarray:
        return self.bag.features() + self.offset

    def mean(self) -> np.ndarray:
        return self.bag.mean() + self.offset

    def sample(self, count: int, seed: int) -> np.ndarray:
        return self.bag.sample(count, seed) + self.offset


class BagModel(ModalityModel):
    """Raw input is an array of tiles x dimensions, or what `read` finds in a file."""

    def __init__(self, dimensions: int, learner: Any, encoder_name: str | None = None) -> None:
        self.dimensions = dimensions
        self.learner = learner
        self.encoder_name = encoder_name
        self.classes_ = learner.classes_

    @property
    def confidence(self) -> np.ndarray | None:
        return self.learner.confidence_

    @property
    def site_choice(self) -> dict[str, Any] | None:
        return self.learner.site_choice_

    def read(self, path: Path) -> dict[str, Any]:
        return {path.stem: Unread(partial(self.read_embeddings, path), path.stat().st_size)}

    def read_embeddings(self, path: Path) -> BagFile:
        try:
            bag = read_bag(path)
            if bag.encoder and self.encoder_name and bag.encoder != self.encoder_name:
                raise FusionError(f"made by the encoder {bag.encoder}, but the model learned from {self.encoder_name}")
            self.bag_of(bag)
        except FusionError as error:
            raise FusionError(f"{path.name}: {error}.") from None
        return bag

    def pool(self, raws: Sequence[Any]) -> Any:
        return SeveralSlides([slide for raw in raws for slide in _slides(raw)])

    def unpool(self, given: Any) -> Sequence[Any]:
        return _slides(given)

    def example(self) -> Any:
        return [[0.0] * self.dimensions]

    def prepare(self, inputs: Sequence[Any]) -> list[Bag]:
        return [PooledBag([self.bag_of(slide) for slide in _slides(raw)]) for raw in inputs]

    def bag_of(self, raw: Any) -> Bag:
        """One slide's tiles."""
        tiles = raw.features if isinstance(raw, BagFile) else as_tiles(raw)
        if tiles.shape[1] != self.dimensions:
            raise FusionError(f"the embeddings must be tiles x {self.dimensions}, not {tiles.shape}")
        return ArrayBag(tiles)

    def layout_of(self, raw: Any) -> Layout | None:
        """Where one slide's tiles are, if the input says."""
        if isinstance(raw, BagFile) and raw.coords is not None:
            return Layout(raw.coords, raw.size, raw.in_microns, origin=raw.origin)
        return None

    def predict(self, values: Sequence[Bag]) -> np.ndarray:
        return self.learner.predict(values)

    def represent(self, values: Sequence[Bag]) -> np.ndarray:
        return means(values)

    def measured(self, values: Sequence[Bag]) -> np.ndarray:
        return means(values)

    @property
    def can_be_corrected(self) -> bool:
        return not self.learner.needs_pixels

    def with_measured(self, values: Sequence[Bag], measured: np.ndarray) -> list[Bag]:
        return [
            MovedBag(bag, (mean - bag.mean()).astype(np.float32)) for bag, mean in zip(values, measured, strict=True)
        ]

    def heatmaps(self, raw: Any, classes: list[str]) -> list[Heatmap]:
        """One for each of a sample's slides whose tiles have positions, if the learner scores tiles."""
        heatmaps = []
        for slide in _slides(raw) if self.learner.scores_tiles else []:
            if layout := self.layout_of(slide):
                scores = self.learner.predict_tiles(self.bag_of(slide))
                probabilities = over_all_columns(scores.probabilities, self.classes_, len(classes))
                heatmaps.append(Heatmap(layout, classes, probabilities, scores.attention))
        return heatmaps

    def picture(self, raw: Any, class_number: int) -> bytes | None:
        """The heatmap of the sample's largest slide."""
        from fusion_platform.heatmaps.drawing import draw

        if class_number not in self.classes_:
            return None
        columns = max(self.classes_) + 1
        heatmaps = self.heatmaps(raw, ["the predicted class"] * columns if columns > 1 else ["score"])
        largest = max(heatmaps, key=lambda heatmap: len(heatmap.probabilities), default=None)
        return draw(largest, class_number, "png") if largest else None


def _slides(raw: Any) -> Sequence[Any]:
    return raw.raws if isinstance(raw, SeveralSlides) else [raw]
