"""Where a modality's tiles are stored."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from fusion_platform.modalities.tiles.stored_activations import ActivationStore
from fusion_platform.modalities.tiles.stored_slides import StoredSlide
from fusion_platform.slides.formats import slide_stem


@dataclass(frozen=True)
class TileDetails:
    """Each mapping is by item."""

    bags: dict[str, Path]
    encoder: str | None = None
    """As imported embeddings name it."""
    unplaced: frozenset[str] = frozenset()
    """The items whose tiles have no positions."""
    slides: dict[str, StoredSlide] = field(default_factory=dict)
    activations: dict[str, list[Path]] = field(default_factory=dict)
    """For fine-tuning: the frozen trunk's output for a sample of tiles, in blocks."""
    activation_store: ActivationStore | None = None

    def positions(self, item: str) -> pl.LazyFrame:
        return pl.scan_parquet(self.bags[item], glob=False).drop("features")


def slide_id(item: str) -> str:
    return slide_stem(item)
