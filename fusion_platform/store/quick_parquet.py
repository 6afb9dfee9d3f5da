"""Reads one Parquet file on the caller's thread, for when Polars would take longer to plan the read than to do it.

`pa.array`, `to_numpy` and `pl.Series` are avoided for Arrow's arrays: each imports pandas or `pyarrow.compute` on first
use, which takes far longer than a read.
"""

import os
import re
from pathlib import Path
from typing import Any, Self

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

_NUMBER = rb"([\x80-\xff]*[\x00-\x7f])"
_PLAIN_PAGE = re.compile(
    rb"\x15\x00"  # a data page
    rb"\x15%b\x15%b"  # its size in bytes, before and after compression
    rb"\x2c\x15%b"  # how many values it has
    rb"\x15\x00\x15\x06\x15\x06\x00\x00" % (_NUMBER, _NUMBER, _NUMBER)  # plain values, with no statistics
)
"""The header, in Thrift's compact form, of a page that ends with its values just as they lie in memory."""
_LONGEST_HEADER = 32
_POOL = pa.system_memory_pool()
"""Arrow's own pool takes memory in huge pages, and clearing one can take longer than a small read."""


class QuickParquet:
    """An open file, from its path or its content."""

    def __init__(self, source: Path | str | bytes) -> None:
        self._file = pa.BufferReader(source) if isinstance(source, bytes) else pa.OSFile(os.fsencode(source))
        self._reader = pq.ParquetReader(_POOL)
        self._reader.open(self._file, pre_buffer=False)
        self.names: list[str] = self._reader.schema_arrow.names

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def arrays(self, *names: str) -> list[pa.Array]:
        """For a file in which each column is one leaf, as any is but a struct."""
        columns = self._reader.read_all(list(map(self.names.index, names)), use_threads=False).columns
        return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in columns]

    def lists(self, *names: str) -> list[list[Any]]:
        return [array.to_pylist() for array in self.arrays(*names)]

    def copy_floats(self, name: str) -> pa.Array | None:
        """A column of float32 arrays of one length and with no nulls, copied straight from the file's pages.

        A general reader works out the row of every value, which takes several times as long. None unless the column
        is one row group, uncompressed and without statistics.
        """
        metadata = self._reader.metadata
        if metadata.num_row_groups != 1:
            return None
        chunk = metadata.row_group(0).column(self.names.index(name))
        written = chunk.path_in_schema, chunk.physical_type, chunk.compression
        if written != (f"{name}.list.element", "FLOAT", "UNCOMPRESSED"):
            return None
        values = pa.allocate_buffer(4 * chunk.num_values, _POOL)
        descriptor, place, unread = self._file.fileno(), chunk.data_page_offset, memoryview(values)
        while len(unread):
            if not (header := _PLAIN_PAGE.match(os.pread(descriptor, _LONGEST_HEADER, place))):
                return None
            size = 4 * _number(header[3])
            place += header.end() + _number(header[2])
            if not 0 < size <= _number(header[2]) or os.preadv(descriptor, [unread[:size]], place - size) != size:
                return None
            unread = unread[size:]
        flat = pa.Array.from_buffers(pa.float32(), chunk.num_values, [None, values])
        return pa.FixedSizeListArray.from_arrays(flat, chunk.num_values // metadata.num_rows)


def as_frame(table: pa.Table | pa.RecordBatch) -> pl.DataFrame:
    """Without Polars' threads, for which a forked process would wait for ever."""
    return pl.DataFrame(table.to_reader() if isinstance(table, pa.Table) else table)


def _number(digits: bytes) -> int:
    """Thrift stores twice a number, seven bits to a byte, the lowest first."""
    return sum((digit & 0x7F) << 7 * place for place, digit in enumerate(digits)) // 2
