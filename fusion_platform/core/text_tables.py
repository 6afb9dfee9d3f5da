"""Lays a table out as lines of text."""

from collections.abc import Iterable, Sequence
from typing import Any


def table_lines(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[str]:
    """Aligned columns, with numbers to the right."""
    values = list(rows)
    cells = [list(columns), *([_cell(value) for value in row] for row in values)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [any(isinstance(row[index], int | float) for row in values) for index in range(len(columns))]
    aligned = (
        (c.rjust(w) if right else c.ljust(w) for c, w, right in zip(row, widths, numeric, strict=True)) for row in cells
    )
    return ["  ".join(row).rstrip() for row in aligned]


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or abs(value) >= 1e-3 else f"{value:.2e}"
    return "" if value is None else str(value)
