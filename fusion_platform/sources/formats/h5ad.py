"""Reads AnnData's `.h5ad` files: samples in rows, described by `obs`, and features in columns, described by `var`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.limits import MAX_MATRIX_VALUES, check_count
from fusion_platform.core.read_errors import cause_of
from fusion_platform.sources.omics.matrix_parsing import ParsedMatrix
from fusion_platform.sources.tabular.headings import SAMPLE_COLUMNS, SYMBOL_COLUMNS
from fusion_platform.sources.tabular.tables import as_text, find_column

_SYMBOLS = (*SYMBOL_COLUMNS, "gene_symbols", "feature_name")
"""With the names that Scanpy and CELLxGENE give them."""


def is_h5ad(path: Path) -> bool:
    return path.suffix.lower() == ".h5ad"


@dataclass(frozen=True)
class H5ad:
    path: Path

    def values(self, layer: str | None = None) -> ParsedMatrix:
        with self._opened(backed=None) as data:
            layers = f"Its layers, which `column` can name: {some_of(data.layers) or 'none'}."
            if layer and layer not in data.layers:
                raise FusionError(f"{self.path} has no layer {layer!r}. {layers}")
            if not layer and data.X is None:
                raise FusionError(f"{self.path} has no matrix `X`. {layers}")
            ids, var = self._described(data.obs)["sample_id"], _as_table(data.var)
            stored = data.layers[layer] if layer else data.X
            values = stored.astype(np.float32).toarray() if hasattr(stored, "toarray") else stored.astype(np.float32)
            names = list(map(str, data.var_names))
        symbols = var[column] if (column := find_column(var, *_SYMBOLS)) else None
        return ParsedMatrix(ids.fill_null("").to_frame(), names, [values], samples_in="rows", symbols=symbols)

    def samples(self) -> pl.DataFrame:
        with self._opened(backed="r") as data:
            return self._described(data.obs)

    def _described(self, obs: Any) -> pl.DataFrame:
        """The ids are in a column such as `sample_id` if there is one, as in any table, and otherwise in the index."""
        table = _as_table(obs)
        column = find_column(table, *SAMPLE_COLUMNS)
        ids = table[column] if column else pl.Series(list(map(str, obs.index)), dtype=pl.String)
        if column and ids.drop_nulls().is_duplicated().any():
            raise FusionError(
                f"{self.path} has several rows for one {column!r}, as single cells do. Sum each sample's rows first, "
                "or rename that column if it holds no ids."
            )
        return pl.DataFrame([ids.alias("sample_id"), *(other for other in table if other.name != column)])

    @contextmanager
    def _opened(self, backed: Literal["r"] | None) -> Iterator[Any]:
        """Yield the AnnData, with `X` left on disk if it is `backed`."""
        import anndata  # slow to import
        import h5py

        try:
            with h5py.File(self.path) as file:  # before anndata loads anything
                for matrix in filter(None, [file.get("X"), *file.get("layers", {}).values()]):
                    shape = matrix.attrs.get("shape", matrix.attrs.get("h5sparse_shape", getattr(matrix, "shape", 0)))
                    check_count(self.path, int(np.prod(shape, dtype=float)), MAX_MATRIX_VALUES, "values")
            with warnings.catch_warnings(action="ignore"):  # about older layouts and repeated names
                data = anndata.read_h5ad(self.path, backed=backed)
            try:
                yield data
            finally:
                data.file.close()
        except FusionError:
            raise
        except Exception as error:  # anndata's errors have no common class
            raise FusionError(f"Cannot read {self.path} as AnnData: {cause_of(error)}. Write it again.") from None


def _as_table(frame: Any) -> pl.DataFrame:
    """A pandas frame's columns as text, with null for a gap."""
    cells = frame.astype(object).where(frame.notna(), None)
    return pl.DataFrame([as_text(pl.Series(str(name), cells[name].tolist(), strict=False)) for name in cells])
