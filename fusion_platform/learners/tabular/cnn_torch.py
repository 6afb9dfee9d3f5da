"""Trains the one-dimensional convolutional networks."""

from typing import Any

import numpy as np
import torch
from torch import nn

from fusion_platform.learners.bags.training_torch import reproducible

Layers = list[tuple[np.ndarray, np.ndarray]]


def train(cnn: Any, values: np.ndarray, y: np.ndarray) -> nn.Sequential:
    """Fit the network that a `Cnn` describes, with Adam. It is small enough to stay on the processor."""
    inputs, targets = torch.as_tensor(values, dtype=torch.float32)[:, None], torch.as_tensor(y, dtype=torch.long)
    with reproducible(cnn.seed):
        network = _network(cnn, inputs[:1], int(y.max()) + 1)
        optimizer = torch.optim.Adam(network.parameters(), cnn.learning_rate)
        for _ in range(cnn.epochs):
            for batch in torch.randperm(len(y)).split(cnn.batch_size):
                optimizer.zero_grad()
                nn.functional.cross_entropy(network(inputs[batch]), targets[batch]).backward()
                optimizer.step()
    return network.eval()


def weights_of(network: nn.Sequential) -> tuple[Layers, Layers]:
    """The convolutions' and the dense layers' weights and biases."""

    def of(kind: type[nn.Module]) -> Layers:
        layers: list[Any] = [layer for layer in network if isinstance(layer, kind)]
        return [(layer.weight.detach().numpy(), layer.bias.detach().numpy()) for layer in layers]

    return of(nn.Conv1d), of(nn.Linear)


def _network(cnn: Any, example: torch.Tensor, classes: int) -> nn.Sequential:
    network, channels = nn.Sequential(), 1
    for width in cnn.widths:
        network.append(nn.Conv1d(channels, channels := width * cnn.filters, cnn.kernel_size, 1, cnn.kernel_size // 2))
        if cnn.pool > 1:  # before the rectifier, which gives the same result for less work
            network.append(nn.MaxPool1d(cnn.pool, ceil_mode=True))
        network.append(nn.ReLU())
    units = network.append(nn.Flatten())(example).shape[1]
    network.append(nn.Dropout(cnn.dropout))
    for size in cnn.hidden:
        network.extend([nn.Linear(units, units := size), nn.ReLU()])
    return network.append(nn.Linear(units, classes))
