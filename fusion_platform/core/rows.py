"""One sample's values by name. Telling pandas' types apart here spares a prediction the import of pandas."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


class Row(Mapping[str, Any]):
    """A row of a matrix. All of the matrix's rows share one `names`, in which a name may repeat."""

    def __init__(self, names: Sequence[str], cells: np.ndarray) -> None:
        self.names = names
        self.cells = cells

    def __getitem__(self, name: str) -> Any:
        return self.cells[self._places[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}


def is_series(value: Any) -> "TypeGuard[pd.Series]":
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].Series)


def is_frame(value: Any) -> "TypeGuard[pd.DataFrame]":
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def is_named(value: Any) -> bool:
    """Whether it holds values by name, as a mapping or a pandas Series does."""
    return isinstance(value, Mapping) or is_series(value)
