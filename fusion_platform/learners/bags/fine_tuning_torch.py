"""Trains a ResNet's tail on stored activations, and resumes where a run was stopped."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from fusion_platform.core.errors import FusionError
from fusion_platform.core.files import atomic
from fusion_platform.learners.bags.resnet_torch import SplitResNet
from fusion_platform.learners.bags.training_torch import as_arrays, reproducible

SECONDS_BETWEEN_CHECKPOINTS = 30
"""One is written at the end of an epoch, and takes 130 MB."""


class StoredTiles:
    """Labelled activations in `.npy` files. None is held open: a cohort has more than a process may."""

    def __init__(self, files: Sequence[tuple[Path, int]]) -> None:
        self.tiles = [(path, row) for path, _ in files for row in range(len(np.load(path, mmap_mode="r")))]
        label_of = dict(files)
        self.y = torch.tensor([label_of[path] for path, _ in self.tiles])

    def batches(self, order: np.ndarray, size: int) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Of even size, so that batch normalisation never meets a lone tile. Each is read while the last is in use."""
        groups = np.array_split(order, -(-len(order) // size))
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(self._read, groups[0])
            for group, following in zip(groups, [*groups[1:], None], strict=True):
                activations = coming.result()
                if following is not None:
                    coming = reader.submit(self._read, following)
                yield activations, self.y[group]

    def _read(self, group: np.ndarray) -> torch.Tensor:
        tiles = (self.tiles[number] for number in group)
        return torch.from_numpy(np.stack([np.array(np.load(path, mmap_mode="r")[row]) for path, row in tiles]))


def train(
    learner: Any, network: SplitResNet, fitted: StoredTiles, checked: StoredTiles, checkpoint: Path
) -> tuple[dict[str, np.ndarray], list[tuple[float, float]]]:
    """The best epoch's weights, and every epoch's accuracy and mean log likelihood on `checked`."""
    with reproducible(learner.seed):
        tail = network.new_tail(len(learner.classes_))
        optimizer = torch.optim.Adam(tail.parameters(), learner.learning_rate, fused=True)
        history: list[tuple[float, float]] = []
        best: dict[str, np.ndarray] = {}
        if checkpoint.exists():
            state = torch.load(checkpoint, map_location="cpu", weights_only=True)
            tail.load_state_dict(state["tail"])
            optimizer.load_state_dict(state["optimizer"])
            history, best = state["history"], {name: value.numpy() for name, value in state["best"].items()}

        saved_at = time.monotonic()
        while not _is_finished(learner, history):
            order = np.random.default_rng([learner.seed, len(history)]).permutation(len(fitted.y))
            tail.train()
            for activations, y in fitted.batches(order, learner.batch_size):
                optimizer.zero_grad()
                nn.functional.cross_entropy(network.logits(tail, activations), y.to(network.device)).backward()
                optimizer.step()

            history.append(_merit(network, tail.eval(), checked, learner.batch_size))
            if history.index(max(history)) == len(history) - 1:
                best = as_arrays(tail)
            if time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
                tensors = {name: torch.from_numpy(array) for name, array in best.items()}
                _save(
                    checkpoint, tail=tail.state_dict(), optimizer=optimizer.state_dict(), history=history, best=tensors
                )
                saved_at = time.monotonic()
    checkpoint.unlink(missing_ok=True)
    return best, history


def _is_finished(learner: Any, history: list[tuple[float, float]]) -> bool:
    since_best = len(history) - 1 - history.index(max(history)) if history else 0
    return len(history) >= learner.epochs or since_best >= learner.patience


def _merit(network: SplitResNet, tail: nn.Module, tiles: StoredTiles, batch_size: int) -> tuple[float, float]:
    """Accuracy, and to break its ties the mean log likelihood."""
    batches = (activations for activations, _ in tiles.batches(np.arange(len(tiles.y)), batch_size))
    (probabilities,), y = network.classify(batches, [tail]), tiles.y.numpy()
    if not np.isfinite(probabilities).all():
        raise FusionError("fine-tuning diverged; lower the learner's `learning_rate`")
    given = np.maximum(probabilities[np.arange(len(y)), y], 1e-12)
    return float(np.mean(probabilities.argmax(axis=1) == y)), float(np.log(given).mean())


def _save(path: Path, **state: Any) -> None:
    with atomic(path) as temporary, temporary.open("wb") as file:
        torch.save(state, file)
