"""A fine-tuned network as it is served, and the slides in the form that it takes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, Unavailable
from fusion_platform.learners.bags.pooling import Bag
from fusion_platform.modalities.tiles.slide_model import SlideBag, SlideModel
from fusion_platform.modalities.tiles.stored_slides import StoredSlide
from fusion_platform.slides.encoders import Encoder
from fusion_platform.slides.errors import UnusableSlide
from fusion_platform.slides.recipe import Recipe
from fusion_platform.store.bags import StoredBag


@dataclass(frozen=True)
class StoredPixels:
    """A slide of the study, which is fetched if it has to be."""

    slide: StoredSlide
    recipe: Recipe
    encoder: Encoder
    votes: dict[Any, np.ndarray] = field(default_factory=dict)

    def pixels(self) -> Iterator[np.ndarray]:
        with self.opened() as read:
            yield from read(np.arange(self.slide.facts["tiles"]))

    @contextmanager
    def opened(self) -> Iterator[Callable[[np.ndarray], Iterator[np.ndarray]]]:
        """Yield a function from tile numbers to their pixels, which several threads may call."""
        from fusion_platform.slides.tiling import read_tiles

        coords = pl.read_parquet(self.slide.bag, columns=["x", "y"], glob=False).to_numpy()
        try:
            with self.slide.file.on_disk() as path:
                yield lambda rows: read_tiles(path, self.recipe, coords[rows], self.slide.facts["scan_mpp"])
        except (Unavailable, UnusableSlide) as error:
            raise FusionError(f"finetune has to read {self.slide.file.name} again, but cannot: {error}.") from None


@dataclass(frozen=True)
class StoredSample(StoredBag):
    slides: Sequence[StoredPixels]


class FineTunedModel(SlideModel):
    """Raw input is a slide: embeddings have already passed the stage that was trained."""

    def bag_of(self, raw: Any) -> Bag:
        if not isinstance(raw, SlideBag):
            raise FusionError("this model was fine-tuned on pixels, so it needs the slide's own file, not embeddings")
        return raw

    def example(self) -> None:
        return None
