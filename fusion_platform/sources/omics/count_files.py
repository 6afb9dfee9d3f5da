"""Gathers files that each hold one sample into a matrix."""

import threading
from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.items import Exclusion, Item
from fusion_platform.core.limits import MAX_MATRIX_VALUES, check_count
from fusion_platform.core.matrix import Matrix, as_names
from fusion_platform.execution import in_threads
from fusion_platform.sources.identity.barcodes import patient_in
from fusion_platform.sources.listing import less_ending
from fusion_platform.sources.omics.count_formats import (
    BETA_FILE_SUFFIXES,
    COUNT_FILE_SUFFIXES,
    CountColumns,
    find_layout,
)
from fusion_platform.sources.omics.count_parsing import ids_and_values, symbols_of
from fusion_platform.sources.omics.count_template import CountTemplate
from fusion_platform.sources.omics.feature_ids import Features, find_features
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.sources.tabular.table_finder import FoundTable, open_grid
from fusion_platform.sources.tabular.text_files import bytes_of

_KNOWN_ID_LISTS = 4
"""Files mostly list the same features, or those of a few array platforms."""


@dataclass(frozen=True)
class _Sample:
    file: SourceFile
    layout: CountColumns
    listed: pl.Series | np.ndarray
    """Its features' names; or, in formats where every file lists others, their hashes."""
    values: np.ndarray
    summary: dict[str, float]


class _Reader:
    """Reads files from several threads, and remembers their features without keeping a copy for each."""

    def __init__(self, column: str | None) -> None:
        self.column = column
        self.known: list[tuple[pl.Series, Features]] = []
        self.sparse = pl.DataFrame(schema={"hash": pl.UInt64, "name": pl.String})
        self.template: tuple[CountTemplate, CountColumns, Features] | None = None
        self.templates_to_try = _KNOWN_ID_LISTS
        self.lock = threading.Lock()
        self.value_count = 0

    def read(self, file: SourceFile) -> _Sample | Exclusion:
        try:
            with file.on_disk() as path:
                layout, features, row = self._by_template(path) or self._parse(path)
        except FusionError as error:
            return Exclusion(None, file.name, str(error))
        listed: pl.Series | np.ndarray = features.names
        with self.lock:
            self.value_count += len(row)
            check_count("The folder", self.value_count, MAX_MATRIX_VALUES, "values")
            if layout.format.absent == "zero":
                named = pl.DataFrame({"hash": features.names.hash(), "name": features.names})
                self.sparse = pl.concat([self.sparse, named.join(self.sparse, on="hash", how="anti")], rechunk=True)
                listed = named["hash"].to_numpy()
        return _Sample(file, layout, listed, features.values_of(row).astype(np.float32), features.summary_of(row))

    def _by_template(self, path: Path) -> tuple[CountColumns, Features, np.ndarray] | None:
        if self.template is None:
            return None
        template, layout, features = self.template
        row = template.read(bytes_of(path))
        return None if row is None else (layout, features, row)

    def _parse(self, path: Path) -> tuple[CountColumns, Features, np.ndarray]:
        grid = open_grid(path)
        layout = find_layout(grid, self.column, may_be_matrix=False)
        if layout is None:
            raise FusionError(f"{path} is in no known format of one sample's counts or betas.")
        ids, row = ids_and_values(grid, layout)
        features = self._features(ids, grid, layout)
        if self.templates_to_try > 0 and layout.ids == [0] and grid.separator == "\t" and not np.any(row % 1):
            self.templates_to_try -= 1
            template = CountTemplate.of(bytes_of(path), layout.header_lines(grid), len(row), layout.value)
            self.template = (template, layout, features) if template else None
        return layout, features, row

    def _features(self, ids: pl.Series, grid: FoundTable, layout: CountColumns) -> Features:
        for known, features in self.known:
            if known.equals(ids):
                return features
        features = find_features(ids, symbols_of(grid, layout), grid.path)
        self.known = [(ids, features), *self.known[: _KNOWN_ID_LISTS - 1]]
        return features


