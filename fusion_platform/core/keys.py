"""Keys: the hash of everything that a stored thing depends on."""

import dataclasses
import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel


def key_of(*dependencies: Any) -> str:
    text = json.dumps(dependencies, default=_plain, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@cache
def code_key() -> str:
    """Changes with the platform's source, so that nothing fitted outlives the code that fitted it.

    Per-file features are too costly for that; their recipes carry a version number instead.
    """
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*")):
        if path.suffix in (".py", ".html", ".jinja"):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        return vars(value)
    if isinstance(value, Path):
        return str(value)
    return value.tolist()
