"""Trains the gated attention network. Only one batch of bags is in memory at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from fusion_platform.learners.bags.pooling import Bag
from fusion_platform.learners.bags.training_torch import as_arrays, reproducible
from fusion_platform.learners.heads import HEADS
from fusion_platform.learners.losses_torch import LOSSES, pooled

BAGS_PER_STEP = 16
FEWEST_STEPS = 8
"""In an epoch: a small cohort takes smaller batches, so that `patience` means as much there."""
WEIGHT_DECAY = 1e-2
TILE_LOSS = 0.5
"""The weight of the attended tiles' own errors. Without it nothing trains what a heatmap shows of a single tile."""


class Network(nn.Module):
    def __init__(self, dimensions: int, hidden: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.embed = nn.Linear(dimensions, hidden)
        self.dropout = nn.Dropout(dropout)
        self.content = nn.Linear(hidden, hidden // 2)
        self.gate = nn.Linear(hidden, hidden // 2)
        self.interest = nn.Linear(hidden // 2, 1)
        self.classify = nn.Linear(hidden, classes)

    def forward(self, bags: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        """Each tile's attention and logits, as bags x tiles x 1 and x classes, padded with tiles of no attention."""
        sizes = [len(tiles) for tiles in bags]
        hidden = self.dropout(self.embed(torch.cat(bags)).relu())
        interest = self.interest(self.content(hidden).tanh() * self.gate(hidden).sigmoid())
        attention = pad_sequence(list(interest.split(sizes)), batch_first=True, padding_value=-torch.inf).softmax(1)
        return attention, pad_sequence(list(self.classify(hidden).split(sizes)), batch_first=True)


def train(
    learner: Any, bags: Sequence[Bag], y: np.ndarray, checked: np.ndarray
) -> tuple[dict[str, np.ndarray], list[float]]:
    """For a `GatedAttention`: the best epoch's weights, and every epoch's loss on the bags in the mask `checked`."""
    random = np.random.default_rng(learner.seed)
    targets, fitted = torch.from_numpy(y), np.flatnonzero(~checked)
    loss, most_steps = LOSSES[learner.head], max(1, len(fitted) // HEADS[learner.head].fewest_in_batch)
    steps = min(most_steps, max(FEWEST_STEPS, len(fitted) // BAGS_PER_STEP))

    def tiles_of(row: int, most: int | None = None) -> torch.Tensor:
        tiles = bags[row].features()
        if most and len(tiles) > most:
            tiles = tiles[random.choice(len(tiles), most, replace=False)]
        return torch.as_tensor(learner.scale(tiles), dtype=torch.float32)

    with reproducible(learner.seed):
        network = Network(len(learner.centre_), learner.hidden, len(learner.classes_), learner.dropout)
        optimizer = torch.optim.AdamW(
            network.parameters(), learner.learning_rate, weight_decay=WEIGHT_DECAY, fused=True
        )
        best, losses = as_arrays(network), []
        for epoch in range(learner.epochs):
            network.train()
            for rows in np.array_split(random.permutation(fitted), steps):
                attention, logits = network([tiles_of(row, learner.tiles_per_sample) for row in rows])
                optimizer.zero_grad()
                of_tiles = loss.of_tiles(attention.detach(), logits, targets[rows])
                (loss(pooled(attention, logits), targets[rows]) + TILE_LOSS * of_tiles).backward()
                optimizer.step()

            network.eval()
            with torch.no_grad():
                logits = torch.cat([pooled(*network([tiles_of(row)])) for row in np.flatnonzero(checked).tolist()])
                losses.append(loss(logits, targets[checked]).item())
            since_best = epoch - int(np.argmin(np.nan_to_num(losses, nan=np.inf)))
            if since_best == 0:
                best = as_arrays(network)
            elif since_best >= learner.patience:
                break
    return best, losses
