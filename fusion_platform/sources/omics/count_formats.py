"""The formats of files that hold one sample's counts or betas."""

import re
from dataclasses import dataclass
from typing import Literal

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.sources.omics.feature_ids import FEATURE_ID
from fusion_platform.sources.tabular.cells import is_number, plain
from fusion_platform.sources.tabular.headings import FEATURE_COLUMNS
from fusion_platform.sources.tabular.table_finder import FoundTable

Absent = Literal["error", "zero", "dropped"]

_TEXT_ENDINGS = (".tsv", ".txt", ".csv", ".tab")
_COUNT_ENDINGS = (
    *_TEXT_ENDINGS,
    *(".rna_seq.augmented_star_gene_counts.tsv", ".rna_seq.star_gene_counts.tsv", ".rna_seq.star_splice_junctions.tsv"),
    *("readspergene.out.tab", "sj.out.tab", ".counts", ".htseq.counts", ".htseq_counts.txt", ".count", ".htseq"),
    *(".counts.txt", ".counts.tsv", "_counts.txt", "_counts.tsv", ".featurecounts.txt", "quant.sf"),
    *(".mirnas.quantification.txt", ".mirbase21.mirnas.quantification.txt", ".isoforms.quantification.txt"),
    *(".genes.results", ".isoforms.results", ".rsem.genes.results", ".rsem.isoforms.results"),
    *(".rsem.genes.normalized_results", ".rsem.isoforms.normalized_results"),
    *(".exon_quantification.txt", ".bt.exon_quantification.txt", ".junction_quantification.txt"),
    *("qc.genecounts.txt", "qc.genecounts.formatted.for.deseq.txt", "qc.exoncounts.formatted.for.dexseq.txt"),
)
_BETA_ENDINGS = (*_TEXT_ENDINGS, ".methylation_array.sesame.level3betas.txt", ".level3betas.txt")
# Where nothing else names a file's sample, its name does, less the longest of these endings.
COUNT_FILE_SUFFIXES = tuple(suffix + packing for suffix in _COUNT_ENDINGS for packing in ("", ".gz"))
BETA_FILE_SUFFIXES = tuple(suffix + packing for suffix in _BETA_ENDINGS for packing in ("", ".gz"))


@dataclass(frozen=True)
class Format:
    name: str
    ids: tuple[str, ...]
    """The columns that together name a feature."""
    value: str
    units: str | None = "counts"
    symbol: str | None = None
    absent: Absent = "error"
    """What becomes of a feature that only some files list."""


@dataclass(frozen=True)
class CountColumns:
    """One file's format, and the indices of its id, value and symbol columns."""

    format: Format
    ids: list[int]
    value: int
    symbol: int | None
    units: str | None
    has_header: bool

    def header_lines(self, grid: FoundTable) -> int:
        """How many lines come before the first row of values."""
        return grid.header_line - (not self.has_header)


_JUNCTION = ("chromosome", "intron_start", "intron_end", "strand")
_FORMATS = (
    Format("STAR gene counts", ("gene_id",), "unstranded", symbol="gene_name"),
    Format("STAR junctions", _JUNCTION, "n_unique_map", absent="zero"),
    Format("miRNA isoforms", ("mirna_id", "isoform_coords"), "read_count", absent="zero"),
    Format("miRNA counts", ("mirna_id",), "read_count"),
    Format("RSEM isoforms", ("isoform_id",), "raw_count"),
    Format("RSEM genes", ("gene_id",), "raw_count"),
    Format("RSEM isoforms", ("transcript_id",), "expected_count"),
    Format("RSEM genes", ("gene_id",), "expected_count"),
    Format("normalised RSEM isoforms", ("isoform_id",), "normalized_count", "linear"),
    Format("normalised RSEM genes", ("gene_id",), "normalized_count", "linear"),
    Format("TCGA genes", ("gene",), "raw_counts"),
    Format("TCGA exons", ("exon",), "raw_counts"),
    Format("TCGA junctions", ("junction",), "raw_counts"),
    Format("QoRTs gene counts", ("geneid",), "count"),
    Format("Salmon", ("name",), "numreads"),
    Format("kallisto", ("target_id",), "est_counts"),
    Format("betas", ("composite_element_ref",), "beta_value", "beta", absent="dropped"),
)
_PAIRS = Format("ids and values", ("id",), "value", None)
_BETAS = Format("betas", ("id",), "value", "beta", absent="dropped")
_FEATURE_COUNTS = Format("featureCounts", ("geneid",), "value")
_FEATURE_COUNTS_HEADER = ["geneid", "chr", "start", "end", "strand", "length"]

# The columns of the files that STAR writes with no header.
_STAR_GENES = ["gene_id", "unstranded", "stranded_first", "stranded_second"]
_STAR_JUNCTIONS = [*_JUNCTION, "intron_motif", "annotation", "n_unique_map", "n_multi_map", "max_splice_overhang"]


def find_layout(grid: FoundTable, column: str | None, may_be_matrix: bool) -> CountColumns | None:
    """The columns of a one-sample file, or None. If `may_be_matrix`, a header that names a sample gives None."""
    if len(grid.header) > 50:
        return None
    header, has_header = [plain(name) for name in grid.header], True
    while len(header) > 2 and not header[-1]:  # a separator at the end of each line
        header.pop()
    # A sample may be called `101`, so numbers below a heading for ids are still a header.
    first, rest = "" if header[0] in FEATURE_COLUMNS else grid.header[0], grid.header[1 : len(header)]
    if first == "N_unmapped" and len(header) == len(_STAR_GENES):
        header, has_header = _STAR_GENES, False
    elif first and len(header) == len(_STAR_JUNCTIONS) and all(map(str.isdecimal, rest)) and int(rest[2]) <= 2:
        header, has_header = _STAR_JUNCTIONS, False
    found = next((known for known in _FORMATS if {*known.ids, known.value} <= set(header)), None)
    if not found and len(header) == 2:
        has_header = _is_header(first, rest[0])
        if not (has_header and may_be_matrix):
            row = next(grid.rows(with_header=not has_header), (0, [""]))[1]
            found, header = _BETAS if re.match(r"cg\d{8}|ch\.\w+\.|rs\d", row[0]) else _PAIRS, ["id", "value"]
    elif not found and header[:-1] == _FEATURE_COUNTS_HEADER and not may_be_matrix:
        found, header = _FEATURE_COUNTS, [*header[:-1], "value"]
    if not found:
        return None
    value = plain(column) if column else found.value
    if value not in header:
        raise FusionError(f"{grid.path} has no column {column!r}. It has {some_of(header, 12)}.")
    is_rate = re.search("tpm|pkm|per_million|scaled|normalized", value)
    symbol = header.index(found.symbol) if found.symbol in header else None
    ids = [header.index(name) for name in found.ids]
    return CountColumns(found, ids, header.index(value), symbol, "linear" if is_rate else found.units, has_header)


def _is_header(first: str, second: str) -> bool:
    """Whether a first row of two cells is a header. A number with a leading zero is taken for a sample's name."""
    if FEATURE_ID.match(first):
        return False
    is_value = is_number(second) or second.lower() in ("na", "nan", "n/a")
    return not is_value or not first or re.match(r"0\d", second) is not None
