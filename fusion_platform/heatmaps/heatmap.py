"""A slide's tile scores, and where on the slide they belong."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Layout:
    coords: np.ndarray
    """Tiles x 2: the x and y of each top-left corner."""
    size: float | None = None
    """A tile's side, where it is known."""
    in_microns: bool = False
    """Otherwise lengths are in level-0 pixels."""
    thumbnail: np.ndarray | None = None
    extent: tuple[int, int] | None = None
    """The width and height that the thumbnail spans."""
    origin: tuple[int, ...] = (0, 0)
    """The level-0 x and y at which the scanned area starts."""

    def squares(self) -> np.ndarray:
        """Tiles x 4 corners x 2."""
        return self.coords[:, None] + np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (self.size or self._spacing())

    def _spacing(self) -> float:
        """The median distance to the next tile. Not the smallest: CLAM gives each piece of tissue its own grid."""
        from scipy.spatial import KDTree

        corners = np.unique(self.coords, axis=0)
        if len(corners) < 2:
            return 256.0
        return float(np.quantile(KDTree(corners).query(corners, k=2, p=np.inf)[0][:, 1], 0.5, method="lower"))


@dataclass(frozen=True)
class Heatmap:
    layout: Layout
    classes: list[str]
    probabilities: np.ndarray
    """Tiles x classes; NaN for a class that the model never saw. A single column is a score, such as a risk."""
    attention: np.ndarray | None = None

    def title(self, column: int) -> str:
        return f"Probability of {self.classes[column]}" if len(self.classes) > 1 else self.classes[column].capitalize()

    def limits(self) -> tuple[float, float]:
        """The ends of the colour scale. A score has none of its own, so they are those of most of the slide's tiles."""
        if len(self.classes) > 1:
            return 0, 1
        low, high = np.quantile(self.probabilities, [0.02, 0.98]).tolist()
        return (low, high) if low < high else (low - 1, high + 1)
