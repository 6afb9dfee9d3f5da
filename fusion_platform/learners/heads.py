"""What a network is trained to output for each kind of target, and how its outputs become scores."""

from typing import ClassVar

import numpy as np

from fusion_platform.core.softmax import softmax


class Head:
    """Its name in `HEADS` is also that of its loss in `losses_torch`. `outputs` is samples x columns."""

    fewest_in_batch: ClassVar[int] = 1

    def columns(self, y: np.ndarray) -> np.ndarray:
        """Which of the outcome's columns it predicts."""
        return np.zeros(1, int)

    def targets(self, y: np.ndarray) -> np.ndarray:
        """As the loss takes them."""
        return y

    def indicators(self, y: np.ndarray) -> np.ndarray:
        """Samples x columns: numbers that good outputs rise with."""
        raise NotImplementedError

    def rescaling(self, outputs: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
        """The factor and the offsets that centre the training samples' outputs, before `link`."""
        return 1.0, -outputs.mean(axis=0)

    def link(self, outputs: np.ndarray) -> np.ndarray:
        return outputs


class ClassHead(Head):
    """A logit for each class that is seen."""

    def columns(self, y: np.ndarray) -> np.ndarray:
        return np.unique(y)

    def targets(self, y: np.ndarray) -> np.ndarray:
        return np.unique(y, return_inverse=True)[1]

    def indicators(self, y: np.ndarray) -> np.ndarray:
        return (y[:, None] == self.columns(y)).astype(float)

    def rescaling(self, outputs: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
        """The probabilities come to average the classes' shares."""
        shares, offsets = self.indicators(y).mean(axis=0), np.zeros(outputs.shape[1])
        for _ in range(50):
            offsets += np.log(shares / self.link(outputs + offsets).mean(axis=0))
        return 1.0, offsets

    def link(self, outputs: np.ndarray) -> np.ndarray:
        return softmax(outputs, axis=-1)


class HazardHead(Head):
    """A log hazard ratio against the training mean. `y` is samples x 2: time and event."""

    fewest_in_batch = 12  # the loss compares patients with each other, and only at events

    def targets(self, y: np.ndarray) -> np.ndarray:
        """Times become ranks, which single precision cannot tie."""
        return np.column_stack([np.unique(y[:, 0], return_inverse=True)[1], y[:, 1]]).astype(np.float32)

    def indicators(self, y: np.ndarray) -> np.ndarray:
        """Events seen less events expected, by Nelson and Aalen's estimate."""
        places = np.unique(y[:, 0], return_inverse=True)[1]
        at_risk = np.bincount(places)[::-1].cumsum()[::-1]
        return (y[:, 1] - (np.bincount(places, y[:, 1]) / at_risk).cumsum()[places])[:, None]


class AmountHead(Head):
    """The amount in standard deviations, so that training is the same in any unit."""

    def targets(self, y: np.ndarray) -> np.ndarray:
        return ((y - y.mean()) / (y.std() or 1)).astype(np.float32)

    def indicators(self, y: np.ndarray) -> np.ndarray:
        return y[:, None]

    def rescaling(self, outputs: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
        return float(y.std()), y.mean() - y.std() * outputs.mean(axis=0)


HEADS: dict[str, Head] = {"classes": ClassHead(), "hazards": HazardHead(), "amounts": AmountHead()}
