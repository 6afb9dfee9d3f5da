"""Keys: the hash of everything that a stored thing depends on."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import BaseModel

PACKAGE = Path(__file__).parents[1]
NUMERIC_LIBRARIES = ("numpy", "scipy", "scikit-learn")
NETWORK_LIBRARIES = ("torch", "torchvision")


def key_of(*dependencies: Any) -> str:
    """32 hexadecimal digits that change with any of these plain values, settings, dataclasses, paths or arrays."""
    return hashlib.sha256(as_json(dependencies).encode()).hexdigest()[:32]


def as_json(value: Any) -> str:
    return json.dumps(value, default=_plain, separators=(",", ":"))


@cache
def code_key() -> str:
    """Changes with any byte of the platform's source. For what is cheap to make again, such as a report.

    Fitted things use `fitting_code.fitting_key`, and per-file features a version number in their recipe.
    """
    digest = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*")):
        if path.suffix in (".py", ".html", ".jinja"):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def library_versions(names: Iterable[str] = NUMERIC_LIBRARIES + NETWORK_LIBRARIES) -> list[tuple[str, str]]:
    """The name and version of those that are installed, found without importing them."""
    return [(name, found.version) for name in names if (found := next(iter(metadata.distributions(name=name)), None))]


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        return vars(value)
    if isinstance(value, Path):
        return str(value)
    return value.tolist()
