"""Keeps `fusion gc` and running studies apart. A lock goes with its process, however that ends."""

import fcntl
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fusion_platform.core.errors import FusionError
from fusion_platform.core.home import study_folder
from fusion_platform.store.objects import Store


def lease(store: Store, holder: object) -> None:
    """Nothing is removed from the store while `holder` lives. Any number can hold a lease at once."""
    descriptor = _open_lock(store)
    weakref.finalize(holder, os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_SH)


@contextmanager
def sole_use(store: Store) -> Iterator[None]:
    """Refuses while there is a lease. A study that starts meanwhile waits."""
    descriptor = _open_lock(store)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FusionError("A study is running, so nothing was removed. Try again when it has finished.") from None
        yield
    finally:
        os.close(descriptor)


def piecemeal_mark(cancer_type: str) -> Path:
    """Dates from the first asset that was materialized singly since the last whole run. No stage lists such work."""
    return study_folder(cancer_type) / "piecemeal.json"


def _open_lock(store: Store) -> int:
    return os.open(store.root / "lease.lock", os.O_RDWR | os.O_CREAT, 0o666)
