"""Reads a matrix just as a program wrote it, several times faster than cell by cell.

CSV readers pay for every column and copy every cell. Here the cells stay where they are, and Arrow casts them as one.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import numpy as np
import polars as pl
import pyarrow as pa

from fusion_platform.execution import worker_count
from fusion_platform.sources.grids import Grid, holds_other_rows
from fusion_platform.sources.limits import MAX_MATRIX_VALUES, check_count
from fusion_platform.sources.text_files import blocks_of

T = TypeVar("T")

_BLOCK_BYTES = 2**20
"""Small enough for its copies to stay in the processor's cache."""


class _Irregular(Exception):
    pass


def read_regular(grid: Grid, text_columns: dict[int, str]) -> tuple[pl.DataFrame, list[np.ndarray]] | None:
    """The columns of text, and the other columns' values in blocks of rows. None if anything is irregular."""
    if grid.separator is None:
        return None
    parse = partial(_parse, ord(grid.separator), len(grid.header), list(text_columns))
    texts, blocks, count = [], [], 0
    try:
        for text, values in _map_ahead(parse, blocks_of(grid.path, _BLOCK_BYTES, grid.header_line)):
            count += values.size
            check_count(grid.path, count, MAX_MATRIX_VALUES, "values")
            texts.append(pa.table(text, list(text_columns.values())))
            blocks.append(values)
        return _unquoted(pl.DataFrame(pa.concat_tables(texts))), blocks
    except (_Irregular, pa.ArrowInvalid, pl.exceptions.ComputeError):
        return None


def _parse(separator: int, width: int, text_columns: list[int], block: bytes) -> tuple[list[pa.Array], np.ndarray]:
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n")
    data = np.frombuffer(block.rstrip(b"\n") + b"\n", np.uint8)
    starts, ends = _cell_bounds(data, separator, width)
    text = [_cells(data, starts[column::width], ends[column::width]).drop_null() for column in text_columns]

    lengths = ends - starts
    gaps, short = lengths == 0, np.flatnonzero(lengths == len("NA"))
    gaps[short] = (data[starts[short]] == ord("N")) & (data[starts[short] + 1] == ord("A"))
    gaps.reshape(-1, width)[:, text_columns] = True
    numbers = _cells(data, starts, ends, gaps).cast(pa.float32())
    values = np.frombuffer(numbers.buffers()[1], np.float32, len(numbers))[::2].copy()
    values[gaps] = np.nan
    if np.isinf(values).any():
        raise _Irregular
    return text, values.reshape(-1, width).take(np.delete(np.arange(width), text_columns), axis=1)


def _cell_bounds(data: np.ndarray, separator: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each cell starts and ends, if every line has `width` of them."""
    line_ends = data == ord("\n")
    ends = np.flatnonzero(line_ends | (data == separator)).astype(np.int32)
    if len(ends) != np.count_nonzero(line_ends) * width or not line_ends[ends[width - 1 :: width]].all():
        raise _Irregular
    return np.insert(ends[:-1] + 1, 0, 0), ends


def _cells(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, gaps: np.ndarray | bool = False) -> pa.Array:
    """Arrow's strings touch, so what lies between two cells is a string too. It is null, as the `gaps` are."""
    offsets, valid = np.empty(2 * len(starts), np.int32), np.zeros(2 * len(starts), bool)
    offsets[::2], offsets[1::2], valid[::2] = starts, ends, np.logical_not(gaps)
    buffers = np.packbits(valid, bitorder="little"), offsets, data
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, list(map(pa.py_buffer, buffers)))


def _unquoted(cells: pl.DataFrame) -> pl.DataFrame:
    """R puts names in quotation marks."""
    text = cells.select(pl.all().cast(pl.String).str.strip_chars().str.replace(r'^"([^"]*)"$', "$1").str.strip_chars())
    if holds_other_rows(text.to_series(0)) or any(column.str.contains('"', literal=True).any() for column in text):
        raise _Irregular
    return text


def _map_ahead(function: Callable[[bytes], T], blocks: Iterable[bytes]) -> Iterator[T]:
    """`Executor.map` would first read the whole file into memory."""
    threads, pending = worker_count(), deque[Future[T]]()
    with ThreadPoolExecutor(threads) as pool:
        for block in blocks:
            pending.append(pool.submit(function, block))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        yield from (task.result() for task in pending)
