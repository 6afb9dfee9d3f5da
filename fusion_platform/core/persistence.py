"""Saves fitted parts in a form that loads without running code from the file."""

import importlib
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.part import Part
from fusion_platform.core.plain_values import NotPlain, load_plain, save_plain

PART_PACKAGES = ("modalities", "learners", "omics", "fusion", "outcomes", "serving")
# What skops does not trust by itself, and our learners need.
TRUSTED_TYPES = ["sklearn.tree._tree.Tree"]
_PART = "__part__"


def save(value: Any, path: Path) -> None:
    data = _as_data(value)
    try:
        save_plain(data, path)
    except NotPlain:
        _skops().dump(data, path)


def load(path: Path) -> Any:
    with suppress(NotPlain):
        return _as_parts(load_plain(path))
    skops = _skops()
    try:
        return _as_parts(skops.load(path, trusted=TRUSTED_TYPES))
    except skops.exceptions.UntrustedTypesFoundException:
        unknown = set(skops.get_untrusted_types(file=path)) - set(TRUSTED_TYPES)
        raise FusionError(f"{path} holds types that no model of ours has: {some_of(unknown)}.") from None


@cache
def _skops() -> Any:
    """skops imports every package in scikit-learn, and two import PyTorch and Dask. Those are hidden meanwhile."""
    bridges = [f"sklearn.externals.array_api_compat.{name}" for name in ("torch", "dask")]
    for bridge in bridges:
        sys.modules.setdefault(bridge, None)  # type: ignore[arg-type]
    try:
        return importlib.import_module("skops.io")
    finally:
        for bridge in bridges:
            if sys.modules.get(bridge, True) is None:
                sys.modules.pop(bridge, None)


def _as_data(value: Any) -> Any:
    if isinstance(value, Part):
        return {_PART: type(value).__name__, **_as_data(vars(value))}
    if type(value) is dict:
        return {key: _as_data(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_as_data(item) for item in value)
    return value


def _as_parts(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_as_parts(item) for item in value)
    if type(value) is not dict:
        return value
    state = {key: _as_parts(item) for key, item in value.items()}
    if _PART not in state:
        return state
    part = object.__new__(_find_part(state.pop(_PART)))
    part.__dict__.update(state)
    return part


def _find_part(name: str) -> type[Part]:
    """Import our modules until one defines the part, starting with any whose text has such a class."""
    if name in Part.by_name:
        return Part.by_name[name]
    likely = (module for module, text in _texts() if f"class {name}(".encode() in text)
    for module in chain(likely, part_modules()):
        importlib.import_module(module)
        if name in Part.by_name:
            return Part.by_name[name]
    raise FusionError(f"This model has a part, {name}, from a newer version of fusion_platform. Upgrade.")


@cache
def _texts() -> list[tuple[str, bytes]]:
    """The name and the text of each module that may define parts."""
    package = Path(__file__).parents[1]
    files = (file for name in PART_PACKAGES for file in (package / name).rglob("*.py") if "_torch" not in file.name)
    return [(".".join(file.relative_to(package.parent).with_suffix("").parts), file.read_bytes()) for file in files]


def part_modules() -> Iterator[str]:
    """The modules that may define parts, at any depth. Those named `*_torch` import PyTorch, and define none."""
    for name in PART_PACKAGES:
        yield from modules_in(f"fusion_platform.{name}")


def modules_in(package: str) -> Iterator[str]:
    yield package
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}."):
        if not module.name.endswith("_torch"):
            yield from modules_in(module.name) if module.ispkg else [module.name]
