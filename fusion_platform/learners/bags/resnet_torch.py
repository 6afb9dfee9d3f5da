"""A ResNet cut in two: a frozen trunk that all folds share, and a tail that each fold trains."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache, lru_cache, partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from timm.models import ResNet
from torch import nn

from fusion_platform.core.errors import FusionError
from fusion_platform.slides.devices_torch import Halving, working_device
from fusion_platform.slides.encoders import Encoder
from fusion_platform.slides.network_torch import as_input, load_network

TILES_AT_ONCE = {"cpu": 4, "cuda": 64, "mps": 64}
Activations = torch.Tensor | np.ndarray


class SplitResNet:
    def __init__(self, encoder: Encoder, exact: bool, on_cpu: bool = False) -> None:
        network = _load(encoder)
        self.encoder = encoder
        self.device = torch.device("cpu" if on_cpu else working_device())
        self.halving = Halving(TILES_AT_ONCE[self.device.type])
        # Each thread that used a card would take its own share of the card's memory.
        self.queue = None if self.device.type == "cpu" else ThreadPoolExecutor(1)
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
        return (self.halving(self._activations, batch) for batch in self._batches(tiles))

    def vote(self, tiles: Iterable[np.ndarray], tails: Sequence[Any]) -> list[np.ndarray]:
        """As `classify`, from the tiles' pixels. Many threads may call it: they decode, and take turns on a GPU."""
        run = partial(self.halving, partial(self._votes, tails))
        found = [self.queue.submit(run, batch).result() if self.queue else run(batch) for batch in self._batches(tiles)]
        return [each.numpy() for each in torch.cat(found).split([tail[-1].out_features for tail in tails], dim=1)]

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

    def _batches(self, tiles: Iterable[np.ndarray]) -> Iterator[torch.Tensor]:
        tiles = iter(tiles)
        while batch := list(islice(tiles, TILES_AT_ONCE[self.device.type])):
            yield torch.from_numpy(np.stack([self.encoder.resize(tile) for tile in batch]))

    @torch.no_grad()
    def _activations(self, pixels: torch.Tensor) -> torch.Tensor:
        with self.arithmetic():
            images = as_input(pixels.to(self.device), self.encoder)
            found = self.trunk(images.contiguous(memory_format=torch.channels_last))
        return found.permute(0, 2, 3, 1).half()

    @torch.no_grad()
    def _votes(self, tails: Sequence[nn.Module], pixels: torch.Tensor) -> torch.Tensor:
        """Tiles x the classes of each tail in turn."""
        activations = self._activations(pixels)
        return torch.cat([self.logits(tail, activations).softmax(1) for tail in tails], dim=1).cpu()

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
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
