"""Decides which studies are due for a run. Light to import: the daemon asks every few seconds."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from fusion_platform.core.errors import FusionError
from fusion_platform.core.files import read_json, write_json
from fusion_platform.core.home import fusion_home, study_folder
from fusion_platform.core.keys import code_key, key_of
from fusion_platform.store.digests import being_written, stamp
from fusion_platform.study.loading import RECORD, StudyFile, load_recorded, load_study, record, recorded_keys
from fusion_platform.workflows import freshness

REQUEST_SECONDS = 300
"""How long a requested run may take to appear in Dagster's queue."""


@dataclass
class DueStudies:
    keys: list[str] = field(default_factory=list)
    """Of every study that can be read."""
    due: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    """Why a stale study is not due, a sentence for each."""
    problems: list[str] = field(default_factory=list)


def studies_folder() -> Path:
    return Path(os.environ.get("FUSION_STUDIES") or fusion_home() / "studies").expanduser().resolve()


def settle_seconds() -> int:
    """How long a study's local files must stay unchanged before they are taken to be whole."""
    setting = os.environ.get("FUSION_SETTLE_SECONDS") or "30"
    if not setting.isdecimal():
        raise FusionError(f"FUSION_SETTLE_SECONDS must be a whole number, not {setting!r}.")
    return int(setting)


def survey(scheduled: bool, passed_over: frozenset[str] = frozenset()) -> DueStudies:
    """Look at every study. Those found due are noted as attempted, so each change is reported once.

    The `scheduled` survey also asks the GDC, and takes up runs that an outage or a shutdown cut short.
    """
    code_key.cache_clear()  # after an upgrade, runs have other code than this process started with
    found, idle = DueStudies(), []
    for study_file in _studies(found.problems):
        key = study_file.study.cancer_type
        found.keys.append(key)
        with _apart(study_file.path, found.problems):
            if key in passed_over or freshness.is_running(key):
                found.waiting.append(f"{key} is running.")
                continue
            if scheduled and (outage := freshness.poll(study_file.study)):
                raise outage
            idle.append(study_file)
    # Only after the slow polls, so that a tick that times out has marked no study as requested.
    for study_file in idle:
        # The schedule and the sensor may tick at once.
        with _apart(study_file.path, found.problems), FileLock(fusion_home() / "refresh.lock"):
            _consider(study_file, scheduled, found)
    return found


def _consider(study_file: StudyFile, scheduled: bool, found: DueStudies) -> None:
    key = study_file.study.cancer_type
    settled, fingerprint = _has_settled(study_file), freshness.fingerprint(study_file.study)
    if all(freshness.is_current(key, stage, fingerprint, ask_server=scheduled) for stage in freshness.STAGES):
        return
    last = freshness.last_attempt(key)
    state = last["state"] if last.get("fingerprint") == fingerprint else None
    if state == "failed":
        found.waiting.append(f"{key} failed, and runs again when its files or settings change.")
    elif state == "requested" and time.time() - last["time"] < REQUEST_SECONDS:
        found.waiting.append(f"A run of {key} has just been requested.")
    elif state and not scheduled:
        found.waiting.append(f"{key} did not finish its last run, and runs again at the next poll.")
    elif not settled or being_written(freshness.local_files(study_file.study)):
        found.waiting.append(f"{key} waits for its files to stop changing.")
    else:
        freshness.note_attempt(key, fingerprint, "requested")
        found.due.append(key)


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
