"""Finds a modality's files and the sample that each one holds."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fusion_platform.core.dicom_files import is_dicom
from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.grouping import lists_by_key
from fusion_platform.core.home import fusion_home
from fusion_platform.core.items import NOT_ON_DISK, Exclusion
from fusion_platform.sources.archives import is_archive
from fusion_platform.sources.gdc.annotations import ANNOTATIONS_FILE, objection_beside
from fusion_platform.sources.source_files import Listing, SourceFile

if TYPE_CHECKING:
    from fusion_platform.sources.identity.sheets import Sheets
    from fusion_platform.study.source import SourceSpec

MOST_NAMED = 20
"""With more unread files of one ending than this, one line stands for them all."""
_NEVER_DATA = (ANNOTATIONS_FILE, "dicomdir", "*.masks.jpg")
"""The GDC, a PACS and `fusion embed` write these beside the data, in the data's own format."""
_NOT_WORTH_NAMING = ("thumbs.db", "desktop.ini", "*.parcel", "*.toml", "*[._-]seeds.[ct]sv")


@dataclass(frozen=True)
class Place:
    """Where a modality's files are, as in its section of a study file."""

    path: Path
    sheet: Path | None = None
    pattern: str | None = None
    named: frozenset[Path] = frozenset()
    """The files that the section names, such as its sheet. They are no samples."""

    @classmethod
    def of(cls, spec: "SourceSpec") -> "Place":
        assert spec.path, "a modality that comes from the GDC is listed by sources.gdc"
        return cls(spec.path, spec.sheet, spec.pattern, frozenset(v for _, v in spec if isinstance(v, Path)))


def list_files(name: str, place: Place, suffixes: tuple[str, ...], unpack: Callable[[Path], Path]) -> Listing:
    """The files that end in one of `suffixes`; the others are left out by name.

    A lone file that no sheet describes has no `source_id`.
    """
    from fusion_platform.sources.identity.sheets import is_sheet, sheets_of

    if place.path.is_file() and not is_archive(place.path):
        return Listing([SourceFile(place.path.name, place.path, place.path.stat().st_size, None)], [])

    def wanted(file_name: str) -> bool:
        return file_name.lower().endswith(suffixes) and matches(file_name, place.pattern)

    def id_in(file_name: str) -> str:
        return less_ending(file_name, suffixes) if wanted(file_name) else file_name  # a DICOM UID keeps its dots

    root = unpack(place.path) if is_archive(place.path) else place.path
    sheets = sheets_of(place.path, root, place.sheet)
    offered = (path for path in walk(root) if matches(path.name, place.pattern) and not is_sheet(path))
    taken, unread = sort_out(root, (path for path in offered if path not in place.named), suffixes)
    paths = {path.relative_to(root).as_posix(): path for path in taken}
    if not paths:
        matching = f" and matches {place.pattern!r}" if place.pattern else ""
        others = f" It holds {some_of(unread, 3)}." if unread else ""
        raise FusionError(
            f"modalities.{name}: no file in {place.path} ends in {', '.join(suffixes)}{matching}.{others}"
        )
    described = set(map(sheets.key_for, paths))
    absent = [key for key in sorted(sheets) if key not in described and wanted(key.rpartition("/")[2])]
    found = described_files(name, paths, sheets)
    files = [
        replace(file, source_id=file.source_id or file.patient_id or id_in(file.path.name)) for file in found.files
    ]
    reasons = unread | dict.fromkeys(absent, NOT_ON_DISK)
    return Listing(files, [Exclusion(name, item, reason) for item, reason in reasons.items()] + found.left_out)


def sort_out(root: Path, paths: Iterable[Path], suffixes: tuple[str, ...]) -> tuple[list[Path], dict[str, str]]:
    """The files that end in one of `suffixes`, and why each other one is not read, by its path below `root`.

    Where `.dcm` is among them, so is any DICOM file, whatever its name.
    """
    taken, others = [], []
    for path in paths:
        if any(matches(path.name, pattern) for pattern in _NEVER_DATA):
            continue
        if path.name.lower().endswith(suffixes) or (".dcm" in suffixes and is_dicom(path)):
            taken.append(path)
        elif not any(matches(path.name, pattern) for pattern in _NOT_WORTH_NAMING):
            others.append(path)
    mirax_folders = {path.with_suffix("") for path in taken if path.suffix.lower() == ".mrxs"}
    unread: dict[str, str] = {}
    for ending, alike in lists_by_key((p.suffix.lower(), p) for p in others if p.parent not in mirax_folders).items():
        names = [path.relative_to(root).as_posix() for path in alike]
        if len(names) > MOST_NAMED:
            names = [f"{names[0]} and {len(names) - 1:,} more"]
        what = f"files that end in {ending}" if ending else "files with no ending"
        unread |= dict.fromkeys(names, f"{what} are not read as this kind of data")
    return taken, unread


def described_files(modality: str | None, paths: dict[str, Path], sheets: "Sheets") -> Listing:
    """The files with what the sheets say of them, less those that a GDC annotation forbids. `paths` is by name."""
    files, left_out = [], []
    for name, path in paths.items():
        if objection := objection_beside(path):
            left_out.append(Exclusion(modality, name, objection))
        else:
            facts: dict[str, Any] = {"source_id": None, **sheets.facts_for(name)}
            files.append(SourceFile(name, path, path.stat().st_size, **facts))
    return Listing(files, left_out)


def matches(file_name: str, pattern: str | None) -> bool:
    """Whether a file name fits a glob pattern, in any letter case. None fits every name."""
    return fnmatch(file_name.lower(), (pattern or "*").lower())


def walk(folder: Path) -> list[Path]:
    """Every file below `folder`, sorted, except hidden ones, Excel's lock files and those in FUSION_HOME."""
    found, visited = [], {fusion_home(), folder.resolve()}
    for parent, folders, names in os.walk(folder, followlinks=True):
        # Links may lead to a folder twice, or in a circle.
        below = {Path(parent, name).resolve(): name for name in sorted(folders) if not name.startswith(".")}
        folders[:] = [name for real, name in below.items() if real not in visited]
        visited.update(below)
        found += [Path(parent, name) for name in names if not name.startswith((".", "~$"))]
    return sorted(path for path in found if path.is_file())


def less_ending(file_name: str, suffixes: tuple[str, ...]) -> str:
    """The file name without the longest of `suffixes` that it ends in, or else without its extension."""
    lengths = [len(suffix) for suffix in suffixes if file_name.lower().endswith(suffix)]
    return file_name[: -max(lengths)] if lengths else Path(file_name).stem
