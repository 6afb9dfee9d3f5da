"""Reads tile embeddings that another tool made: CLAM, TRIDENT, STAMP, or plain arrays. Runs no code from a file."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.read_errors import cause_of
from fusion_platform.slides.saturation import MAY_BE_SATURATED, may_be_saturated
from fusion_platform.sources.plain_tensors import load_tensors

BAG_SUFFIXES = (".h5", ".hdf5", ".pt", ".npy")
"""Where one slide comes in several formats, the first is used: `.h5` files know where their tiles are."""
FEATURE_NAMES = ("features", "feats")


@dataclass(frozen=True)
class BagFile:
    features: np.ndarray
    """Tiles x dimensions."""
    coords: np.ndarray | None = None
    """Tiles x 2: the x and y of each top-left corner."""
    size: float | None = None
    """A tile's side, in the unit of `coords`."""
    in_microns: bool = False
    """Whether `coords` are in microns, and not in level-0 pixels."""
    encoder: str | None = None
    origin: tuple[int, ...] = (0, 0)
    """Where the slide's scanned area starts, which `fusion embed` records."""


def read_bag(path: Path) -> BagFile:
    """One slide's embeddings from an `.h5`, `.pt` or `.npy` file, with tile positions if it has them."""
    reader = {".pt": _read_pt, ".npy": _read_npy}.get(path.suffix.lower(), _read_h5)
    try:
        arrays, facts = reader(path)
    except pickle.UnpicklingError:
        raise FusionError("not a plain tensor or array; other objects are not loaded, as they can run code") from None
    except (OSError, KeyError, IndexError, TypeError, ValueError, RuntimeError, EOFError) as error:
        raise FusionError(f"not a readable {path.suffix} file ({cause_of(error)})") from None

    if may_be_saturated(facts):
        raise FusionError(MAY_BE_SATURATED)
    name = next((name for name in FEATURE_NAMES if name in arrays), None)
    if name is None:
        raise FusionError(f"no array named {' or '.join(FEATURE_NAMES)}; it holds {some_of(arrays) or 'nothing'}")
    features, coords = as_tiles(arrays[name]), arrays.get("coords")
    # STAMP names its array `feats` and measures in microns. Its oldest files give no unit, so their coords are dropped.
    in_microns = facts.get("unit") == "um" or "tile_size_um" in facts
    # A vector for the whole slide often comes with the positions of the tiles that it was made from.
    if (coords is not None and len(features) == 1 and np.size(coords) > 2) or (name == "feats" and not in_microns):
        coords = None
    if coords is not None:
        coords = np.asarray(coords)
        if coords.shape != (len(features), 2) or coords.dtype.kind not in "iuf" or not (abs(coords) < 2**31).all():
            raise FusionError(f"coords must hold an x and a y for each of {len(features)} tiles, not {coords.shape}")
    size = _fact(facts, *(("tile_size_um", "tile_size") if in_microns else ("patch_size_level0", "tile_extent")))
    encoder = _fact(facts, "encoder", "extractor")
    origin = tuple(map(int, facts.get("origin", (0, 0)))) if "recipe_version" in facts else (0, 0)
    return BagFile(
        features, coords, float(size) if size else None, in_microns, str(encoder) if encoder else None, origin
    )


def as_tiles(values: Any) -> np.ndarray:
    """Embeddings as tiles x dimensions, in 32 bits. A vector is one tile."""
    try:
        given = np.asarray(values)
    except ValueError:
        raise FusionError("the tiles' embeddings differ in length") from None
    if given.dtype.kind not in "iuf":
        raise FusionError("the embeddings are not numbers")
    if not given.size:
        raise FusionError("the embeddings hold no tiles")
    # Leading axes of length 1 are left over from batching.
    if not given.ndim or sum(length > 1 for length in given.shape[:-1]) > 1:
        raise FusionError(f"the embeddings must be tiles x dimensions, not {given.shape}")
    with np.errstate(over="ignore"):
        tiles = given.reshape(-1, given.shape[-1]).astype(np.float32)
    if not np.isfinite(tiles).all():
        faulty = np.flatnonzero(~np.isfinite(tiles).all(axis=1))
        raise FusionError(f"{len(faulty)} of {len(tiles)} tiles hold NaN or infinity, the first at row {faulty[0]}")
    return tiles


Contents = tuple[Mapping[str, Any], Mapping[str, Any]]
"""A file's arrays and its attributes, by name."""


def _read_h5(path: Path) -> Contents:
    """Through h5py's low-level calls, since its `Dataset` and `attrs` cost more than reading a small bag does."""
    import h5py

    with h5py.File(path) as file:
        root = h5py.h5g.open(file.id, b"/")
        arrays: dict[str, Any] = dict.fromkeys(name.decode(errors="replace") for name in root)
        facts = dict(file.attrs) if h5py.h5a.get_num_attrs(root) else {}
        for name in sorted(arrays.keys() & {*FEATURE_NAMES, "coords"}):
            dataset = h5py.h5d.open(root, name.encode())
            arrays[name] = np.empty(dataset.shape, dataset.dtype)
            dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, arrays[name])
            facts |= file[name].attrs if h5py.h5a.get_num_attrs(dataset) else {}
    return arrays, facts


def _read_pt(path: Path) -> Contents:
    if (loaded := load_tensors(path)) is None:
        return _read_with_torch(path)
    named = loaded if isinstance(loaded, dict) else {"features": loaded}
    return {str(name): value for name, value in named.items()}, {}


def _read_with_torch(path: Path) -> Contents:
    import torch

    # TRIDENT saves NumPy arrays with torch.save. Files from NumPy 1 name their module without the underscore.
    rebuild = np.empty(0).__reduce__()[0]
    arrays = [np.ndarray, np.dtype, rebuild, (rebuild, "numpy.core.multiarray._reconstruct")]
    torch.serialization.add_safe_globals([*arrays, *(type(np.dtype(code)) for code in "efdil")])  # type: ignore[list-item]
    loaded = torch.load(path, map_location="cpu", weights_only=True)
    named = loaded if isinstance(loaded, dict) else {"features": loaded}
    return {
        str(name): value.detach().float().numpy() if isinstance(value, torch.Tensor) else value
        for name, value in named.items()
    }, {}


def _read_npy(path: Path) -> Contents:
    with path.open("rb") as file:
        return {"features": np.lib.format.read_array(file, allow_pickle=False)}, {}


def _fact(facts: Mapping[str, Any], *names: str) -> Any:
    value = next((facts[name] for name in names if name in facts), None)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
