"""Tile features in Parquet: a file per slide, a row per tile."""

from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import polars as pl
from cachetools import RRCache, cached

from fusion_platform.learners.bags.pooling import draw

CACHE_BYTES = 512 * 2**20


def write_bag(
    path: Path,
    features: np.ndarray,
    coords: np.ndarray | None,
    columns: Mapping[str, Any] | None = None,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write tiles x dimensions `features`. `columns` adds to or replaces `tile`, `x` and `y`: scalars or arrays."""
    x, y = (None, None) if coords is None else coords.T
    given = {"tile": np.arange(len(features)), "x": x, "y": y, **(columns or {})}
    tiles = pl.DataFrame({"features": features}).with_columns(pl.lit(v).alias(name) for name, v in given.items())
    # With the count and the sums in its footer, no worker has to read a whole slide for its mean.
    totals = np.r_[len(features), _sums(features)].astype("<f8")
    metadata = {**(metadata or {}), "totals": b64encode(totals.tobytes()).decode()}
    # Features hardly compress, and are read in every fold.
    tiles.cast(dict.fromkeys(("tile", "x", "y"), pl.Int32)).write_parquet(
        path, compression="uncompressed", statistics=False, metadata=metadata
    )


@dataclass(frozen=True)
class StoredBag:
    """The tiles of all of a sample's slides, read when asked for."""

    paths: Sequence[Path]

    def features(self) -> np.ndarray:
        return np.concatenate([_features(path) for path in self.paths])

    def mean(self) -> np.ndarray:
        sums, counts = zip(*map(_sum_and_count, self.paths), strict=True)
        return np.sum(sums, axis=0) / sum(counts)

    def sample(self, count: int, seed: int) -> np.ndarray:
        return _sample(tuple(self.paths), count, seed)


def _cache() -> Any:
    # Random eviction: training cycles through the cohort, so a full least-recently-used cache would never hit.
    return cached(RRCache(CACHE_BYTES, getsizeof=lambda array: array.nbytes), lock=Lock())


@_cache()
def _features(path: Path) -> np.ndarray:
    return pl.read_parquet(path, columns=["features"], glob=False)["features"].to_numpy().astype(np.float32, copy=False)


@_cache()
def _sample(paths: tuple[Path, ...], count: int, seed: int) -> np.ndarray:
    features = StoredBag(paths).features()
    return features[draw(len(features), count, seed)]


@lru_cache(maxsize=20_000)  # the same in every fold
def _sum_and_count(path: Path) -> tuple[np.ndarray, int]:
    if stored := pl.read_parquet_metadata(path).get("totals"):  # the first release wrote none
        totals = np.frombuffer(b64decode(stored), "<f8")
        return totals[1:], int(totals[0])
    features = _features(path)
    return _sums(features), len(features)


def _sums(features: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(features, np.float32).sum(axis=0, dtype=np.float64)
