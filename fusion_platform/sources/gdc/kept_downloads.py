"""Checks the MD5 of kept GDC downloads. A run checks only their size."""

from collections.abc import Iterable

from fusion_platform.core.checksums import move_aside
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.store.digests import digests
from fusion_platform.store.objects import Store


def drop_damaged_downloads(store: Store, files: Iterable[SourceFile]) -> None:
    kept = {file.remote.kept_path: file.md5 for file in files if file.remote and file.remote.kept_path.exists()}
    for (path, listed), found in zip(kept.items(), digests(store, list(kept)), strict=True):
        if found != listed:
            move_aside(path, "It is downloaded again.")
