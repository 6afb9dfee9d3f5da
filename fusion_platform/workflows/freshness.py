"""Remembers which stages of a study have finished, and on what. Light to import: an unchanged study stops here."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from filelock import BaseFileLock, FileLock, Timeout

from fusion_platform.core.errors import SourceDown
from fusion_platform.core.files import read_json, write_json
from fusion_platform.core.home import STAGES, frames_folder, study_folder
from fusion_platform.core.keys import code_key, key_of, library_versions
from fusion_platform.core.progress import console
from fusion_platform.registry.latest import is_still_registered
from fusion_platform.sources.archives import is_archive
from fusion_platform.sources.gdc.kept_downloads import drop_damaged_downloads
from fusion_platform.sources.identity.sheets import sheets_in
from fusion_platform.sources.listing import walk
from fusion_platform.store import registry_settings as settings
from fusion_platform.store.digests import stamp
from fusion_platform.store.objects import Store
from fusion_platform.study.schema import Study
from fusion_platform.study.source import SourceSpec

if TYPE_CHECKING:
    from fusion_platform.sources.gdc.offer import GdcOffer


def poll(study: Study) -> SourceDown | None:
    """Bring the GDC's listing, which the fingerprint and a run read from disk, up to date; or return why not."""
    if not study.gdc:
        return None
    offer = _offer(study)
    if not (outage := offer.poll()):
        offer.recheck()
    return outage


def fingerprint(study: Study) -> str:
    """Changes with any of the study's `source_versions`."""
    return key_of(source_versions(study))


def source_versions(study: Study) -> dict[str, str]:
    """A key for each thing outside the store that a run depends on, by its asset's name. Reads no source's content."""
    frames = frames_folder()

    def state(settings: Any) -> Any:
        # A frame is written anew by each call, and its path tells its content.
        return settings, [(file, stamp(file)) for file in _files_named(study, settings) if frames not in file.parents]

    rest, places = study.model_dump(), SourceSpec.model_fields
    remote = rest.pop("gdc"), _offer(study).state() if study.gdc else None
    labels, modalities = [rest.pop("labels"), study.evaluation.subset], rest.pop("modalities")
    where = {name: {key: spec.pop(key) for key in places} for name, spec in modalities.items()}
    publishing = [rest.pop(key) for key in ("title", "note", "synthetic", "registry")]
    server = None if settings.is_local() else settings.tracking_uri()  # our own moves with the home
    external = rest.pop("external")
    donors = (rest.pop("transfer") or {}).get("donors", [])
    return {
        "donor_studies": key_of([(donor, _latest_run(donor)) for donor in donors]),
        "label_source": key_of(state(labels), remote),
        "external_sources": key_of(state(external)),
        "data_sources": key_of(state(where), remote),
        # The labels' settings say which columns a modality must leave out.
        "modality_settings": key_of(state(modalities), labels, study.seed, library_versions()),
        "evaluation_settings": key_of(state(rest)),
        "publishing_settings": key_of(publishing, server, code_key()),
    }


def _latest_run(cancer_type: str) -> str | None:
    from fusion_platform.store.runs import current_run

    return (current_run(Store.open(), cancer_type) or {}).get("run_key")


def local_files(study: Study) -> list[Path]:
    """Every file on disk that the study reads. The GDC's token and gdc-client's copies do not count."""
    return _files_named(study, study.model_dump(exclude={"gdc"}))


def _files_named(study: Study, settings: Any) -> list[Path]:
    # A user's data folder in the studies folder may be the very one in which the study's state is kept.
    state = study_folder(study.cancer_type)
    return [
        file
        for path in paths_in(settings)
        for file in _files_behind(path)
        if not (file.parent == state and (file.suffix == ".json" or file.name == "lock"))
    ]


@contextmanager
def attempt(study: Study) -> Iterator[str]:
    """Yield the fingerprint, and note how a launch on it went, so that refresh does not repeat a failure."""
    current = fingerprint(study)
    note_attempt(study.cancer_type, current, "started")
    try:
        yield current
    except Exception as error:
        if not isinstance(error, OSError):
            note_attempt(study.cancer_type, current, "failed")
        raise


