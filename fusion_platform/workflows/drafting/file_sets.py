"""Finds the sets of files, in folders and archives, that hold one sample each."""

import glob
import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from fusion_platform.core.errors import FusionError
from fusion_platform.core.grouping import lists_by_key
from fusion_platform.core.items import Item
from fusion_platform.sources.identity.sheets import is_sheet, sheets_of
from fusion_platform.sources.listing import Place, list_files, matches, walk
from fusion_platform.sources.omics.assay_files import read_assays
from fusion_platform.sources.omics.count_files import items_of, read_count_files
from fusion_platform.study.source import SourceSpec
from fusion_platform.workflows.drafting.candidates import Candidate, describe_expression
from fusion_platform.workflows.drafting.file_kinds import PLAIN_IMAGES, SUFFIXES, Sort, sort_of
from fusion_platform.workflows.drafting.glimpses import first_files, first_rows
from fusion_platform.workflows.drafting.sections import Section

FEWEST_FILES = 4
_OPENED = 3
"""Of many files that are named alike, this many stand for all."""
_VARYING = re.compile(r"TCGA-[\w-]+|[^\W_]*\d[^\W_]*|\b[a-f]{4,12}\b")


@dataclass(frozen=True)
class FileSet:
    sort: Sort
    files: list[Path]

    @property
    def folder(self) -> Path:
        return Path(os.path.commonpath([file.parent for file in self.files]))


