"""Reads the formats that hold one assay: MAFs, and the GDC's gene-level copy number and protein array files."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.items import Exclusion, Item
from fusion_platform.core.limits import MAX_MATRIX_VALUES, check_count
from fusion_platform.core.matrix import Matrix, as_names
from fusion_platform.execution import in_threads
from fusion_platform.sources.formats.h5ad import is_h5ad
from fusion_platform.sources.labels.mutations import MAF_NAME
from fusion_platform.sources.listing import less_ending
from fusion_platform.sources.omics.feature_ids import Features, find_features
from fusion_platform.sources.omics.mutation_table import MUTATIONS, Mutated, mutated_in, mutation_matrix
from fusion_platform.sources.omics.regular_matrix import read_regular
from fusion_platform.sources.omics.repeats import one_row_each
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.sources.tabular.cells import plain
from fusion_platform.sources.tabular.headings import PATIENT_COLUMNS, SAMPLE_COLUMNS
from fusion_platform.sources.tabular.table_finder import FoundTable, open_grid
from fusion_platform.sources.tabular.tables import is_parquet, number_columns, read_table, require_column

COPY_NUMBER, PROTEINS, NUMBERS = "copy number", "protein levels", "numbers"
UNLISTED = {MUTATIONS: 0.0, PROTEINS: np.nan}
"""The value of a feature that a file does not list. A copy number file lists every gene."""
SUFFIXES = (
    *(".maf", ".maf.gz", ".maf.txt", "data_mutations.txt", "data_mutations_extended.txt"),
    *(".gene_level_copy_number.v36.tsv", ".ascat3.gene_level_copy_number.v36.tsv", "_rppa_data.tsv", ".tsv", ".tsv.gz"),
)

_COLUMNS = {
    COPY_NUMBER: ("gene_id", "gene_name", "copy_number"),
    PROTEINS: ("peptide_target", "peptide_target", "protein_expression"),
}
"""The headings of the ids, the symbols and the values."""
_MAF_COLUMNS = {"hugo_symbol", "tumor_sample_barcode", "variant_classification"}
_WORKFLOW = re.compile(r"(ascat3|absolute_liftover|wgs\.ascat|)\.gene_level[._]copy_number", re.IGNORECASE)


@dataclass(frozen=True)
class _Profile:
    item: Item
    features: Features
    values: np.ndarray


class _Reader:
    """Reads files from several threads. Those that list the same features share one copy of the names."""

    def __init__(self, is_alone: bool) -> None:
        self.is_alone = is_alone
        self.examples: dict[str, str] = {}
        """A file's name for each format that was met."""
        self.known: list[tuple[pl.Series, Features]] = []

    def read(self, file: SourceFile) -> _Profile | Mutated | Exclusion:
        try:
            with file.on_disk() as path:
                grid = None if is_parquet(path) or is_h5ad(path) else open_grid(path)
                if grid is None or not (assay := _assay_in(grid)):
                    return Exclusion(None, file.name, "it is no MAF, copy number file or protein array file")
                self.examples.setdefault(assay, file.name)
                stem = less_ending(path.name, SUFFIXES)
                item = Item(file.name, file.source_id or stem or path.name, file.patient_id)
                if assay == MUTATIONS:
                    return mutated_in(path, item, bool(file.patient_id) or file.source_id not in (None, stem))
                return self._profile(item, grid, assay)
        except FusionError as error:
            if self.is_alone:
                raise
            return Exclusion(None, file.name, str(error))

    def _profile(self, item: Item, grid: FoundTable, assay: str) -> _Profile:
        ids, symbols, values = _columns_of(grid, *_COLUMNS[assay])
        features = next((features for known, features in self.known if known.equals(ids)), None)
        if features is None:
            features = find_features(ids, symbols, grid.path)
            self.known.append((ids, features))
        return _Profile(item, features, features.values_of(values))


