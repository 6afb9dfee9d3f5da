"""Lines and cells of delimited text, plain, gzipped or zipped."""

import csv
import gzip
import io
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain, groupby
from pathlib import Path
from typing import IO, Any

import chardet

from fusion_platform.core.checksums import stamp
from fusion_platform.core.errors import FusionError
from fusion_platform.core.limits import MAX_FILE_BYTES, MAX_LINE_CHARACTERS, check_count, check_expansion
from fusion_platform.core.read_errors import cause_of, reading
from fusion_platform.sources.archives import zipped_table
from fusion_platform.sources.tabular.other_formats import refuse_other_format

Row = tuple[int, list[str]]
"""A row's line number, and its cells."""

JOINT = "\x1f"
"""Replaces the separator between cells that are left together in one string."""

_SEPARATORS = "\t;,|"
"""In order of preference, for ties: the later ones also occur within cells, as in `1,5` and `TP53|7157`."""
_BLOCK_BYTES = 16 * 2**20
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
"""What Excel writes in Western languages. Among more, a table's few accents would often be guessed wrongly."""
_SAMPLE_BYTES = 8 * 2**20


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def is_compressed(path: Path) -> bool:
    return is_gzip(path) or bool(zipped_table(path))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[IO[bytes] | gzip.GzipFile, IO[bytes]]]:
    """Yield the decompressed stream, and the raw file for measuring how far it has expanded."""
    with reading(path), path.open("rb") as raw:
        if member := zipped_table(path):
            try:
                with zipfile.ZipFile(raw) as archive, archive.open(member) as stream:
                    yield stream, raw
            except (zipfile.BadZipFile, RuntimeError) as error:  # damaged, or locked with a password
                raise FusionError(f"Cannot unpack {path}: {cause_of(error)}.") from None
        else:
            yield gzip.GzipFile(fileobj=raw) if is_gzip(path) else raw, raw


@lru_cache(maxsize=64)  # a file is opened several times, to find its table and then to read it
def _encoding_of(path: Path, *version: int) -> str:
    with _opened(path) as (stream, _):
        start = stream.read(_SAMPLE_BYTES)
    refuse_other_format(path, start[:100])
    name = chardet.detect(start, max_bytes=_SAMPLE_BYTES - 1, include_encodings=_ENCODINGS, compat_names=False)[
        "encoding"
    ]
    if name is None:
        raise FusionError(
            f"{path} holds NUL characters or other bytes that no text has. Save it as CSV, or copy it again."
        )
    return name.replace("ascii", "utf-8")  # which covers ASCII, and whatever follows the sample


def encoding_of(path: Path) -> str:
    """The encoding of a text file. Raises, naming the format where it can, if the file is no text."""
    with reading(path):
        return _encoding_of(path, *stamp(path))


def lines_of(path: Path) -> Iterator[str]:
    """Yield the lines of a text file, within the limits on line length and gzip expansion."""
    with _opened(path) as (stream, raw):
        text, read, checked = io.TextIOWrapper(stream, encoding_of(path)), 0, 0
        while line := text.readline(MAX_LINE_CHARACTERS + 1):
            read += len(line)
            if read - checked > 2**20:
                check_count(path, len(line), MAX_LINE_CHARACTERS, "characters in one line")
                check_expansion(path, raw.tell(), read)
                checked = read
            yield line


def blocks_of(path: Path, skip_lines: int = 0) -> Iterator[bytes]:
    """The file's bytes in whole lines, some megabytes at a time."""
    with _opened(path) as (stream, raw):
        for _ in range(skip_lines):
            stream.readline(MAX_LINE_CHARACTERS + 1)
        while block := stream.read(_BLOCK_BYTES):
            rest = stream.readline(MAX_LINE_CHARACTERS + 1)
            check_count(path, len(rest), MAX_LINE_CHARACTERS, "characters in one line")
            check_expansion(path, raw.tell(), stream.tell())
            yield block + rest


def bytes_of(path: Path) -> bytes:
    """The whole decompressed content of a file, within the size limit."""
    blocks = []
    for block in blocks_of(path):
        blocks.append(block)
        check_count(path, sum(map(len, blocks)), MAX_FILE_BYTES, "bytes")
    return b"".join(blocks)


def read_json_file(path: Path) -> Any:
    with reading(path):
        check_count(path, path.stat().st_size, MAX_FILE_BYTES, "bytes")
        text = path.read_text(encoding_of(path))
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FusionError(f"{path} is not valid JSON: {error}. Download it again.") from None


def rows_of(path: Path, separator: str, cut: int = -1) -> Iterator[Row]:
    """Yield the non-empty rows. Cells from index `cut` on stay in one string, which is far quicker."""
    lines, number, blank = lines_of(path), 0, f"{separator} \t\n\xa0"
    for line in lines:
        number += 1
        if '"' not in line or line.startswith("#"):
            if line.lstrip(blank):
                cells = line.rstrip("\n").split(separator, cut)
                if 0 <= cut < len(cells):
                    cells[cut] = cells[cut].replace(separator, JOINT)
                yield number, cells
            continue
        reader = csv.reader(chain([line], lines, ["\0"]), delimiter=separator, skipinitialspace=True)
        try:
            cells = next(reader)
        except csv.Error:
            cells = ["\0"]
        if cells[-1].endswith("\0"):
            raise FusionError(f"{path}, line {number}: a quotation mark is never closed. Close it or remove it.")
        if "".join(cells).strip():
            yield number, joined_from(cut, cells)
        number += reader.line_num - 1


def joined_from(cut: int, cells: list[str]) -> list[str]:
    """The cells, with those from index `cut` on joined by `JOINT`. A negative `cut` joins none."""
    return [*cells[:cut], JOINT.join(cells[cut:])] if 0 <= cut < len(cells) else cells


def find_separator(text: str) -> str:
    """The separator that occurs in the longest run of consecutive lines, outside quotation marks.

    `csv.Sniffer` goes by the number of cells instead, and so misreads MAFs, titled tables and rows that end early.
    """
    lines = re.sub(r'"[^"]*("|$)', "", text).split("\n")

    def longest_run(separator: str) -> int:
        runs = groupby(separator in line for line in lines)
        return max(sum(run) for _, run in runs)

    return max(_SEPARATORS, key=longest_run)
