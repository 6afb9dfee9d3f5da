"""Prints tables for people, or as CSV."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from fusion_platform.core.spreadsheets import write_csv


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]], as_csv: bool = False) -> None:
    """Print aligned columns, with numbers to the right, or CSV."""
    if as_csv:
        write_csv(sys.stdout, columns, rows)
        return
    values = list(rows)
    cells = [list(columns), *([_cell(value) for value in row] for row in values)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [any(isinstance(row[index], int | float) for row in values) for index in range(len(columns))]
    for row in cells:
        padded = (c.rjust(w) if right else c.ljust(w) for c, w, right in zip(row, widths, numeric, strict=True))
        print("  ".join(padded).rstrip())


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or abs(value) >= 1e-3 else f"{value:.2e}"
    return "" if value is None else str(value)
