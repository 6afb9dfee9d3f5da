"""Reads and writes a skops file that holds only plain values and arrays, as a linear model's does, without skops.

skops imports all of scikit-learn, which takes longer than a prediction or a small fit. This imports and calls nothing
that a file names, and unpickles nothing. Whatever it does not know is left to skops.
"""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

_PROTOCOL, _SKOPS_VERSION = 2, "0.16.0"
"""The layout that this knows."""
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


def save_plain(value: Any, path: Path) -> None:
    """Write a file from which `skops.io.load` would return this value, or raise `NotPlain` and write nothing."""
    writer = _Writer()
    schema = writer.node(value) | {"protocol": _PROTOCOL, "_skops_version": _SKOPS_VERSION}
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in writer.arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
        archive.writestr("schema.json", json.dumps(schema))


class _Writer:
    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray | np.generic] = {}
        self.numbers: dict[int, tuple[int, Any]] = {}
        """Each object's number in the file, by its `id`. The object is kept, so that no other takes its `id`."""

    def node(self, value: Any) -> Node:
        number, _ = self.numbers.setdefault(id(value), (len(self.numbers) + 1, value))
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            kind, loader, rest = str, "JsonNode", {"content": json.dumps(value), "is_json": True}
        elif kind in (list, tuple):
            loader, rest = f"{kind.__name__.title()}Node", {"content": [self.node(item) for item in value]}
        elif kind is dict and len({str(key) for key in value if type(key) in _KEY_TYPES.values()}) == len(value):
            content = {str(key): self.node(item) for key, item in value.items()}
            loader, rest = "DictNode", {"content": content, "key_types": self.node([type(key) for key in value])}
        elif value is str or value is int:
            kind, loader, rest = value, "TypeNode", {}
        elif (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
            self.arrays[f"{number}.npy"] = value
            loader, rest = "NdArrayNode", {"type": "numpy", "file": f"{number}.npy"}
        else:
            raise NotPlain
        return {
            "__class__": kind.__name__,
            "__module__": kind.__module__,
            "__loader__": loader,
            "__id__": number,
        } | rest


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
