"""Tells which names are one gene: Ensembl ids, symbols, former symbols, Entrez ids, and probes by a user's map.

`human_genes.tsv.gz` holds NCBI Gene's ids and symbols of September 2022, with their Ensembl ids, as Bioconductor's
org.Hs.eg.db 3.16 lists them. An id or a former symbol that several genes share is left out.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.sources.formats.geo_platform import read_probe_table
from fusion_platform.sources.omics.feature_ids import ENSEMBL_VERSION
from fusion_platform.sources.tabular.tables import as_text

_GENES = Path(__file__).with_name("human_genes.tsv.gz")
_ENSEMBL_VERSION = re.compile(ENSEMBL_VERSION)
_ENTREZ = re.compile(r"(?:entrez:|geneid:|loc|[^|]*\|)?(\d+)(?:\.0)?")
_ENDING = re.compile(r"(_(rnaseq|m?rna|expr))?(#\d+)?$")
"""What tables of several assays add to a gene's expression, and readers to a name that repeats."""
SEVERAL_GENES = re.compile(r"\s*(?:///|[;,])\s*")
NO_GENE = {"", "---", "-", "?", "na", "nan", "null"}


def plain_name(name: object) -> str:
    """A feature's name without its letter case, outer spaces or Ensembl version."""
    return _ENSEMBL_VERSION.sub(r"\1", str(name).strip().casefold())


def genes_of(names: Sequence[str]) -> list[str]:
    """For each name, a key that all of a gene's names share. A name that is no known gene's is its own key."""
    plain = [_ENDING.sub("", plain_name(name)) for name in names]
    current, former, entrez = _known()
    numbers_are_genes = are_entrez_ids({int(name) for name in plain if name.isdecimal()})

    def gene(name: str) -> str:
        if name in current:
            return current[name]
        number = _ENTREZ.fullmatch(name) if numbers_are_genes or not name.isdecimal() else None
        return (number and entrez.get(number[1])) or former.get(name, name)

    return list(map(gene, plain))


def are_entrez_ids(numbers: set[int]) -> bool:
    """Rows and probes are numbered too, and two in three of the numbers up to 12,000 happen to be a gene's id.

    So the share of known ids among them must be at least halfway from that by chance to all.
    """
    if len(numbers) < 3:
        return True
    lowest, highest = min(numbers), max(numbers)
    if highest - lowest < 1.1 * len(numbers):
        return False
    known = {number for number in map(int, _known()[2]) if lowest <= number <= highest}
    by_chance = len(known) / (highest - lowest + 1)
    return len(numbers & known) / len(numbers) >= (1 + by_chance) / 2


@cache
def _human_genes() -> pl.DataFrame:
    """`entrez`, `symbol`, `ensembl` and `aliases`. A cell of the last two may hold several, with spaces between."""
    return pl.read_csv(_GENES, separator="\t", infer_schema=False, quote_char=None, glob=False)


@cache
def symbols_by(column: str) -> pl.DataFrame:
    """`id` and `symbol`, with a row for each id in that column of the human genes."""
    return _human_genes().select(pl.col(column).str.split(" ").alias("id"), "symbol").explode("id").drop_nulls()


def match_features(ours: pl.DataFrame, theirs: pl.DataFrame, levels: np.ndarray, probe_map: Path | None) -> np.ndarray:
    """For each of our features, the row of `theirs` that is the same one, or -1. Both have `feature` and `symbol`.

    Of several probes or rows of one gene, that with the highest of their mean `levels` is taken.
    """
    best = _match(ours, theirs, levels)
    if probe_map is None:
        return best
    table = read_probe_table(probe_map)
    # The first row is read as a header, and may be none.
    columns = [[column.name, *as_text(column).fill_null("")] for column in table]
    others = [_match(ours, renamed, levels) for renamed in _through(theirs, columns)]
    others += [_match(renamed, theirs, levels) for renamed in _through(ours, columns)]
    if not others:
        raise FusionError(
            f"{probe_map} needs a column of probes, such as {some_of(theirs['feature'][:3])}, and one of their genes."
        )
    return max([best, *others], key=lambda found: np.count_nonzero(found >= 0))


def _match(ours: pl.DataFrame, theirs: pl.DataFrame, levels: np.ndarray) -> np.ndarray:
    """Equal names come first, then the genes that the names stand for, then those that the symbols do."""
    found, order = np.full(len(ours), -1), np.argsort(-np.nan_to_num(levels, nan=-np.inf), kind="stable").tolist()

    def pair(our_keys: list[str], their_keys: list[str]) -> None:
        taken, free = set(found.tolist()), defaultdict(list)
        for row in order:
            if row not in taken and their_keys[row] not in NO_GENE:
                free[their_keys[row]].append(row)
        for row in np.flatnonzero(found < 0).tolist():
            if free[our_keys[row]]:
                found[row] = free.pop(our_keys[row])[0]

    names = [[plain_name(name) for name in side["feature"]] for side in (ours, theirs)]
    repeats = any("#" in name for name in names[1]) and not any("#" in name for name in names[0])
    pair(names[0], [name.partition("#")[0] for name in names[1]] if repeats else names[1])
    if (found < 0).any():
        our_genes, their_genes = (
            [genes_of(side[column].fill_null("").to_list()) for column in ("feature", "symbol")]
            for side in (ours, theirs)
        )
        for our_keys in our_genes:
            for their_keys in their_genes:
                pair(our_keys, their_keys)
    return found


def _through(features: pl.DataFrame, columns: list[list[str]]) -> list[pl.DataFrame]:
    """The features as each other column of the map names them. A probe of several genes, or of none, gets no name."""
    names = [plain_name(name) for name in features["feature"]]
    probes = max(([plain_name(cell) for cell in column] for column in columns), key=lambda c: len({*c} & {*names}))
    if not {*probes} & {*names}:
        return []
    renamed = []
    for column in columns:
        genes: dict[str, set[str]] = defaultdict(set)
        for probe, cell in zip(probes, column, strict=True):
            genes[probe] |= _genes_in(cell)
        mapped = [(min(genes[name]) if len(genes[name]) == 1 else "") if name in genes else name for name in names]
        if mapped != names:
            renamed.append(pl.DataFrame({"feature": mapped, "symbol": mapped}))
    return renamed


def _genes_in(cell: str) -> set[str]:
    """Affymetrix's gene arrays list each transcript as `accession // symbol // title // ...`."""
    if " // " in cell:
        cell = ";".join(entry.partition(" // ")[2].partition(" // ")[0] for entry in cell.split(" /// "))
    return {plain_name(gene) for gene in SEVERAL_GENES.split(cell)} - NO_GENE


@cache
def _known() -> tuple[dict[str, str], dict[str, str], dict[str, str]]:
    """Each gene's key: by its symbol and Ensembl ids, by its former symbols, and by its Entrez id."""

    def by(column: str) -> dict[str, str]:
        return dict(symbols_by(column).with_columns(pl.all().str.to_lowercase()).rows())

    return by("ensembl") | by("symbol"), by("aliases"), by("entrez")
