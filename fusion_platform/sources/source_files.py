"""The record of one input file, local or remote, that every source produces."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from fusion_platform.core.checksums import stamp
from fusion_platform.core.errors import FusionError
from fusion_platform.core.items import Exclusion

if TYPE_CHECKING:
    from fusion_platform.sources.gdc.download import Download


@dataclass(frozen=True)
class SourceFile:
    name: str
    """Its path within the modality's source; unique there."""
    path: Path
    """A remote file may not exist here yet, so read it through `on_disk`."""
    size: int
    source_id: str | None
    """The sample, aliquot or slide that it holds, where a sheet or its name tells."""
    patient_id: str | None = None
    md5: str | None = None
    """As the manifest states it, until the file is verified; then as measured."""
    sample_type: str | None = None
    """TCGA's two-digit code, where the GDC or a sheet tells. Other programmes' ids do not show it."""
    project: str | None = None
    remote: "Download | None" = None
    """How to get it, if it has yet to be fetched."""
    stamp: tuple[int, ...] | None = field(default=None, compare=False)
    """A local file's size and times when its MD5 was measured."""

    @property
    def is_streamed(self) -> bool:
        """Whether it is deleted after use."""
        return bool(self.remote and self.remote.is_transient())

    def check_unchanged(self) -> None:
        """Raise if the file has changed. Call it before storing features, which are keyed by the earlier MD5."""
        if self.stamp and tuple(stamp(self.path)) != self.stamp:
            raise FusionError(f"{self.path} changed during the run. Run again.")

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """Yield a readable path, downloading the file if need be. It is valid only within the block."""
        self.check_unchanged()
        with self.remote.on_disk() if self.remote else nullcontext(self.path) as path:
            yield path


def fetched_ahead(files: Iterable[SourceFile]) -> AbstractContextManager[None]:
    """Download the next remote files while the block, or its workers, open them in this order."""
    downloads = [file.remote for file in files if file.remote]
    if not downloads:
        return nullcontext()
    from fusion_platform.sources.gdc.parallel import ahead

    return ahead(downloads)


@dataclass(frozen=True)
class Listing:
    files: list[SourceFile]
    left_out: list[Exclusion]
