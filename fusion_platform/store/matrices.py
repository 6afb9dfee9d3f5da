"""Feature matrices in Parquet: a row per item with its values as one array, and the features' names beside it."""

import json
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from fusion_platform.core import checksums
from fusion_platform.core.files import atomic
from fusion_platform.core.items import Exclusion, Item
from fusion_platform.core.matrix import Matrix, as_names
from fusion_platform.store.objects import Store
from fusion_platform.store.quick_parquet import QuickParquet, as_frame

_VALUES_PER_ROW_GROUP = 4_000_000
_COMPRESSED_FROM = 1_000_000
"""A matrix of fewer values takes a few megabytes as it is, and decompressing would be most of every read."""
MAPPED_FROM = 50_000_000
"""From this many values, workers share one memory-mapped copy of a matrix instead of each reading its own."""
_ITEM_COLUMNS = ("name", "source_id", "patient_id")


@dataclass(frozen=True)
class StoredMatrix:
    store: Store
    key: str

    @property
    def values_path(self) -> Path:
        return self.store.path("matrices", self.key)

    @property
    def features_path(self) -> Path:
        return self.store.path("features", self.key)

    def exists(self) -> bool:
        return self.store.has(self.values_path) and self.store.has(self.features_path)

    def write(self, matrix: Matrix) -> None:
        symbols = matrix.features if matrix.symbols is None else matrix.symbols
        features = pl.DataFrame({"feature": matrix.features, "symbol": symbols})
        features = features.with_columns(units=pl.lit(matrix.units, pl.String))
        rows = _item_rows(matrix)
        left_out = [(exclusion.item, exclusion.reason) for exclusion in matrix.left_out]
        left_out += rows.drop_nulls("unusable").select("name", "unusable").rows()
        metadata = {"left_out": json.dumps(left_out)}
        group = max(1, _VALUES_PER_ROW_GROUP // len(features))
        self.store.ensure(self.features_path, lambda path: features.write_parquet(path, metadata=metadata))
        write = partial(rows.write_parquet, row_group_size=group)
        if matrix.values.size < _COMPRESSED_FROM:
            write = partial(write, compression="uncompressed", statistics=False)
        self.store.ensure(self.values_path, write)

    def items(self) -> list[Item]:
        return [Item(*row) for row in self.quality().select(_ITEM_COLUMNS).iter_rows()]

    def quality(self) -> pl.DataFrame:
        """Each usable item's ids, the `total` of its values, the share `missing`, and its `unassigned` reads."""
        rows = pl.scan_parquet(self.values_path, glob=False).drop("values")
        return rows.filter(pl.col("unusable").is_null()).collect()

    def left_out(self, modality: str) -> list[Exclusion]:
        listed = json.loads(pl.read_parquet_metadata(self.features_path)["left_out"])
        return [Exclusion(modality, item, reason) for item, reason in listed]

    def features(self) -> pl.DataFrame:
        """`feature`, `symbol` and `units`, in the order of the values."""
        return _features(self.features_path)

    def names(self) -> np.ndarray:
        return _names(self.features_path)

    def rows(self, names: list[str]) -> np.ndarray:
        """Items x features for the named items. The whole matrix is cached for later calls."""
        positions, values = _load(self.values_path)
        return values[[positions[name] for name in names]]

    def read_rows(self, names: list[str]) -> list[pl.Series]:
        """Each named item's values, for a single read, which caches nothing."""
        with QuickParquet(self.values_path) as file:
            [stored], copied = file.lists("name"), file.copy_floats("values")
        if copied is None:
            stored, values = self._decode(stored, names)
        else:
            values = as_frame(pa.RecordBatch.from_arrays([copied], ["values"])).to_series()
        positions = {name: row for row, name in enumerate(stored)}
        return [values[positions[name]] for name in names]

    def _decode(self, stored: list[str], names: list[str]) -> tuple[list[str], pl.Series]:
        """The named items in the order in which they are `stored`, and their values. Other items are skipped."""
        wanted = set(names)
        places = [row for row, name in enumerate(stored) if name in wanted] or [0]
        span = places[-1] - places[0] + 1
        rows = pl.scan_parquet(self.values_path, glob=False).slice(places[0], span)
        if len(places) < span:
            rows = rows.filter(pl.col("name").is_in(names))
        return [stored[place] for place in places], rows.select("values").collect().to_series()


def _item_rows(matrix: Matrix) -> pl.DataFrame:
    rows = pl.DataFrame(matrix.items, schema=dict.fromkeys(_ITEM_COLUMNS, pl.String))
    unassigned = [sum(summary.values()) if summary else None for summary in matrix.summaries or [{}] * len(rows)]
    rows = rows.with_columns(
        pl.Series("total", [np.nansum(row, dtype=np.float64) for row in matrix.values], pl.Float64),
        pl.Series("missing", [np.count_nonzero(np.isnan(row)) / len(row) for row in matrix.values], pl.Float64),
        pl.Series("unassigned", unassigned, pl.Float64, strict=False),
        pl.Series("values", matrix.values),
    )
    # An empty row is unusable only in omics, which have units. A patient with no known clinical value is kept.
    no_values = pl.lit(matrix.units is not None) & (pl.col("missing") == 1)
    no_reads = pl.lit(matrix.units == "counts") & (pl.col("total") == 0)
    reason = pl.when(no_values).then(pl.lit("it has no values")).when(no_reads).then(pl.lit("it has no reads"))
    return rows.with_columns(unusable=reason)


# Every fold of a worker reads the same few matrices.
@lru_cache(maxsize=8)
def _features(path: Path) -> pl.DataFrame:
    with QuickParquet(path) as file:
        return as_frame(pa.RecordBatch.from_arrays(file.arrays(*file.names), file.names))


@lru_cache(maxsize=8)
def _names(path: Path) -> np.ndarray:
    return as_names(_features(path)["feature"])


@lru_cache(maxsize=4)
def _load(path: Path) -> tuple[dict[str, int], np.ndarray]:
    names = pl.read_parquet(path, columns=["name"], glob=False)["name"]
    positions = {name: row for row, name in enumerate(names)}
    with pq.ParquetFile(path) as file:
        kind = file.schema_arrow.field("values").type
        shape, dtype = (len(names), kind.list_size), np.dtype(kind.value_type.to_pandas_dtype())
        if shape[0] * shape[1] < MAPPED_FROM:
            return positions, pl.read_parquet(path, columns=["values"], glob=False)["values"].to_numpy()
        # Only a cache: whoever finds it absent or damaged makes it again.
        mapped = path.with_suffix(".raw")
        if not checksums.verify(mapped) or mapped.stat().st_size != shape[0] * shape[1] * dtype.itemsize:
            with atomic(mapped) as temporary, temporary.open("wb") as raw:
                for group in range(file.num_row_groups):
                    file.read_row_group(group, ["values"])["values"].combine_chunks().flatten().to_numpy().tofile(raw)
    return positions, np.asarray(np.memmap(mapped, dtype, "r", shape=shape))
