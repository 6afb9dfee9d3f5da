"""Decides which studies are due for a run. Light to import: the daemon asks every few seconds."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from fusion_platform.core.errors import FusionError
from fusion_platform.core.files import read_json, write_json
from fusion_platform.core.home import STAGES, fusion_home, study_folder
from fusion_platform.core.keys import code_key, key_of
from fusion_platform.store.digests import being_written, stamp
from fusion_platform.store.objects import Store
from fusion_platform.study.loading import (
    RECORD,
    StudyFile,
    file_of,
    file_of_dictionary,
    load_recorded,
    load_study,
    record,
    recorded_keys,
)
from fusion_platform.workflows import freshness

REQUEST_SECONDS = 60
"""How long a requested run may take to appear in Dagster's queue."""
STARTED_AT = "FUSION_UI_STARTED_AT"
"""The variable in which `fusion ui` tells its daemon when it started."""


@dataclass(frozen=True)
class LastRun:
    """What Dagster knows of a study. A run that ends in its queue leaves no attempt of ours."""

    is_under_way: bool
    fingerprint: str | None = None
    time: float = 0


@dataclass
class DueStudies:
    keys: list[str] = field(default_factory=list)
    """Of every study that can be read."""
    due: dict[str, str] = field(default_factory=dict)
    """Each one's fingerprint, by its key."""
    waiting: list[str] = field(default_factory=list)
    """Why a stale study is not due, a sentence for each."""
    problems: list[str] = field(default_factory=list)


def studies_folder() -> Path:
    return Path(os.environ.get("FUSION_STUDIES") or fusion_home() / "studies").expanduser().resolve()


def how_to_begin() -> str:
    return f"There is no study yet. Launch the job `demo`, or put a study file in {studies_folder()}."


def settle_seconds() -> int:
    """How long a study's local files must stay unchanged before they are taken to be whole."""
    setting = os.environ.get("FUSION_SETTLE_SECONDS") or "30"
    if not setting.isdecimal():
        raise FusionError(f"FUSION_SETTLE_SECONDS must be a whole number, not {setting!r}.")
    return int(setting)


def read_studies() -> DueStudies:
    """The keys of the studies, and what is wrong with their files. None is due."""
    found = DueStudies()
    for study_file in _studies(found.problems):
        found.keys.append(study_file.study.cancer_type)
        with _apart(study_file.path, found.problems):
            freshness.fingerprint(study_file.study)
    return found


def survey(scheduled: bool, last_run: Callable[[str], LastRun | None] = lambda key: None) -> DueStudies:
    """Look at every study. One stays due until a run of it exists.

    The `scheduled` survey also asks the GDC, and takes up runs that were cut short. So does any survey for those
    that were cut short before `fusion ui` started.
    """
    code_key.cache_clear()  # after an upgrade, runs have other code than this process started with
    found, idle = DueStudies(), []
    for study_file in _studies(found.problems):
        key = study_file.study.cancer_type
        found.keys.append(key)
        with _apart(study_file.path, found.problems):
            if freshness.is_running(key):
                found.waiting.append(f"{key} is running.")
                continue
            if scheduled and (outage := freshness.poll(study_file.study)):
                raise outage
            idle.append(study_file)
    for study_file in idle:
        # The schedule and the sensor may tick at once.
        with _apart(study_file.path, found.problems), FileLock(fusion_home() / "refresh.lock"):
            _consider(study_file, scheduled, last_run(study_file.study.cancer_type), found)
    gone = [key for key in recorded_keys() if key not in found.keys and _is_removed(key)]
    found.waiting += [f"The file of {key} is gone. The job `forget_study` takes it out of the web UI." for key in gone]
    return found