def read_assays(files: list[SourceFile]) -> Matrix | None:
    """A row per sample, with the assay as its `units`. None if no file is in one of these formats."""
    reader = _Reader(is_alone=len(files) == 1)
    results = [reader.read(files[0])] if reader.is_alone else in_threads(reader.read, files, "Reading assay files")
    if not reader.examples:
        return None
    if len(reader.examples) > 1:
        kinds = some_of(f"{assay} ({name})" for assay, name in reader.examples.items())
        raise FusionError(f"One modality cannot mix {kinds}. Choose its files with `pattern`.")
    left_out = [result for result in results if isinstance(result, Exclusion)]
    if len(left_out) == len(files):
        raise FusionError(next(one.reason for one in left_out if one.item in reader.examples.values()))
    [assay] = reader.examples
    if assay == MUTATIONS:
        tumours = [tumour for result in results if isinstance(result, list) for tumour in result]
        matrix = mutation_matrix(tumours, files[0].path if reader.is_alone else files[0].path.parent)
    else:
        matrix = one_row_each(_stacked([result for result in results if isinstance(result, _Profile)], assay))
    return replace(matrix, left_out=left_out + matrix.left_out)


def _assay_in(grid: FoundTable) -> str | None:
    headings = set(map(plain, grid.header[:200]))
    if len(headings & _MAF_COLUMNS) > 1 or MAF_NAME.fullmatch(grid.path.name):
        return MUTATIONS
    if headings & {*SAMPLE_COLUMNS, *PATIENT_COLUMNS}:  # which one sample's file has no need of
        return None
    return next((assay for assay, columns in _COLUMNS.items() if headings.issuperset(columns)), None)


def _columns_of(grid: FoundTable, ids: str, symbols: str, values: str) -> tuple[pl.Series, pl.Series, np.ndarray]:
    headings = list(map(plain, grid.header))
    text_columns = {index: str(index) for index in range(len(headings)) if index != headings.index(values)}
    if regular := read_regular(grid, text_columns):
        text, numbers = regular
        return text[str(headings.index(ids))], text[str(headings.index(symbols))], numbers[:, 0]
    table = read_table(grid.path)
    ids, symbols, values = (require_column(table, name, grid.path) for name in (ids, symbols, values))
    parsed = number_columns(table, [values], grid.path).to_series().cast(pl.Float32)
    return table[ids].fill_null(""), table[symbols].fill_null(""), parsed.to_numpy()


def _stacked(profiles: list[_Profile], assay: str) -> Matrix:
    """Every feature that any file lists, since protein arrays differ in their antibodies."""
    lists = {id(profile.features): profile for profile in profiles}
    named = pl.concat(pl.DataFrame({"name": p.features.names, "symbol": p.features.symbols}) for p in lists.values())
    named = named.unique("name", keep="first", maintain_order=True)
    if assay == COPY_NUMBER:
        _refuse_unlike_copy_numbers(profiles, len(named))
    check_count("The folder", len(profiles) * len(named), MAX_MATRIX_VALUES, "values")
    column_of = {name: column for column, name in enumerate(named["name"])}
    columns = {key: np.array([column_of[name] for name in p.features.names]) for key, p in lists.items()}
    values = np.full((len(profiles), len(named)), np.nan, np.float32)
    for row, profile in zip(values, profiles, strict=True):
        row[columns[id(profile.features)]] = profile.values
    items = [profile.item for profile in profiles]
    return Matrix(items, as_names(named["name"]), values, assay, as_names(named["symbol"]))


def _refuse_unlike_copy_numbers(profiles: list[_Profile], genes: int) -> None:
    names = [profile.item.name for profile in profiles]
    workflows = {found[1].lower(): name for name in names if (found := _WORKFLOW.search(Path(name).name))}
    if len(workflows) > 1:
        raise FusionError(
            f"{some_of(workflows.values())} come from different copy number workflows. Choose one with `pattern`, "
            "such as `*.ascat3.*`."
        )
    if short := [profile for profile in profiles if len(profile.values) < genes]:
        raise FusionError(
            f"{short[0].item.name} lists {len(short[0].values):,} of the {genes:,} genes in the copy number files. "
            "One is cut short, or follows another annotation. Copy it again, or choose files with `pattern`."
        )
