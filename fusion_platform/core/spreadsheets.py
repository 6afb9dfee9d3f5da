"""Writes CSV in which a spreadsheet will not run users' text as a formula."""

import csv
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, TextIO


def write_csv(file: TextIO, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(_inert, row) for row in chain([columns], rows))


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula; an apostrophe stops that."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
