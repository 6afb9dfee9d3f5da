"""Detects damage, down to one changed bit, in the files under FUSION_HOME.

Each file has a record at the same relative path under `checksums/`, with its SHA-256 and its `stamp` at that time.
While the stamp is unchanged, the file is not read again. For a small file that a run may be unable to rebuild, the
record also holds a spare copy. A file and its record are changed together, under a lock on the record.
"""

import fcntl
import hashlib
import json
import os
import shutil
import sys
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from fusion_platform.core.errors import FusionError
from fusion_platform.core.home import fusion_home

FOLDER = "checksums"
TRUSTED_SECONDS = 30 * 24 * 3600
"""A failing disk does not change a file's stamp, so every file is read again this often."""
LARGEST_SPARE = 8 * 2**20
_CHECKED = ("store/", "studies/", "reports/", "mlflow/artifacts/", "encoders/")
_NOT_CHECKED = "store/format.json"  # other releases must be able to rewrite it
_WITHOUT_SPARE = ("store/objects/", "store/catalogue.", "store/digests.", "reports/", "encoders/")


class _Entry(NamedTuple):
    sha256: str
    stamp: list[int]
    checked_at: float


def stamp(path: Path | str) -> list[int]:
    """The file's size, mtime and ctime. These change whenever it does, since no tool can set ctime back."""
    status = os.stat(path)  # noqa: PTH116
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def put_in_place(temporary: Path, path: Path) -> None:
    """Rename `temporary` to `path` and record its checksum. If killed, it leaves no checksum, never a wrong one."""
    if (place := _record_path(path)) is None:
        temporary.replace(path)
        return
    checksum = sha256(temporary)
    with _locked(place) as record:
        record.truncate(0)
        temporary.replace(path)
        _write(record, path, _Entry(checksum, stamp(path), time.time()))


def verify(path: Path, looks_whole: Callable[[Path], bool] = Path.exists) -> bool:
    """Whether the file is there and as it was written. A damaged one is moved aside, or restored from its spare.

    A file that has no checksum yet gets one, if it `looks_whole`.
    """
    try:
        if (place := _record_path(path)) is None:
            return looks_whole(path)
        if is_trusted(path, place):
            return True
        if _can_write(place):
            with _locked(place) as record:
                return _verify_content(path, record, looks_whole)
        if sha256(path) == entry.sha256 if (entry := _peek(place)) else looks_whole(path):
            return True
    except FileNotFoundError:
        return False
    raise FusionError(f"{path} is damaged. Someone who can write to {fusion_home()} can mend it with `fusion run`.")


def is_trusted(path: Path | str, record: Path | str) -> bool:
    """Whether the file need not be read to `verify` it. Raises if it is missing."""
    status, entry = stamp(path), _peek(record)
    return entry is not None and entry.stamp == status and time.time() - entry.checked_at < TRUSTED_SECONDS


def recorded_in(folder: Path) -> list[Path]:
    """The files below a folder that have a record, whether or not they are still there."""
    if (records := _record_path(folder / "_")) is None:
        return []
    return sorted(
        folder / Path(parent, name).relative_to(records.parent)
        for parent, _, names in os.walk(records.parent)
        for name in names
    )


def forget(path: Path) -> None:
    """Delete the records of a file or folder that is removed or replaced on purpose."""
    if place := _record_path(path):
        shutil.rmtree(place) if place.is_dir() else place.unlink(missing_ok=True)


def move_aside(damaged: Path, remedy: str = "A run makes it again.") -> None:
    """Move a damaged file to `store/damaged/`, and print a warning."""
    aside = fusion_home() / "store" / "damaged" / f"{damaged.parent.name}-{damaged.name}"
    aside.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError):  # another process has just done it
        shutil.move(damaged, aside)
        print(f"Warning: {damaged} is damaged, and was moved to {aside}. {remedy}", file=sys.stderr)


def _verify_content(path: Path, record: BinaryIO, looks_whole: Callable[[Path], bool]) -> bool:
    entry, status, found = _parse(record.readline()), stamp(path), sha256(path)
    if found == entry.sha256 if entry else looks_whole(path):
        _write(record, path, _Entry(found, status, time.time()))
        return True
    spare = record.read()
    if not entry or hashlib.sha256(spare).hexdigest() != entry.sha256:
        move_aside(path)
        return False
    restored = path.with_name(f".{uuid.uuid4().hex}.partial")
    restored.write_bytes(spare)
    move_aside(path, "Its spare copy has taken its place.")
    restored.replace(path)
    return True


def _within_home(path: Path) -> tuple[Path, str]:
    # Strings are faster than `relative_to` over thousands of files. A path outside the home stays absolute.
    home = fusion_home()
    return home, str(path).removeprefix(f"{home}/")


def _record_path(path: Path) -> Path | None:
    home, name = _within_home(path)
    return home / FOLDER / name if path.is_absolute() and name.startswith(_CHECKED) and name != _NOT_CHECKED else None


def _can_write(place: Path) -> bool:
    return os.access(next(path for path in (place, *place.parents) if path.exists()), os.W_OK)


@contextmanager
def _locked(place: Path) -> Iterator[BinaryIO]:
    place.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(place, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0) as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        yield record


def _peek(place: Path | str) -> _Entry | None:
    try:
        with open(place, "rb", buffering=0) as record:  # noqa: PTH123
            return _parse(record.read(1000).partition(b"\n")[0])
    except FileNotFoundError:
        return None


def _parse(line: bytes) -> _Entry | None:
    """A record's first line, or None if its own CRC fails, so that a damaged record never rejects a good file."""
    check, _, text = line.rstrip(b"\n").partition(b" ")
    return _Entry(*json.loads(text.decode())) if check == b"%08x" % zlib.crc32(text) and text else None


def _write(record: BinaryIO, path: Path, entry: _Entry) -> None:
    text = json.dumps(entry).encode()
    has_spare = entry.stamp[0] <= LARGEST_SPARE and not _within_home(path)[1].startswith(_WITHOUT_SPARE)
    with suppress(OSError):  # on a full disk, the file gets its checksum when it is next used
        record.seek(0)
        record.write(b"%08x %s\n%s" % (zlib.crc32(text), text, path.read_bytes() if has_spare else b""))
        record.truncate()
