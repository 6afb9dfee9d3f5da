"""From a study's request for an encoder to the network with its weights, and how it is to be fed."""

import difflib
import json
import pickle
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import timm
import torch

from fusion_platform.core.errors import FusionError
from fusion_platform.slides import transformers_torch
from fusion_platform.slides.encoders import CONFIG, PREPROCESSING, EncoderRequest
from fusion_platform.slides.hub import explained, hub_file, in_brief
from fusion_platform.slides.named_encoders import INPUT_SIZE, NAMED_ENCODERS, NamedEncoder, named_encoder, repository_of
from fusion_platform.slides.network_torch import create_network

_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_WRONG_FILE = (OSError, RuntimeError, EOFError, TypeError, AttributeError, KeyError)


@dataclass(frozen=True)
class Fetched:
    """All but `network` are as on `Encoder`, before the user's own size and colours are applied."""

    network: Any
    architecture: str
    options: dict[str, Any]
    input_size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    resampling: str = "bicubic"
    crop: float = 1.0


def fetch(request: EncoderRequest) -> Fetched:
    named = named_encoder(request.name)
    repository = named.repository if named else repository_of(request.name)
    if not repository and not timm.is_model(request.name):
        known = [each.name for each in NAMED_ENCODERS]
        close = difflib.get_close_matches(request.name.lower(), known, n=1)
        advice = f"Did you mean {close[0]}?" if close else f"Give a timm model's name, handcrafted, {', '.join(known)}."
        raise FusionError(f"Unknown encoder {request.name!r}. {advice}")
    with explained(request.name, repository):
        if named:
            return _named(request, named)
        if repository and "model_type" in _published(request, repository, CONFIG):
            return _of_transformers(request, repository)
        return _of_timm(request, repository)


def _named(request: EncoderRequest, named: NamedEncoder) -> Fetched:
    options = {**named.options, **request.options}
    if named.architecture:
        path = request.weights or hub_file(named.repository, *_WEIGHT_FILES)
        network = create_network(named.architecture, options)
        _load_weights(network, path, request.name)
        fetched = Fetched(network, named.architecture, options, INPUT_SIZE, named.mean, named.std)
    else:
        preprocessing = {"size": INPUT_SIZE, "image_mean": named.mean, "image_std": named.std}
        fetched = _of_transformers(replace(request, options=options), named.repository, preprocessing)
    return replace(fetched, resampling=named.resampling, crop=named.crop)


def _of_timm(request: EncoderRequest, repository: str | None) -> Fetched:
    name, architecture, options = request.name, request.name.split(".")[0], dict(request.options)
    if repository:
        _, architecture, published = timm.models.load_model_config_from_hf(repository)
        name, options = f"hf-hub:{repository}", {**published, **options}
    options.pop("num_classes", None)
    if str(options.get("mlp_layer")).startswith("SwiGLU"):
        options.setdefault("act_layer", "silu")  # the "Swi" of its name, which timm's ViT would replace by GELU
    network = create_network(name, options, pretrained=request.weights is None)
    if request.weights:
        _load_weights(network, request.weights, request.name)
    config = network.pretrained_cfg
    size = options.get("img_size") or config["input_size"][-1]
    # A repository can state another size than its architecture's, which is all that makes the network again.
    usual = timm.get_pretrained_cfg(architecture)
    if repository and config.get("fixed_input_size") and usual and size != usual.input_size[-1]:
        options["img_size"] = size
    return Fetched(network, architecture, options, size, tuple(config["mean"]), tuple(config["std"]))


def _of_transformers(request: EncoderRequest, repository: str, preprocessing: dict[str, Any] | None = None) -> Fetched:
    options = transformers_torch.timm_options(_published(request, repository, CONFIG), request.name)
    preprocessing = preprocessing or _published(request, repository, PREPROCESSING)
    size = request.input_size or preprocessing.get("crop_size") or preprocessing["size"]
    side = min(size.values()) if isinstance(size, dict) else size
    options |= {"img_size": side, **request.options}
    path = request.weights or hub_file(repository, *_WEIGHT_FILES)
    network = create_network(transformers_torch.ARCHITECTURE, options)
    _load_weights(network, path, request.name, in_transformers_format=True)
    colours = tuple(preprocessing["image_mean"]), tuple(preprocessing["image_std"])
    return Fetched(network, transformers_torch.ARCHITECTURE, options, options["img_size"], *colours)


def _published(request: EncoderRequest, repository: str, name: str) -> dict[str, Any]:
    """One of the model's JSON files: from beside its local weights if it is there, or else from the hub."""
    return json.loads((request.companions().get(name) or hub_file(repository, name)).read_bytes())


def _load_weights(network: Any, path: Path, name: str, in_transformers_format: bool = False) -> None:
    try:
        state = _read_weights(path)
        if in_transformers_format:
            state = transformers_torch.timm_weights(state, network.patch_embed.grid_size[0])
        fit = network.load_state_dict(state, strict=False)
    except (*_WRONG_FILE, pickle.UnpicklingError, safetensors.SafetensorError) as error:
        raise FusionError(f"{path} does not hold weights for {name}: {in_brief(error)}") from None
    classifiers = network.pretrained_cfg.get("classifier") or ()
    unused = [key for key in fit.unexpected_keys if not key.startswith(classifiers)]
    if fit.missing_keys or unused:
        fault = f"it lacks {fit.missing_keys[0]}" if fit.missing_keys else f"the network has no {unused[0]}"
        raise FusionError(f"{path} does not fit {name}: {fault}. Check the encoder's name and options.")


def _read_weights(path: Path) -> dict[str, torch.Tensor]:
    # By its content, since a link into the hub's cache leads to a file with no ending.
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    return (
        safetensors.torch.load_file(path)
        if is_safetensors
        else timm.models.load_state_dict(str(path), weights_only=True)
    )
