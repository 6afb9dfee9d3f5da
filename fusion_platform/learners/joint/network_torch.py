"""Trains the joint network's members together, each step on all of their training samples."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fusion_platform.learners.bags.training_torch import as_arrays, reproducible
from fusion_platform.learners.joint.layers import summed, with_pairs
from fusion_platform.learners.losses_torch import LOSSES

LEARNING_RATE = 0.02
PATIENCE = 25
PENALTY = 0.5
"""On the squared weights, against the loss summed over the samples."""
_OFFSET_PENALTY = 0.05


class Network(nn.Module):
    def __init__(self, widths: list[int], members: int, hidden: int, columns: int) -> None:
        super().__init__()
        count = len(widths)
        self.encoders = nn.ParameterList(0.3 * torch.randn(width, members * hidden) / width**0.5 for width in widths)
        self.biases = nn.Parameter(torch.zeros(count, members, 1, hidden))
        self.readout = nn.Parameter(torch.zeros(count * (count + 1) // 2, members, hidden, columns))
        self.redundancy = nn.Parameter(torch.full((members, 1, 1), 0.5))
        self.means = nn.Buffer(torch.zeros_like(self.biases))

    def forward(self, inputs: list[Tensor], has: Tensor, fitted: Tensor) -> list[Tensor]:
        """Each term's outputs, as members x samples x columns. `fitted` is members x samples, of 0 and 1."""
        encodings = []
        for number, (values, bias) in enumerate(zip(inputs, self.biases, strict=True)):
            projected = (values @ self.encoders[number]).unflatten(1, (len(fitted), -1)).transpose(0, 1)
            encoding = (projected + bias).tanh()
            mean = _mean(encoding, fitted * has[number])
            self.means[number] = mean.detach()
            encodings.append(encoding - mean)
        terms = [term @ weights for term, weights in zip(with_pairs(encodings), self.readout, strict=True)]
        return [term - _mean(term, fitted * rows) for term, rows in zip(terms, with_pairs(list(has)), strict=True)]

    def size(self) -> Tensor:
        return sum((weights.square().sum() for weights in self.encoders), self.readout.square().sum())


def _mean(values: Tensor, rows: Tensor) -> Tensor:
    return rows[:, None] @ values / rows.sum(1).clamp(min=1)[:, None, None]


def train(
    learner: Any, features: list[np.ndarray], present: np.ndarray, y: np.ndarray, left_out: np.ndarray
) -> tuple[dict[str, np.ndarray], list[float]]:
    """For a `JointNetwork`: the best epoch's weights, and every epoch's loss on `left_out`, members x samples."""
    inputs = [torch.as_tensor(values, dtype=torch.float32) for values in features]
    has, targets = torch.as_tensor(present, dtype=torch.float32), torch.from_numpy(y)
    checked = torch.from_numpy(left_out)
    # What the modalities that a sample has say of its target goes to offsets of their own, which no answer uses.
    facts = torch.cat([torch.ones(1, len(y)), has]).T
    offsets = torch.zeros(len(checked), facts.shape[1], len(learner.classes_), requires_grad=True)

    def loss(outputs: Tensor, sides: Tensor) -> Tensor:
        by_member = zip(outputs + facts @ offsets, sides, strict=True)
        return torch.stack([LOSSES[learner.head](own[rows], targets[rows]) for own, rows in by_member]).sum()

    def offsets_alone() -> Tensor:
        offsets.grad = None
        value = loss(torch.zeros(1), ~checked) + _OFFSET_PENALTY * offsets.square().sum() / len(y)
        value.backward()
        return value.detach()

    with reproducible(learner.seed):
        torch.optim.LBFGS([offsets], max_iter=15, line_search_fn="strong_wolfe").step(offsets_alone)
        network = Network([values.shape[1] for values in inputs], len(checked), learner.hidden, len(learner.classes_))
        optimizer = torch.optim.AdamW([*network.parameters(), offsets], LEARNING_RATE, weight_decay=0, fused=True)
        best, losses = {}, []
        for epoch in range(learner.epochs + 1):
            terms = network(inputs, has, (~checked).float())
            with torch.no_grad():
                losses.append(loss(summed(terms, has, network.redundancy), checked).item() / len(checked))
            since_best = epoch - int(np.argmin(np.nan_to_num(losses, nan=np.inf)))
            if since_best == 0:
                best = as_arrays(network)
            elif since_best >= PATIENCE:
                break
            optimizer.zero_grad()
            outputs = summed(terms, _dropped(has, learner.dropout), network.redundancy)
            (loss(outputs, ~checked) + PENALTY * network.size() / len(y)).backward()
            optimizer.step()
    return best, losses


def _dropped(has: Tensor, rate: float) -> Tensor:
    """Each modality is hidden at that rate, but never a sample's last one."""
    lots = torch.rand(has.shape) * has
    return has * ((lots >= rate) | (lots == lots.amax(0)))
