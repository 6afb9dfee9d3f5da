"""Finds the cells that are merged downwards in an `.xlsx` worksheet. Excel keeps their value in the top one only."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import polars as pl

_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)["']""")


def filled_down(cells: pl.DataFrame, first_column: int, header_row: int, path: Path, worksheet: str) -> pl.DataFrame:
    """The worksheet's cells, with a merged cell's value in each of its rows. Titles and headings stay as they are.

    `cells` starts at the worksheet's first row, and at its column number `first_column`, counted from 0.
    """
    columns: dict[str, list[str]] = {}
    for column, top, bottom in _ranges(path, worksheet):
        if header_row < top < bottom and top <= len(cells) and 0 <= column - first_column < cells.width:
            name = cells.columns[column - first_column]
            if name not in columns:
                columns[name] = cells[name].to_list()
            columns[name][top:bottom] = [columns[name][top - 1]] * (min(bottom, len(cells)) - top)
    return cells.with_columns(pl.Series(name, values, pl.String) for name, values in columns.items())


def _ranges(path: Path, worksheet: str) -> Iterator[tuple[int, int, int]]:
    """Each range's first column, counted from 0, and its first and last rows, counted from 1."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as book:
        if (part := _part_of(book, worksheet)) not in book.namelist():
            return
        for letters, top, bottom in _RANGE.findall(book.read(part)):
            column = sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(letters)))
            yield column - 1, int(top), int(bottom)


def _part_of(book: zipfile.ZipFile, worksheet: str) -> str:
    """The path of the worksheet's XML within the workbook's zip file; empty for formats other than `.xlsx`."""
    try:
        sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    except (KeyError, ElementTree.ParseError):
        return ""
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    attributes = next((sheet.attrib for sheet in sheets if sheet.get("name") == worksheet), {})
    target = next((targets.get(value, "") for name, value in attributes.items() if name.endswith("}id")), "")
    return target[1:] if target.startswith("/") else f"xl/{target}"
