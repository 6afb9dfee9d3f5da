"""Encodes a slide's tiles in reduced precision, and checks a sample of them against fp32."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from fusion_platform.slides.encoders import ReadTile, Runner

LEAST_COSINE = 0.995
"""The lowest allowed cosine similarity between a tile's features and its fp32 features."""
SAFE_COSINE = 0.997
"""A checked tile below this is close to the limit, so similar tiles must be checked too."""
TILES_PER_CHECK, MOST_CHECKS = 128, 16


@dataclass(frozen=True)
class Encoded:
    features: dict[int, np.ndarray]
    """Each tile's feature vector by its row number. Background tiles are left out."""
    precision: str
    fp32_tiles: int
    checked_cosine: float | None = None
    """The lowest among the checked tiles that were left in reduced precision."""


class FirstPass:
    """A slide's features from the quick runner, with what tells which of its tiles to check."""

    def __init__(self, quick: Runner, pool: Executor) -> None:
        self.quick, self.pool = quick, pool
        self.features: dict[int, np.ndarray] = {}
        self.flatness: dict[int, float] = {}
        self.paleness: dict[int, float] = {}

    def add(self, read: ReadTile, rows: Sequence[int], on_tile: Callable[[int], None]) -> None:
        """Encode these rows. `on_tile` is told how many of them are done."""

        def read_and_rate(row: int) -> np.ndarray | None:
            if (tile := read(row)) is not None:
                self.flatness[row], self.paleness[row] = _flatness(tile), _paleness(tile)
            return tile

        self.features |= _encode(self.quick, read_and_rate, rows, self.pool, on_tile)


def check(first: FirstPass, read: ReadTile, reference: Runner, on_tile: Callable[[int], None]) -> Encoded:
    """The features of `first` in order, with those that differ too much from `reference`'s replaced.

    Rounding errors are largest in smooth tiles, such as glass and blur. So tiles are checked from the smoothest on, and
    given their fp32 features, until they agree. Overflow is most likely in pale tiles, so the palest is checked too.

    An evenly spread sample of the other tiles is also checked, and grows to MOST_CHECKS once any tile is wrong. If a
    tile in that sample is wrong, the whole slide is encoded again in fp32.
    """
    quick, flatness, paleness = first.quick, first.flatness, first.paleness
    features = dict(sorted(first.features.items()))

    def encode(rows: Sequence[int]) -> dict[int, np.ndarray]:
        return _encode(reference, read, rows, first.pool, on_tile)

    def compare(rows: list[int]) -> dict[int, tuple[float, np.ndarray]]:
        return {row: (float(cosines(features[row], exact)), exact) for row, exact in encode(rows).items()}

    def any_wrong(found: Iterable[tuple[float, np.ndarray]]) -> bool:
        return any(cosine < LEAST_COSINE for cosine, _ in found)

    def all_in_fp32() -> Encoded:
        return Encoded(encode(list(features)), reference.precision, len(features))

    if quick is reference or not features:
        return Encoded(features, quick.precision, len(features))

    # Half precision can overflow on any tile, so those that did are checked first.
    order = sorted(features, key=lambda row: (np.isfinite(features[row]).all(), -flatness[row]))
    spread = min((len(order) + TILES_PER_CHECK * 3 // 4) // TILES_PER_CHECK, MOST_CHECKS)
    ordinary = _spread_over(order, spread)
    batch = order[: 1 + spread // 4]
    checked, done = compare(batch + ordinary), len(batch)
    if any_wrong(checked[row] for row in ordinary):
        return all_in_fp32()
    while any(checked[row][0] < SAFE_COSINE for row in batch):
        batch = order[done : done + 2 + done // 8 * 2]
        checked |= compare(batch)
        done += len(batch)

    replaced = {row: exact for row, (cosine, exact) in checked.items() if cosine < SAFE_COSINE}

    rest = sorted((row for row in order if row not in checked), key=paleness.__getitem__)
    checked |= compare(rest[-1:])
    if any_wrong(checked.values()):
        sample = compare(_spread_over(rest[:-1], MOST_CHECKS))
        if any_wrong(sample.values()):
            return all_in_fp32()
        checked |= sample
        replaced |= {row: exact for row, (cosine, exact) in checked.items() if cosine < LEAST_COSINE}
    lowest = min((cosine for row, (cosine, _) in checked.items() if row not in replaced), default=None)
    precision = reference.precision if len(replaced) == len(features) else quick.precision
    return Encoded(features | replaced, precision, len(replaced), lowest)


def is_close_enough(trial: np.ndarray) -> bool:
    """Whether a precision with these cosines on ordinary tiles is worth using: slides' checks would seldom undo it."""
    return bool(trial.min() >= LEAST_COSINE and np.median(trial) >= SAFE_COSINE)


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Cosine similarity along the last axis; 0 where half precision overflowed."""
    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
        return np.nan_to_num((first * second).sum(axis=-1) / lengths)


def _encode(
    runner: Runner, read: ReadTile, rows: Sequence[int], pool: Executor, on_tile: Callable[[int], None]
) -> dict[int, np.ndarray]:
    found = {}
    for done, features in enumerate(runner.encode(read, rows, pool)):
        if features is not None:
            found[rows[done]] = features
        on_tile(done + 1)
    return found


def _spread_over(rows: list[int], count: int) -> list[int]:
    """At most `count` evenly spaced rows, starting with the last."""
    return [rows[rank] for rank in np.linspace(len(rows) - 1, 0, min(count, len(rows)), endpoint=False).astype(int)]


def _paleness(tile: np.ndarray) -> float:
    """A mean in which the brightest pixels count most, so that a dark tile with a patch of glass is pale too."""
    return float(np.square(np.square(np.square(tile[::16, ::4] / np.float32(255)))).mean())


def _flatness(tile: np.ndarray) -> float:
    """The share of pixels, in every 16th row, where the green channel's second difference is near zero."""
    green = tile[::16, :, 1].astype(np.int16)
    return float((abs(green[:, :-4] - 2 * green[:, 2:-2] + green[:, 4:]) <= 3).mean())