def forget_study(key: str) -> None:
    """Drop the record of a study whose file is gone. Its models, its results and its patients' folds stay."""
    from fusion_platform.store.runs import current_run

    if freshness.is_running(key):
        raise FusionError(f"{key} is running. Terminate that run first.")
    if path := file_of(key):
        raise FusionError(f"{path} is still the file of {key}, and would bring it back. Remove or rename it first.")
    if not current_run(Store.open(), key):  # so that `fusion gc` can free its work
        for stage in STAGES:
            freshness.forget(key, stage)
    for name in (RECORD, "attempt.json", "requested.json", "seen.json"):
        (study_folder(key) / name).unlink(missing_ok=True)


def _is_removed(key: str) -> bool:
    """A study of frames never had a file."""
    return not file_of(key) and read_json(study_folder(key) / RECORD, {}).get("path") != str(file_of_dictionary(key))


def _consider(study_file: StudyFile, scheduled: bool, run: LastRun | None, found: DueStudies) -> None:
    key = study_file.study.cancer_type
    if run and run.is_under_way:
        found.waiting.append(f"{key} is running.")
        return
    settled, fingerprint = _has_settled(study_file), freshness.fingerprint(study_file.study)
    if all(freshness.is_current(key, stage, fingerprint, ask_server=scheduled) for stage in STAGES):
        return
    last = freshness.last_attempt(key)
    if run and run.fingerprint == fingerprint and run.time > last.get("time", 0):
        last = {"fingerprint": fingerprint, "state": "started", "time": run.time}
    state = last["state"] if last.get("fingerprint") == fingerprint else None
    # Each defers briefly to the other's request, but never to its own, which may have been a preview.
    request_file = study_folder(key) / "requested.json"
    request = read_json(request_file, {})
    is_requested = (request.get("fingerprint"), request.get("scheduled")) == (fingerprint, not scheduled)
    if state == "failed":
        found.waiting.append(f"{key} failed, and runs again when its files or settings change.")
    elif is_requested and request["time"] > max(time.time() - REQUEST_SECONDS, last.get("time", 0)):
        found.waiting.append(f"A run of {key} has just been requested.")
    elif state and not scheduled and last["time"] > float(os.environ.get(STARTED_AT, 0)):
        found.waiting.append(f"{key} did not finish its last run. It goes on at the next poll or start of `fusion ui`.")
    elif not (settled or state) or being_written(freshness.local_files(study_file.study)):
        found.waiting.append(f"{key} waits for its files to stop changing.")
    else:
        write_json(request_file, {"fingerprint": fingerprint, "scheduled": scheduled, "time": time.time()})
        found.due[key] = fingerprint


def _studies(problems: list[str]) -> Iterator[StudyFile]:
    """The studies that have been run before, wherever their files are, and new ones in the studies folder."""
    dropped = {path.resolve() for path in studies_folder().glob("[!.]*.[tT][oO][mM][lL]")}
    for key in recorded_keys():
        with _apart(study_folder(key), problems):
            path = Path(read_json(study_folder(key) / RECORD)["path"])
            # One in the folder that fails here may have a new key; it gets another chance below.
            with suppress(*([FusionError] if path in dropped or not path.exists() else [])):
                study_file = load_recorded(key)
                dropped.discard(path)
                yield study_file
    for path in sorted(dropped):
        with _apart(path, problems):
            study_file = load_study(path)
            record(study_file)
            yield study_file


def _has_settled(study_file: StudyFile) -> bool:
    # By our own clock, since a file server's may differ.
    state = key_of(study_file.text, [(file, stamp(file)) for file in freshness.local_files(study_file.study)])
    memory = study_folder(study_file.study.cancer_type) / "seen.json"
    seen = read_json(memory, {})
    if seen.get("state") != state:
        seen = {"state": state, "since": time.time()}
        write_json(memory, seen)
    return bool(time.time() - seen["since"] >= settle_seconds())


@contextmanager
def _apart(place: Path, problems: list[str]) -> Iterator[None]:
    """Add any error to `problems`, so that one study's fault does not stop the others."""
    try:
        yield
    except Exception as error:
        message = str(error) if isinstance(error, FusionError | OSError) else repr(error)
        problems.append(message if str(place) in message else f"{place}: {message}")
