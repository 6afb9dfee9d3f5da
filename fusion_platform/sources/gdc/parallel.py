"""Downloads several files at once: all of them now, or a few ahead of whoever reads them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event, Thread

from filelock import Timeout

from fusion_platform.core.errors import Unavailable
from fusion_platform.core.progress import track
from fusion_platform.sources.gdc.download import Download

WINDOW_BYTES = 6 * 10**9
"""The most that streamed slides take up while they wait for the encoder."""


def fetch_all(downloads: Sequence[Download], description: str) -> dict[Download, str]:
    """Download the missing files. Returns those that the GDC does not serve, each with the reason."""

    def fault_of(download: Download) -> str | None:
        try:
            download.fetch(stop)
        except Unavailable as error:
            return str(error)
        return None

    missing = [download for download in downloads if not download.is_here()]
    if not missing:
        return {}
    with _pool(missing) as (pool, stop):
        faults = list(track(pool.map(fault_of, missing), len(missing), description))
    return {download: fault for download, fault in zip(missing, faults, strict=True) if fault}


@contextmanager
def ahead(downloads: Sequence[Download]) -> Iterator[None]:
    """Prefetch files in the background during the block. Errors are ignored: the reader's own fetch meets them."""
    streamed = [download for download in downloads if download.streamed]
    for download in streamed:
        download.used_mark.unlink(missing_ok=True)
    with _pool(downloads) as (pool, stop):
        feeder = Thread(target=_feed, args=(downloads, pool, stop), daemon=True)
        feeder.start()
        try:
            yield
        finally:
            stop.set()
            feeder.join()
    # After an error the files stay, for the next run to use.
    for download in streamed:
        with suppress(Timeout), download.lock().acquire(blocking=False):
            download.discard()
            download.used_mark.unlink(missing_ok=True)


def _feed(downloads: Sequence[Download], pool: ThreadPoolExecutor, stop: Event) -> None:
    def fetch(download: Download) -> None:
        # If the lock is taken, a reader is at this file already.
        with suppress(Timeout), download.lock().acquire(blocking=False):
            if not (download.streamed and download.used_mark.exists()):
                download.fetch(stop)

    waiting: dict[Download, Future[None]] = {}
    for download in downloads:
        while download.streamed and not stop.is_set():
            waiting = {other: task for other, task in waiting.items() if not task.done() or other.awaits_reader()}
            room = sum(other.size for other in waiting) + download.size <= WINDOW_BYTES
            if not waiting or (room and len(waiting) < 2 * download.connections):
                break
            stop.wait(0.05)
        if stop.is_set():
            return
        waiting[download] = pool.submit(fetch, download)


@contextmanager
def _pool(downloads: Sequence[Download]) -> Iterator[tuple[ThreadPoolExecutor, Event]]:
    """A thread pool, and an event that stops its downloads when the block ends, so that Ctrl-C is prompt."""
    pool, stop = ThreadPoolExecutor(downloads[0].connections), Event()
    try:
        yield pool, stop
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
