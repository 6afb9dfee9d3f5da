"""The fitted model of a slide modality, which takes a slide's file as well as its embeddings."""

import shutil
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fusion_platform.core.errors import FusionError
from fusion_platform.execution import Lost, guarded_here, watched, worker_count
from fusion_platform.heatmaps.heatmap import Layout
from fusion_platform.learners.bags.pooling import ArrayBag, Bag
from fusion_platform.modalities.model import Unread
from fusion_platform.modalities.tiles.model import BagModel
from fusion_platform.slides.encoders import Encoder, encoder_cache
from fusion_platform.slides.errors import UnusableSlide
from fusion_platform.slides.formats import slide_stem
from fusion_platform.slides.recipe import Recipe, check_scale
from fusion_platform.sources.bags import BAG_SUFFIXES, BagFile

if TYPE_CHECKING:
    from fusion_platform.slides.embedding import Embedding


@dataclass(frozen=True)
class SlideBag(ArrayBag):
    """A new slide, encoded."""

    path: Path
    recipe: Recipe
    encoder: Encoder
    embedding: "Embedding"
    votes: dict[Any, np.ndarray] = field(default_factory=dict)
    """As on `learners.bag_fine_tuning.PixelBag`."""

    def pixels(self) -> Iterator[np.ndarray]:
        from fusion_platform.slides.tiling import read_tiles

        return read_tiles(self.path, self.recipe, self.embedding.coords, self.embedding.facts["scan_mpp"])

    def layout(self) -> Layout:
        embedding, facts = self.embedding, self.embedding.facts
        thumbnail, extent = np.asarray(embedding.thumbnail), (facts["width"], facts["height"])
        return Layout(
            embedding.coords, facts["tile_extent"], thumbnail=thumbnail, extent=extent, origin=facts["origin"]
        )


class SlideModel(BagModel):
    """It holds the recipe, so that a new slide is tiled and encoded as the training slides were."""

    _attached: Path | None = None

    def __init__(
        self,
        dimensions: int,
        learner: Any,
        encoder_name: str,
        encoder_key: str,
        encoder_digest: str,
        recipe_settings: dict[str, Any],
    ) -> None:
        super().__init__(dimensions, learner, encoder_name)
        self.encoder_key = encoder_key
        self.encoder_digest = encoder_digest
        self.recipe_settings = recipe_settings

    @classmethod
    def of(cls, learner: Any, recipe: Recipe, encoder: Encoder) -> Self:
        return cls(encoder.dimensions, learner, encoder.name, encoder.folder.name, encoder.digest, asdict(recipe))

    def open_encoder(self) -> Encoder:
        return Encoder.open(self._attached or encoder_cache() / self.encoder_key)

    def export(self, folder: Path) -> None:
        shutil.copytree(self.open_encoder().folder, folder, dirs_exist_ok=True)

    def attach(self, folder: Path) -> None:
        self._attached = folder

    def read(self, path: Path, mpp: float | None = None) -> dict[str, Any]:
        """`mpp` serves if the slide has no plausible scale of its own."""
        if path.suffix.lower() in BAG_SUFFIXES:
            return super().read(path)
        return {slide_stem(path.name): Unread(partial(self._encode, path, check_scale(mpp)))}

    def read_embeddings(self, path: Path) -> BagFile:
        bag = super().read_embeddings(path)
        if path.suffix.lower() in (".h5", ".hdf5"):
            self._check_made_alike(path)
        return bag

    def bag_of(self, raw: Any) -> Bag:
        return raw if isinstance(raw, SlideBag) else super().bag_of(raw)

    def layout_of(self, raw: Any) -> Layout | None:
        return raw.layout() if isinstance(raw, SlideBag) else super().layout_of(raw)

    def _encode(self, path: Path, mpp: float | None) -> SlideBag:
        recipe, encoder = Recipe(**self.recipe_settings), self.open_encoder()
        made = guarded_here(partial(embed_watched, path, recipe, encoder, None, mpp))
        if isinstance(made, Lost):
            raise FusionError(f"{path.name}: the process that read it {made.reason}.")
        if isinstance(made, UnusableSlide):
            raise FusionError(f"{path.name}: {made}.")
        return SlideBag(made.features, path, recipe, encoder, made)

    def _check_made_alike(self, path: Path) -> None:
        """A file from `fusion embed` says how it was made."""
        import h5py

        with h5py.File(path) as file:
            facts = dict(file.attrs)
        if "encoder_digest" not in facts:
            return
        for name, expected in {**self.recipe_settings, "encoder_digest": self.encoder_digest}.items():
            if name != "precision" and facts.get(name) != expected:
                raise FusionError(
                    f"{path.name} was made with {name} {facts.get(name)}, but the model learned with {expected}. "
                    "Give the slide itself, or embed it with the study's settings."
                )


def embed_watched(
    path: Path, recipe: Recipe, encoder: Encoder, mpp: float | None, default_mpp: float | None
) -> "Embedding | UnusableSlide":
    """For a guarded process. The fault is returned, since raising it would end the process."""
    from fusion_platform.slides.embedding import embed_slide

    with watched() as progress:
        try:
            return embed_slide(path, recipe, encoder, mpp, worker_count(), default_mpp=default_mpp, progress=progress)
        except UnusableSlide as fault:
            return fault
