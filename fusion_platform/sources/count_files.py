"""Gathers files that each hold one sample into a matrix."""

import threading
from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
import polars as pl

from fusion_platform.errors import FusionError, some_of
from fusion_platform.execution import in_threads
from fusion_platform.sources.barcodes import patient_in
from fusion_platform.sources.cells import as_numbers
from fusion_platform.sources.count_formats import Layout, find_layout
from fusion_platform.sources.count_template import CountTemplate
from fusion_platform.sources.feature_ids import Features, find_features
from fusion_platform.sources.grids import Grid, holds_other_rows, open_grid
from fusion_platform.sources.limits import MAX_MATRIX_VALUES, MAX_TABLE_CELLS, check_count
from fusion_platform.sources.matrix import Matrix, as_names
from fusion_platform.sources.records import Exclusion, Item, SourceFile
from fusion_platform.sources.text_files import bytes_of

_GENERAL = (".tsv", ".txt", ".csv", ".tab")
_COUNTS = (
    *_GENERAL,
    *(".rna_seq.augmented_star_gene_counts.tsv", ".rna_seq.star_gene_counts.tsv", ".rna_seq.star_splice_junctions.tsv"),
    *("readspergene.out.tab", "sj.out.tab", ".counts", ".htseq.counts", ".htseq_counts.txt", ".count", ".htseq"),
    *(".counts.txt", ".counts.tsv", "_counts.txt", "_counts.tsv", ".featurecounts.txt", "quant.sf"),
    *(".mirnas.quantification.txt", ".mirbase21.mirnas.quantification.txt", ".isoforms.quantification.txt"),
    *(".genes.results", ".isoforms.results", ".rsem.genes.results", ".rsem.isoforms.results"),
    *(".rsem.genes.normalized_results", ".rsem.isoforms.normalized_results"),
    *(".exon_quantification.txt", ".bt.exon_quantification.txt", ".junction_quantification.txt"),
    *("qc.genecounts.txt", "qc.genecounts.formatted.for.deseq.txt", "qc.exoncounts.formatted.for.dexseq.txt"),
)
_BETAS = (*_GENERAL, ".methylation_array.sesame.level3betas.txt", ".level3betas.txt")
# Where nothing else names a file's sample, its name does, less the longest of these endings.
COUNT_FILE_SUFFIXES = tuple(suffix + packing for suffix in _COUNTS for packing in ("", ".gz"))
BETA_FILE_SUFFIXES = tuple(suffix + packing for suffix in _BETAS for packing in ("", ".gz"))

_KNOWN_ID_LISTS = 4
"""Files mostly list the same features, or those of a few array platforms."""


@dataclass(frozen=True)
class _Sample:
    file: SourceFile
    layout: Layout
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
        self.template: tuple[CountTemplate, Layout, Features] | None = None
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

    def _by_template(self, path: Path) -> tuple[Layout, Features, np.ndarray] | None:
        if self.template is None:
            return None
        template, layout, features = self.template
        row = template.read(bytes_of(path))
        return None if row is None else (layout, features, row)

    def _parse(self, path: Path) -> tuple[Layout, Features, np.ndarray]:
        grid = open_grid(path)
        layout = find_layout(grid, self.column, may_be_matrix=False)
        if layout is None:
            raise FusionError(f"{path} is in no known format of one sample's counts or betas.")
        ids, row = _ids_and_values(grid, layout)
        features = self._features(ids, grid, layout)
        if self.templates_to_try > 0 and layout.ids == [0] and grid.separator == "\t" and not np.any(row % 1):
            self.templates_to_try -= 1
            template = CountTemplate.of(bytes_of(path), layout.header_lines(grid), len(row), layout.value)
            self.template = (template, layout, features) if template else None
        return layout, features, row

    def _features(self, ids: pl.Series, grid: Grid, layout: Layout) -> Features:
        for known, features in self.known:
            if known.equals(ids):
                return features
        symbols = None if layout.symbol is None else _text_columns(grid, layout, [layout.symbol]).to_series()
        features = find_features(ids, symbols, grid.path)
        self.known = [(ids, features), *self.known[: _KNOWN_ID_LISTS - 1]]
        return features


