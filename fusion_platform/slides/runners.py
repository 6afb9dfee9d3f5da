"""Chooses how an encoder is run on this machine."""

import shutil
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from fusion_platform.slides.encoders import HANDCRAFTED, Encoder, Runner, TileByTile
from fusion_platform.slides.recipe import Precision


@cache
def has_gpu() -> bool:
    # PyTorch takes seconds to import, so it is asked only where there is a driver.
    if not (shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists()):
        return False
    import torch

    return torch.cuda.is_available()


def may_use_gpu(encoder: Encoder, precision: Precision) -> bool:
    return encoder.name != HANDCRAFTED and precision != "int8"


@lru_cache(maxsize=2)
def runners_for(encoder: Encoder, precision: Precision) -> tuple[Runner, Runner]:
    """The fastest runner that `precision` allows, and the fp32 runner that checks it. They may be the same."""
    if encoder.name == HANDCRAFTED:
        from fusion_platform.slides.handcrafted import tile_features

        return (TileByTile("fp32", tile_features),) * 2
    if may_use_gpu(encoder, precision) and has_gpu():
        from fusion_platform.slides.runners_torch import batched_runners

        return batched_runners(encoder, "cuda", reduced=precision == "auto")
    if not encoder.graph("fp32").exists():
        from fusion_platform.slides.runners_torch import cpu_runners

        return cpu_runners(encoder, reduced=precision == "auto")
    from fusion_platform.slides.onnx_runner import OnnxRunner

    mean = 255 * np.array(encoder.mean, np.float32)
    exact = TileByTile("fp32", OnnxRunner(encoder.graph("fp32"), mean))
    return exact if precision == "fp32" else TileByTile("int8", OnnxRunner(encoder.graph("int8"), mean)), exact