def note_attempt(cancer_type: str, fingerprint: str, state: Literal["started", "failed"]) -> None:
    """Record how the latest launch stands. `failed` means a fault in the study, which a retry would not mend."""
    attempt = {"fingerprint": fingerprint, "state": state, "time": time.time()}
    write_json(study_folder(cancer_type) / "attempt.json", attempt)


def last_attempt(cancer_type: str) -> dict[str, Any]:
    return dict(read_json(study_folder(cancer_type) / "attempt.json", {}))


def has_finished_last_attempt(cancer_type: str) -> bool:
    """Whether the latest launch got through its last stage. It does not look at the study's files."""
    finished_with = read_json(_record(cancer_type, STAGES[-1]), {}).get("fingerprint")
    return bool(last_attempt(cancer_type).get("fingerprint", finished_with) == finished_with)


def is_current(cancer_type: str, stage: str, fingerprint: str, ask_server: bool = True) -> bool:
    """Whether the stage has finished with this fingerprint, and still has all its outputs."""
    finished_with = read_json(_record(cancer_type, stage), {}).get("fingerprint")
    return finished_with == fingerprint and not has_lost_outputs(cancer_type, stage, ask_server)


def has_lost_outputs(cancer_type: str, stage: str, ask_server: bool = True) -> bool:
    """Whether a file or the model of the stage's last run is gone. Only `ask_server` checks a remote MLflow."""
    store = Store.open()
    if not all(map(store.has, _outputs(store, cancer_type, stage))):
        return True
    return stage == "report" and not is_still_registered(cancer_type, ask_server)


def drop_damaged(study: Study, stage: str) -> None:
    """Move the stage's damaged files aside before it runs again, since some readers do not check theirs."""
    store = Store.open()
    for path in _outputs(store, study.cancer_type, stage):
        store.has(path)
    if stage == "cohort" and study.gdc and (offer := _offer(study)).state():
        listings = [offer.maf_listing(), *(offer.listing(name) for name, spec in study.modalities.items() if spec.gdc)]
        drop_damaged_downloads(store, (file for listing in listings for file in listing.files))


def forget(cancer_type: str, stage: str) -> None:
    """Mark the stage as unfinished."""
    _record(cancer_type, stage).unlink(missing_ok=True)


def remember(cancer_type: str, stage: str, fingerprint: str, outputs: Iterable[Path]) -> None:
    """Mark the stage as finished, and list the files that it made or used."""
    root = Store.open().root
    relative = sorted({os.path.relpath(path, root) for path in outputs})
    write_json(_record(cancer_type, stage), {"fingerprint": fingerprint, "outputs": relative})


@contextmanager
def locked(cancer_type: str) -> Iterator[None]:
    """One launch of a study at a time. The lock goes with the process, however that ends."""
    lock = _lock(cancer_type)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        console.print(f"Waiting for another run of {cancer_type} to finish.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def is_running(cancer_type: str) -> bool:
    try:
        with _lock(cancer_type).acquire(blocking=False):
            return False
    except Timeout:
        return True


def _lock(cancer_type: str) -> BaseFileLock:
    study_folder(cancer_type).mkdir(parents=True, exist_ok=True)
    return FileLock(study_folder(cancer_type) / "lock", is_singleton=True)


def _offer(study: Study) -> "GdcOffer":
    from fusion_platform.sources.gdc.offer import GdcOffer

    return GdcOffer(study)


def _record(cancer_type: str, stage: str) -> Path:
    return study_folder(cancer_type) / f"stage-{stage}.json"


def _outputs(store: Store, cancer_type: str, stage: str) -> list[Path]:
    return store.resolve(read_json(_record(cancer_type, stage), {}).get("outputs", []))


def paths_in(value: Any) -> Iterator[Path]:
    """Every path within nested dataclasses, dictionaries, lists and tuples."""
    if isinstance(value, Path):
        yield value
    elif is_dataclass(value):
        yield from paths_in([getattr(value, field.name) for field in fields(value)])
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from paths_in(item)


def _files_behind(path: Path) -> list[Path]:
    if path.is_dir():
        return walk(path)
    return [path, *sheets_in(path.parent)] if is_archive(path) else [path]
