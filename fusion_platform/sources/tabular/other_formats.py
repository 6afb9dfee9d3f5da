"""Names the formats that users bring as tables and that we do not read, and says what to do with each."""

import re
from pathlib import Path

from fusion_platform.core.errors import FusionError

_EXPORT = "Export the table as CSV or Parquet"
_COUNT = "Count the reads by gene first"

# Each one's name, file endings, first bytes and advice. The first that fits is named.
_FORMATS = (
    ("an R data file", "rds rda rdata qs", rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]", "Write the table with write.csv"),
    ("an SPSS file", "sav zsav por", rb"\$FL[23]@", _EXPORT),
    ("a Stata file", "dta", rb"<stata_dta>", _EXPORT),
    ("a SAS file", "sas7bdat xpt", rb"HEADER RECORD\*{7}", _EXPORT),
    ("a MATLAB file", "mat", rb"MATLAB \d\.\d MAT-file", _EXPORT),
    ("a Python pickle", "pkl pickle joblib", rb"\x80[\x04\x05]\x95", _EXPORT),
    ("a NumPy array", "npy npz", rb"\x93NUMPY", f"{_EXPORT}, with its ids"),
    ("an Arrow (Feather) file", "feather arrow", rb"ARROW1\0", _EXPORT),
    ("a database", "sqlite db mdb accdb", rb"SQLite format 3", _EXPORT),
    ("a Matrix Market file", "mtx", rb"%%MatrixMarket", "Save it as .h5ad, with its ids and a row for each sample"),
    ("a GCTX file", "gctx", None, "Convert it to .gct"),
    ("a Loom file", "loom", None, "Convert it to .h5ad"),
    ("an AnnData file", "h5ad", None, "It can be a matrix, the labels or a clinical table; here, give a CSV file"),
    ("an HDF5 file", "h5 hdf5 h5mu h5seurat", rb"\x89HDF", f"{_EXPORT}, or, if it is AnnData, name it .h5ad"),
    ("a GEO SOFT file", "soft", rb"\^(SERIES|DATASET) = ", "Download the series matrix instead"),
    ("a raw microarray scan", "cel idat gpr", rb"IDAT[\x01\x03]|\[CEL\]", "Summarise the arrays into a matrix first"),
    ("a file of sequencing reads", "bam sam cram fastq fq", rb"BAM\x01|CRAM\x03", _COUNT),
    ("a VCF file", "vcf bcf", rb"##fileformat=VCF", "Convert it to a MAF"),
    ("a PDF document", "pdf", rb"%PDF-", _EXPORT),
    ("a Word document", "doc docx rtf odt", rb"\{\\rtf", "Copy the table into a spreadsheet"),
    ("an Apple Numbers file", "numbers", None, "Export it for Excel"),
    ("a Git LFS pointer", "", rb"version https://git-lfs", "Fetch the file itself with `git lfs pull`"),
    ("a web page", "html htm", rb"(?i)\s*<(!doctype )?html", "If a download gave it, download the file again"),
    ("an XML file", "xml", rb"<\?xml", _EXPORT),
    ("a JSON file", "json jsonl ndjson", None, _EXPORT),
    ("a bzip2, xz, zstd, 7z or RAR file", "bz2 xz zst 7z rar", rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd", "Unpack it"),
    ("a gzip file under another ending", "", rb"\x1f\x8b", "Add .gz to its name"),
    ("a Parquet file under another ending", "", rb"PAR1\x15", "Name it .parquet"),
    ("a workbook or zip file under another ending", "", rb"PK\x03\x04|\xd0\xcf\x11\xe0", "Name it .xlsx, .xls or .zip"),
)  # fmt: skip


def refuse_other_format(path: Path, first_bytes: bytes | None = None) -> None:
    """Raise if the file is in one of them: by its `first_bytes`, once unpacked, or without those by its ending."""
    ending = path.name.lower().removesuffix(".gz").rpartition(".")[2]
    for name, endings, start, advice in _FORMATS:
        if ending in endings.split() if first_bytes is None else start and re.match(start, first_bytes):
            raise FusionError(f"{path} is {name}, which is not read as a table. {advice}.")
