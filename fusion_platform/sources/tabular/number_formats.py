"""Reads numbers as people write them, and refuses those that could be read in two ways."""

from collections.abc import Callable

import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.sources.tabular.cells import is_missing

_GROUPED_BY_COMMAS = r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"
_GROUPED_BY_POINTS = r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$"
_GROUPED_BY_SPACES = r"^[-+]?[1-9]\d{0,2}([\s'\u2019]\d{3})+([.,]\d+)?$"
_DECIMAL_COMMA = r"^[-+]?\d*,\d+([eE][-+]?\d+)?$"
_ENOUGH_TO_TELL = 10


def as_numbers(cells: pl.Series, place: Callable[[int], str] | None = None) -> pl.Series:
    """Cells as floats, with decimal commas and digit groups understood, and null for missing values.

    `place(index)` describes a cell for a message. If it is given, a word is an error; otherwise it becomes null.
    """
    if not cells.dtype.is_numeric():
        cells = cells.cast(pl.String)
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() > cells.null_count():
        odd = cells.filter(numbers.is_null()).unique().to_frame("cell")
        if len(odd.filter(~holds_no_number(pl.col("cell")))):
            numbers = _with_decimal_points(cells, place).cast(pl.Float64, strict=False)
            words = numbers.is_null() & ~pl.select(holds_no_number(pl.lit(cells))).to_series()
            if place and words.any():
                index = words.arg_true()[0]
                raise FusionError(f"{place(index)}: {cells[index]!r} is not a number. Correct it or leave it empty.")
    if cells.dtype == pl.String and _looks_grouped_by_points(cells.head(1000), numbers):
        _refuse_doubtful(cells, cells.str.contains(_GROUPED_BY_POINTS), place)
    if (infinite := numbers.is_infinite()).any():
        if place:
            raise FusionError(f"{place(infinite.arg_true()[0])}: the value is infinite. Leave it empty.")
        numbers = numbers.set(infinite.fill_null(False), None)
    return numbers.fill_nan(None)


def holds_no_number(text: pl.Expr) -> pl.Expr:
    """Whether a cell marks a missing value, or says `none`."""
    return is_missing(text, loosely=True) | text.str.to_lowercase().eq("none")


def _looks_grouped_by_points(first_cells: pl.Series, numbers: pl.Series) -> bool:
    """True of 300, 1.200, 2.417: whole numbers below a thousand, and three digits after every point."""
    pointed = first_cells.filter(first_cells.str.contains(".", literal=True))
    if pointed.is_empty() or not pointed.str.contains(_GROUPED_BY_POINTS).all() or (numbers.abs() >= 1000).any():
        return False
    return first_cells.str.contains(r"^[1-9]\d\d$").any() or _keeps_last_zero(pointed, first_cells)


def _keeps_last_zero(marked: pl.Series, cells: pl.Series) -> bool:
    """Whether `1.200` occurs beside `35`. If the mark were decimal, the program would have written `1.2`."""
    return marked.str.ends_with("0").any() and cells.str.contains(r"^[1-9]\d*$").any()


def _refuse_doubtful(cells: pl.Series, doubtful: pl.Series, place: Callable[[int], str] | None) -> None:
    if doubtful.any():
        index = doubtful.arg_true()[0]
        raise FusionError(
            f"{place(index) if place else f'Column {cells.name!r}'}: {cells[index]!r} may have decimals or thousands. "
            "Save the numbers with no thousands separator, and any decimals after a point on every value."
        )


def _with_decimal_points(cells: pl.Series, place: Callable[[int], str] | None) -> pl.Series:
    """The cells as text with decimal points and no digit groups. The cells together decide what a comma means."""
    text = cells.str.normalize("NFKC").str.strip_chars().str.replace("\N{MINUS SIGN}", "-", literal=True)
    text = text.str.replace_all(r"[\s'\u2019]", "").zip_with(text.str.contains(_GROUPED_BY_SPACES), text)
    by_commas, by_points = text.str.contains(_GROUPED_BY_COMMAS), text.str.contains(_GROUPED_BY_POINTS)
    decimal = text.str.contains(_DECIMAL_COMMA)
    floats = text.cast(pl.Float64, strict=False).is_not_null()
    comma_is_decimal = ((decimal & ~by_commas) | (by_points & ~floats)).any()
    comma_is_group = (by_commas & ~decimal).any()
    if not (comma_is_decimal or comma_is_group):
        # Every comma is as in 1,234. Take it as decimal if all values have one; thousands come with smaller numbers.
        comma_is_decimal = not floats.any() and int(decimal.sum()) >= _ENOUGH_TO_TELL
        comma_is_group = (floats & ~by_points & text.str.contains(".", literal=True)).any()
        comma_is_group = comma_is_group or _keeps_last_zero(text.filter(by_commas), text)
    if comma_is_decimal == comma_is_group:
        _refuse_doubtful(cells, by_commas & decimal, place)
    elif comma_is_decimal and not (by_points & ~floats).any():
        _refuse_doubtful(cells, by_points & floats, place)
    if comma_is_group:
        text = text.str.replace_all(",", "", literal=True).zip_with(by_commas, text)
    if comma_is_decimal:
        text = text.str.replace_all(".", "", literal=True).zip_with(by_points, text).str.replace(",", ".", literal=True)
    return text
