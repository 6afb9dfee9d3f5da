"""Reads a panel: the genes or probes that a study is limited to."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.sources.omics.feature_ids import ENSEMBL_VERSION
from fusion_platform.sources.tabular.headings import FEATURE_COLUMNS, SYMBOL_COLUMNS
from fusion_platform.sources.tabular.tables import REPEAT_MARK, find_column, read_table

_HEADINGS = (*FEATURE_COLUMNS, *SYMBOL_COLUMNS, "name", "id")


@dataclass(frozen=True)
class Panel:
    """Names match a feature's id or symbol, whatever their letter case and Ensembl version."""

    names: tuple[str, ...]

    def matches(self, features: pl.DataFrame) -> np.ndarray:
        """Whether each row, of `feature` and `symbol`, is in the panel."""
        wanted = _plain(pl.Series(self.names)).to_list()
        by_id, by_symbol = (_plain(features[column]).is_in(wanted) for column in ("feature", "symbol"))
        return (by_id | by_symbol).fill_null(False).to_numpy()

    def absent_from(self, features: pl.DataFrame) -> list[str]:
        """The panel's names that match no row of `features`."""
        known = _plain(pl.concat([features["feature"], features["symbol"]])).implode()
        names = pl.Series(self.names)
        return names.filter(~_plain(names).is_in(known)).to_list()


def read_panel(path: Path) -> Panel:
    """Read names listed one per line or all on one line, or from a table's gene column or else its first."""
    table = read_table(path)
    if column := find_column(table, *_HEADINGS):
        names = table[column].cast(pl.String).drop_nulls().to_list()
    else:  # the first row is no heading
        first_row = [name.partition(REPEAT_MARK)[0] for name in table.columns]
        names = [first_row[0], *table.to_series().cast(pl.String).drop_nulls()] if len(table) else first_row
    listed = sorted({name.strip() for name in names} - {""})
    if not listed:
        raise FusionError(f"{path} names no features. List one id or symbol on each line.")
    return Panel(tuple(listed))


def _plain(names: pl.Series) -> pl.Series:
    return names.str.to_uppercase().str.replace(ENSEMBL_VERSION, "$1")
