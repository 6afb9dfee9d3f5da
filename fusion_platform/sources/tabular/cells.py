"""Normalises the text of cells and headings, and recognises numbers and missing values."""

import re
import unicodedata
from collections.abc import Collection

import polars as pl

ZERO_DECIMALS = r"^(-?\d+)[.,]0+$"
"""Matches `2.0` and `2,00`. Its group is the whole number."""
_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "--", "'--", "not reported", "not available")
_MISSING_IN_CLINIC = ("-", "\N{EN DASH}", "\N{EM DASH}", ".", "?", "unknown", "not applicable", "n.a.", "missing")
_BRACKETED = r"^\[(not .*|unknown|discrepancy|completed|pending)\]$"


def folded(text: str) -> str:
    """The text in lower case, Unicode-normalised and with single spaces, for comparing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def plain(name: str) -> str:
    """A column name in snake case, for comparing: `Sample ID` and `sample.id` both give `sample_id`."""
    return re.sub(r"[ ._-]+", "_", folded(name))


def squeezed(heading: str) -> str:
    """Only a heading's letters, digits and `#`: `Patient No.` and `PATIENT (no)` both give `patientno`."""
    return re.sub(r"[^a-z0-9#]", "", unicodedata.normalize("NFKD", heading).lower())


def posix_path(text: str) -> str:
    """A typed path, trimmed and with forward slashes."""
    return text.strip().replace("\\", "/")


def path_tails(path: str) -> list[str]:
    """The path with ever fewer leading folders: `a/b/c`, `b/c` and `c`."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def is_number(text: str) -> bool:
    return re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", text.strip()) is not None


def is_missing(text: pl.Expr, loosely: bool = False) -> pl.Expr:
    """Whether a cell is empty, `NA` or the like. `loosely` adds clinical marks such as `-` and `Unknown`."""
    word = text.str.strip_chars().str.to_lowercase()
    marks = _MISSING + _MISSING_IN_CLINIC if loosely else _MISSING
    return (word.is_in(marks) | word.str.contains(_BRACKETED)).fill_null(True)


def without_missing(table: pl.DataFrame, keep: Collection[str] = ()) -> pl.DataFrame:
    """Every cell as trimmed text, or null where it marks a missing value that is not in `keep`."""
    text = pl.all().cast(pl.String).str.strip_chars()
    kept = text.str.to_lowercase().is_in([word.lower() for word in keep]) | (text.eq("-") & text.eq("+").any())
    return table.select(pl.when(kept | ~is_missing(text, loosely=True)).then(text).name.keep())
