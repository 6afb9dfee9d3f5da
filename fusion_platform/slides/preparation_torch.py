"""Writes a network into an encoder's folder, with the graphs that run it quickly, and tries them."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from fusion_platform.core.checksums import sha256
from fusion_platform.core.errors import FusionError
from fusion_platform.slides import export_torch, export_vit_torch
from fusion_platform.slides.calibration import calibration_tiles, trial_tiles
from fusion_platform.slides.encoders import INT8_WEIGHTS, WEIGHTS, Encoder, EncoderRequest, TileByTile, digest_of
from fusion_platform.slides.fetching_torch import Fetched, fetch
from fusion_platform.slides.hub import in_brief
from fusion_platform.slides.network_torch import as_input, features_of
from fusion_platform.slides.onnx_runner import OnnxRunner
from fusion_platform.slides.precision import cosines, is_close_enough
from fusion_platform.slides.recipe import VERSION
from fusion_platform.slides.runners_torch import bf16_runner

SAME_ERROR = 1e-3
"""An fp32 graph whose features differ from its network's by a larger share has missed some part of it."""


@torch.no_grad()
def write_encoder(request: EncoderRequest, tile_size: int, folder: Path) -> Encoder:
    """Write the network's weights, and for a ResNet or ViT its ONNX graphs, into `folder`, and return that encoder."""
    fetched = fetch(request)
    # The lung paper gives ResNet-18 the whole tile, although it was trained on 224 px.
    size = request.input_size or (tile_size if fetched.architecture == "resnet18" else fetched.input_size)
    network, options = fetched.network, _options_at(size, fetched)
    safetensors.torch.save_model(network, str(folder / WEIGHTS))
    mean, std = tuple(request.mean or fetched.mean), tuple(request.std or fetched.std)
    try:
        [features] = features_of(network, torch.zeros(1, 3, size, size))
    except (AssertionError, RuntimeError, AttributeError) as error:
        raise FusionError(f"The encoder {request.name} cannot take {size} px tiles: {in_brief(error)}") from None
    if features.ndim != 1:
        raise FusionError(f"The encoder {request.name} gives a map, not a vector; set its option global_pool to avg.")
    feeding = fetched.resampling, fetched.crop
    identity = [sha256(folder / WEIGHTS), fetched.architecture, options, size, mean, std, VERSION]
    digest = digest_of(identity if feeding == (Encoder.resampling, Encoder.crop) else [identity, feeding])
    facts = len(features), size, mean, std, fetched.architecture, json.dumps(options), *feeding
    return _made_quick(network, Encoder(folder, request.name, digest, *facts))


def _options_at(size: int, fetched: Fetched) -> dict[str, Any]:
    """The network's options, once a ViT of a fixed size has been refitted to `size`."""
    network = fetched.network
    if not export_vit_torch.is_exportable(network, size) or network.dynamic_img_size or size == fetched.input_size:
        return fetched.options
    network.set_input_size(img_size=(size, size))
    return {**fetched.options, "img_size": size}


def _made_quick(network: Any, encoder: Encoder) -> Encoder:
    """Write the encoder's graphs, and return it with what a trial of its reduced precision found."""
    tiles = trial_tiles(encoder)
    exact = np.concatenate(
        [features_of(network, as_input(torch.tensor(tile[None]), encoder)).numpy() for tile in tiles]
    )
    if export_torch.is_exportable(network):
        _write_resnet(network, encoder)
    elif export_vit_torch.is_exportable(network, encoder.input_size) and _write_vit(
        network, encoder, tiles[0], exact[0]
    ):
        encoder = replace(encoder, rounding=export_vit_torch.ROUNDING)
    if encoder.graph("int8").exists():
        quick: TileByTile | None = TileByTile("int8", OnnxRunner(encoder, "int8"))
    else:
        quick = bf16_runner(network, encoder)
    if quick is None:
        return encoder
    found = cosines(np.stack([quick.run(tile) for tile in tiles]), exact)
    encoder = replace(encoder, trial_cosine=float(found.min()))
    if is_close_enough(found):
        return encoder
    for path in encoder.folder.glob("int8.*"):
        path.unlink()
    return replace(encoder, rounding=f"no {quick.precision}", too_coarse=quick.precision)


def _write_resnet(network: Any, encoder: Encoder) -> None:
    setting = 255 * np.array(encoder.mean, np.float32), 255 * np.array(encoder.std, np.float32), encoder.input_size
    encoder.graph("fp32").write_bytes(export_torch.FloatGraph(*setting).of(network))
    encoder.graph("int8").write_bytes(export_torch.Int8Graph(*setting, calibration_tiles()).of(network))


def _write_vit(network: Any, encoder: Encoder, tile: np.ndarray, expected: np.ndarray) -> bool:
    """Whether the graphs stand. timm's ViT has many options, so its fp32 graph must give `expected` for `tile`."""
    encoder.graph("fp32").write_bytes(export_vit_torch.FloatGraph(network, encoder).build())
    found = OnnxRunner(encoder, "fp32")(tile)
    if found.shape != expected.shape or np.linalg.norm(found - expected) > SAME_ERROR * np.linalg.norm(expected):
        encoder.graph("fp32").unlink()
        return False
    calibration = as_input(calibration_tiles()[::2], encoder)
    with (encoder.folder / INT8_WEIGHTS).open("wb") as file:
        encoder.graph("int8").write_bytes(export_vit_torch.Int8Graph(network, encoder, calibration, file).build())
    return True
