"""Reads a GMT file: a line for each set of genes, with its name, a description and then its genes."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.core.grouping import lists_by_key
from fusion_platform.core.limits import check_count
from fusion_platform.sources.omics.gene_names import genes_of
from fusion_platform.sources.tabular.text_files import lines_of, rows_of

FEWEST_GENES, MOST_GENES = 5, 500
"""Of a set, among the features at hand."""
MOST_SETS = 50_000


def read_gene_sets(path: Path) -> dict[str, list[str]]:
    """Each set's genes, by its name."""
    sets: dict[str, list[str]] = {}
    for line, cells in rows_of(path, _separator(path)):
        name, *rest = (cell.strip() for cell in cells)
        if name.startswith("#"):
            continue
        # A gene may have a weight after it: `TP53,1.0`.
        genes = sorted({re.sub(r",-?[\d.]+$", "", gene) for gene in rest[1:]} - {""})
        if not name or not genes:
            raise FusionError(
                f"{path}, line {line}: a set needs its name, a description and its genes, with tabs between."
            )
        if sets.setdefault(name, genes) != genes:
            raise FusionError(f"{path}, line {line}: there is another set named {name!r}. Rename one.")
        check_count(path, len(sets), MOST_SETS, "gene sets")
    if not sets:
        raise FusionError(f"{path} has no gene sets.")
    return sets


def members_among(sets: Mapping[str, Sequence[str]], features: pl.DataFrame) -> dict[str, np.ndarray]:
    """For each set of a usable size, the rows of `features` that are its genes, by their `feature` or `symbol`."""
    listed = sorted({gene for genes in sets.values() for gene in genes})
    keys = dict(zip(listed, genes_of(listed), strict=True))
    ours = (genes_of(features[column].fill_null("").to_list()) for column in ("feature", "symbol"))
    rows = lists_by_key((gene, row) for row, pair in enumerate(zip(*ours, strict=True)) for gene in {*pair})
    members = {}
    for name, genes in sets.items():
        if FEWEST_GENES <= len(found := {keys[gene] for gene in genes} & rows.keys()) <= MOST_GENES:
            members[name] = np.unique([row for gene in found for row in rows[gene]])
    return members


def _separator(path: Path) -> str:
    """Tabs, unless a spreadsheet has saved it otherwise."""
    first = next((line for line in lines_of(path) if line.strip() and not line.startswith("#")), "")
    return "\t" if "\t" in first else max(",;", key=first.count)
