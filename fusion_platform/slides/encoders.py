"""What a tile encoder is: a study's request for one, its prepared folder, and the interface that runs it."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from PIL import Image

from fusion_platform.core.files import read_json
from fusion_platform.core.home import fusion_home
from fusion_platform.slides.recipe import DEFAULT_ENCODER

HANDCRAFTED = "handcrafted"
FACTS, WEIGHTS = "encoder.json", "weights.safetensors"


@dataclass(frozen=True)
class EncoderRequest:
    """The fields are those of a study's `encoder` table, and are described there."""

    name: str = DEFAULT_ENCODER
    weights: Path | None = None
    input_size: int | None = None
    mean: tuple[float, float, float] | None = None
    std: tuple[float, float, float] | None = None
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Encoder:
    folder: Path
    name: str
    digest: str
    """A hash of the weights and of everything else that the features depend on."""
    dimensions: int
    input_size: int
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    architecture: str = ""
    options: str = "{}"
    """timm's arguments for the architecture, as JSON."""

    @classmethod
    def open(cls, folder: Path) -> Self:
        facts = read_json(folder / FACTS)
        facts.update(mean=tuple(facts["mean"]), std=tuple(facts["std"]))
        return cls(folder, **facts)

    def graph(self, precision: str) -> Path:
        """The path of the ONNX graph in that precision. Only ResNets have one."""
        return self.folder / f"{precision}.onnx"

    def resize(self, tile: np.ndarray) -> np.ndarray:
        """The tile at input_size x input_size x 3."""
        size = (self.input_size,) * 2
        if tile.shape[:2] == size:
            return tile
        return np.asarray(Image.fromarray(tile).resize(size, Image.Resampling.BICUBIC))


ReadTile = Callable[[int], np.ndarray | None]
"""From a row number to that tile at the encoder's size, or to None if the tile is background."""


class Runner(Protocol):
    @property
    def precision(self) -> str: ...

    def encode(self, read: ReadTile, rows: Sequence[int], pool: Executor) -> Iterable[np.ndarray | None]:
        """Each row's feature vector, in order, or None where `read` gives no tile."""


@dataclass(frozen=True)
class TileByTile:
    """Each thread decodes a tile and encodes it, so the result does not depend on the number of threads."""

    precision: str
    run: Callable[[np.ndarray], np.ndarray]

    def encode(self, read: ReadTile, rows: Sequence[int], pool: Executor) -> Iterator[np.ndarray | None]:
        return pool.map(lambda row: None if (tile := read(row)) is None else self.run(tile), rows)


def encoder_cache() -> Path:
    return fusion_home() / "encoders"


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
