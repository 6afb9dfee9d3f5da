"""Writes files atomically, so that a reader never sees a half-written one."""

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
from fusion_platform.core.errors import causes

# Native libraries report a full disk only in the text of their own errors.
_NO_ROOM = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "database or disk is full")
_NEXT_TO_NOTHING = 2**20


class DiskFull(OSError):
    """The disk or a quota is full."""


@contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    """Turn any library's error about a full disk into a `DiskFull` that names the folder."""
    try:
        yield
    except DiskFull:
        raise
    except Exception as error:
        said = " ".join(map(str, causes(error)))
        # This is all that SQLite says when there is no room to extend its shared-memory file.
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
    """The content of a JSON file that we wrote, or `default` if it is missing. A damaged one is moved aside."""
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
