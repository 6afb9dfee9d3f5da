"""A short report on one sample."""

import base64
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import chain, count
from pathlib import Path
from typing import Any

import jinja2

from fusion_platform.core.errors import FusionError
from fusion_platform.core.files import atomic
from fusion_platform.core.grouping import lists_by_key
from fusion_platform.evaluation.blocks import cell, is_long
from fusion_platform.serving.case_workings import Workings
from fusion_platform.serving.predictor import Predictor
from fusion_platform.serving.reading import Case

_TEMPLATE = Path(__file__).with_name("case_report.html")
_MARK = b": case report</title>"
MOST_PICTURES = 6
"""Of one modality."""


class CaseReports:
    """`target` is a folder, or the file itself where there is one sample and it ends in `.html`."""

    def __init__(self, predictor: Predictor, target: Path) -> None:
        self.predictor = predictor
        self.target = target
        environment = jinja2.Environment(autoescape=True, trim_blocks=True)
        environment.filters["cell"], environment.tests["long"] = cell, is_long
        self._template = environment.from_string(_TEMPLATE.read_text(encoding="utf-8"))
        self._unwritten: dict[str, list[Path]] = {}

    def expect(self, sample_ids: Sequence[str]) -> None:
        """Name the pages, so that a sample's is the same whichever others get an answer."""
        is_file = self.target.suffix == ".html" and len(sample_ids) == 1
        paths = [self.target] if is_file else [self.target / name for name in _file_names(sample_ids)]
        self._unwritten = lists_by_key(zip(sample_ids, paths, strict=True))

    def write(self, case: Case, answer: dict[str, Any]) -> None:
        workings = Workings(self.predictor.bundle.model, answer)
        self._write(
            case.sample_id, answer=answer, workings=workings, case=case, pictures=self._pictures(case, workings.column)
        )

    def write_refusal(self, sample_id: str, reason: str) -> None:
        self._write(sample_id, reason=reason)

    @contextmanager
    def without_stale_pages(self) -> Iterator[None]:
        """If scoring fails, the earlier page of a sample that has no new one says so, and no longer gives an answer."""
        try:
            yield
        except FusionError as error:
            for sample_id, paths in self._unwritten.items():
                paths[:] = [path for path in paths if path.is_file() and _MARK in path.read_bytes()]
                while paths:
                    self.write_refusal(sample_id, str(error))
            raise

    def _write(self, sample_id: str, **values: Any) -> None:
        page = self._template.render(sample_id=sample_id, model=self.predictor, now=datetime.now(UTC), **values)
        with atomic(self._unwritten[sample_id].pop(0)) as temporary:
            temporary.write_text(page, encoding="utf-8")

    def _pictures(self, case: Case, column: int) -> list[tuple[str, str]]:
        """The caption and the base64 PNG of each slide or image."""
        pictures = []
        for name, raw in case.inputs.items():
            model, files = self.predictor.bundle.model.modalities[name], case.files.get(name, [])
            parts = model.unpool(raw)
            for number, part in enumerate(parts[:MOST_PICTURES]):
                if picture := model.picture(part, column):
                    caption = f"{name}: {files[number]}" if len(files) == len(parts) else name
                    caption += f" ({number + 1} of {len(parts)})" * (len(parts) > 1)
                    pictures.append((caption, base64.b64encode(picture).decode()))
        return pictures


def _file_names(sample_ids: Sequence[str]) -> Iterator[str]:
    """Safe in any file system, and never the same for two samples."""
    taken: set[str] = set()
    for sample_id in sample_ids:
        stem = re.sub(r"[^\w.-]+", "_", sample_id).strip(".")[:60] or "sample"
        names = chain([stem], (f"{stem}-{copy}" for copy in count(2)))
        name = next(name for name in names if name.casefold() not in taken)
        taken.add(name.casefold())
        yield f"{name}.html"
