"""Finds the table in a text file or a worksheet: its header, below any titles and comments, and its rows."""

import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import islice, takewhile
from pathlib import Path
from typing import TypeVar

import polars as pl

from fusion_platform.core.checksums import stamp
from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.read_errors import cause_of, reading
from fusion_platform.sources.archives import check_zip
from fusion_platform.sources.tabular.cells import is_number, plain, squeezed
from fusion_platform.sources.tabular.headings import (
    FEATURE_COLUMNS,
    PATIENT_HEADINGS,
    SAMPLE_COLUMNS,
    USUAL_PATIENT_COLUMNS,
)
from fusion_platform.sources.tabular.merged_cells import filled_down
from fusion_platform.sources.tabular.other_formats import refuse_other_format
from fusion_platform.sources.tabular.text_files import JOINT, Row, find_separator, joined_from, lines_of, rows_of

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_HEADER_WORDS = {*SAMPLE_COLUMNS, *USUAL_PATIENT_COLUMNS, *FEATURE_COLUMNS, "hugo_symbol", "file", "file_name", "id"}
_FOOTERS = ("total", "total:", "totals", "grand total", "```")
_SECOND_HEADERS = ("gene_id", "Composite Element REF")

_HEAD_ROWS = 30
_MOST_CLASSES = 5
_TITLE_ROWS = 10
_HEAD_SIZE = 2**18
_ID_COLUMNS_WITHIN = 200

T = TypeVar("T")


@dataclass(frozen=True)
class FoundTable:
    path: Path
    header: list[str]
    """The first row, if the file has no header."""
    header_line: int
    separator: str | None
    """None for a worksheet."""
    all_rows: Callable[[int], Iterator[Row]]
    """Every row that is not empty, also those above the header. It takes the `cut` of `rows`."""

    def headed_by(self, row: Row) -> "FoundTable":
        """The table below this row, for a format that says where its header is."""
        header = [" ".join(name.split()) for name in row[1]]
        while not header[-1]:  # a spreadsheet pads every row to the longest
            header.pop()
        return replace(self, header=header, header_line=row[0])

    def rows(self, cut: int = -1, with_header: bool = False) -> Iterator[Row]:
        """The rows below the header, with the cells from index `cut` on left in one string."""
        start = self.header_line - with_header
        for line, cells in self.all_rows(cut):
            is_comment = cells[0].startswith("#") and not "".join(cells[1:]).strip(JOINT)
            if line > start and not is_comment and not self._is_footer(cells):
                yield line, cells

    def place(self, line: int) -> str:
        """The file and line, for a message."""
        return f"{self.path}, {'line' if self.separator else 'row'} {line}"

    def fit(self, line: int, cells: list[str]) -> list[str]:
        """The cells, padded or trimmed to the header's width. A filled cell beyond it is an error."""
        width = len(self.header)
        if any(cell.strip() for cell in cells[width:]):
            raise FusionError(
                f"{self.place(line)} has {len(cells)} cells, but the header has {width}. "
                f"Put quotation marks around any cell that holds {self.separator!r}, or name every column."
            )
        return cells[:width] + [""] * (width - len(cells))

    def _is_footer(self, cells: list[str]) -> bool:
        """Whether a row is a total. One that has an id in a later column is data: a resection can be `Total`."""
        if cells[0].strip().lower() not in _FOOTERS:
            return False
        ids = [cell for heading, cell in zip(self.header, cells, strict=False) if _names_ids([heading])]
        return _names_ids(self.header[:1]) or not "".join(ids).strip()


def holds_other_rows(first_cells: pl.Series) -> bool:
    """Whether a fast reader took in rows that `FoundTable.rows` skips: empty lines, comments or totals."""
    names = first_cells.fill_null("").str.strip_chars()
    return (names.str.contains("^#|\n") | names.str.to_lowercase().is_in(["", *_FOOTERS])).any()