def find_sets(folder: Path, files: list[Path]) -> list[FileSet]:
    """The sets among a folder's files. One MAF may hold a whole cohort."""
    names = {file: str(file).removeprefix(f"{folder}/") for file in files if not is_sheet(file)}
    sorts: list[tuple[Sort, Path]] = []
    for alike in lists_by_key((_shape(name), file) for file, name in names.items()).values():
        opened = {sort_of(file, names[file]) for file in alike[:: max(1, len(alike) // _OPENED)]}
        if len(opened) == 1 or len(alike) > 100 * _OPENED:
            sort = next(filter(None, sorted(opened, key=str)), None)
            sorts += [(sort, file) for file in alike if sort]
        else:
            sorts += [(own, file) for file in alike if (own := sort_of(file, names[file]))]
    found = [FileSet(sort, part) for sort, same in lists_by_key(sorts).items() for part in _versions(sorted(same))]
    return [one for one in found if len(one.files) >= FEWEST_FILES or one.sort.words == "MAFs"]


def candidates_in(sets: list[FileSet], files: list[Path], scratch: Path) -> list[Candidate]:
    """A candidate for each set. Masks go with the radiographs."""
    masks = [one for one in sets if one.sort.kind == "masks"]
    found = [_candidate(one, files, scratch) for one in sets if one not in masks]
    for candidate in (one for one in found if one.kind == "radiographs"):
        for one in (one for one in masks if one.folder != candidate.path):
            candidate.section.settings["bone_masks" if "bone" in one.folder.name.lower() else "masks"] = one.folder
        if not masks:
            candidate.section.leave_out("Where are the tumours? Radiographs need a folder of `masks`, or `seeds`.")
    return found


def candidates_of_archive(archive: Path, scratch: Path) -> list[Candidate]:
    """From its first files. The sheets beside a GDC cart name the rest."""
    root, has_more = first_files(archive, scratch)
    files, sheets = walk(root), sheets_of(archive, root)
    found = []
    for one in (one for one in find_sets(root, files) if one.sort.kind != "masks"):
        candidate = _candidate(one, files, scratch, (archive, root))
        if has_more:
            pattern, suffixes = candidate.section.settings.get("pattern"), SUFFIXES[one.sort.kind]
            listed = [
                Item(name, facts["source_id"], facts.get("patient_id"))
                for name, facts in sheets.items()
                if "source_id" in facts and name.lower().endswith(suffixes) and matches(Path(name).name, pattern)
            ]
            candidate.section.notes[0] = f"An archive of {one.sort.words}, of which {len(one.files):,} were unpacked."
            candidate = replace(candidate, items=listed or candidate.items, has_more=not listed)
        found.append(candidate)
    return found


def _shape(name: str) -> str:
    """A path with what varies from sample to sample taken out, but for the file's ending."""
    stem, _, ending = name.rpartition(".")
    return _VARYING.sub("#", stem) + ending if ending.isalnum() and len(ending) < 9 else _VARYING.sub("#", name)


def _versions(files: list[Path]) -> list[list[Path]]:
    """Apart where folders hold the same samples, as two encoders' do. Folders of different samples stay together."""
    depth = len(Path(os.path.commonpath([file.parent for file in files])).parts)
    parts = list(lists_by_key((file.parts[depth:-1][:1], file) for file in files).values())
    if len(parts) == 1 or len(parts) > 20:
        return [files]
    stems = [{file.name.partition(".")[0] for file in part} for part in parts]
    repeats = any(len(one & other) >= FEWEST_FILES for one, other in combinations(stems, 2))
    return [version for part in parts for version in _versions(part)] if repeats else [files]


def _candidate(found: FileSet, files: list[Path], scratch: Path, cart: tuple[Path, Path] | None = None) -> Candidate:
    """`cart` is the archive that holds the set, and the folder in which that was unpacked."""
    kind, (path, root) = found.sort.kind, cart or (found.folder, found.folder)
    if len(found.files) == 1 and not cart:
        path = found.files[0]
    # Only a MAF can be a set by itself.
    note = f"{len(found.files):,} {found.sort.words}." if len(found.files) > 1 else "One MAF."
    section = Section({"kind": kind, "path": path}, [note])
    if path.is_dir() or cart:
        _choose_pattern(section, found, root, files)
    candidate = Candidate(section, [])
    try:
        spec = SourceSpec.model_construct(kind=kind, path=path, pattern=section.settings.get("pattern"))
        candidate.files = list_files(path.name, Place.of(spec), SUFFIXES[kind], lambda _: root).files
        _read_some(candidate, found.sort, scratch)
    except FusionError as error:
        section.leave_out(f"Can this be mended? {error}")
    return candidate


def _choose_pattern(section: Section, found: FileSet, root: Path, files: list[Path]) -> None:
    """Keep the modality from other files of its endings in its folder, such as the labels."""
    own, below, suffixes = set(found.files), f"{root}/", SUFFIXES[found.sort.kind]
    others = [f.name for f in files if str(f).startswith(below) and f.name.lower().endswith(suffixes) and f not in own]
    others = [name for name in others if not is_sheet(Path(name)) and name.lower() != "annotations.txt"]
    if found.sort.kind == "radiographs":
        others = [name for name in others if not re.search(r"\.(mask|bone)\.\w+$", name)]  # its reader knows these
    names = [file.name for file in found.files]
    start, end = os.path.commonprefix(names), os.path.commonprefix([name[::-1] for name in names])[::-1]  # noqa: RUF071
    patterns = [f"*{glob.escape(end)}", f"{glob.escape(start)}*{glob.escape(end)}"][: 1 + (start != end)]
    caught = Counter({pattern: sum(matches(name, pattern) for name in others) for pattern in ["*", *patterns]})
    if (best := min(caught, key=caught.__getitem__)) != "*":
        section.settings["pattern"] = best
    if caught[best]:
        example = next(name for name in others if matches(name, best))
        section.ask(
            f"Can these files have a folder of their own? {caught[best]:,} others, such as {example}, are taken too."
        )


def _read_some(candidate: Candidate, sort: Sort, scratch: Path) -> None:
    """Name the candidate's items, and open a few files where their values matter."""
    files, section = candidate.files, candidate.section
    candidate.items = [Item(file.name, file.source_id or file.name, file.patient_id) for file in files]
    if sort.kind in ("expression", "methylation"):
        candidate.items = items_of(files)
    if sort.kind == "expression":
        with suppress(FusionError):  # a run leaves out a file that cannot be read, and infers the units from the rest
            describe_expression(candidate, read_count_files(files[:_OPENED], None))
    if sort.words == "MAFs":  # which name their own samples
        heads = [replace(file, path=first_rows(file.path, scratch)) for file in files[:200]]
        if matrix := read_assays(heads):
            candidate.items, candidate.has_more = matrix.items, heads != files
    if sort.words == PLAIN_IMAGES:
        section.leave_out("Are these slides? If so, `scales` must give their microns per pixel.")
        section.settings["scales"] = 0.5
