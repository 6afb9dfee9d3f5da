"""Reads folds that are given as splits into training and validation sets, as CLAM and its kin write them."""

import re
from collections.abc import Iterator
from pathlib import Path

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.grouping import sets_by_key
from fusion_platform.sources.identity.barcodes import id_key
from fusion_platform.sources.identity.row_ids import id_columns
from fusion_platform.sources.listing import walk
from fusion_platform.sources.tabular.cells import plain
from fusion_platform.sources.tabular.tables import find_column, read_table, text_cells

_PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_NUMBERED_TABLE = re.compile(r"\d\.(csv|tsv|txt|xlsx|parquet)$", re.IGNORECASE)
"""Passes over CLAM's `splits_0_bool.csv` and `splits_0_descriptor.csv`."""

Placing = tuple[int, str, str]
"""A split's number, one of its `_PARTS`, and an id."""


def folds_in_splits(path: Path) -> dict[str, int] | None:
    """The fold of each id, from a table of splits or a folder of them. None if `path` is a table of another kind.

    A split holds out its test set or, if it has none, its validation set.
    """
    files = [file for file in walk(path) if _NUMBERED_TABLE.search(file.name)] if path.is_dir() else [path]
    sets = sets_by_key(((split, part), name) for file in files for split, part, name in _placings(file))
    if not sets and not path.is_dir():
        return None
    splits = sorted({split for split, _ in sets})
    if len(splits) < 2:
        raise FusionError(
            f"{path} gives {'one split' if splits else 'no splits'}, and evaluation.folds needs several. Name the "
            "folder that holds splits_0.csv, splits_1.csv and so on. To test on one fixed set, use labels.external."
        )
    folds: dict[str, int] = {}
    for split in splits:
        held_out = sets[split, "test"] or sets[split, "val"]
        if both := {*map(id_key, held_out)} & {*map(id_key, sets[split, "train"])}:
            raise FusionError(f"{path}: split {split} both trains on and holds out {some_of(both)}.")
        if twice := held_out & folds.keys():
            raise FusionError(f"{path} holds {some_of(twice)} out in several splits. Folds must not overlap.")
        folds |= dict.fromkeys(sorted(held_out), split)
    if never := {id_key(name) for names in sets.values() for name in names} - {*map(id_key, folds)}:
        raise FusionError(f"{path} never holds out {some_of(never)}. Each patient must be held out in one split.")
    return folds


def _placings(path: Path) -> Iterator[Placing]:
    """From columns of ids headed `train` and `val`, or from columns that say `train` or `val` for each row's id."""
    table = read_table(path)
    cells = {name: text_cells(table, name, path) for name in table.columns[:200]}
    of_ids = {name: part for name in cells if (part := _part_in(name)) and not _holds_marks(cells[name])}
    of_parts = [name for name in cells if (words := {plain(c) for c in cells[name] if c}) and words <= _PARTS.keys()]
    rows_fold = text_cells(table, find_column(table, "fold"), path) if of_ids or of_parts else []
    if len(set(of_ids.values())) > 1:
        found = [(name, [part] * len(table), cells[name]) for name, part in of_ids.items()]
    elif of_parts:
        sample, patient = id_columns(table, path, None, None, eager=True)
        ids = text_cells(table, sample or patient, path)
        if any(rows_fold) and len({*zip(ids, rows_fold, strict=True)}) == len({*ids}):
            return  # one fold each, beside a note of an earlier split
        found = [(name, [cell and _PARTS[plain(cell)] for cell in cells[name]], ids) for name in of_parts]
    else:
        return
    for heading, parts, names in found:
        for fold, part, name in zip(rows_fold, parts, names, strict=True):
            if part and name:
                yield _last_number(f"0 {path.stem} {fold} {heading}"), part, name


def _part_in(heading: str) -> str | None:
    """The part that a heading such as `val`, `train_0` or `fold1_test_ids` names."""
    words = set(re.findall("[a-z]+", heading.lower())) - {"fold", "split", "set", "id", "ids"}
    return _PARTS.get(words.pop()) if len(words) == 1 else None


def _holds_marks(cells: list[str | None]) -> bool:
    return {cell.lower() for cell in cells if cell} <= {"true", "false", "0", "1"}


def _last_number(text: str) -> int:
    return int(re.findall(r"\d+", re.sub(r"(?<=\d)\.0\b", "", text))[-1])
