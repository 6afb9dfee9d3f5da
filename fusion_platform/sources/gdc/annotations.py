"""The GDC's annotations that forbid the use of a case or a file."""

import csv
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

ANNOTATIONS_FILE = "annotations.txt"
"""What a cart and gdc-client put beside an annotated file."""


def objection_in(annotations: Iterable[Mapping[str, Any]]) -> str | None:
    """Why the annotations forbid use, if they do. Most kinds, such as a prior malignancy, do not."""
    for annotation in annotations:
        if annotation.get("status") == "Rescinded":
            continue
        if annotation.get("classification") == "Redaction":
            return f"redacted by the GDC ({annotation.get('category')})"
        if annotation.get("category") == "Item flagged DNU":
            return "flagged do-not-use by the GDC"
    return None


def objection_beside(file: Path) -> str | None:
    """Why the `annotations.txt` next to a file forbids its use, if it does."""
    path = file.with_name(ANNOTATIONS_FILE)
    if not path.is_file():
        return None
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as lines:
        return objection_in(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))
