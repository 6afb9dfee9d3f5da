"""Finds the samples in whole files, folders and carts."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from fusion_platform.core.errors import FusionError
from fusion_platform.core.items import Exclusion
from fusion_platform.core.rows import Row, is_frame
from fusion_platform.modalities.model import Unread
from fusion_platform.serving.bundle import Intake
from fusion_platform.serving.matching import Found, Gathered, Served, as_one, by_sample, match_samples
from fusion_platform.serving.reading import blamed_on
from fusion_platform.serving.table_ids import TableIds, table_ids
from fusion_platform.slides.formats import SLIDE_SUFFIXES, slides_among
from fusion_platform.sources.archives import is_archive, unpack
from fusion_platform.sources.identity.barcodes import id_key, parse_barcode
from fusion_platform.sources.identity.patient_cells import named_patients
from fusion_platform.sources.listing import Place, list_files


@contextmanager
def gather(
    predictor: Served, inputs: Mapping[str, Any], sample_id: str | None = None, mpp: float | None = None
) -> Iterator[Gathered]:
    """Yield the cases in the inputs, or just one if `sample_id` is given. Archives stay unpacked in the block."""
    with tempfile.TemporaryDirectory() as scratch:
        found: dict[str, list[Found]] = {}
        skipped: list[Exclusion] = []
        for name, given in inputs.items():
            predictor.reader(name)
            with blamed_on(name):
                found[name] = [
                    one
                    for source in (given if isinstance(given, list | tuple) else [given])
                    for one in _find(predictor, name, source, Path(scratch), mpp, skipped)
                ]
        if len(found) > 1:
            found = by_sample(
                {name: _with_patients(predictor, name, each) for name, each in found.items()},
                predictor.bundle.ids_look_alike,
            )
        gathered = as_one(predictor, found, sample_id) if sample_id else match_samples(predictor, found)
        gathered.notes.extend(f"Not scored: {one.item} ({one.modality}): {one.reason}." for one in skipped)
        yield gathered


def _find(
    predictor: Served, name: str, source: Any, scratch: Path, mpp: float | None, skipped: list[Exclusion]
) -> Iterator[Found]:
    if is_frame(source):
        table = source.set_index("sample_id") if "sample_id" in source else source
        has_both = "sample_id" in (*source.columns, source.index.name) and "patient_id" in table
        owners = named_patients(list(map(str, table["patient_id"]))) if has_both else [None] * len(table)
        names = table.columns.tolist()
        for sample_id, owner, row in zip(table.index, owners, table.to_numpy(), strict=True):
            yield Found(str(sample_id), Row(names, row), patient_id=owner, is_patient=table.index.name == "patient_id")
        return
    path, intake, reader = Path(source).expanduser(), predictor.bundle.intakes[name], predictor.reader(name)
    is_collection = path.is_dir() or (path.is_file() and is_archive(path))
    files = _listed(name, intake, path, scratch, skipped) if is_collection else {path: None}
    for file, listed_as in files.items():
        try:
            samples = reader.read({"path": file, "mpp": mpp} if mpp and intake.kind == "slides" else file)
        except FusionError as error:
            if len(files) == 1:
                raise
            # One bad file among many costs only the sample that it belongs to.
            samples = {file.stem: Unread(partial(_refuse, str(error)))}
        for source_id, raw in samples.items():
            if len(samples) == 1 and file.name.startswith(source_id):
                source_id = listed_as or source_id
            stated = bool(parse_barcode(source_id)) or not file.name.startswith(source_id)
            yield Found(source_id, raw, stated, file)


def _with_patients(predictor: Served, name: str, found: list[Found]) -> list[Found]:
    """The measurements, with the patient ids that their tables give. One-sample files are not searched."""
    kind, model = predictor.bundle.intakes[name].kind, predictor.reader(name).model
    tables = {one.file for one in found if one.file and one.stated and not parse_barcode(one.source_id)}
    ids = {file: table_ids(file, kind, model) for file in tables}

    def completed(one: Found, said: TableIds) -> Found:
        return replace(one, patient_id=said.patients.get(id_key(one.source_id)), is_patient=said.of_patients)

    return [completed(one, ids[one.file]) if one.file in ids else one for one in found]


def _listed(name: str, intake: Intake, path: Path, scratch: Path, skipped: list[Exclusion]) -> dict[Path, str | None]:
    """The files in a folder or cart, each with the id that its sheet or its name gives."""
    listing = list_files(
        name,
        Place(path),
        (*SLIDE_SUFFIXES, ".h5") if intake.kind == "slides" else tuple(intake.suffixes),
        lambda archive: unpack(archive, Path(tempfile.mkdtemp(dir=scratch), "cart")),
    )
    skipped += listing.left_out
    ids = {file.path: file.source_id for file in listing.files}
    if intake.kind != "slides":
        return ids
    # The embeddings that `fusion embed` wrote serve where there is no slide.
    embeddings = [file for file in ids if file.suffix.lower() == ".h5"]
    slides = slides_among([file for file in ids if file not in embeddings])
    return {file: ids[file] for file in slides or embeddings}


def _refuse(reason: str) -> None:
    raise FusionError(reason)
