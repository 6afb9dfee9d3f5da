"""The networks' losses, by the name of their head. `outputs` is samples x columns, and `y` the head's `targets`."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn


class Loss(ABC):
    @abstractmethod
    def __call__(self, outputs: Tensor, y: Tensor) -> Tensor: ...

    @abstractmethod
    def of_tiles(self, attention: Tensor, outputs: Tensor, y: Tensor) -> Tensor:
        """The loss if each tile answered alone, for its share of its bag. The first two are bags x tiles x columns."""


def pooled(attention: Tensor, outputs: Tensor) -> Tensor:
    return (attention * outputs).sum(1)


class CrossEntropy(Loss):
    def __call__(self, outputs: Tensor, y: Tensor) -> Tensor:
        return nn.functional.cross_entropy(outputs, y)

    def of_tiles(self, attention: Tensor, outputs: Tensor, y: Tensor) -> Tensor:
        return (-pooled(attention, outputs.log_softmax(2))).gather(1, y[:, None]).mean()


class SquaredError(Loss):
    """Halved, so that it is a negative log likelihood like the others."""

    def __call__(self, outputs: Tensor, y: Tensor) -> Tensor:
        return (outputs[:, 0] - y).square().mean() / 2

    def of_tiles(self, attention: Tensor, outputs: Tensor, y: Tensor) -> Tensor:
        return pooled(attention, (outputs - y[:, None, None]).square()).mean() / 2


class PartialLikelihood(Loss):
    """Cox's negative log partial likelihood per event, with Breslow's ties. It is 0 where there is no event."""

    def __call__(self, outputs: Tensor, y: Tensor) -> Tensor:
        return self._between(outputs[:, 0], outputs[:, 0], y)

    def of_tiles(self, attention: Tensor, outputs: Tensor, y: Tensor) -> Tensor:
        return self._between(pooled(attention, outputs)[:, 0], (attention.log() + outputs).logsumexp(1)[:, 0], y)

    @staticmethod
    def _between(at_event: Tensor, at_risk: Tensor, y: Tensor) -> Tensor:
        """From each sample's log hazard at its own event, and while it is at risk at another's."""
        earliness, order = (-y[:, 0]).sort(stable=True)
        last_at_risk = torch.searchsorted(earliness, -y[:, 0], right=True) - 1
        totals = at_risk[order].logcumsumexp(0)[last_at_risk]
        return ((totals - at_event) * y[:, 1]).sum() / y[:, 1].sum().clamp(min=1)


LOSSES: dict[str, Loss] = {"classes": CrossEntropy(), "hazards": PartialLikelihood(), "amounts": SquaredError()}
