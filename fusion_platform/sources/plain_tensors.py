"""Reads a `.pt` file of plain tensors without PyTorch, whose import takes longer than reading a cohort of them.

It calls nothing that a file names. Whatever it does not know is left to PyTorch.
"""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_TYPES = {
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "DoubleStorage": "<f8",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
}


def load_tensors(path: Path) -> Any:
    """What `torch.load` returns, with an array for each tensor. None if the file holds anything else, or is damaged."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _Unpickler(archive).load()
    except Exception:  # unpickling may raise any, and PyTorch then names the fault
        return None


class _Tensor(NamedTuple):
    """Stands for PyTorch's function that makes a tensor. A file can change a function's attributes, but not these."""

    def __call__(
        self, cells: np.ndarray, offset: int, shape: tuple[int, ...], steps: tuple[int, ...], *rest: Any
    ) -> Any:
        if any(rest[2:]):  # such as a mark that the values are to be negated
            raise pickle.UnpicklingError
        last = offset + sum((length - 1) * step for length, step in zip(shape, steps, strict=True))
        if min(offset, *shape, *steps, 0) < 0 or not last < len(cells) == cells.size:
            raise pickle.UnpicklingError
        size = cells.itemsize
        return np.ndarray(shape, cells.dtype, cells, offset * size, [step * size for step in steps])


class _Unpickler(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive, self.folder = archive, archive.namelist()[0].partition("/")[0]
        order = f"{self.folder}/byteorder"
        is_packed = any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist())
        if is_packed or (order in archive.namelist() and archive.read(order) != b"little"):
            raise pickle.UnpicklingError
        super().__init__(archive.open(f"{self.folder}/data.pkl"))

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _TYPES:
            return _TYPES[name]
        known = {("torch._utils", "_rebuild_tensor_v2"): _Tensor(), ("collections", "OrderedDict"): OrderedDict}
        return known[module, name]

    def persistent_load(self, storage: Any) -> np.ndarray:
        _, dtype, key, *_ = storage
        if dtype not in _TYPES.values():
            raise pickle.UnpicklingError
        return np.frombuffer(self.archive.read(f"{self.folder}/data/{key}"), dtype)
