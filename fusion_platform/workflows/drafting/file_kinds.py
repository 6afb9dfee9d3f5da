"""Tells what a file holds if it is one of many, each of one sample: a slide, an image, embeddings or an assay."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fusion_platform.core.dicom_files import is_dicom
from fusion_platform.core.errors import FusionError
from fusion_platform.radiographs.images import IMAGE_SUFFIXES
from fusion_platform.slides.formats import SLIDE_SUFFIXES
from fusion_platform.sources.bags import BAG_SUFFIXES
from fusion_platform.sources.labels.mutations import MAF_NAME
from fusion_platform.sources.omics import assay_files
from fusion_platform.sources.omics.count_formats import BETA_FILE_SUFFIXES, COUNT_FILE_SUFFIXES, find_layout
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.sources.tabular.cells import is_number, plain
from fusion_platform.sources.tabular.headings import PATIENT_COLUMNS, SAMPLE_COLUMNS
from fusion_platform.sources.tabular.table_finder import open_grid

SUFFIXES = {
    "slides": SLIDE_SUFFIXES,
    "radiographs": IMAGE_SUFFIXES,
    "masks": IMAGE_SUFFIXES,
    "embeddings": BAG_SUFFIXES,
    "expression": COUNT_FILE_SUFFIXES,
    "methylation": BETA_FILE_SUFFIXES,
    "table": (*assay_files.SUFFIXES, ".csv", ".csv.gz", ".parquet"),
}
"""By kind, the endings of the files that a modality takes from its folder."""
PLAIN_IMAGES = "plain colour images"
_MASK = re.compile(r"(?<![a-z])(masks?|seg|segmentations?)(?![a-z])", re.IGNORECASE)
_ASSAY_HEADINGS = {"copy_number", "protein_expression"}
_LARGEST_PLAIN_TIFF = 6000
"""Pixels along a side. A larger colour image is a scanner's."""


@dataclass(frozen=True)
class Sort:
    """Files of one sort can be one modality."""

    kind: str
    words: str
    mark: str = ""
    """Tells sets apart whose format says little: the first id in a file of ids and values, or an image's ending."""


def sort_of(path: Path, name: str) -> Sort | None:
    """None for a table, or a file that is not read. `name` is its path within the lab's folder."""
    ending = path.name.lower()
    if ending.endswith(BAG_SUFFIXES):
        return Sort("embeddings", "embeddings")
    if MAF_NAME.fullmatch(path.name):
        return Sort("table", "MAFs")
    if ending.endswith(COUNT_FILE_SUFFIXES + BETA_FILE_SUFFIXES):
        with suppress(FusionError):
            return _of_text(path)
        return None
    if ending.endswith(SLIDE_SUFFIXES) and not ending.endswith(IMAGE_SUFFIXES):
        return Sort("slides", "whole-slide images")
    if ending.endswith(IMAGE_SUFFIXES) and _MASK.search(name):
        return Sort("masks", "masks")
    if is_dicom(path):
        return _of_dicom(path)
    return _of_image(path) if ending.endswith(IMAGE_SUFFIXES) else None


def _of_text(path: Path) -> Sort | None:
    grid = open_grid(path)
    headings = set(map(plain, grid.header[:200]))
    if headings & {*SAMPLE_COLUMNS, *PATIENT_COLUMNS}:
        return None
    if headings & _ASSAY_HEADINGS and (matrix := assay_files.read_assays([SourceFile(path.name, path, 0, None)])):
        return Sort("table", f"files of {matrix.units}")
    row = next(grid.rows(), (0, [""]))[1]
    layout = find_layout(grid, None, may_be_matrix=False)
    if not layout or (len(row) == 2 and not is_number(row[1]) and layout.units != "beta"):
        return None
    kind = "methylation" if layout.units == "beta" else "expression"
    return Sort(kind, f"files of {layout.format.name}", "" if layout.units else row[0])


def _of_dicom(path: Path) -> Sort | None:
    import pydicom

    try:
        modality = pydicom.dcmread(path, force=True, stop_before_pixels=True, specific_tags=["Modality"]).get(
            "Modality"
        )
    except Exception:  # pydicom's errors have no common class
        return None
    if modality == "SM":
        return Sort("slides", "whole-slide images")
    return None if modality in ("CT", "MR", "PT", "US") else Sort("radiographs", "radiographs")


def _of_image(path: Path) -> Sort | None:
    """Radiographs are grey, though they may be saved in colour."""
    import numpy as np
    from PIL import Image

    is_tiff = path.suffix.lower() in (".tif", ".tiff")
    try:
        with Image.open(path) as image:
            if is_tiff and (max(image.size) > _LARGEST_PLAIN_TIFF or 322 in image.getexif()):  # its tiles' width
                return Sort("slides", "whole-slide images")
            image.thumbnail((64, 64), Image.Resampling.NEAREST)
            spread = np.ptp(np.asarray(image.convert("RGB")), axis=2).mean()
    except (OSError, ValueError, Image.DecompressionBombError):
        return Sort("slides", "whole-slide images") if is_tiff else None
    return Sort("radiographs", "grey images") if spread < 2 else Sort("slides", PLAIN_IMAGES, path.suffix.lower())
