"""Reads a skops file that holds only plain values and arrays, as a linear model's does, without importing skops.

skops imports all of scikit-learn, which takes a third of a prediction's time. This imports and calls nothing that a
file names, and unpickles nothing. Whatever it does not know is left to skops.
"""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

_PROTOCOL = 2
_KEY_TYPES = {"builtins.str": str, "builtins.int": int}

Node = dict[str, Any]


class NotPlain(Exception):
    """The file holds something else, such as one of scikit-learn's estimators, or is not laid out as expected."""


def load_plain(path: Path) -> Any:
    """What `skops.io.load` returns for this file, or `NotPlain`."""
    with zipfile.ZipFile(path) as archive:
        try:
            schema = json.loads(archive.read("schema.json"))
            if schema["protocol"] != _PROTOCOL:
                raise NotPlain
            return _Reader(archive).value(schema)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise NotPlain from error


class _Reader:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.by_id: dict[int, Any] = {}

    def value(self, node: Node) -> Any:
        """What was one object when it was saved is one again."""
        if node["__id__"] not in self.by_id:
            self.by_id[node["__id__"]] = self._make(node)
        return self.by_id[node["__id__"]]

    def _make(self, node: Node) -> Any:
        match node["__loader__"], _type_name(node):
            case "JsonNode", _:
                return json.loads(node["content"])
            case "ListNode", "builtins.list":
                return [self.value(item) for item in node["content"]]
            case "TupleNode", "builtins.tuple":
                return tuple(self.value(item) for item in node["content"])
            case "DictNode", "builtins.dict":
                pairs = zip(node["key_types"]["content"], node["content"].items(), strict=True)
                return {_KEY_TYPES[_type_name(kind)](key): self.value(item) for kind, (key, item) in pairs}
            case "NdArrayNode", name if node["type"] == "numpy":
                array = np.load(io.BytesIO(self.archive.read(node["file"])), allow_pickle=False)
                if name == "numpy.ndarray":
                    return array
                if array.ndim == 0 and name == f"numpy.{array.dtype.type.__name__}":
                    return array[()]
        raise NotPlain


def _type_name(node: Node) -> str:
    return f"{node['__module__']}.{node['__class__']}"
