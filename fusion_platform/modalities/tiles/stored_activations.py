"""The frozen trunk's output for a seeded sample of each slide's tiles, within a disk budget.

A slide's tiles have one seeded order, stored in blocks. When the cohort grows and each slide's quota shrinks, the
first blocks stay valid and the rest are deleted, so no slide is read again.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from fusion_platform.core.errors import FusionError
from fusion_platform.core.files import atomic
from fusion_platform.core.keys import key_of
from fusion_platform.modalities.tiles.stored_slides import StoredSlide
from fusion_platform.store.objects import Store
from fusion_platform.store.runs import stage_outputs

VERSION = 1
BLOCK = 8
"""Tiles in a file."""


@dataclass(frozen=True)
class ActivationStore:
    store: Store
    recipe: str
    """Includes the budget, so that one study never trims the sample of another that allows more."""
    seed: int
    bytes_per_tile: int
    most: int
    quota: int
    """The tiles of a slide that the budget leaves, of `most`."""

    @classmethod
    def within(cls, disk_gb: float, most: int, slides: int, size: int, store: Store, exact: bool, seed: int) -> Self:
        """`size` is that of one tile's activations, in bytes."""
        affordable = int(disk_gb * 1e9 / size / max(slides, 1))
        quota = most if most <= affordable else affordable // BLOCK * BLOCK
        if not quota:
            least = min(most, BLOCK)
            raise FusionError(
                f"disk_gb = {disk_gb:g} is too little for {slides} slides: {least} tiles of each take "
                f"{least * size * slides / 1e9:.2g} GB."
            )
        return cls(store, key_of(VERSION, disk_gb, most, exact, seed), seed, size, most, quota)

    def blocks(self, slide: StoredSlide) -> dict[Path, np.ndarray]:
        """The files of the slide's sample, each with the numbers of its tiles."""
        random = np.random.default_rng([self.seed, int(key_of(slide.record.stem), 16)])
        rows = random.permutation(slide.facts["tiles"])[: self.quota]
        return {
            self.store.path("activations", key_of(self.recipe, slide.record.stem, start), ".npy"): rows[
                start : start + BLOCK
            ]
            for start in range(0, len(rows), BLOCK)
        }

    def missing(self, slide: StoredSlide) -> dict[Path, np.ndarray]:
        return {path: rows for path, rows in self.blocks(slide).items() if not _is_readable(path)}

    def is_whole(self, slide: StoredSlide) -> bool:
        """Whether the sample is all of the slide."""
        return slide.facts["tiles"] <= self.quota

    def save(self, path: Path, activations: np.ndarray) -> None:
        with atomic(path) as temporary, temporary.open("wb") as file:
            np.save(file, activations)

    def trim(self, slides: Iterable[StoredSlide]) -> None:
        """Delete the blocks that a smaller cohort had room for, unless that cohort is another study's."""
        in_use, whole = stage_outputs(self.store, "cohort"), replace(self, quota=self.most)
        for slide in slides:
            for path in whole.blocks(slide).keys() - self.blocks(slide).keys() - in_use:
                path.unlink(missing_ok=True)


def _is_readable(path: Path) -> bool:
    try:
        np.load(path, mmap_mode="r")
    except (FileNotFoundError, ValueError, EOFError):  # the latter two where it was cut short
        return False
    return True
