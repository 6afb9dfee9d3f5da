"""MD5 checksums of source files, as in GDC manifests, cached while a file is unchanged."""

import hashlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from fusion_platform.core.checksums import stamp
from fusion_platform.core.errors import FusionError
from fusion_platform.core.files import read_json, write_json
from fusion_platform.execution import in_threads
from fusion_platform.store.objects import Store

new_md5 = partial(hashlib.md5, usedforsecurity=False)


def digests(store: Store, paths: Sequence[Path]) -> list[str]:
    """Each file's MD5, in order. Raises if a file is still being written."""
    memory = store.root / "digests.json"
    known = read_json(memory, {})
    changed = [path for path in paths if known.get(str(path), [None])[0] != stamp(path)]
    if changed:
        if unfinished := being_written(changed):
            raise FusionError(f"{unfinished[0]} is still being written. Run again when it is complete.")
        known.update(zip(map(str, changed), in_threads(_measure, changed, "Checking files"), strict=True))
        write_json(memory, known)
    return [known[str(path)][1] for path in paths]


def being_written(paths: Sequence[Path]) -> list[Path]:
    """The paths that one of this user's processes has open for writing only, as a copy does. Works on Linux only.

    A spreadsheet that is open for editing is not among them, since it is open for reading too.
    """
    import psutil

    handles = (handle for process in psutil.process_iter(["open_files"]) for handle in process.info["open_files"] or ())
    written = {handle.path for handle in handles if getattr(handle, "mode", "r") in ("w", "a")}
    return [path for path in paths if str(path.resolve()) in written]


def _measure(path: Path) -> tuple[list[int], str]:
    before = stamp(path)
    with path.open("rb") as file:
        md5 = hashlib.file_digest(file, new_md5).hexdigest()
    if stamp(path) != before:
        raise FusionError(f"{path} changed while it was being read. Run again when it is complete.")
    return before, md5
