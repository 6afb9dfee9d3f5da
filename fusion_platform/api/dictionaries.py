"""Turns a study that is given as a dictionary, frames and all, into one that the pipeline runs."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from fusion_platform.api.frame_ids import FrameIds
from fusion_platform.api.frames import as_columns, is_anndata, is_frame, write_anndata, write_table
from fusion_platform.api.scratch import scratch_folder
from fusion_platform.core.checksums import sha256
from fusion_platform.core.errors import FusionError
from fusion_platform.core.files import naming_a_full_disk
from fusion_platform.core.home import frames_folder
from fusion_platform.core.read_errors import cause_of
from fusion_platform.sources.clinical.reading import clinical_rows
from fusion_platform.sources.identity.barcodes import id_key
from fusion_platform.sources.tabular.cells import plain
from fusion_platform.sources.tabular.headings import ID_COLUMNS
from fusion_platform.study.fields import Origin
from fusion_platform.study.loading import StudyFile, load_dictionary
from fusion_platform.study.schema import KEY_PATTERN
from fusion_platform.workflows.freshness import paths_in

Place = tuple[str, ...]
"""The keys that lead to a value."""
_FOLDER = "FUSION_FRAMES"
_SERIES_NAMES = {"folds": "fold", "panel": "gene", "sequenced": "sample_id"}
"""The heading of a series that has no name. Anywhere else it is `label`."""


@contextmanager
def study_of(settings: Mapping[str, Any]) -> Iterator[StudyFile]:
    """Yield the validated study. Its frames are files until the block ends."""
    frames: dict[Place, Any] = {}
    document = _as_toml(settings, (), frames)
    key = document.get("cancer_type")
    # A key that is none cannot name a folder, and is reported with the study's other faults.
    with scratch_folder(key if isinstance(key, str) and re.fullmatch(KEY_PATTERN, key) else "_") as folder:
        files = _FrameFiles(folder, document)
        for place in sorted(frames, key=lambda place: "labels" not in place):  # a matrix is turned by their ids
            files.write(place, frames[place])
        study_file = load_dictionary(document, {_FOLDER: str(folder)})
        validated = study_file.study.model_dump()
        if stray := [place for place in frames if not any(paths_in(_at(validated, place)))]:
            raise FusionError(f"{'.'.join(stray[0])} takes no frame. Only a key that takes a path does.")
        yield replace(study_file, text=naming_frames(study_file.text))


def has_frames(study_file: StudyFile) -> bool:
    return any(frames_folder() in path.parents for path in paths_in(study_file.study.model_dump()))


def naming_frames(text: str) -> str:
    """The text, with the path of each frame's file replaced by where the frame stands in the study."""
    path = rf"(?:{re.escape(str(frames_folder()))}/[\w-]+|\${_FOLDER})/\w+/([\w.-]+)\.(?:parquet|h5ad|tsv|maf)"
    return re.sub(path, r"the frame at \1", text)


def _as_toml(value: Any, place: Place, frames: dict[Place, Any]) -> Any:
    """A copy in TOML's types, in which a key set to None is left out. Frames are moved to `frames`."""
    if isinstance(value, Mapping):
        copy = {}
        for key, item in value.items():
            if is_frame(item):
                frames[*place, str(key)] = item
            if item is not None:
                copy[str(key)] = "" if is_frame(item) else _as_toml(item, (*place, str(key)), frames)
        return copy
    if isinstance(value, np.ndarray | np.generic | pd.Index | pd.api.extensions.ExtensionArray):
        value = value.tolist()
    if isinstance(value, list | tuple | range | set | frozenset):
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return [_as_toml(item, place, {}) for item in items]
    if isinstance(value, os.PathLike | str | int | float):
        return os.fspath(value) if isinstance(value, os.PathLike) else value
    raise FusionError(
        f"{'.'.join(place)} holds a {type(value).__name__}. A study holds text, numbers, lists and dictionaries and, "
        "in place of a path, a pandas or Polars frame or an AnnData."
    )


@dataclass
class _FrameFiles:
    """Writes each frame into `folder`, and its path into `document`."""

    folder: Path
    document: dict[str, Any]

    def write(self, place: Place, frame: Any) -> None:
        name = ".".join(place).removesuffix(".path")
        try:
            with naming_a_full_disk(self.folder):
                written = self._written(place, frame, self.folder / re.sub(r"[^\w.-]", "_", name)[:150])
        except (FusionError, pl.exceptions.PolarsError, pa.ArrowException) as error:
            cause = error if isinstance(error, FusionError) else cause_of(error)
            raise FusionError(f"The frame at {name} cannot be used: {cause}") from None
        # Equal frames are one file, since a modality takes more care where its table is also that of the labels.
        by_content = self.folder / sha256(written)[:32]
        by_content.mkdir(exist_ok=True)
        path = written.replace(next(by_content.iterdir(), by_content / written.name))
        _at(self.document, place[:-1])[place[-1]] = f"${_FOLDER}/{path.relative_to(self.folder)}"

    def _written(self, place: Place, frame: Any, stem: Path) -> Path:
        cohort, within = (place[:2], place[2:]) if place[0] == "external" else ((), place)
        is_data = within[:1] == ("modalities",) and within[2:] in ((), ("path",))
        kind = _at(self.document, (*within[:2], "kind")) if is_data else None
        is_labels = within in (("labels",), ("labels", "path"))
        if is_anndata(frame):
            if is_labels or (is_data and kind != "scores"):
                return write_anndata(frame, stem)
            frame = frame.obs
        labelled = self._labelled(cohort) if is_data and isinstance(frame, pd.DataFrame) else frozenset()
        ids = FrameIds("path" if is_data else place[-1], kind, _id_headings_in(self.document), labelled)
        table = as_columns(frame, _SERIES_NAMES.get(place[-1], "label"), ids.index_heading)
        ids.require_ids(table)
        return write_table(table, stem)

    def _labelled(self, cohort: Place) -> frozenset[str]:
        """The ids in a cohort's labels. None where they cannot be read, which the run will report."""
        given = _at(self.document, (*cohort, "labels"))
        spec = given if isinstance(given, dict) else {"path": given}
        path, *reading = (spec.get(key) for key in ("path", "worksheet", "sample_column", "patient_column"))
        with suppress(FusionError, OSError, TypeError, ValueError):
            origin = Origin(Path.cwd(), {**os.environ, _FOLDER: str(self.folder)})
            rows = clinical_rows(origin.resolve(Path(path)), *reading)  # type: ignore[arg-type]
            return frozenset(id_key(name) for column in ID_COLUMNS for name in rows[column].drop_nulls())
        return frozenset()


def _at(value: Any, place: Place) -> Any:
    for key in place:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _id_headings_in(section: dict[str, Any]) -> frozenset[str]:
    """Every `sample_column` and `patient_column` that the study names, in its `plain` spelling."""
    own = {plain(str(section[key])) for key in ("sample_column", "patient_column") if key in section}
    return frozenset(own).union(*(_id_headings_in(value) for value in section.values() if isinstance(value, dict)))
