"""Gets one file from the GDC: resumed, checked against its MD5, and in streaming mode deleted after use."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event

import httpx
from filelock import BaseFileLock, FileLock

from fusion_platform.core.errors import SourceDown, Unavailable
from fusion_platform.core.files import read_json, write_json
from fusion_platform.sources.gdc.client import Client, Hiccup, Refused, retries
from fusion_platform.store.digests import new_md5

ATTEMPTS = 8
CHECKSUM_ATTEMPTS = 3
SPARE_BYTES = 10**9
"""What a download leaves free, so that the store and the databases can still be written."""


@dataclass(frozen=True)
class Download:
    client: Client
    file_id: str
    name: str
    size: int
    md5: str
    root: Path
    """The folder of everything downloaded. Nothing outside it is ever deleted."""
    verdicts: Path
    """The folder in which the study notes the files that the GDC does not serve."""
    controlled: bool = False
    streamed: bool = False
    connections: int = 1
    witnesses: tuple["Download", ...] = ()
    """Files to try when this one fails. If the GDC serves one, the fault is this file's, and not an outage."""

    @property
    def kept_path(self) -> Path:
        return self.root / "files" / self.md5 / self.name

    @property
    def path(self) -> Path:
        """Where the file is stored. Streamed files have their own folder, so a kept copy is never deleted."""
        if self.streamed and not self.kept_path.exists():
            return self.root / "streaming" / self.md5 / self.name
        return self.kept_path

    @property
    def verdict(self) -> Path:
        """The file that records why the GDC does not serve this one."""
        return self.verdicts / f"{self.md5}.json"

    @property
    def used_mark(self) -> Path:
        """Tells `parallel.ahead`, which may be in another process, that the file is no longer wanted."""
        return self.root / "streaming" / f"{self.md5}.used"

    def is_here(self) -> bool:
        return _size(self.path) == self.size

    def is_transient(self) -> bool:
        """Whether the file is streamed, and so deleted after use."""
        return self.path != self.kept_path

    def awaits_reader(self) -> bool:
        return self.is_transient() and self.is_here()

    def bytes_missing(self) -> int:
        return 0 if self.is_here() else self.size - max(_size(self._partial), 0)

    def lock(self) -> BaseFileLock:
        """Held while the file is downloaded and, if it is streamed, while it is read."""
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / "locks" / self.md5, is_singleton=True)

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """Fetch the file and yield its path. A streamed file is deleted when the outermost block ends."""
        if not self.is_transient():
            yield self.fetch()
            return
        with self.lock() as lock:
            path = self.fetch()
            try:
                yield path
            finally:
                if lock.lock_counter == 1:
                    self.used_mark.touch()
                    self.discard()

    def discard(self) -> None:
        shutil.rmtree(self.root / "streaming" / self.md5, ignore_errors=True)

    def fetch(self, stop: Event | None = None) -> Path:
        """The whole, verified file. Raises Unavailable or SourceDown, or CancelledError once `stop` is set."""
        if self.is_here():
            return self.path
        with self.lock():
            if reason := read_json(self.verdict):
                raise Unavailable(reason)
            if not self.is_here():
                try:
                    self._download(stop or Event())
                except (Hiccup, Refused) as fault:
                    self._judge(fault, stop or Event())
        return self.path

    def is_served(self) -> bool:
        """Whether one attempt yields the right bytes. Nothing is stored."""
        digest, size = new_md5(), 0
        try:
            with self._request(0) as response:
                for chunk in response.iter_raw():
                    digest.update(chunk)
                    if (size := size + len(chunk)) > self.size:
                        return False
        except (Hiccup, Refused):
            return False
        return digest.hexdigest() == self.md5

    @property
    def _partial(self) -> Path:
        return self.path.with_name(".partial")

    def _judge(self, fault: Exception, stop: Event) -> None:
        """After a failure, raise SourceDown if the GDC is down. Otherwise try once more, then mark it Unavailable."""
        if not any(witness.is_served() for witness in self.witnesses):
            hint = " A token lasts 30 days and must cover the project." if self.controlled else ""
            raise SourceDown(
                f"Cannot download {self.name} from the GDC: {fault}.{hint} Run again later; what has arrived is kept."
            ) from None
        try:
            self._download(stop, attempts=1)  # an outage may have ended just now
        except (Hiccup, Refused):
            reason = f"the GDC does not serve it: {fault}"
            write_json(self.verdict, reason)
            self._partial.unlink(missing_ok=True)
            raise Unavailable(reason) from None

    def _download(self, stop: Event, attempts: int = ATTEMPTS) -> None:
        partial = self._partial
        partial.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
        if (free := shutil.disk_usage(partial).free) < self.bytes_missing() + SPARE_BYTES:
            raise SourceDown(f"Only {free / 1e9:.1f} GB are free in {self.root}, too few for {self.name}. Make room.")
        for _ in range(min(attempts, CHECKSUM_ATTEMPTS)):
            for attempt in retries(attempts):
                with attempt:
                    self._complete(partial, stop)
            with partial.open("r+b") as file:
                if hashlib.file_digest(file, new_md5).hexdigest() == self.md5:
                    os.fsync(file.fileno())
                    break
                file.truncate(0)
        else:
            raise Refused("what arrives does not have the listed MD5")
        partial.replace(partial.with_name(self.name))

    def _complete(self, partial: Path, stop: Event) -> None:
        """Fetch the remaining bytes. A dropped connection that made progress is resumed without using up a retry."""
        while (before := _size(partial)) < self.size:
            try:
                self._append(partial, before, stop)
            except Hiccup:
                if _size(partial) <= before:
                    raise

    def _append(self, partial: Path, start: int, stop: Event) -> None:
        if stop.is_set():
            raise CancelledError
        with self._request(start) as response, partial.open("ab", buffering=0) as file:
            if not response.headers.get("Content-Range", "").removeprefix("bytes ").startswith(f"{start}-"):
                file.truncate(0)  # the Range was ignored
                start = 0
            for chunk in response.iter_raw():
                if stop.is_set():
                    raise CancelledError
                file.write(chunk)
                if (start := start + len(chunk)) > self.size:
                    return  # too long: stop before the disk fills, and let the checksum fail
        if start < self.size:
            raise Hiccup(f"{self.name} ended after {start} of {self.size} bytes")

    def _request(self, start: int) -> AbstractContextManager[httpx.Response]:
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-{self.size - 1}"} if start else {})
        return self.client.stream("GET", f"data/{self.file_id}", authorized=self.controlled, headers=headers)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return -1
