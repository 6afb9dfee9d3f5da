"""Builds a samples x genes table from MAFs: 1 where a variant alters the gene's protein, and otherwise 0."""

from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.items import Exclusion, Item
from fusion_platform.core.limits import MAX_MATRIX_VALUES, check_count
from fusion_platform.core.matrix import Matrix, as_names
from fusion_platform.sources.identity.barcodes import canonical_id, id_key, patient_in
from fusion_platform.sources.identity.sheets import sheets_of
from fusion_platform.sources.labels.mutations import (
    MAF_NAME,
    alters_protein,
    may_be_tumour,
    sequenced_in,
    variants_in,
)
from fusion_platform.sources.listing import walk
from fusion_platform.sources.omics.feature_ids import find_features
from fusion_platform.sources.source_files import SourceFile

MUTATIONS = "mutations"
_NO_GENE = ("", ".", "NA", "Unknown")
_NO_SAMPLE = ("TUMOR", "TUMOUR", "__UNKNOWN__")
"""What converters write where they were not told the sample."""
_OF_THE_GDC = ".aliquot_ensemble_masked."

Mutated = list[tuple[Item, set[str]]]
"""Tumours, each with its mutated genes."""


def mutated_in(path: Path, item: Item, is_in_sheet: bool) -> Mutated:
    """`item` is the sample that the file's sheet or name gives. A MAF with no variant stands for that one."""
    genes: dict[str, set[str]] = {}
    for gene, sample, classification in variants_in(path):
        found = genes.setdefault(sample, set())
        if alters_protein(classification, path) and gene not in _NO_GENE:
            found.add(gene.upper())
    if len(genes) > 1 or not (is_in_sheet or all(_names_no_sample(sample, path) for sample in genes)):
        return [(Item(name, name), found) for sample, found in genes.items() for name in [canonical_id(sample)]]
    return [(item, set().union(*genes.values()))]


def _names_no_sample(sample: str, path: Path) -> bool:
    """Outside TCGA, the GDC's MAFs name an aliquot that only the cart's sheet ties to a sample."""
    return sample.upper() in _NO_SAMPLE or (_OF_THE_GDC in path.name and not patient_in(sample))


def mutation_matrix(tumours: Mutated, source: Path) -> Matrix:
    """The genes are those that any tumour has mutated. Several MAFs of one sample add up."""
    samples: dict[str, tuple[Item, set[str]]] = {}
    left_out = []
    for item, found in tumours:
        if may_be_tumour(item.source_id):
            samples.setdefault(id_key(item.source_id), (item, set()))[1].update(found)
        else:
            left_out.append(Exclusion(None, item.name, "it is no tumour"))
    genes = pl.Series(sorted({gene for _, found in samples.values() for gene in found}), dtype=pl.String)
    if len(genes):
        find_features(genes, None, source)  # which refuses the symbols that a spreadsheet made dates of
    check_count(source, len(samples) * len(genes), MAX_MATRIX_VALUES, "values")
    columns = {gene: column for column, gene in enumerate(genes)}
    values = np.zeros((len(samples), len(genes)), np.float32)
    for row, (_, found) in zip(values, samples.values(), strict=True):
        row[[columns[gene] for gene in found]] = 1
    return Matrix([item for item, _ in samples.values()], as_names(genes), values, MUTATIONS, left_out=left_out)


def with_sequenced(matrix: Matrix, listed: Path) -> Matrix:
    """The matrix, with zeros for each listed tumour that no MAF names."""
    patients = sequenced_in(listed, [item.source_id for item in matrix.items])
    items = {item.source_id: item for item in matrix.items}
    for sample, patient in patients.items():
        item = items.setdefault(sample, Item(sample, sample))
        if id_key(patient) != id_key(sample):
            items[sample] = replace(item, patient_id=item.patient_id or patient)
    values = np.pad(matrix.values, ((0, len(items) - len(matrix.items)), (0, 0)))
    return replace(matrix, items=list(items.values()), values=values)


def refuse_unused_mafs(source: Path, files: list[SourceFile], unread: list[Exclusion]) -> None:
    """Raise if a folder or cart has a MAF that was not read. Its tumours would pass for having no variant."""
    if source == files[0].path:
        return
    root = files[0].path.parents[len(PurePosixPath(files[0].name).parts) - 1]
    known = {path.name for path in walk(root)} | {PurePosixPath(key).name for key in sheets_of(source, root)}
    read = {file.path.name for file in files} - {PurePosixPath(exclusion.item).name for exclusion in unread}
    if unused := sorted(filter(MAF_NAME.fullmatch, known - read)):
        raise FusionError(
            f"{source}: the MAFs {some_of(unused, 3)} are absent, damaged or not chosen, so `sequenced` would give "
            "their tumours no mutations. Restore them, or take them out of both the folder and that list."
        )
