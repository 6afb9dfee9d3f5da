"""Reads GenePattern's GCT files. Their second line counts the features, the samples and the annotations of each."""

import re
from dataclasses import dataclass, replace
from itertools import islice

import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.sources.omics.matrix_parsing import ParsedMatrix, parse_grid
from fusion_platform.sources.tabular.headings import SYMBOL_COLUMNS
from fusion_platform.sources.tabular.table_finder import FoundTable
from fusion_platform.sources.tabular.tables import REPEAT_MARK, find_column, numbered

_VERSION = re.compile(r"#\s*1[.,][23]")


def recognised(grid: FoundTable) -> "Gct | None":
    rows = grid.all_rows(-1)
    if not any(_VERSION.fullmatch("".join(cells).strip()) for _, cells in islice(rows, 10)):
        return None
    (line, cells), header = next(rows, (2, [])), next(rows, None)
    counts = " ".join(cells).split()
    if not header or len(counts) not in (2, 4) or not all(map(str.isdecimal, counts)):
        raise FusionError(f"{grid.place(line)} must count a GCT file's rows and columns, and be followed by them.")
    features, samples, *annotated = map(int, counts)
    about_features, about_samples = annotated or (1, 0)  # version 1.2 has one column of descriptions
    table = grid.headed_by(header)
    if (found := len(table.header) - 1 - about_features) != samples:
        raise FusionError(f"{grid.place(line)} promises {samples} samples, but the header has {found}. Correct one.")
    annotations = list(islice(rows, about_samples))
    table = replace(table, header_line=[header, *annotations][-1][0])
    return Gct(table, features, 1 + about_features, [table.fit(*row) for row in annotations])


@dataclass(frozen=True)
class Gct:
    grid: FoundTable
    features: int
    text_columns: int
    """How many columns come before the first sample's."""
    annotations: list[list[str]]
    """The rows that describe the samples."""

    def values(self, layer: str | None = None) -> ParsedMatrix:
        parsed = parse_grid(self.grid, self.text_columns)
        if len(parsed.text) != self.features:
            raise FusionError(
                f"{self.grid.path} promises {self.features:,} features in its second line, but has "
                f"{len(parsed.text):,}. It may be cut short. If you removed rows, correct that number."
            )
        # The first column holds the ids, whatever the others are called. GTEx has its symbols under `Description`.
        column = find_column(parsed.text, *SYMBOL_COLUMNS, "pr_gene_symbol", "description")
        symbols = parsed.text[column].str.extract(r"^(\S+)$").replace(["na", "NA"], None) if column else None
        text = parsed.text.to_series(0).alias("feature_id").to_frame()
        return replace(parsed, text=text, samples_in="columns", symbols=symbols)

    def samples(self) -> pl.DataFrame:
        rows = [["sample_id", *self.grid.header[1:]], *self.annotations]
        names = numbered((row[0].strip() for row in rows), REPEAT_MARK)
        # The Connectivity Map writes a gap as -666.
        cells = ([None if cell.strip() in ("", "-666") else cell for cell in row[self.text_columns :]] for row in rows)
        return pl.DataFrame([pl.Series(name, column, pl.String) for name, column in zip(names, cells, strict=True)])
