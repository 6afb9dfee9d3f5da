"""Finds gene symbols for the features that go by an id only."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.sources.formats.geo_platform import read_probe_table
from fusion_platform.sources.omics.feature_ids import ENSEMBL_VERSION
from fusion_platform.sources.omics.gene_names import NO_GENE, SEVERAL_GENES, are_entrez_ids, symbols_by
from fusion_platform.sources.tabular.headings import SYMBOL_COLUMNS
from fusion_platform.sources.tabular.tables import REPEAT_MARK, as_text, find_column

_PLAIN_ID = pl.col("feature").str.strip_chars().str.to_uppercase().str.replace(ENSEMBL_VERSION, "$1").alias("id")


def with_symbols(
    features: pl.DataFrame, own_map: Path | None = None, others: Iterable[pl.DataFrame] = (), are_genes: bool = False
) -> pl.DataFrame:
    """`features`, with the first `symbol` found in the user's map, their own file, the `others` or the human genes.

    All have `feature` and `symbol`, the same where none is known. If they `are_genes`, numbers are Entrez ids.
    """
    is_named = pl.col("symbol") != pl.col("feature")
    sources = [read_symbol_map(own_map, features["feature"])] if own_map else []
    sources += [table.filter(is_named).select(_PLAIN_ID, "symbol") for table in (features, *others)]
    unnamed = features.filter(~is_named)["feature"]
    if unnamed.str.contains(r"(?i)^ENSG\d").any():
        sources.append(symbols_by("ensembl"))
    numbers = unnamed.filter(unnamed.str.contains(r"^[0-9]{1,12}$")).to_list()
    if are_genes and len(numbers) > len(features) / 2 and are_entrez_ids({*map(int, numbers)}):
        sources.append(symbols_by("entrez"))
    if (known := pl.concat(sources).unique("id", keep="first", maintain_order=True)).is_empty():
        return features
    found = _PLAIN_ID.replace_strict(known["id"], known["symbol"], default=pl.col("symbol"))
    return features.with_columns(symbol=found)


def read_symbol_map(path: Path, features: pl.Series) -> pl.DataFrame:
    """`id` and `symbol`, from a table in which one column has the features' ids. It need not have a header."""
    table = read_probe_table(path)
    cells = {c.name: pl.concat([pl.Series([c.name.partition(REPEAT_MARK)[0]]), as_text(c)]) for c in table}
    ids = {name: column.to_frame("feature").select(_PLAIN_ID).to_series() for name, column in cells.items()}
    ours = features.to_frame("feature").select(_PLAIN_ID).to_series().implode()
    shared = {name: column.is_in(ours).sum() for name, column in ids.items()}
    named = find_column(table, *SYMBOL_COLUMNS, "symbols", "UCSC_RefGene_Name")
    of_ids = max(shared, key=lambda name: (name != named, shared[name]))
    rest = [name for name in cells if name != of_ids]
    if not (named in rest or len(rest) == 1):
        raise FusionError(f"{path} needs a column of ids, such as {some_of(features[:3], 3)}, and one headed `symbol`.")
    genes = cells[str(named) if named in rest else rest[0]].str.replace_all(SEVERAL_GENES.pattern, ";").str.split(";")
    rows = pl.DataFrame({"id": ids[of_ids], "symbol": genes}).explode("symbol")
    rows = rows.with_columns(pl.col("symbol").str.strip_chars())
    rows = rows.filter(pl.col("id").is_in(ours), ~pl.col("symbol").str.to_lowercase().is_in(NO_GENE))
    return rows.group_by("id", maintain_order=True).agg(pl.col("symbol").unique(maintain_order=True).str.join(";"))
