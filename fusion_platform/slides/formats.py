"""Which files are slides, and which files make up one slide."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from fusion_platform.core.dicom_files import is_dicom

_TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf2", ".tf8")
_DICOM_SUFFIXES = (".dcm", ".dicom")
SLIDE_SUFFIXES = (
    *(".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".czi", ".svslide", ".avs", ".qptiff", ".ptif"),
    *_TIFF_SUFFIXES,
    *(f".ome{suffix}" for suffix in _TIFF_SUFFIXES),
    *_DICOM_SUFFIXES,
    *(".png", ".jpg", ".jpeg"),
)


def slide_stem(name: str) -> str:
    """A file's name less its ending, which for OME-TIFF has two parts. A DICOM UID has dots, but no ending."""
    path = Path(name)
    if path.suffix[1:].isdigit():
        return path.name
    is_ome = path.suffix.lower() in _TIFF_SUFFIXES and path.stem.lower().endswith(".ome")
    return Path(path.stem).stem if is_ome else path.stem


def slides_among(paths: Sequence[Path]) -> dict[Path, list[Path]]:
    """Map each slide's main file to the other files that hold its pixels.

    A MIRAX slide has a folder beside it. A DICOM slide is a series of files, of which the largest is taken as main.
    """
    slides: dict[Path, list[Path]] = {}
    series = defaultdict(list)
    for path in paths:
        if uid := series_of(path):
            series[path.parent, uid].append(path)
        elif path.suffix.lower() == ".mrxs":
            slides[path] = sorted(part for part in path.with_suffix("").glob("*") if part.is_file())
        else:
            slides[path] = []
    for files in series.values():
        largest, *others = sorted(files, key=lambda file: (-file.stat().st_size, file))
        slides[largest] = others
    return {path: slides[path] for path in paths if path in slides}


def series_of(path: Path) -> str | None:
    """The UID of a DICOM file's series; None for any other file."""
    if (path.suffix.lower() in SLIDE_SUFFIXES and path.suffix.lower() not in _DICOM_SUFFIXES) or not is_dicom(path):
        return None
    import pydicom

    try:
        return pydicom.dcmread(path, stop_before_pixels=True).get("SeriesInstanceUID")
    except (pydicom.errors.InvalidDicomError, OSError, EOFError, ValueError):
        return None  # opening it as a slide will say what is wrong
