"""Loads stored parts that came from someone else. It accepts far less than skops does by itself.

skops trusts every estimator in scikit-learn, of which some open files that their attributes name or pass arrays to
native code unchecked, and it trusts NumPy's functions, which could stand in for a part's methods.
"""

import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.tree import DecisionTreeClassifier
from sklearn.tree._tree import Tree

from fusion_platform.core import persistence
from fusion_platform.core.errors import FusionError
from fusion_platform.core.part import Part

_NUMBER = r"numpy\.(bool_?|str_|u?int\d+|float\d+)"
# A part that keeps another of scikit-learn's estimators adds it here, once its `predict` is known to be plain NumPy.
_ESTIMATORS = "AdaBoostClassifier|DecisionTreeClassifier|LinearRegression|LogisticRegression|PCA|PLSRegression"
_TYPES = {
    "JsonNode": r"builtins\.\w+",
    "DictNode": r"builtins\.dict",
    "ListNode": r"builtins\.list",
    "TupleNode": r"builtins\.tuple",
    "TypeNode": rf"builtins\.(str|int|float|bool)|{_NUMBER}",  # of a dictionary's keys
    "NdArrayNode": rf"numpy\.ndarray|{_NUMBER}",
    "ObjectNode": rf"sklearn\.[\w.]+\.({_ESTIMATORS})",
    "TreeNode": r"sklearn\.tree\._tree\.Tree",
}
"""What each of skops's loaders may make."""
_LONGEST_SCHEMA = 2**28


def load_foreign(path: Path) -> Any:
    """As `persistence.load`, but it raises unless the file holds only plain values, arrays and known estimators."""
    _check_schema(path)
    loaded = persistence.load(path)
    values = list(values_in(loaded))
    owned = [value for value in values if isinstance(value, DecisionTreeClassifier) and "tree_" in vars(value)]
    if sum(isinstance(value, Tree) for value in values) != len(owned) or not all(map(_is_sound, owned)):
        raise FusionError("one of its decision trees points outside itself")
    return loaded


def values_in(value: Any) -> Iterator[Any]:
    """The value, and all that it holds at any depth, dictionaries' keys included."""
    yield value
    if isinstance(value, Part | BaseEstimator):
        value = vars(value)
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = list(value.flat)
    for item in value if isinstance(value, list | tuple) else ():
        yield from values_in(item)


def _check_schema(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > path.stat().st_size or archive.getinfo("schema.json").file_size > _LONGEST_SCHEMA:
            raise FusionError("its fitted parts unpack to more than a model's do")
        schema = json.loads(archive.read("schema.json"))
    by_id: dict[Any, dict[str, Any]] = {}
    for node in values_in(schema):
        if not isinstance(node, dict) or not {"__loader__", "__id__"} & node.keys():
            continue
        name = f"{node['__module__']}.{node['__class__']}"
        if not re.fullmatch(_TYPES.get(node["__loader__"], ""), name):
            raise FusionError(f"it holds a {name[:80]!r}, which no model of ours has")
        # skops shares whatever has one id, so a small file could stand for a vast value, or one that holds itself.
        number = node["__id__"]
        if not number or by_id.setdefault(number, node) != node or node.get("file") not in (None, f"{number}.npy"):
            raise FusionError("its fitted parts refer to each other as no model's do")
        if node["__loader__"] == "TreeNode" and node["__reduce__"]["args"]["content"][2]["content"] != "1":
            raise FusionError("one of its decision trees has several outputs")


def _is_sound(model: DecisionTreeClassifier) -> bool:
    """Native code follows a tree's numbers without checking them, so each must lead to a later node and a feature."""
    tree = model.tree_
    if not isinstance(tree, Tree) or not 0 < tree.node_count == tree.capacity:
        return False
    splits = np.flatnonzero(tree.children_left != -1)
    children, features = np.stack([tree.children_left, tree.children_right])[:, splits], tree.feature[splits]
    leads_on = (splits < children) & (children < tree.node_count)
    return bool(leads_on.all() and ((features >= 0) & (features < model.n_features_in_)).all())
