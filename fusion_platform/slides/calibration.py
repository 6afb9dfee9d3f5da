"""Synthetic H&E tiles for setting up and trying reduced precision, so that an encoder depends on no cohort's data."""

import numpy as np
from PIL import Image

from fusion_platform.slides.encoders import Encoder
from fusion_platform.slides.stain import REFERENCE_STAINS

TILE_COUNT, TRIAL_COUNT, SIZE = 12, 6, 256


def calibration_tiles() -> np.ndarray:
    """Tiles x SIZE x SIZE x RGB, from pale and blurred to dark and grainy. Always the same."""
    rng = np.random.default_rng(0)
    return np.stack([_tile(rng, SIZE, strength) for strength in np.linspace(0.4, 1.5, TILE_COUNT)])


def trial_tiles(encoder: Encoder) -> np.ndarray:
    """Other tiles, at the encoder's size, on which to try a reduced precision."""
    rng = np.random.default_rng(1)
    return np.stack([_tile(rng, encoder.input_size, strength) for strength in np.linspace(0.7, 1.3, TRIAL_COUNT)])


def _tile(rng: np.random.Generator, size: int, strength: float) -> np.ndarray:
    def field(grain: float, stretch: float = 1.0) -> np.ndarray:
        shape = (max(round(size / grain), 2), max(round(size / grain / stretch), 2))
        coarse = Image.fromarray(rng.standard_normal(shape, dtype=np.float32))
        return np.asarray(coarse.resize((size, size), Image.Resampling.BICUBIC))

    def above(values: np.ndarray, level: float) -> np.ndarray:
        return np.clip((values - level) * rng.uniform(2, 6), 0, 1)

    grain = rng.uniform(1.5, 4)
    tissue = above(field(rng.uniform(30, 120)) + 0.5 * field(12), rng.uniform(-2, 0))
    nuclei = above(field(rng.uniform(7, 18), rng.uniform(1, 1.6)), rng.uniform(0.3, 1.2))
    haematoxylin = 0.15 + nuclei * (1.2 + 0.35 * field(grain))
    eosin = rng.uniform(0.3, 1) * (0.8 + 0.3 * field(5, rng.uniform(1, 5)) + 0.2 * field(grain))
    amounts = np.stack([haematoxylin, eosin], axis=-1).clip(0) * tissue[..., None] * strength
    stains = REFERENCE_STAINS + rng.normal(0, 0.07, REFERENCE_STAINS.shape)
    return (rng.uniform(232, 250) * np.exp(-amounts @ stains)).clip(0, 255).astype(np.uint8)
