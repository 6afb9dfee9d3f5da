"""Chooses how an encoder is run on this machine."""

from functools import lru_cache

from fusion_platform.slides.devices import has_gpu
from fusion_platform.slides.encoders import HANDCRAFTED, Encoder, Runner, TileByTile
from fusion_platform.slides.recipe import Precision, Recipe


def may_use_gpu(encoder: Encoder, precision: Precision) -> bool:
    return encoder.name != HANDCRAFTED and not Recipe(precision=precision).keeps_to_cpu


@lru_cache(maxsize=4)  # a study's encoders take turns on each slide
def runners_for(encoder: Encoder, precision: Precision) -> tuple[Runner, Runner]:
    """The fastest runner that `precision` allows, and the fp32 runner that checks it. They may be the same."""
    if encoder.name == HANDCRAFTED:
        from fusion_platform.slides.handcrafted import tile_features

        return (TileByTile("fp32", tile_features),) * 2
    if may_use_gpu(encoder, precision) and has_gpu():
        from fusion_platform.slides.runners_torch import gpu_runners

        if runners := gpu_runners(encoder, reduced=precision == "auto"):
            return runners
    if not encoder.graph("fp32").exists():
        from fusion_platform.slides.runners_torch import cpu_runners

        return cpu_runners(encoder, reduced=precision == "auto" and not encoder.too_coarse)
    from fusion_platform.slides.onnx_runner import OnnxRunner

    exact = TileByTile("fp32", OnnxRunner(encoder, "fp32"))
    if precision == "fp32" or encoder.too_coarse:
        return exact, exact
    return TileByTile("int8", OnnxRunner(encoder, "int8")), exact
