"""Immutable files, each under the hash of what it was made from."""

import json
import os
import shutil
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fusion_platform.core import checksums
from fusion_platform.core.errors import FusionError
from fusion_platform.core.files import atomic, read_json, write_json
from fusion_platform.core.home import fusion_home
from fusion_platform.store.relocation import settle_in

FORMAT_VERSION = 1
_ENDINGS = {".parquet": b"PAR1", ".jpg": b"\xff\xd9", ".png": b"IEND\xaeB`\x82", ".html": b"</html>"}
_DUCKDB_HEADER, _DUCKDB_BLOCK = 3 * 4096, 256 * 1024


@dataclass(frozen=True)
class Store:
    root: Path

    @classmethod
    def open(cls) -> "Store":
        """The store in FUSION_HOME, created if need be. Raises if its format is newer than this release reads."""
        root = fusion_home() / "store"
        marker = read_json(root / "format.json")
        if not isinstance(marker, dict) or not isinstance(marker.get("version"), int):
            write_json(root / "format.json", {"version": FORMAT_VERSION})
        elif marker["version"] > FORMAT_VERSION:
            raise FusionError(
                f"The store at {root} has format version {marker['version']}, and this fusion_platform reads up to "
                f"{FORMAT_VERSION}. Upgrade fusion_platform."
            )
        settle_in()
        return cls(root)

    def path(self, kind: str, key: str, suffix: str = ".parquet") -> Path:
        return self.root / "objects" / kind / f"{key}{suffix}"

    def resolve(self, names: Iterable[str]) -> list[Path]:
        """Full paths for names relative to the root. Absolute ones are dropped: they may lie in another home."""
        return [Path(os.path.normpath(f"{self.root}/{name}")) for name in names if not name.startswith("/")]

    def has(self, path: Path) -> bool:
        """Whether the file is there and as it was written. A damaged one is moved aside, to be made again."""
        _, in_cart, below = str(path).partition(f"{self.root}/objects/carts/")
        if not in_cart:
            return checksums.verify(path, _looks_whole)
        if not (sound := checksums.verify(path)):  # an archive is unpacked whole or not at all
            shutil.rmtree(self.path("carts", below.partition("/")[0], ""), ignore_errors=True)
        return sound

    def sound(self, name: str) -> str | None:
        """The full path for a name relative to the root, if the store `has` it. Quick, since it builds no `Path`."""
        path = f"{self.root}/{name}"
        with suppress(FileNotFoundError):
            if checksums.is_trusted(path, f"{self._records}/{name}"):
                return path
        return path if self.has(Path(path)) else None

    @cached_property
    def _records(self) -> Path:
        return self.root.parent / checksums.FOLDER / self.root.name

    def ensure(self, path: Path, write: Callable[[Path], object]) -> Path:
        """Return `path`. If the file is missing or damaged, first call `write` to make it under a temporary name."""
        if not self.has(path):
            with atomic(path) as temporary:
                write(temporary)
        return path


def _looks_whole(path: Path) -> bool:
    """A quick test for truncation, for a file that has no checksum yet."""
    size = path.stat().st_size
    if path.suffix in (".skops", ".pt"):
        return zipfile.is_zipfile(path)
    if path.suffix == ".duckdb":
        return size > _DUCKDB_HEADER and (size - _DUCKDB_HEADER) % _DUCKDB_BLOCK == 0
    if ending := _ENDINGS.get(path.suffix):
        with path.open("rb") as file:
            file.seek(max(size - 16, 4))
            return file.read().rstrip(b"\r\n").endswith(ending)
    if path.suffix == ".json":
        try:
            json.loads(path.read_bytes())
        except ValueError:
            return False
    return size > 0
