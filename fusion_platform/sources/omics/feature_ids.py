"""One spelling for the names of genes, transcripts and probes, whichever tool wrote them."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.sources.tabular.tables import numbered

ENSEMBL_VERSION = r"(?i)^(ENS[A-Z]+\d+)\.\d+"
"""Matches an Ensembl id with its version. Its group is the id alone."""
FEATURE_ID = re.compile(r"ENS[A-Z]+\d{6}|cg\d{8}|hsa-|chr\w+:\d|uc\d{3}[a-z]{3}|[\w?-]+\|\d+$|\d+(_[a-z])?_at$")
"""Ids that no sample or heading would have."""
GEO_TABLE_END = "!series_matrix_table_end"
"""The last line of a GEO series matrix. It is often still there after the header was cut off by hand."""

# Rows that count the reads which STAR, HTSeq and QoRTs gave to no gene.
_SUMMARY = (
    r"(?i)^(N_(unmapped|multimapping|noFeature|ambiguous)"
    r"|_{0,2}(total_)?(no_feature|ambiguous|ambiguous_readpair_position|too_low_aQual|lowaqual|empty"
    r"|not_aligned|notaligned|alignment_not_unique))$"
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mrz|mär|okt|dez)"
_DATE = rf"(?i)^(\d\d?[-. ]+{_MONTH}(-\d+)?|{_MONTH}-\d\d|\d{{4}}-\d\d-\d\d( .*)?|\d\d?[/.]\d\d?[/.]\d{{2,4}})$"
_DAY_NUMBER = r"^(3[6-9]|4\d)\d{3}$"
_REPLICATE = r"^((?:cg|ch\.|rs)[\w.]+?)_[TB][CO]\d{2,}$"


@dataclass(frozen=True)
class Features:
    """The features among a file's rows or columns."""

    names: pl.Series
    symbols: pl.Series
    positions: np.ndarray
    """Where each one is in the file."""
    summaries: dict[str, int]
    """Where the rows of unassigned reads are."""
    replicates: tuple[np.ndarray, np.ndarray] | None
    """The positions of replicate probes, and the index of the feature that each is averaged into."""

    def values_of(self, row: np.ndarray) -> np.ndarray:
        """One value per feature, from a sample's values in file order. Replicate probes are averaged."""
        if len(self.positions) == len(row):
            return row
        values = row[self.positions]
        if self.replicates is not None:
            positions, features = self.replicates
            measured = ~np.isnan(row[positions])
            counts = ~np.isnan(values) + np.bincount(features, measured, len(values))
            totals = np.nan_to_num(values) + np.bincount(features, np.nan_to_num(row[positions]), len(values))
            values = (totals / np.where(counts, counts, np.nan)).astype(row.dtype)
        return values

    def summary_of(self, row: np.ndarray) -> dict[str, float]:
        """A sample's unassigned reads, by the name of the row that counts them."""
        return {name: float(row[position]) for name, position in self.summaries.items()}


def find_features(ids: pl.Series, symbols: pl.Series | None, path: Path) -> Features:
    """The features among `ids`. Ensembl versions are cut, but not `_PAR_Y`; a repeated name becomes `NAME#2`."""
    given = pl.col("id").str.strip_chars()
    ensembl = given.str.to_uppercase().str.replace(ENSEMBL_VERSION, "$1")
    table = pl.DataFrame({"id": ids, "symbol": symbols}, dict.fromkeys(("id", "symbol"), pl.String)).with_row_index()
    table = table.with_columns(
        id=pl.when(given.str.contains(r"(?i)^ENS[A-Z]+\d+(\.\d+)?(_PAR_Y)?$")).then(ensembl).otherwise(given),
        is_summary=given.str.contains(_SUMMARY),
        is_replicate=given.str.contains(_REPLICATE),
    )
    summaries = dict(table.filter("is_summary").select("id", "index").iter_rows())
    table = table.filter(~pl.col("is_summary"), ~pl.col("id").str.to_lowercase().is_in(["", GEO_TABLE_END]))
    if table.is_empty():
        raise FusionError(f"{path} lists no features.")
    _refuse_dates(table["id"], path)

    replicates = None
    if table["is_replicate"].any():  # EPIC v2 measures some sites with several probes
        table = table.with_columns(pl.col("id").str.replace(_REPLICATE, "$1"))
        further, table = table.filter(~pl.col("id").is_first_distinct()), table.filter(pl.col("id").is_first_distinct())
        pairs = further.join(table.select("id").with_row_index("feature"), on="id")
        replicates = pairs["index"].to_numpy(), pairs["feature"].to_numpy()
    names = table["id"]
    # TCGA's RSEM files say `TP53|7157`, or `?|100130426` for a gene with no symbol.
    shown = pl.coalesce(pl.col("symbol").str.strip_chars().replace("", None), given.str.extract(r"^([^?|]+)\|\d"), "id")
    if names.n_unique() < len(names):
        names = pl.Series(numbered(names, "#"))
    return Features(names, table.select(shown).to_series(), table["index"].to_numpy(), summaries, replicates)


def _refuse_dates(names: pl.Series, path: Path) -> None:
    dates = names.filter(names.str.contains(_DATE))
    if dates.is_empty():
        # A date may be saved as a day number. That can be told only if most ids are not numbers, as Entrez's are.
        numbers = names.filter(names.str.contains(r"^\d+$"))
        if len(numbers) < len(names) / 2 and numbers.str.contains(_DAY_NUMBER).all():
            dates = numbers
    if len(dates):
        raise FusionError(
            f"{path} has gene names that a spreadsheet turned into dates: {some_of(set(dates))}. "
            "Export the table again with that column as text, or with Ensembl ids."
        )
