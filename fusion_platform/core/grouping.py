"""Groups (key, value) pairs by key. Order is kept, and looking up an absent key gives an empty group."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def lists_by_key(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def sets_by_key(pairs: Iterable[tuple[K, V]]) -> dict[K, set[V]]:
    return defaultdict(set, {key: set(values) for key, values in lists_by_key(pairs).items()})
