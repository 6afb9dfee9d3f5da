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
from fusion_platform.slides.recipe import DEFAULT_ENCODER, Precision

HANDCRAFTED = "handcrafted"
FACTS, WEIGHTS, INT8_WEIGHTS = "encoder.json", "weights.safetensors", "int8.weights"
CONFIG, PREPROCESSING = "config.json", "preprocessor_config.json"


@dataclass(frozen=True)
class EncoderRequest:
    """The fields are those of a study's `encoder` table, and are described there."""

    name: str = DEFAULT_ENCODER
    weights: Path | None = None
    input_size: int | None = None
    mean: tuple[float, float, float] | None = None
    std: tuple[float, float, float] | None = None
    options: dict[str, Any] = field(default_factory=dict)

    def companions(self) -> dict[str, Path]:
        """The files of a hub's repository that lie beside the local weights, by name."""
        beside = [self.weights.with_name(name) for name in (CONFIG, PREPROCESSING)] if self.weights else []
        return {path.name: path for path in beside if path.is_file()}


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
    resampling: str = "bicubic"
    """Pillow's filter for resizing a tile."""
    crop: float = 1.0
    """The share of a tile's side that the network sees, around its centre."""
    rounding: str = ""
    """Names any special way in which a CPU runs it in reduced precision."""
    trial_cosine: float | None = None
    """The lowest similarity to fp32 that reduced precision gave when the encoder was prepared."""
    too_coarse: str = ""
    """The precision that failed that trial, if it did."""

    @classmethod
    def open(cls, folder: Path) -> Self:
        facts = read_json(folder / FACTS)
        facts.update(mean=tuple(facts["mean"]), std=tuple(facts["std"]))
        return cls(folder, **facts)

    def graph(self, precision: str) -> Path:
        """The path of the ONNX graph in that precision. Only ResNets and ViTs have one."""
        return self.folder / f"{precision}.onnx"

    def key(self, precision: Precision) -> str:
        """What stored features depend on. `digest` leaves the rounding out, so a model takes them in any precision."""
        return digest_of([self.digest, self.rounding]) if self.rounding and precision != "fp32" else self.digest

    def memory(self) -> int:
        """About how many bytes a process needs to run it: its weights in fp32, and in reduced precision."""
        return sum(path.stat().st_size for path in self.folder.glob(WEIGHTS)) * 3 // 2

    def resize(self, tile: np.ndarray) -> np.ndarray:
        """The tile at input_size x input_size x 3."""
        side = round(self.input_size / self.crop)
        if tile.shape[:2] != (side, side):
            tile = np.asarray(Image.fromarray(tile).resize((side, side), Image.Resampling[self.resampling.upper()]))
        inner = slice(margin := (side - self.input_size) // 2, margin + self.input_size)
        return tile[inner, inner]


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
