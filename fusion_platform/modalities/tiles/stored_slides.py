"""What the store keeps of a slide: its features, tile index and thumbnails, or why it was set aside."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from fusion_platform.core.files import atomic, read_json, write_json
from fusion_platform.core.keys import key_of
from fusion_platform.slides.errors import UnknownScale, UnusableSlide
from fusion_platform.slides.saturation import EXACT_SUMS, may_be_saturated
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.store.bags import write_bag
from fusion_platform.store.objects import Store

if TYPE_CHECKING:
    from fusion_platform.slides.embedding import Embedding


@dataclass(frozen=True)
class SetAside:
    reason: str
    lacks_scale: bool = False


@dataclass(frozen=True)
class StoredSlide:
    file: SourceFile
    record: Path
    bag: Path
    index: Path
    thumbnail: Path
    masks: Path
    facts: dict[str, Any]
    """As in `slides.embedding.Embedding`."""

    @property
    def overview(self) -> Path:
        """A reduced copy, which only a streamed slide has. The store frees it with the thumbnail, whose key it has."""
        return self.thumbnail.parents[1] / "overviews" / f"{self.thumbnail.stem}.tif"

    def outputs(self) -> list[Path]:
        return [self.bag, self.index, self.thumbnail, self.masks, self.record]


def record_path(store: Store, key: str) -> Path:
    return store.path("slides", key, ".json")


def find(store: Store, key: str, file: SourceFile) -> StoredSlide | SetAside | None:
    record = read_json(record_path(store, key))
    if record is None or may_be_saturated(record):
        return None
    if "reason" in record:
        return SetAside(**record)
    slide = _places(store, key, file, record)
    return slide if all(map(store.has, slide.outputs())) else None


def may_be_misread(store: Store, key: str) -> bool:
    """Whether the record is from before OpenSlide's colours and focal plane were checked, and relied on them."""
    record = read_json(record_path(store, key)) or {}
    return record.get("reader") == "openslide" and "plane" not in record


def save(store: Store, key: str, file: SourceFile, embedding: "Embedding") -> StoredSlide:
    slide, facts = _places(store, key, file, embedding.facts), embedding.facts
    with atomic(slide.bag) as temporary:
        provenance = {name: str(facts[name]) for name in ("encoder", "encoder_digest", "precision")}
        write_bag(temporary, embedding.features, embedding.coords, metadata=provenance)
    with atomic(slide.index) as temporary:
        # The kept tiles come first, so that a tile's number is its row among the features.
        order = np.argsort(embedding.index["dropped"] != "", kind="stable")
        tiles = pl.DataFrame({name: column[order] for name, column in embedding.index.items()}).with_row_index("tile")
        scale = {"size": pl.lit(facts["tile_extent"]), "mpp": pl.lit(facts["tile_mpp"])}
        tiles.with_columns(pl.col("dropped").replace("", None), **scale).write_parquet(temporary)
    for path, picture in ((slide.thumbnail, embedding.thumbnail), (slide.masks, embedding.masks)):
        with atomic(path) as temporary:
            picture.save(temporary, "JPEG", quality=85)
    write_json(slide.record, facts)
    return slide


def keep_overview(slide: StoredSlide, path: Path) -> None:
    """Before a streamed slide is deleted. No model can say yet which tiles will matter, so all are kept, small."""
    from fusion_platform.slides.deep_zoom import write_overview

    with suppress(UnusableSlide), atomic(slide.overview) as temporary:  # without one, the thumbnail is shown
        write_overview(path, slide.facts["scan_mpp"], temporary)


def set_aside(store: Store, key: str, fault: UnusableSlide) -> SetAside:
    verdict = SetAside(str(fault), isinstance(fault, UnknownScale))
    write_json(record_path(store, key), vars(verdict))
    return verdict


def _places(store: Store, key: str, file: SourceFile, facts: dict[str, Any]) -> StoredSlide:
    # Unmarked int8 features may lie under `key`. Earlier runs refer to those, and nothing made from them may be reused.
    features_key = key_of(key, EXACT_SUMS) if facts["precision"] == "int8" else key
    tables = store.path("bags", features_key), store.path("tile_index", key)
    pictures = store.path("thumbnails", key, ".jpg"), store.path("masks", key, ".jpg")
    return StoredSlide(file, record_path(store, key), *tables, *pictures, facts)
