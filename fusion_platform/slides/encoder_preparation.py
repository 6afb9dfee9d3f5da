"""Makes each encoder once, into a folder that needs neither a model hub nor, for ResNets and ViTs, PyTorch."""

import json
import shutil
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from fusion_platform.core import checksums
from fusion_platform.core.errors import FusionError
from fusion_platform.core.files import write_json
from fusion_platform.slides.encoders import FACTS, HANDCRAFTED, Encoder, EncoderRequest, digest_of, encoder_cache
from fusion_platform.slides.named_encoders import named_encoder
from fusion_platform.slides.recipe import VERSION

PREPARATION = 2
"""Raise it when a change alters what an encoder's folder holds. Models keep the folder that they were trained with."""


def prepare_encoder(request: EncoderRequest, tile_size: int) -> Encoder:
    """The encoder from the cache. If it is missing or damaged there, it is fetched and exported first."""
    named, cache = named_encoder(request.name), encoder_cache()
    request = replace(request, name=named.name if named else request.name.removeprefix("timm/"))
    if request.name == HANDCRAFTED and request != EncoderRequest(HANDCRAFTED):
        raise FusionError(f"The encoder {HANDCRAFTED} takes no weights and has no settings.")
    identity = {**asdict(request), "weights": request.weights and checksums.sha256(request.weights), "version": VERSION}
    if request.name == HANDCRAFTED:
        from fusion_platform.slides import handcrafted

        identity["handcrafted"] = handcrafted.VERSION
    else:
        companions = {name: checksums.sha256(path) for name, path in request.companions().items()}
        identity |= {"preparation": PREPARATION, "named": named and asdict(named), "companions": companions}
    folder = cache / digest_of([identity, tile_size])
    if not _is_whole(folder):
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache, prefix=".") as temporary:
            draft = Path(temporary, "encoder")
            draft.mkdir()
            if request.name == HANDCRAFTED:
                encoder = Encoder(draft, HANDCRAFTED, folder.name, len(handcrafted.FEATURE_NAMES), tile_size)
            else:
                from fusion_platform.slides.preparation_torch import write_encoder

                encoder = write_encoder(request, tile_size, draft)
            write_json(draft / FACTS, {key: value for key, value in vars(encoder).items() if key != "folder"})
            write_json(draft / "sizes.json", {file.name: file.stat().st_size for file in sorted(draft.iterdir())})
            _put_in_place(draft, folder)
        if encoder.too_coarse:
            print(
                f"{encoder.name} will run in fp32 on a CPU: in {encoder.too_coarse} its features stray too far "
                f"(cosine {encoder.trial_cosine:.4f}).",
                file=sys.stderr,
            )
    return Encoder.open(folder)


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
        _is_whole(folder)  # called for its effect: it records the files' checksums
    except OSError:
        if not _is_whole(folder):  # otherwise another process got there first
            raise
