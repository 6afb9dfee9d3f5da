"""A ResNet cut in two: a frozen trunk that all folds share, and a tail that each fold trains."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache, lru_cache
from itertools import islice
from typing import Any

import numpy as np
import torch
from timm.models import ResNet
from torch import nn

from fusion_platform.core.errors import FusionError
from fusion_platform.slides.encoders import Encoder
from fusion_platform.slides.network_torch import as_input, load_network, use_repeatable_kernels

TILES_AT_ONCE = {"cpu": 4, "cuda": 64}
Activations = torch.Tensor | np.ndarray


class SplitResNet:
    def __init__(self, encoder: Encoder, exact: bool) -> None:
        network = _load(encoder)
        self.encoder = encoder
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        if self.device.type == "cuda":
            use_repeatable_kernels()
        self.halved = not exact and _has_bfloat16(self.device)
        self.trunk = self._placed(_trunk(network))
        self.stage, self.width = network.layer4, network.num_features

    def arithmetic(self) -> AbstractContextManager[Any]:
        """For the forward pass. Weights and their updates stay in 32 bits."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.halved)

    def new_tail(self, classes: int) -> nn.Module:
        head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(self.width, classes)
        return self._placed(nn.Sequential(copy.deepcopy(self.stage), *head)).requires_grad_()

    def trained_tail(self, weights: Mapping[str, np.ndarray]) -> nn.Module:
        tail = self.new_tail(len(weights["3.bias"]))
        tail.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return tail.eval().requires_grad_(False)

    def activations(self, tiles: Iterable[np.ndarray]) -> Iterator[torch.Tensor]:
        """The trunk's output in batches, as it is stored: tiles x height x width x channels, in 16 bits."""
        tiles = iter(tiles)
        while batch := list(islice(tiles, TILES_AT_ONCE[self.device.type])):
            fitted = np.stack([self.encoder.resize(tile) for tile in batch])
            with torch.no_grad(), self.arithmetic():
                images = as_input(torch.from_numpy(fitted).to(self.device), self.encoder)
                found = self.trunk(images.contiguous(memory_format=torch.channels_last))
            yield found.permute(0, 2, 3, 1).half()

    def logits(self, tail: nn.Module, activations: Activations) -> torch.Tensor:
        given = (
            torch.as_tensor(activations)
            .to(self.device, non_blocking=True)
            .to(torch.bfloat16 if self.halved else torch.float32)
        )
        with self.arithmetic():
            return tail(given.permute(0, 3, 1, 2)).float()

    @torch.no_grad()
    def classify(self, batches: Iterable[Activations], tails: Sequence[nn.Module]) -> list[np.ndarray]:
        """Each tail's class probabilities, from one pass over the activations."""
        found = [[self.logits(tail, batch).softmax(1) for tail in tails] for batch in batches]
        return [torch.cat(of_tail).cpu().numpy() for of_tail in zip(*found, strict=True)]

    def _placed(self, module: nn.Module) -> nn.Module:
        return module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]


split_resnet = lru_cache(maxsize=2)(SplitResNet)


@cache
def activation_bytes(encoder: Encoder) -> int:
    """Of one tile. It leaves the GPU alone."""
    with torch.no_grad():
        return _trunk(_load(encoder))(torch.zeros(1, 3, encoder.input_size, encoder.input_size)).half().nbytes


def _load(encoder: Encoder) -> Any:
    network = load_network(encoder)
    if not isinstance(network, ResNet):
        raise FusionError(f'finetune trains the last stage of a ResNet, and {encoder.name} is none; try "attention".')
    return network


def _trunk(network: Any) -> nn.Module:
    stem = network.conv1, network.bn1, network.act1, network.maxpool
    return nn.Sequential(*stem, network.layer1, network.layer2, network.layer3).eval()


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
