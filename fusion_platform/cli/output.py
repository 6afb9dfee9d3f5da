"""Prints tables for people, or as CSV."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from fusion_platform.core.spreadsheets import write_csv
from fusion_platform.core.text_tables import table_lines


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]], as_csv: bool = False) -> None:
    """Print aligned columns, with numbers to the right, or CSV."""
    if as_csv:
        write_csv(sys.stdout, columns, rows)
    else:
        print(*table_lines(columns, rows), sep="\n")
