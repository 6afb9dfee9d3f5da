"""Finds and frees what no study or registered version refers to."""

import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from fusion_platform.core import checksums
from fusion_platform.core.errors import FusionError
from fusion_platform.core.home import frames_folder, fusion_home
from fusion_platform.store import runs
from fusion_platform.store.lease import piecemeal_mark
from fusion_platform.store.objects import Store

IsRegistered = Callable[[dict[str, Any]], bool]
"""Whether the registry may still have the version in a row of the `versions` table."""


@dataclass(frozen=True)
class Garbage:
    kind: str
    path: Path
    size: int


def find_garbage(store: Store, is_registered: IsRegistered, unfinished: list[str]) -> list[Garbage]:
    """The files and folders that can be removed.

    No table lists the work of the `unfinished` studies, so everything newer than their last good run is kept.
    """
    live = _rows(store, "current") + list(filter(is_registered, _versions(store)))
    live_runs = {f"{run['cancer_type']}.{run['run_key']}" for run in live} | {"_empty._"}
    wanted = {store.root / path for run in live for path in _column(store, run, "stored_files", "path")}
    wanted |= runs.stage_outputs(store)
    wanted |= {folder for path in wanted for folder in path.parents}
    # Files of different kinds under one key belong together.
    keys = {_key(path) for path in wanted if path.parent.parent == store.root / "objects"}
    since = min((_unlisted_since(store, cancer_type) for cancer_type in unfinished), default=float("inf"))

    def candidates() -> Iterator[tuple[str, Path]]:
        for path in store.root.glob("objects/*/*"):
            if _key(path) not in keys and path.lstat().st_mtime < since:
                yield path.parent.name if _key(path) else "partial files", path
        for path in store.root.glob("tables/*/*.parquet"):
            if path.stem not in live_runs:
                yield "tables", path
        yield from (("partial files", path) for path in store.root.glob("tables/*/.*.partial"))
        for path in _unlisted_downloads(store, live):
            if path.lstat().st_mtime < since:
                yield "GDC downloads", path
        yield from (("damaged files", path) for path in store.root.glob("damaged/*"))
        yield from (("frames", path) for path in frames_folder().glob("*/"))  # which a power cut may leave
        # By name, since the path that a run recorded is wrong once the home has moved.
        for path in filter(_is_report, fusion_home().glob("reports/*/*")):
            if not any(run.startswith(f"{path.parent.name}.{path.name}") for run in live_runs):
                yield "reports", path
        yield from (("MLflow's slide pages", path) for path in _copied_slide_pages(store))
        yield from (("checksums", path) for path in _unused_checksums(store, live_runs))

    return [Garbage(kind, path, _size(path)) for kind, path in sorted(candidates()) if path not in wanted]


def remove(garbage: list[Garbage]) -> None:
    # Rows of `versions` go first, so that the catalogue never lists a version whose files are gone.
    for item in sorted(garbage, key=lambda item: item.path.parent.name != "versions"):
        if item.path.is_dir() and not item.path.is_symlink():
            # Renamed first, since a half-deleted folder under its own name would count as complete.
            shutil.rmtree(item.path.rename(item.path.with_name(f".{item.path.name}.partial")))
        else:
            item.path.unlink(missing_ok=True)
        checksums.forget(item.path)


def _copied_slide_pages(store: Store) -> Iterator[Path]:
    """The local MLflow's copies, but for those of each study's latest run, which Dagster links to."""
    latest = [run["run_key"].encode() for run in _rows(store, "current")]
    for report in fusion_home().glob("mlflow/artifacts/[0-9a-f]*/artifacts/**/report.html"):
        pages = [path for path in report.parent.iterdir() if re.fullmatch(r"slides-\d+\.html", path.name)]
        if pages and not any(map(report.read_bytes().__contains__, latest)):  # a report gives its run's key
            yield from pages


def _unused_checksums(store: Store, live_runs: set[str]) -> Iterator[Path]:
    """Checksum records of files that are gone. Those of live runs and models are kept, to report missing files."""
    home = fusion_home()
    records = home / checksums.FOLDER
    files = (checksums.recorded_in(home / folder) for folder in ("store", "reports"))
    recorded = [path for path in chain.from_iterable(files) if path.stem not in live_runs]
    for folders in ("mlflow/artifacts/models/m-*", "mlflow/artifacts/[0-9a-f]*"):  # a model's, and a run's
        recorded += [home / path.relative_to(records) for path in records.glob(folders)]
    return (records / path.relative_to(home) for path in recorded if not path.exists())


def _unlisted_since(store: Store, cancer_type: str) -> float:
    """The time from which a study may have made files that no run lists, single assets' work included."""
    run, mark = runs.current_run(store, cancer_type), piecemeal_mark(cancer_type)
    published = run["published_at"].timestamp() if run else 0
    return min(published, mark.stat().st_mtime) if mark.exists() else published


def _rows(store: Store, folder: str) -> list[dict[str, Any]]:
    paths = filter(store.has, store.root.glob(f"{folder}/*.parquet"))
    return [row for path in paths for row in pl.read_parquet(path, glob=False).to_dicts()]


def _versions(store: Store) -> list[dict[str, Any]]:
    """The rows of `versions`, plus a stand-in for each run whose row was lost to a kill or a truncated file."""
    rows = {(row["cancer_type"], row["run_key"]): row for row in _rows(store, "tables/versions")}
    for path in store.root.glob("tables/stored_files/*.parquet"):
        cancer_type, run_key = path.stem.split(".")
        rows.setdefault((cancer_type, run_key), {"cancer_type": cancer_type, "run_key": run_key, "registry": None})
    return list(rows.values())


def _column(store: Store, run: dict[str, Any], table: str, column: str) -> list[str]:
    found = runs.read_run_table(store, table, run["cancer_type"], run["run_key"])
    if found is None:
        raise FusionError(
            f"The list of files behind version {run.get('model_version', run['run_key'])} of {run['cancer_type']} is "
            "gone, so nothing can safely be removed. Run that study again, or delete that version in MLflow."
        )
    return found.collect()[column].to_list()


def _unlisted_downloads(store: Store, live: list[dict[str, Any]]) -> Iterator[Path]:
    """Files that the GDC no longer offers to any study, and that no version was made from."""
    folders = [path for path in fusion_home().glob("gdc/files/*") if not (path / "clinical.json").exists()]
    listed = {
        md5
        for listing in fusion_home().glob("gdc/listings/*.json")
        for md5 in re.findall(r"\b[0-9a-f]{32}\b", listing.read_text(encoding="utf-8"))
    }
    for run in live if folders else []:
        listed.update(_column(store, run, "files", "md5"))
    return (folder for folder in folders if folder.name not in listed)


def _key(path: Path) -> str:
    """The key in an object's file name; empty for a temporary file."""
    return path.name.partition(".")[0]


def _is_report(path: Path) -> bool:
    """Whether it is a folder named by a run's key, and not something that a user has put there."""
    return path.is_dir() and re.fullmatch(r"[0-9a-f]{12,32}", path.name) is not None


def _size(path: Path) -> int:
    below = path.rglob("*") if path.is_dir() and not path.is_symlink() else [path]
    return sum(file.lstat().st_size for file in below if not file.is_dir())
