"""What a cell's text means: a name, a number, or nothing."""

import re
import unicodedata
from collections.abc import Collection

import polars as pl

_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "--", "'--", "not reported", "not available")
_MISSING_IN_CLINIC = ("-", "\N{EN DASH}", "\N{EM DASH}", ".", "?", "unknown", "not applicable", "n.a.", "missing")
_BRACKETED = r"^\[(not .*|unknown|discrepancy|completed|pending)\]$"


def folded(text: str) -> str:
    """The spelling under which two texts are the same, whatever their letter case and spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def plain(name: str) -> str:
    """The spelling under which two column names are the same."""
    return re.sub(r"[ ._-]+", "_", folded(name))


def is_number(text: str) -> bool:
    return re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", text.strip()) is not None


def is_missing(text: pl.Expr, loosely: bool = False) -> pl.Expr:
    """`loosely` adds the marks of clinical tables, such as `-` and `Unknown`, which elsewhere can be values."""
    word = text.str.strip_chars().str.to_lowercase()
    marks = _MISSING + _MISSING_IN_CLINIC if loosely else _MISSING
    return (word.is_in(marks) | word.str.contains(_BRACKETED)).fill_null(True)


def without_missing(table: pl.DataFrame, keep: Collection[str] = ()) -> pl.DataFrame:
    """Every cell as trimmed text, or null where it marks a missing value that is not in `keep`."""
    text = pl.all().cast(pl.String).str.strip_chars()
    kept = text.str.to_lowercase().is_in([word.lower() for word in keep]) | (text.eq("-") & text.eq("+").any())
    return table.select(pl.when(kept | ~is_missing(text, loosely=True)).then(text).name.keep())
