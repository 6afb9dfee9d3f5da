"""Small copies of large inputs, which the usual readers then read. They keep a draft quick on any folder."""

import csv
import tarfile
import tempfile
import zipfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.core.read_errors import cause_of
from fusion_platform.sources.tabular.table_finder import WORKBOOK_SUFFIXES, open_grid
from fusion_platform.sources.tabular.tables import is_parquet
from fusion_platform.sources.tabular.text_files import is_compressed, lines_of

MOST_CHARACTERS = 6_000_000
MOST_CELLS = 1_000_000
MOST_UNPACKED_BYTES = 64 * 2**20
MOST_UNPACKED_FILES = 3000
_FEWEST_ROWS = 20
_USUAL_EXPANSION = 10


def first_rows(path: Path, scratch: Path) -> Path:
    """A table's first rows in a file under `scratch`, or `path` itself if it is small. A workbook is read whole."""
    size = path.stat().st_size * (_USUAL_EXPANSION if is_compressed(path) else 1)
    if size <= MOST_CHARACTERS or path.suffix.lower() in WORKBOOK_SUFFIXES:
        return path
    if is_parquet(path):
        table, copy = pl.scan_parquet(path, glob=False), _new_folder(scratch) / path.name
        rows = max(_FEWEST_ROWS, MOST_CELLS // len(table.collect_schema()))
        if table.select(pl.len()).collect().item() <= rows:
            return path
        table.head(rows).collect().write_parquet(copy, compression="uncompressed", statistics=False)
        return copy
    copy, size = _new_folder(scratch) / (path.stem if is_compressed(path) else path.name), 0
    with closing(lines_of(path)) as lines, copy.open("w", encoding="utf-8") as file:  # type: ignore[type-var]
        for number, line in enumerate(lines):
            if size > MOST_CHARACTERS and number > _FEWEST_ROWS:
                return copy
            size += file.write(line)
    return path


def some_columns_of(path: Path, columns: Sequence[int], scratch: Path) -> Path:
    """A table's columns at these positions, in a file under `scratch`."""
    if is_parquet(path):
        copy = _new_folder(scratch) / path.name
        pl.scan_parquet(path, glob=False).select(pl.nth(columns)).collect().write_parquet(copy)
        return copy
    grid, copy = open_grid(path), _new_folder(scratch) / "columns.tsv"
    rows = (grid.fit(line, cells) for line, cells in grid.rows())
    with copy.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, "excel-tab").writerows([row[index] for index in columns] for row in (grid.header, *rows))
    return copy


def first_files(archive: Path, scratch: Path) -> tuple[Path, bool]:
    """A folder under `scratch` with an archive's first files, and whether it has more."""
    folder, size = _new_folder(scratch), 0
    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                for count, entry in enumerate(zipped.infolist()):
                    if (size := size + entry.file_size) > MOST_UNPACKED_BYTES or count > MOST_UNPACKED_FILES:
                        return folder, True
                    zipped.extract(entry, folder)
        else:
            with tarfile.open(archive) as tarred:
                for count, member in enumerate(tarred):
                    if (size := size + member.size) > MOST_UNPACKED_BYTES or count > MOST_UNPACKED_FILES:
                        return folder, True
                    if member.isfile():
                        tarred.extract(member, folder, set_attrs=False, filter="data")
    except Exception as error:  # the two libraries and their codecs have no common error
        raise FusionError(f"it cannot be unpacked: {cause_of(error)}") from None
    return folder, False


def _new_folder(scratch: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=scratch))
