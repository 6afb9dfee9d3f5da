"""Writing files so that nobody ever reads half of one."""

import errno
import json
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fusion_platform.core import checksums

# Native libraries pass the system's words on in errors of their own, and SQLite has its own words.
_NO_ROOM = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "database or disk is full")
_NEXT_TO_NOTHING = 2**20


class DiskFull(OSError):
    pass


@contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    """Turn whatever a library makes of a full disk into one message."""
    try:
        yield
    except DiskFull:
        raise
    except Exception as error:
        said = " ".join(map(str, _causes(error)))
        # Where SQLite cannot extend its shared memory, it says only this.
        suspected = "disk I/O error" in said and shutil.disk_usage(folder).free < _NEXT_TO_NOTHING
        if suspected or any(words in said for words in _NO_ROOM):
            raise DiskFull(f"No space is left for {folder}. Make room and run again; finished work is kept.") from error
        raise


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name, and rename it to `path` if the block succeeds."""
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    with naming_a_full_disk(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            checksums.put_in_place(temporary, path)
        except OSError as error:
            if error.filename == str(temporary):  # a name that means nothing to the user
                error.filename = str(path)
            raise
        finally:
            temporary.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with atomic(path) as temporary:
        temporary.write_text(json.dumps(value, indent=1), encoding="utf-8")


def read_json(path: Path, default: Any = None) -> Any:
    """One of our own records. One that is damaged is moved aside, and counts as missing."""
    try:
        return json.loads(path.read_bytes()) if checksums.verify(path) else default
    except FileNotFoundError:
        return default
    except ValueError:
        aside = path.with_name(f"{path.name}.damaged")
        with suppress(FileNotFoundError):  # another process has just done it
            path.replace(aside)
            print(f"Warning: {path} is damaged, and was moved to {aside}. A run makes it again.", file=sys.stderr)
        return default


def _causes(error: BaseException | None) -> list[BaseException]:
    chain = []
    while error and error not in chain:  # Dagster raises an error again from its own wrapper, which makes a ring
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain
