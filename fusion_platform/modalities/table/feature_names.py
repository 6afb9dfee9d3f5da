"""Finds a model's features in a new sample, however that spells them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.grouping import lists_by_key
from fusion_platform.core.rows import Row, is_series
from fusion_platform.sources.omics.gene_names import genes_of, plain_name

if TYPE_CHECKING:
    import pandas as pd


class FeatureFinder:
    """A feature is found by its exact name, else by its id without the version, its symbol, or its gene's other ids."""

    def __init__(
        self, names: list[str], symbols: list[str], can_lack: Callable[[np.ndarray], bool] | None = None
    ) -> None:
        """A symbol is empty where there is none, or several features share it.

        `can_lack` says whether a sample may lack the features in a mask. Their values are then NaN.
        """
        self.names = names
        self.symbols = symbols
        self.can_lack = can_lack
        # Requests tend to list the same 60,000 names, and matching them costs more than the prediction.
        self._positions = lru_cache(maxsize=4)(self._locate)
        self._last: tuple[Any, np.ndarray] | None = None
        self._listed: list[str] = []

    def as_row(self, given: dict[str, Any]) -> Mapping[str, Any]:
        """`given` as a `Row` if it lists the same names as the dict before it, so that none has to be looked up."""
        if len(given) > 4 * len(self.names):  # looking up the few that are needed is then quicker
            return given
        if (names := list(given)) != (listed := self._listed):
            self._listed = names
            return given
        with suppress(TypeError, ValueError, OverflowError), np.errstate(over="ignore"):
            return Row(listed, np.fromiter(given.values(), np.float32, len(given)))
        return given

    def values(self, given: "Mapping[str, Any] | pd.Series") -> np.ndarray:
        """The sample's values, in the order of `names`."""
        if isinstance(given, Row):
            return self._at(given.cells, self._positions_in(given.names))
        if is_series(given):
            return self._at(given.to_numpy(), self._positions_in(given.index))
        if not isinstance(given, Mapping):
            raise FusionError(f"give a file, or values by feature name, not {type(given).__name__}")
        with suppress(KeyError):
            return _numbers(list(map(given.__getitem__, self.names)), self.names)
        return self._at(np.fromiter(given.values(), object, len(given)), self._positions(tuple(given)))

    def lacking(self, given: "Mapping[str, Any] | pd.Series") -> np.ndarray:
        """A mask of the features that the sample does not list."""
        if isinstance(given, Row):
            return self._positions_in(given.names) < 0
        if is_series(given):
            return self._positions_in(given.index) < 0
        if all(map(given.__contains__, self.names)):
            return np.zeros(len(self.names), bool)
        return self._positions(tuple(given)) < 0

    def count_found(self, given: Sequence[str]) -> int:
        """How many of the model's features are among the `given` names."""
        return sum(map(bool, self._candidates(given)))

    def among(self, given: Sequence[str]) -> list[str]:
        """Those of the `given` names that stand for one of the model's features."""
        return [given[position] for position in sorted({p for found in self._candidates(given) for p in found})]

    def _positions_in(self, names: "Sequence[str] | pd.Index") -> np.ndarray:
        """The rows of one table share their names, which are then not looked at again."""
        last = self._last
        if isinstance(names, Sequence):
            if last is None or last[0] is not names:
                self._last = last = names, self._positions(tuple(names))
        elif last is None or not names.equals(last[0]):
            self._last = last = names, self._positions(tuple(names.tolist()))
        return last[1]

    def _at(self, listed: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return _numbers((listed if positions.min() >= 0 else np.append(listed, np.nan)).take(positions), self.names)

    def _locate(self, given: tuple[str, ...]) -> np.ndarray:
        """Each feature's position among the `given` names, or -1."""
        candidates = self._candidates(given)
        if not all(candidates):
            taken = {position for found in candidates for position in found}
            free = lists_by_key((gene, place) for place, gene in enumerate(genes_of(given)) if place not in taken)
            candidates = [
                found or free.pop(gene, []) for found, gene in zip(candidates, genes_of(self.names), strict=True)
            ]
        lacking = np.array([not found for found in candidates])
        if lacking.any() and not (self.can_lack and self.can_lack(lacking)):
            raise FusionError(
                f"the input lacks {lacking.sum()} of the {len(self.names)} features that the model needs: "
                f"{some_of(map(self._label, np.flatnonzero(lacking).tolist()))}"
            )
        if repeated := [self._label(feature) for feature, found in enumerate(candidates) if len(found) > 1]:
            raise FusionError(f"the input has more than one value for {some_of(repeated)}. Keep one of each.")
        return np.array([found[0] if found else -1 for found in candidates])

    def _candidates(self, given: Sequence[str]) -> list[list[int]]:
        places = {name: position for position, name in enumerate(given)}
        if len(places) == len(given) and all(map(places.__contains__, self.names)):  # far quicker, and the usual case
            return [[places[name]] for name in self.names]
        spelled: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(given):
            spelled[plain_name(name)].append(position)
        spelled.pop("", None)
        candidates = []
        for name, symbol in zip(self.names, self.symbols, strict=True):
            found = spelled.get(plain_name(name)) or spelled.get(plain_name(symbol), [])
            candidates.append([position for position in found if given[position] == name] or found)
        return candidates

    def _label(self, feature: int) -> str:
        name, symbol = self.names[feature], self.symbols[feature]
        return name if symbol in ("", name) else f"{symbol} ({name})"


def _numbers(values: Sequence[Any] | np.ndarray, names: list[str]) -> np.ndarray:
    """The values as float32, with NaN for None. Raises, naming the feature, for one that is no number."""
    if isinstance(values, np.ndarray) and values.dtype == np.float32:
        return values
    with suppress(TypeError, ValueError, OverflowError), np.errstate(over="ignore"):
        # `fromiter` is twice as quick for a list, since it does not first search it for nested ones.
        is_list = isinstance(values, list)
        numbers = np.fromiter(values, np.float32, len(values)) if is_list else np.asarray(values, np.float32)
        if numbers.ndim == 1:
            return numbers
    import pandas as pd

    for name, value in zip(names, values, strict=True):
        if value is not None and value is not pd.NA and not isinstance(value, float):
            try:
                float(value)
            except (TypeError, ValueError, OverflowError):
                raise FusionError(f"the value of {name} is not a number: {value!r:.40}") from None
    return np.array([None if value is pd.NA else value for value in values], dtype=np.float32)
