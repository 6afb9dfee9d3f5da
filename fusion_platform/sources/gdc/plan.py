"""Estimates a run's downloads, and checks them against the user's consent and the free disk space."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass

from fusion_platform.core.errors import FusionError
from fusion_platform.sources.gdc.download import SPARE_BYTES, Download
from fusion_platform.sources.gdc.parallel import WINDOW_BYTES
from fusion_platform.sources.gdc.queries import gdc_folder
from fusion_platform.study.source import GdcSpec

BYTES_PER_SECOND = 10e6
"""The download speed that the time estimate assumes."""
FEATURE_SHARE = 0.015
"""The room allowed for a file's features: 2 kB for a tile that takes about 130 kB in a 40x slide."""
OVERVIEW_BYTES, OVERVIEW_SHARE = 8e6, 0.05
"""The room allowed for the small copy that is kept of a streamed slide: the lesser of these."""


@dataclass(frozen=True)
class Plan:
    files: int
    bytes: int
    bytes_again: int
    """The most that each training downloads again, because it rereads streamed slides."""
    disk_bytes: int
    problems: list[str]

    @property
    def hours(self) -> float:
        return (self.bytes + self.bytes_again) / BYTES_PER_SECOND / 3600

    def __str__(self) -> str:
        if not self.files and not self.bytes_again:
            return "Nothing to download from the GDC."
        again = f", and up to {_amount(self.bytes_again)} of slides again for training" if self.bytes_again else ""
        return (
            f"To download from the GDC: {self.files:,} files, {_amount(self.bytes)}{again}. That takes about "
            f"{self.hours:.1f} hours at {BYTES_PER_SECOND / 1e6:.0f} MB/s, and {_amount(self.disk_bytes)} of disk."
        )

    def insist(self) -> None:
        """Raise if the plan has any problem."""
        if self.problems:
            raise FusionError("\n".join([str(self), *self.problems]))


def make_plan(
    spec: GdcSpec, downloads: Collection[Download], read_again: Collection[Download] = (), training_bytes: int = 0
) -> Plan:
    """Plan `downloads`. Training will also open the files `read_again`, and store `training_bytes`."""
    again = [download for download in read_again if download.is_transient()]
    wanted = [*downloads, *(download for download in read_again if not download.is_transient())]
    missing = {download: size for download in wanted if (size := download.bytes_missing())}
    if not missing and not again:
        return Plan(0, 0, 0, 0, [])
    first, second = sum(missing.values()), sum(download.size for download in again)
    kept = sum(size for download, size in missing.items() if not download.is_transient())
    streamed = [download.size for download in {*missing, *again} if download.is_transient()]
    window = min(sum(streamed), WINDOW_BYTES + max(streamed, default=0))
    overviews = sum(min(OVERVIEW_BYTES, OVERVIEW_SHARE * one.size) for one in missing if one.is_transient())
    disk = int(kept + window + overviews + FEATURE_SHARE * first + training_bytes)
    problems = []
    if first + second > spec.consent_gb * 1e9:
        problems.append(
            f"That is more than gdc.consent_gb = {spec.consent_gb:g}. To agree, set consent_gb = "
            f"{int((first + second) / 1e9) + 1} under [gdc]. For a trial, set max_patients there."
        )
    if disk + SPARE_BYTES > (free := shutil.disk_usage(gdc_folder()).free):
        remedy = "set streaming = true under [gdc], " if not spec.streaming else ""
        problems.append(
            f"Only {_amount(free)} are free in {gdc_folder()}, and {_amount(SPARE_BYTES)} must stay so. Make room, "
            f"{remedy}lower gdc.max_patients, or point FUSION_HOME at a larger disk."
        )
    return Plan(len(missing), first, second, disk, problems)


def _amount(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
