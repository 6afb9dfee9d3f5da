"""Repeats a check's last answer while nothing that it rests on has changed. Slow imports wait for a real check."""

import hashlib
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from fusion_platform.core.checksums import stamp
from fusion_platform.core.files import read_json, write_json
from fusion_platform.core.home import RECORD, fusion_home, study_folder
from fusion_platform.sources.listing import walk
from fusion_platform.store.objects import Store

_PACKAGE = Path(__file__).parents[1]


def check_lines(path: Path, everything: bool = False) -> Iterator[str]:
    """Yield what `fusion check` prints. Raises at a fault, which is never remembered."""
    memory = Store.open().path("checks", _digest([str(Path.cwd()), str(path), everything]), ".json")
    if (last := read_json(memory)) and last["state"] == _state(**last["rests_on"]):
        yield from last["lines"]
        return

    from fusion_platform.pipeline.preview import Preview
    from fusion_platform.study.fields import from_home
    from fusion_platform.study.loading import load_study
    from fusion_platform.workflows.checking import describe

    study_file = load_study(path)
    study, lines = study_file.study, []
    rests_on: dict[str, Any] = {
        "paths": [str(from_home(path)), *map(str, study_file.paths_as_named)],
        "variables": list(study_file.variables),
        "key": study.cancer_type,
    }
    state = _state(**rests_on)  # before the files are read, so that a change meanwhile shows
    preview = Preview(study_file)
    for line in describe(preview, everything):
        lines.append(line)
        yield line
    lines.append(f"\n{study_file.path.name} is valid.")
    yield lines[-1]
    # The GDC, other studies and encoders change without a sign in the study's files.
    rests_on_more = study.gdc or study.transfer or preview.unread
    if state and not rests_on_more and load_study(path).text == study_file.text:
        write_json(memory, {"rests_on": rests_on, "state": state, "lines": lines})


def _state(paths: list[str], variables: list[str], key: str) -> str | None:
    """Changes with the files, the variables, the study's remembered folds and claim, the code and the libraries.

    None if a file or a folder is closed to this user, since a change there would not show.
    """
    named = [Path(os.path.realpath(path)) for path in paths]
    claim = read_json(study_folder(key) / RECORD, {})
    remembered = [*study_folder(key).glob("folds-*.json"), *([Path(claim["path"])] if claim else [])]
    code = [*_PACKAGE.rglob("*.py"), *(Path(folder) for folder in sys.path if folder.endswith("-packages"))]
    values = [(value := os.environ.get(name, ""), os.path.realpath(value)) for name in (*variables, "HOME")]
    try:
        kinds = [(str(path), path.exists(), path.is_dir()) for path in named]
        within = [file for path in named if path.is_dir() for file in walk(path)]
        # A sheet, a cart's metadata or the GDC's annotations may lie beside a file that the study names.
        beside = [file for folder in {path.parent for path in named if path.is_file()} for file in _files_in(folder)]
        stamps = sorted(_stamps({*within, *beside, *remembered, *code}))
    except OSError:
        return None
    return _digest([str(fusion_home()), kinds, values, claim, stamps])


def _files_in(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        return [Path(entry) for entry in entries if entry.is_file()]


def _stamps(files: Iterable[Path]) -> Iterator[tuple[str, list[int]]]:
    for file in files:
        with suppress(FileNotFoundError):  # one that is gone shows by its absence
            yield str(file), stamp(file)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]
