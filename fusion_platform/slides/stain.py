"""Stain normalisation after Macenko et al. (2009), fitted to each slide by itself."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fusion_platform.slides.errors import UnusableSlide

# The reference that is customary with the method: optical densities of haematoxylin and eosin, and their amounts.
REFERENCE_STAINS = np.array([[0.5626, 0.7201, 0.4062], [0.2159, 0.8012, 0.5581]])
REFERENCE_AMOUNTS = np.array([1.9705, 1.0308])
GLASS = 240
LEAST_DENSITY = 0.15
_DENSITY = -np.log(np.arange(1, 257, dtype=np.float32) / GLASS)


@dataclass(frozen=True)
class Macenko:
    mixing: np.ndarray
    """3 x 3: maps this slide's optical densities to the reference's."""

    @classmethod
    def fit(cls, pixels: np.ndarray) -> Self:
        """Estimate a slide's two stains from its RGB bytes, of any shape x 3."""
        densities = _DENSITY[pixels.reshape(-1, 3)].astype(np.float64)
        stained = densities[(densities > LEAST_DENSITY).all(axis=1)]
        if len(stained) < 100:
            raise UnusableSlide("it is too pale for its stains to be estimated, which stain normalisation needs")
        plane = np.linalg.svd(stained, full_matrices=False)[2][:2]
        plane[0] *= np.sign(plane[0].sum())
        along, across = plane @ stained.T
        extremes = np.percentile(np.arctan2(across, along), [1, 99])
        if np.ptp(extremes) < 0.02:
            raise UnusableSlide("it shows one stain only, and stain normalisation needs two")
        stains = np.column_stack([np.cos(extremes), np.sin(extremes)]) @ plane
        unmixing = np.linalg.pinv(stains[np.argsort(-stains[:, 0])])  # haematoxylin absorbs more red
        strongest = np.percentile(stained @ unmixing, 99, axis=0)
        return cls(((unmixing * REFERENCE_AMOUNTS / strongest) @ REFERENCE_STAINS).astype(np.float32))

    def __call__(self, tile: np.ndarray) -> np.ndarray:
        densities = _DENSITY.take(tile.reshape(-1, 3)) @ -self.mixing
        return (GLASS * np.exp(densities, out=densities)).clip(max=255).astype(np.uint8).reshape(tile.shape)
