"""Remembers what a check said, for as long as nothing that it rests on changes. Light to import, to answer at once."""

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
from fusion_platform.core.home import fusion_home, study_folder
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
    if not (study.gdc or study.transfer or preview.unread) and load_study(path).text == study_file.text:
        write_json(memory, {"rests_on": rests_on, "state": state, "lines": lines})


def _state(paths: list[str], variables: list[str], key: str) -> str:
    """Changes with the files, the variables, the study's remembered folds and claim, the code and the libraries."""
    named = [Path(os.path.realpath(path)) for path in paths]
    # A sheet, a cart's metadata or the GDC's annotations may lie beside what the study names.
    beside = [file for folder in {path.parent for path in named} for file in folder.glob("*") if file.is_file()]
    within = [file for path in named if path.is_dir() for file in walk(path)]
    claim = read_json(study_folder(key) / "study.json", {}).get("path")
    remembered = [*study_folder(key).glob("folds-*.json"), *([Path(claim)] if claim else [])]
    code = [*_PACKAGE.rglob("*.py"), *(Path(folder) for folder in sys.path if folder.endswith("-packages"))]
    values = [(value := os.environ.get(name, ""), os.path.realpath(value)) for name in (*variables, "HOME")]
    stamps = _stamps({*beside, *within, *remembered, *code})
    return _digest([str(fusion_home()), [(str(path), path.exists()) for path in named], values, sorted(stamps)])


def _stamps(files: Iterable[Path]) -> Iterator[tuple[str, list[int]]]:
    for file in files:
        with suppress(OSError):  # one that is gone shows by its absence
            yield str(file), stamp(file)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]