def read_count_files(files: list[SourceFile], column: str | None) -> Matrix:
    """A file that cannot be read is left out, with the reason. Files of different kinds are an error."""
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
    layout, items = samples[0].layout, _items([sample.file for sample in samples])
    summaries = [sample.summary for sample in samples]
    names, symbols, notes = _common_features(samples, reader)
    check_count("The folder", len(samples) * len(names), MAX_MATRIX_VALUES, "values")
    values = _stack(samples, names)
    units = layout.units or ("counts" if any(summaries) else None)
    return Matrix(
        items,
        as_names(names),
        values,
        units,
        as_names(symbols),
        summaries if any(summaries) else None,
        left_out + notes,
    )


def _common_features(samples: list[_Sample], reader: _Reader) -> tuple[pl.Series, pl.Series, list[Exclusion]]:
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
    """Empties `samples` as it goes, so that the values are never held twice."""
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


def _ids_and_values(grid: Grid, layout: Layout) -> tuple[pl.Series, np.ndarray]:
    table = _as_written(grid, layout, layout.ids, layout.value)
    if table is None:
        table = _cell_by_cell(grid, layout, [*layout.ids, layout.value])
        first = table.to_series(0)
        table = table.with_columns(as_numbers(table.to_series(-1), lambda row: f"{grid.path}, row of {first[row]}"))
    ids, values = table.to_series(0), table.to_series(-1)
    if len(layout.ids) > 1:
        ids = table.select(pl.concat_str(table.columns[:-1], separator=":")).to_series()
    if ids.has_nulls():
        raise FusionError(f"{grid.path} has a row with no id. Copy it again.")
    if values.has_nulls() and layout.units == "counts":
        empty = ids.filter(values.is_null())
        raise FusionError(f"{grid.path} has no count for {empty[0]}. It may be cut short; copy it again.")
    return ids, values.to_numpy()


def _text_columns(grid: Grid, layout: Layout, columns: list[int]) -> pl.DataFrame:
    table = _as_written(grid, layout, [*layout.ids, *columns], layout.value)
    return _cell_by_cell(grid, layout, columns) if table is None else table[:, len(layout.ids) : -1]


def _as_written(grid: Grid, layout: Layout, text: list[int], number: int) -> pl.DataFrame | None:
    """Polars reads a file just as its tool wrote it, ten times faster. None for one that has been edited."""
    if grid.separator != "\t":
        return None
    schema = {str(index): pl.Float64 if index == number else pl.String for index in range(len(grid.header))}
    try:
        scan = pl.scan_csv(
            bytes_of(grid.path),
            has_header=False,
            separator="\t",
            skip_lines=layout.header_lines(grid),
            schema=schema,
            null_values="NA",
        )
        table = scan.select(map(str, [*text, number])).collect()
    except pl.exceptions.PolarsError:
        return None
    values = table.to_series(-1).to_numpy()
    may_be_grouped = 100 <= np.fmax.reduce(values, initial=0) < 1000 and np.any(values % 1 > 0)  # as in 980, 1.234
    is_odd = table.is_empty() or holds_other_rows(table.to_series(0)) or np.isinf(values).any() or may_be_grouped
    return None if is_odd else table


def _cell_by_cell(grid: Grid, layout: Layout, columns: list[int]) -> pl.DataFrame:
    rows = []
    for line, cells in grid.rows(with_header=not layout.has_header):
        fitted = grid.fit(line, cells)
        rows.append([fitted[column].strip() or None for column in columns])
        check_count(grid.path, len(rows) * len(fitted), MAX_TABLE_CELLS, "cells")
    return pl.DataFrame(rows, dict.fromkeys(map(str, columns), pl.String), orient="row")


def _items(files: list[SourceFile]) -> list[Item]:
    """Files of one name, as STAR, QoRTs and Salmon write them, are told apart by their folders."""
    paths = [PurePosixPath(file.name) for file in files]
    uses = Counter(path.name for path in paths)
    share_top_folder = len({path.parts[0] for path in paths}) == 1
    items = []
    for file, path in zip(files, paths, strict=True):
        source_id = file.source_id if file.source_id is not None else _less_ending(path.name)
        by_name = path.name.startswith(source_id) and not patient_in(source_id)
        if by_name and (uses[path.name] > 1 or not source_id):
            source_id = path.parent.name if share_top_folder else path.parts[0]
        items.append(Item(file.name, (source_id.rstrip("._-") if by_name else source_id) or file.name, file.patient_id))
    return items


def _less_ending(name: str) -> str:
    endings = [suffix for suffix in COUNT_FILE_SUFFIXES + BETA_FILE_SUFFIXES if name.lower().endswith(suffix)]
    return name[: -max(map(len, endings))] if endings else Path(name).stem
