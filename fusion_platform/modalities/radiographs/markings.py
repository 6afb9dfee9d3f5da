"""Finds and reads what a user marked on each radiograph: masks, or seed points."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from fusion_platform.core.errors import FusionError
from fusion_platform.core.grouping import lists_by_key
from fusion_platform.radiographs.images import IMAGE_SUFFIXES, decode_mask
from fusion_platform.radiographs.outlines import Marking, Point, Seeds
from fusion_platform.sources.tabular.cells import path_tails, posix_path
from fusion_platform.sources.tabular.tables import find_column, number_columns, read_table, require_column, text_cells

MASK_ENDINGS = {"tumour": "mask", "bone": "bone"}
"""Beside `knee.dcm`, its masks are `knee.mask.png` and `knee.bone.png`, and its points `knee.seeds.csv`."""
_WORDS = {
    "seed": dict.fromkeys(("foreground", "fg", "1"), "foreground")
    | dict.fromkeys(("background", "bg", "0"), "background"),
    "structure": dict.fromkeys(("tumour", "tumor", ""), "tumour") | {"bone": "bone"},
}

SeedTable = dict[str, dict[str, Seeds]]
"""By image key and structure. A table with no `file` column has the one key ""."""


@dataclass(frozen=True)
class Marks:
    """By structure: a mask's file, or seeds."""

    tumour: Path | Seeds
    bone: Path | Seeds | None

    def files(self) -> list[Path]:
        return [mark for mark in (self.tumour, self.bone) if isinstance(mark, Path)]

    def read(self) -> tuple[Marking, Marking | None]:
        return _read(self.tumour), None if self.bone is None else _read(self.bone)


class MarkFinder:
    """Matches by path within the folder, or else by a file name that only one image has."""

    def __init__(self, names: Sequence[str], masks: dict[str, list[Path]], seeds: SeedTable) -> None:
        self.stems = Counter(PurePosixPath(key_of_image(name)).name for name in names)
        self.masks = {structure: _by_ending(paths) for structure, paths in masks.items()}
        self.seeds = _within_folder(seeds, set(map(key_of_image, names)))
        if "" in seeds and len(names) > 1:
            raise FusionError("The table of seeds needs a `file` column, to say which image each point is on.")

    def find(self, name: str, path: Path, masks: Mapping[str, Path | None] | None = None) -> Marks:
        """An image's marks. Those that the study names come before files beside the image, and masks before seeds."""
        key = key_of_image(name)
        stem = PurePosixPath(key).name
        keys = [key, stem] if self.stems[stem] == 1 else [key]
        named = next((self.seeds[key] for key in [*keys, ""] if key in self.seeds), {})
        own = read_seeds(file) if (file := _beside(path, "seeds", (".csv", ".tsv"))) else {}
        tumour, bone = (
            (masks or {}).get(structure)
            or self._mask(structure, keys)
            or named.get(structure)
            or _beside(path, ending, IMAGE_SUFFIXES)
            or own.get(stem, own.get("", {})).get(structure)
            for structure, ending in MASK_ENDINGS.items()
        )
        if tumour is None:
            beside = image_stem(path)
            raise FusionError(f"it has no mask or seeds; put {beside}.mask.png or {beside}.seeds.csv beside it")
        return Marks(tumour, bone)

    def _mask(self, structure: str, keys: list[str]) -> Path | None:
        for key in keys:
            if found := self.masks.get(structure, {}).get(key):
                if len(found) > 1:
                    raise FusionError(f"it has two {structure} masks, {found[0]} and {found[1]}; keep one")
                return found[0]
        return None


def key_of_image(name: str) -> str:
    """A relative path without its letter case or image suffix. A DICOM UID keeps its dots."""
    path = PurePosixPath(posix_path(name).casefold())
    return str(path.with_suffix("") if path.suffix in IMAGE_SUFFIXES else path)


def image_stem(path: Path) -> str:
    """The file's name without its image suffix, which a DICOM file may lack."""
    return path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.name


def is_mask_beside_image(path: Path) -> bool:
    stem = _without_ending(path.stem)
    suffixes = ("", *IMAGE_SUFFIXES, *map(str.upper, IMAGE_SUFFIXES))
    return stem not in ("", path.stem) and any(path.with_name(stem + suffix).is_file() for suffix in suffixes)


def read_seeds(path: Path) -> SeedTable:
    """Read a table of points: `x`, `y` and `seed`, and optionally `file` and `structure`."""
    table = read_table(path)
    places = number_columns(table, [require_column(table, name, path) for name in "xy"], path).rows()
    columns = find_column(table, "file") and "file", find_column(table, "structure") and "structure", "seed"
    files, structures, sides = ([cell or "" for cell in text_cells(table, name, path)] for name in columns)
    points: dict[tuple[str, str], dict[str, list[Point]]] = defaultdict(lambda: defaultdict(list))
    rows = zip(places, files, structures, sides, strict=True)
    for number, ((x, y), file, structure, seed) in enumerate(rows, start=1):
        where = f"{path}, point {number}"
        if x is None or y is None or not math.isfinite(x + y):
            raise FusionError(f"{where} lacks its x or y.")
        if not file and any(files):
            raise FusionError(f"{where} names no file.")
        image = key_of_image(file) if file else ""
        points[image, _word("structure", structure, where)][_word("seed", seed, where)].append((x, y))
    seeds: SeedTable = defaultdict(dict)
    for (image, structure), found in points.items():
        seeds[image][structure] = Seeds(tuple(sorted(found["foreground"])), tuple(sorted(found["background"])))
    return dict(seeds)


def _within_folder(seeds: SeedTable, images: set[str]) -> SeedTable:
    """`seeds`, with unambiguous longer paths such as `xrays/knee` also entered under their image's key, `knee`."""
    unmatched = seeds.keys() - images
    longer = lists_by_key((next(filter(images.__contains__, path_tails(key)), None), key) for key in unmatched)
    return {image: seeds[keys[0]] for image, keys in longer.items() if image and len(keys) == 1} | seeds


def _word(column: str, given: str, where: str) -> str:
    words = _WORDS[column]
    if given.casefold() not in words:
        raise FusionError(f"{where}: `{column}` must be {' or '.join(dict.fromkeys(words.values()))}, not {given!r}.")
    return words[given.casefold()]


def _read(mark: Path | Seeds) -> Marking:
    return decode_mask(mark.read_bytes()) if isinstance(mark, Path) else mark


def _beside(path: Path, ending: str, suffixes: tuple[str, ...]) -> Path | None:
    names = (f"{image_stem(path)}{joint}{ending}{suffix}" for joint in "._-" for suffix in suffixes)
    return next(filter(Path.is_file, map(path.with_name, names)), None)


def _without_ending(stem: str) -> str:
    endings = tuple(joint + ending for joint in "._-" for ending in MASK_ENDINGS.values())
    return next((stem[: -len(ending)] for ending in endings if stem.casefold().endswith(ending)), stem)


def _by_ending(paths: list[Path]) -> dict[str, list[Path]]:
    """Each mask under every tail of its path: `a/b.png` under `b` and `a/b`."""
    keys = [(key_of_image(path.as_posix()), path) for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
    return lists_by_key(
        (tail, path) for key, path in keys for form in {key, _without_ending(key)} for tail in path_tails(form)
    )