def read_count_files(files: list[SourceFile], column: str | None) -> Matrix:
    """A samples x features matrix. An unreadable file is left out, with the reason; mixed formats are an error."""
    reader = _Reader(column)
    results = in_threads(reader.read, files, "Reading count files")
    left_out = [result for result in results if isinstance(result, Exclusion)]
    samples = [result for result in results if isinstance(result, _Sample)]
    del results
    if not samples:
        raise FusionError(left_out[0].reason)
    examples = {sample.layout.format.name: sample.file.name for sample in samples}
    if len(examples) > 1:
        kinds = some_of(f"{kind} ({name})" for kind, name in examples.items())
        raise FusionError(f"One modality cannot mix {kinds}. Choose its files with `pattern`.")
    layout, items = samples[0].layout, items_of([sample.file for sample in samples])
    summaries = [sample.summary for sample in samples]
    names, symbols, notes = _common_features(samples, reader)
    check_count("The folder", len(samples) * len(names), MAX_MATRIX_VALUES, "values")
    values = _stack(samples, names)
    units = layout.units or ("counts" if any(summaries) else None)
    found = summaries if any(summaries) else None
    return Matrix(items, as_names(names), values, units, as_names(symbols), found, left_out + notes)


def _common_features(samples: list[_Sample], reader: _Reader) -> tuple[pl.Series, pl.Series, list[Exclusion]]:
    """The matrix's feature names and symbols, and a note if probes were dropped because some files lack them."""
    first = samples[0]
    if isinstance(first.listed, np.ndarray):
        names = reader.sparse["name"].sort()
        return names, names, []
    names, notes = first.listed, []
    others = {id(sample.listed): sample for sample in samples if sample.listed is not first.listed}
    for sample in others.values():
        shared = names.filter(names.is_in(pl.Series(sample.listed).implode()))
        if len(shared) == len(sample.listed) == len(names):
            continue
        counts = f"{first.file.name} lists {len(first.listed)} features and {sample.file.name} {len(sample.listed)}"
        if first.layout.format.absent == "error" or shared.is_empty():
            raise FusionError(
                f"{counts}, {len(shared)} of them the same. One is cut short, or was counted against another "
                "annotation. Copy it again, or choose files with `pattern`."
            )
        names = shared
        notes = [Exclusion(None, "probes", f"only the {len(names)} that every file lists are used: {counts}")]
    symbols = [features.symbols for _, features in reader.known if features.names.equals(names)]
    return names, symbols[0] if symbols else names, notes


def _stack(samples: list[_Sample], names: pl.Series) -> np.ndarray:
    """The values as samples x `names`. Empties `samples` as it goes, so that they are never held twice."""
    values = np.zeros((len(samples), len(names)), np.float32)
    columns = pl.DataFrame({"name": names, "hash": names.hash()}).with_row_index("column")
    listed, source, target = None, np.empty(0, int), np.empty(0, int)
    while samples:
        sample = samples.pop()
        if sample.listed is names:
            values[len(samples)] = sample.values
            continue
        if sample.listed is not listed:
            listed, key = sample.listed, "hash" if isinstance(sample.listed, np.ndarray) else "name"
            pairs = pl.DataFrame({key: listed}).with_row_index().join(columns.select(key, "column"), on=key)
            source, target = (pairs[name].to_numpy().astype(np.intp) for name in ("index", "column"))
        values[len(samples), target] = sample.values[source]
    return values


def items_of(files: list[SourceFile]) -> list[Item]:
    """An item per file. Files that share a name, as STAR's and Salmon's do, take their sample id from a folder."""
    paths = [PurePosixPath(file.name) for file in files]
    uses = Counter(path.name for path in paths)
    share_top_folder = len({path.parts[0] for path in paths}) == 1
    items, endings = [], COUNT_FILE_SUFFIXES + BETA_FILE_SUFFIXES
    for file, path in zip(files, paths, strict=True):
        source_id = less_ending(path.name, endings) if file.source_id is None else file.source_id
        by_name = path.name.startswith(source_id) and not patient_in(source_id)
        if by_name and (uses[path.name] > 1 or not source_id):
            source_id = path.parent.name if share_top_folder else path.parts[0]
        items.append(Item(file.name, (source_id.rstrip("._-") if by_name else source_id) or file.name, file.patient_id))
    return items
