"""Finds a modality's files and the sample that each one holds."""

import os
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fusion_platform.core.errors import FusionError
from fusion_platform.core.home import fusion_home
from fusion_platform.core.items import Exclusion
from fusion_platform.sources.archives import is_archive
from fusion_platform.sources.gdc.annotations import ANNOTATIONS_FILE, objection_beside
from fusion_platform.sources.source_files import Listing, SourceFile
from fusion_platform.study.source import SourceSpec

if TYPE_CHECKING:
    from fusion_platform.sources.identity.sheets import Sheets


def list_files(name: str, spec: SourceSpec, suffixes: tuple[str, ...], unpack: Callable[[Path], Path]) -> Listing:
    """The files that end in one of `suffixes`. A lone file that no sheet describes has no `source_id`."""
    from fusion_platform.sources.identity.sheets import is_sheet, sheets_of

    assert spec.path, "a modality that comes from the GDC is listed by sources.gdc"
    if spec.path.is_file() and not is_archive(spec.path):
        return Listing([SourceFile(spec.path.name, spec.path, spec.path.stat().st_size, None)], [])

    def wanted(file_name: str) -> bool:
        return file_name.lower().endswith(suffixes) and matches(file_name, spec.pattern)

    root = unpack(spec.path) if is_archive(spec.path) else spec.path
    sheets = sheets_of(spec.path, root, spec.sheet)
    paths = {
        path.relative_to(root).as_posix(): path
        for path in walk(root)
        if wanted(path.name) and not is_sheet(path) and path != spec.sheet and path.name != ANNOTATIONS_FILE
    }
    if not paths:
        matching = f" and matches {spec.pattern!r}" if spec.pattern else ""
        raise FusionError(f"modalities.{name}: no file in {spec.path} ends in {', '.join(suffixes)}{matching}.")
    described = set(map(sheets.key_for, paths))
    absent = [key for key in sorted(sheets) if key not in described and wanted(key.rpartition("/")[2])]
    found = described_files(name, paths, sheets)
    files = [
        replace(file, source_id=file.source_id or file.patient_id or less_ending(file.path.name, suffixes))
        for file in found.files
    ]
    return Listing(
        files, [Exclusion(name, key, "listed in a sheet, but not on disk") for key in absent] + found.left_out
    )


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
