"""timm networks as tile encoders."""

import json
from functools import cache, partial
from typing import Any

import numpy as np
import safetensors.torch
import timm
import torch

from fusion_platform.slides.encoders import WEIGHTS, Encoder


def create_network(name: str, options: dict[str, Any], pretrained: bool = False) -> Any:
    """The timm module without its classifier. `options` are plain values, as a study file and JSON can hold them."""
    arguments = dict(options)
    if "mlp_layer" in arguments:
        arguments["mlp_layer"] = getattr(timm.layers, arguments["mlp_layer"])
    if "norm_eps" in arguments and name.startswith("vit_"):  # timm's ViT has no argument for it
        arguments["norm_layer"] = partial(torch.nn.LayerNorm, eps=arguments.pop("norm_eps"))
    return timm.create_model(name, pretrained=pretrained, num_classes=0, **arguments).eval()


def load_network(encoder: Encoder) -> Any:
    """The timm module without its classifier, ready for inference."""
    network = create_network(encoder.architecture, json.loads(encoder.options))
    safetensors.torch.load_model(network, encoder.folder / WEIGHTS)
    return network


def as_input(tiles: np.ndarray | torch.Tensor, encoder: Encoder) -> torch.Tensor:
    """Normalised tiles x 3 x size x size, from tiles x height x width x 3 bytes. Only an array is resized."""
    if isinstance(tiles, np.ndarray):
        tiles = torch.from_numpy(np.stack([encoder.resize(tile) for tile in tiles]))
    mean, std = _normalization(encoder, tiles.device)
    return ((tiles - mean) / std).permute(0, 3, 1, 2)


@cache
def _normalization(encoder: Encoder, device: torch.device) -> torch.Tensor:
    return 255 * torch.tensor([encoder.mean, encoder.std], device=device)


def features_of(network: Any, batch: torch.Tensor) -> torch.Tensor:
    """Tiles x dimensions. Token outputs are pooled as Virchow's are: the class token, then the mean patch token."""
    output = network(batch)
    if output.ndim == 3:
        return torch.cat([output[:, 0], output[:, network.num_prefix_tokens :].mean(dim=1)], dim=1)
    return output
