"""File locks that keep `fusion gc` and running studies apart. They are freed if their process dies."""

import fcntl
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from fusion_platform.core.errors import FusionError
from fusion_platform.core.home import study_folder
from fusion_platform.store.objects import Store

_RELEASES: ContextVar[list[Callable[[], object]]] = ContextVar("releases")


def lease(store: Store, holder: object) -> None:
    """Nothing is removed from the store while `holder` lives. Any number can hold a lease at once."""
    descriptor = _open_lock(store)
    _RELEASES.get([]).append(weakref.finalize(holder, os.close, descriptor))
    fcntl.flock(descriptor, fcntl.LOCK_SH)


@contextmanager
def leased(store: Store) -> Iterator[None]:
    """A lease for the block. Those taken within it end with it, as a notebook may keep their holders for days."""
    token = _RELEASES.set([])
    try:
        lease(store, store)
        yield
    finally:
        for release in _RELEASES.get():
            release()
        _RELEASES.reset(token)


@contextmanager
def sole_use(store: Store) -> Iterator[None]:
    """Lock the store for removing files. Raises if there is a lease; a study that starts meanwhile waits."""
    with os.fdopen(_open_lock(store)) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FusionError("A study is running, so nothing was removed. Try again when it has finished.") from None
        yield


def piecemeal_mark(cancer_type: str) -> Path:
    """A file whose mtime is when an asset was first materialized on its own since the study's last whole run."""
    return study_folder(cancer_type) / "piecemeal.json"


def _open_lock(store: Store) -> int:
    return os.open(store.root / "lease.lock", os.O_RDWR | os.O_CREAT, 0o666)
