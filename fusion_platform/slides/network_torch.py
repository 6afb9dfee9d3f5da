"""timm networks as tile encoders."""

import json
import logging
import pickle
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import timm
import torch
from huggingface_hub.errors import LocalEntryNotFoundError

from fusion_platform.core.checksums import sha256
from fusion_platform.core.errors import FusionError, SourceDown
from fusion_platform.slides.calibration import calibration_tiles
from fusion_platform.slides.encoders import WEIGHTS, Encoder, EncoderRequest, digest_of
from fusion_platform.slides.recipe import VERSION

CALIBRATION_SIZE = 256
_WRONG_FILE = (OSError, RuntimeError, EOFError, TypeError, AttributeError)


class HubDown(FusionError, SourceDown):
    """The model hub cannot be reached, so an automatic refresh tries again."""


def load_network(encoder: Encoder) -> Any:
    """The timm module without its classifier, ready for inference."""
    network = _create(encoder.architecture, json.loads(encoder.options))
    safetensors.torch.load_model(network, encoder.folder / WEIGHTS)
    return network


def use_repeatable_kernels() -> None:
    """Stop cuDNN, for this whole process, from rounding fp32 to TF32 and from varying the order of its sums."""
    torch.backends.cudnn.deterministic, torch.backends.cudnn.allow_tf32 = True, False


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


def write_encoder(request: EncoderRequest, tile_size: int, folder: Path) -> Encoder:
    """Write the network's weights, and for a ResNet its ONNX graphs, into `folder`, and return that encoder."""
    network, architecture, options = _fetch(request)
    config = network.pretrained_cfg
    safetensors.torch.save_model(network, str(folder / WEIGHTS))
    # The lung paper gives ResNet-18 the whole tile, although it was trained on 224 px.
    own_size = tile_size if architecture == "resnet18" else options.get("img_size") or config["input_size"][-1]
    size = request.input_size or own_size
    mean, std = tuple(request.mean or config["mean"]), tuple(request.std or config["std"])
    try:
        with torch.no_grad():
            [features] = features_of(network, torch.zeros(1, 3, size, size))
    except (AssertionError, RuntimeError, AttributeError) as error:
        raise FusionError(f"The encoder {request.name} cannot take {size} px tiles: {_in_brief(error)}") from None
    if features.ndim != 1:
        raise FusionError(f"The encoder {request.name} gives a map, not a vector; set its option global_pool to avg.")
    digest = digest_of([sha256(folder / WEIGHTS), architecture, options, size, mean, std, VERSION])
    encoder = Encoder(folder, request.name, digest, len(features), size, mean, std, architecture, json.dumps(options))
    _export(network, encoder)
    return encoder


def _export(network: Any, encoder: Encoder) -> None:
    from fusion_platform.slides.export_torch import FloatGraph, Int8Graph, is_exportable

    if is_exportable(network):
        setting = 255 * np.array(encoder.mean, np.float32), 255 * np.array(encoder.std, np.float32), encoder.input_size
        encoder.graph("fp32").write_bytes(FloatGraph(*setting).of(network))
        encoder.graph("int8").write_bytes(Int8Graph(*setting, calibration_tiles(CALIBRATION_SIZE)).of(network))


def _fetch(request: EncoderRequest) -> tuple[Any, str, dict[str, Any]]:
    """The network with its weights, and the architecture and arguments that make it again."""
    name = request.name
    if "/" in name and ":" not in name:
        name = f"hf-hub:{name}"
    if ":" not in name and not timm.is_model(name):
        raise FusionError(f"Unknown encoder {request.name!r}. Give a timm model's name, or handcrafted.")
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it would log each of its retries
    try:
        architecture, options = name.split(".")[0], dict(request.options)
        if ":" in name:
            _, architecture, published = timm.models.load_model_config_from_hf(name.split(":", 1)[1])
            options = {**published, **options}
        options.pop("num_classes", None)
        network = _create(name, options, pretrained=request.weights is None)
    except LocalEntryNotFoundError:
        raise HubDown(
            f"The weights of {request.name} are not on this machine, and the Hugging Face hub cannot be reached. "
            "Connect and run again, or give them as a local file."
        ) from None
    except Exception as error:  # timm lets through any error of the hub client, its HTTP library or a constructor
        raise FusionError(
            f"The encoder {request.name} could not be made: {_in_brief(error)}\n"
            "Check its name and options. Without access to the Hugging Face hub, give its weights as a local file."
        ) from None
    if request.weights:
        _load_weights(network, request.weights, request.name)
    return network, architecture, options


def _create(name: str, options: dict[str, Any], pretrained: bool = False) -> Any:
    # A study file gives `mlp_layer` by name (Virchow needs one), and timm wants the class.
    layers = {key: getattr(timm.layers, value) for key, value in options.items() if key == "mlp_layer"}
    return timm.create_model(name, pretrained=pretrained, num_classes=0, **(options | layers)).eval()


def _load_weights(network: Any, path: Path, name: str) -> None:
    try:
        state = timm.models.load_state_dict(str(path), weights_only=True)
        fit = network.load_state_dict(state, strict=False)
    except (*_WRONG_FILE, pickle.UnpicklingError, safetensors.SafetensorError) as error:
        raise FusionError(f"{path} does not hold weights for {name}: {_in_brief(error)}") from None
    classifiers = network.pretrained_cfg.get("classifier") or ()
    unused = [key for key in fit.unexpected_keys if not key.startswith(classifiers)]
    if fit.missing_keys or unused:
        fault = f"it lacks {fit.missing_keys[0]}" if fit.missing_keys else f"the network has no {unused[0]}"
        raise FusionError(f"{path} does not fit {name}: {fault}. Check the encoder's name and options.")


def _in_brief(error: Exception) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__