def open_grid(path: Path, worksheet: str | None = None) -> FoundTable:
    """Find the table in a file. In a workbook, prefer the first worksheet that has an id column."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        with reading(path):
            return _open_workbook(path, worksheet, *stamp(path))
    if worksheet:
        raise FusionError(f"{path} is not a workbook, so it has no worksheet {worksheet!r}.")
    refuse_other_format(path)
    head = "".join(_head((line for line in lines_of(path) if line[0] != "#" and not line.isspace()), len))
    if "\0" in head:
        raise FusionError(f"{path} holds NUL characters, which no table has. Save it as UTF-8 text, or copy it again.")
    separator = find_separator(head)
    return _locate(path, separator, partial(rows_of, path, separator))


@lru_cache(maxsize=1)  # a file is opened to tell its format, and again to read it
def _open_workbook(path: Path, worksheet: str | None, *version: int) -> FoundTable:
    import fastexcel

    def grid_of(name: str) -> FoundTable | None:
        sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        cells = sheet.to_polars().fill_null("")
        if not any(_rows_of_cells(cells, -1)):
            return None
        grid = _locate(path, None, partial(_rows_of_cells, cells))
        cells = filled_down(cells, sheet.selected_columns[0].absolute_index, grid.header_line, path, name)
        return replace(grid, all_rows=partial(_rows_of_cells, cells))

    try:
        if zipfile.is_zipfile(path):
            check_zip(path)
        workbook = fastexcel.read_excel(path)
        names = [name for name in workbook.sheet_names if not worksheet or plain(name) == plain(worksheet)]
        if not names:
            raise FusionError(f"{path} has no worksheet {worksheet!r}. It has {some_of(workbook.sheet_names, 12)}.")
        others = []
        for grid in filter(None, map(grid_of, names)):
            if _names_ids(grid.header):
                return grid
            others.append(grid)
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise FusionError(f"Cannot read {path} as a workbook: {cause_of(error)}. Save it again.") from None
    if not others:
        raise FusionError(f"{path} is empty.")
    return next((grid for grid in others if not PATIENT_HEADINGS.isdisjoint(map(squeezed, grid.header))), others[0])


def _rows_of_cells(cells: pl.DataFrame, cut: int) -> Iterator[Row]:
    numbered = enumerate(cells.iter_rows(), start=1)
    return ((number, joined_from(cut, list(row))) for number, row in numbered if "".join(row).strip())


def _head(rows: Iterable[T], size_of: Callable[[T], int]) -> list[T]:
    """The first rows; fewer where they are very long."""
    head, size = [], 0
    for row in islice(rows, _HEAD_ROWS):
        head.append(row)
        size += size_of(row)
        if len(head) > 5 and size > _HEAD_SIZE:
            break
    return head


def _locate(path: Path, separator: str | None, rows: Callable[[int], Iterator[Row]]) -> FoundTable:
    """The header is the first row that names a column of ids, or else the first that is about as wide as any."""
    head = _head((row for row in rows(-1) if not _is_comment(row[1])), lambda row: len(row[1]))
    if not head:
        raise FusionError(f"{path} is empty.")
    filled = {line: _filled(cells) for line, cells in head}
    if named := _naming_row(head, filled):
        line, header = named
    else:
        line, header = next(row for row in head if filled[row[0]] > 0.6 * max(filled.values()))
        above = [row for row in takewhile(lambda row: row[0] < line, rows(-1)) if _is_comment(row[1])]
        if above and _is_commented_header(above[-1][1], header):
            line, (first, *rest) = above[-1]
            header = [first.lstrip("# "), *rest]
    line, header = _with_further_headers(line, header, [row for row in head if row[0] > line])
    below = [cells for number, cells in head if number > line]
    if below and all(len(cells) == len(header) + 1 for cells in below) and any(cells[-1].strip() for cells in below):
        header = ["", *header]  # R leaves out the heading of its row names
    return FoundTable(path, [" ".join(name.split()) for name in header], line, separator, rows)


def _with_further_headers(line: int, header: list[str], below: list[Row]) -> Row:
    """The header's last line, and its headings. Firehose's has two rows, and TCGA's biotab files have up to three."""
    for position, (last, cells) in enumerate(below[:2]):
        if (cells[0] in _SECOND_HEADERS and not position) or any(cell.startswith("CDE_ID:") for cell in cells[:3]):
            if position and len(others := below[0][1]) == len(header):  # these tell repeated headings apart
                header = [other if header.count(name) > 1 else name for name, other in zip(header, others, strict=True)]
            return last, header
    return line, header


def _naming_row(head: list[Row], filled: dict[int, int]) -> Row | None:
    """The first row near the top that holds a usual id heading, if any."""
    for line, cells in head[:_TITLE_ROWS]:
        columns = [index for index, cell in enumerate(cells[:_ID_COLUMNS_WITHIN]) if _names_ids([cell])]
        if not columns or filled[line] < min(2, max(filled.values())):
            continue
        # Under an earlier full row, `patient` in a column of a few repeated words is a class, not a heading.
        as_wide = [row for row in head if row[0] > line or filled[row[0]] >= filled[line]]
        if as_wide[0][0] == line or not all(_repeats(as_wide, column) for column in columns):
            return line, cells
    return None


def _repeats(rows: list[Row], column: int) -> bool:
    words = [plain(cells[column]) for _, cells in rows if column < len(cells)]
    return len(set(words)) <= min(len(words) / 2 + 1, _MOST_CLASSES)


def _is_comment(cells: list[str]) -> bool:
    """Whether a row starts with `#`. A lone `#` followed by other cells is the heading of row numbers instead."""
    return cells[0].startswith("#") and (cells[0] != "#" or _filled(cells) < 2)


def _is_commented_header(comment: list[str], first_row: list[str]) -> bool:
    if len(comment) != len(first_row) or _filled(comment) < 2:
        return False
    return _names_ids([comment[0].lstrip("# ")]) or is_number(first_row[-1])


def _filled(cells: list[str]) -> int:
    """How many cells hold something. The corner above the row names counts, since it is often empty."""
    rest = sum(bool(cell.strip()) for cell in cells[1:])
    return rest + bool(cells[0].strip() or rest == len(cells) - 1)


def _names_ids(cells: list[str]) -> bool:
    return any(plain(cell) in _HEADER_WORDS for cell in cells[:_ID_COLUMNS_WITHIN])
