"""Tile encoders, each made once into a folder that needs neither a model hub nor, for ResNets, PyTorch."""

import hashlib
import json
import shutil
import tempfile
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from fusion_platform.core import checksums
from fusion_platform.core.errors import FusionError
from fusion_platform.core.files import read_json, write_json
from fusion_platform.core.home import fusion_home
from fusion_platform.slides.recipe import VERSION

DEFAULT_ENCODER = "resnet18.tv_in1k"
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
    """Of the weights and of everything else that the features depend on."""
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
        """Exists for ResNets only."""
        return self.folder / f"{precision}.onnx"

    def files(self) -> list[Path]:
        return sorted(self.folder.iterdir())


def encoder_cache() -> Path:
    return fusion_home() / "encoders"


def prepare_encoder(request: EncoderRequest, tile_size: int) -> Encoder:
    """The encoder from the cache, where it is put the first time."""
    request, cache = replace(request, name=request.name.removeprefix("timm/")), encoder_cache()
    if request.name == HANDCRAFTED and request != EncoderRequest(HANDCRAFTED):
        raise FusionError(f"The encoder {HANDCRAFTED} takes no weights and has no settings.")
    identity = {**asdict(request), "weights": request.weights and file_digest(request.weights), "version": VERSION}
    if request.name == HANDCRAFTED:
        from fusion_platform.slides import handcrafted

        identity["handcrafted"] = handcrafted.VERSION
    folder = cache / digest_of([identity, tile_size])
    if not _is_whole(folder):
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache, prefix=".") as temporary:
            draft = Path(temporary, "encoder")
            draft.mkdir()
            if request.name == HANDCRAFTED:
                encoder = Encoder(draft, HANDCRAFTED, folder.name, len(handcrafted.FEATURE_NAMES), tile_size)
            else:
                from fusion_platform.slides.network_torch import write_encoder

                encoder = write_encoder(request, tile_size, draft)
            write_json(draft / FACTS, {key: value for key, value in vars(encoder).items() if key != "folder"})
            write_json(draft / "sizes.json", {file.name: file.stat().st_size for file in encoder.files()})
            _put_in_place(draft, folder)
    return Encoder.open(folder)


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_whole(folder: Path) -> bool:
    try:
        sizes = json.loads((folder / "sizes.json").read_bytes())
        return all(
            (folder / name).stat().st_size == size and checksums.verify(folder / name) for name, size in sizes.items()
        )
    except (FileNotFoundError, ValueError):
        return False


def _put_in_place(draft: Path, folder: Path) -> None:
    if folder.exists() and not _is_whole(folder):
        shutil.rmtree(folder, ignore_errors=True)
    try:
        draft.rename(folder)
        checksums.forget(folder)
        _is_whole(folder)  # which records the checksums
    except OSError:
        if not _is_whole(folder):  # otherwise another process got there first
            raise
