"""Reads a clinical table's amounts, such as `15 mm`, `10%`, `1 024` and `>90`, and tells them from codes."""

from collections import Counter
from collections.abc import Callable

import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.sources.clinical.units_of_measure import factor, is_known, unit_in_heading, unit_named
from fusion_platform.sources.tabular.number_formats import as_numbers, holds_no_number

_AMOUNT = (
    r"^(?<bound>[<>≤≥]=?)?[~≈]?\s*"
    r"(?<number>[-+\x{2212}]?[\d.,]*\d(?:[\s'\x{2019}]\d{3})*(?:[.,]\d*)?(?:[eE][-+]?\d+)?)\s*"
    r'(?<unit>\+|(?:[%°"\x{d7}]|/?\p{L}|/\d+ ?\p{L})\S*(?: old| cent| ?/ ?\S+| 10\S+)?)?$'
)
_CODE = r"(?i)^\d(\s?[a-e]\d?|\+*|st|nd|rd|th)$"
_RANGE = r"\d\s*(-|\x{2013}|to)\s*\d"
_FEW_LEVELS = 5
_MOST_UNKNOWN_UNITS = 3
_SELF_EVIDENT = ("%", "years")
"""In a column of these units, bare numbers are taken to have the unit, however many there are."""


def are_amounts(cells: pl.Series) -> bool:
    """Whether most cells are numbers, with or without units. Codes (`1a`, `3+`) and bins (`<50`, `50-60`) are not."""
    cells = cells.drop_nulls()
    parts = _split(cells)
    if cells.str.contains(_CODE).all() and parts["unit"].count():
        return False
    numbers = parts.filter(pl.col("number").is_not_null() & _is_unit(parts))
    exact = numbers.filter(pl.col("bound").is_null())
    # `0, 1, 2, >2` is a category: read as numbers, `>2` would merge with `2`.
    if cells.n_unique() <= _FEW_LEVELS and set(numbers.drop_nulls("bound")["number"]) & set(exact["number"]):
        return False
    counted = exact if exact.is_empty() or cells.str.contains(_RANGE).any() else numbers
    return len(counted) > len(cells) / 2


def unit_of(cells: pl.Series, where: str) -> str | None:
    """A column's unit: the one in its heading, or else the commonest in its cells. Raises if units conflict."""
    parts = _split(cells).drop_nulls("number")
    stated = Counter(parts.filter(_is_unit(parts))["unit"].drop_nulls())
    if parts["number"].str.contains(r"^[1-9]\d{0,2},\d{3}$").all():  # platelets, or a laboratory's three decimals
        raise FusionError(
            f"{where}: its commas may mark decimals or thousands. "
            "Save the numbers with no thousands separator, and any decimals after a point."
        )
    in_heading = unit_in_heading(cells.name)
    if not stated or (in_heading and any(factor(unit, in_heading) for unit in stated)):
        return in_heading
    commonest = max(sorted(stated), key=stated.__getitem__)
    if any(factor(unit, commonest) is None for unit in stated):
        raise FusionError(
            f"{where} mixes units that cannot be converted: {some_of(stated)}. "
            "Write every value in one unit, or list the column in `categorical`."
        )
    bare = as_numbers(parts.filter(pl.col("unit").is_null())["number"]).abs()
    bare = bare.filter(bare > 0)
    may_be_shares = commonest == "%" and (bare < 1).all()
    outnumber = len(bare) > stated.total() and commonest not in _SELF_EVIDENT
    if len(bare) and (len({factor(unit, commonest) for unit in stated}) > 1 or may_be_shares or outnumber):
        raise FusionError(
            f"{where} has values in {some_of(stated)} and values with no unit. "
            f"Give those theirs, or put it in the heading, as in '{cells.name} ({commonest})'."
        )
    return commonest


def in_unit(cells: pl.Series, unit: str | None, place: Callable[[int], str] | None) -> pl.Series:
    """The cells as floats in `unit`, which a bare number is taken to have. `<5` is 5.

    `place` names the cell at an index. Without it, what cannot be read is null. An error never quotes a word,
    which may be somebody's name.
    """
    plain_numbers = cells.cast(pl.Float64, strict=False)
    if plain_numbers.null_count() == cells.null_count():
        return as_numbers(cells, place)
    parts = _split(cells)
    factors = {given: factor(given, unit) if unit else None for given in parts["unit"].drop_nulls().unique()}
    scale = pl.Series([factors[given] if given else 1.0 for given in parts["unit"]], dtype=pl.Float64)
    numbers = as_numbers(parts["number"].alias(cells.name)) * scale
    faulty = numbers.is_null() & ~pl.select(holds_no_number(pl.lit(cells))).to_series()
    if place and faulty.any():
        index = faulty.arg_true()[0]
        if is_known(given := parts["unit"][index] or ""):
            wanted = f"in {unit}" if unit else "with no unit"
            raise FusionError(f"{place(index)}: the value is in {given}, and the study's are {wanted}. Convert it.")
        raise FusionError(f"{place(index)}: the value is not a number. Correct it or leave it empty.")
    return numbers.round_sig_figs(15).alias(cells.name)


def _split(cells: pl.Series) -> pl.DataFrame:
    """`bound`, `number` and `unit`, all null where a cell is no amount. `90+` is a bound, and `3+` a code."""
    parts = cells.str.normalize("NFKC").str.strip_chars().str.extract_groups(_AMOUNT).struct.unnest()
    units = {text: unit_named(text) for text in parts["unit"].drop_nulls().unique()}
    or_more = pl.col("unit").eq_missing("+") & (pl.col("number").str.len_chars() > 1)
    return parts.with_columns(
        bound=pl.when(or_more).then(pl.lit(">")).otherwise("bound"),
        unit=pl.when(~or_more).then(pl.col("unit").replace(units)),
    )


def _is_unit(parts: pl.DataFrame) -> pl.Expr:
    """Whether each cell has a real unit or none. An unknown word counts if it follows several different numbers."""
    counts = parts.drop_nulls("unit").group_by("unit").agg(pl.col("number").n_unique()).rows()
    unknown = [unit for unit, numbers in counts if not is_known(unit) and len(unit) > 1 and numbers > 2]
    units = [unit for unit, _ in counts if is_known(unit)] + (unknown if len(unknown) <= _MOST_UNKNOWN_UNITS else [])
    return pl.col("unit").is_null() | pl.col("unit").is_in(units)
