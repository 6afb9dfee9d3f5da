"""Which files are slides, and which files make up one slide."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

SLIDE_SUFFIXES = (
    *(".svs", ".tif", ".tiff", ".ndpi", ".mrxs", ".scn", ".bif", ".czi", ".svslide", ".dcm"),
    *(".png", ".jpg", ".jpeg"),
)


def slides_among(paths: Sequence[Path]) -> dict[Path, list[Path]]:
    """Map each slide's main file to the other files that hold its pixels.

    A MIRAX slide has a folder beside it. A DICOM slide is a series of files, of which the largest is taken as main.
    """
    slides: dict[Path, list[Path]] = {}
    series = defaultdict(list)
    for path in paths:
        if path.suffix.lower() == ".dcm" and (uid := _series_of(path)):
            series[path.parent, uid].append(path)
        elif path.suffix.lower() == ".mrxs":
            slides[path] = sorted(part for part in path.with_suffix("").glob("*") if part.is_file())
        else:
            slides[path] = []
    for files in series.values():
        largest, *others = sorted(files, key=lambda file: (-file.stat().st_size, file))
        slides[largest] = others
    return {path: slides[path] for path in paths if path in slides}


def _series_of(path: Path) -> str | None:
    import pydicom

    try:
        return pydicom.dcmread(path, stop_before_pixels=True).get("SeriesInstanceUID")
    except (pydicom.errors.InvalidDicomError, OSError, EOFError, ValueError):
        return None  # opening it as a slide will say what is wrong
