"""A one-page report on one sample."""

import base64
import re
from datetime import UTC, datetime
from itertools import chain, count
from pathlib import Path
from typing import Any

import jinja2

from fusion_platform.core.files import atomic
from fusion_platform.serving.predictor import Predictor
from fusion_platform.serving.reading import Case

_TEMPLATE = Path(__file__).with_name("case_report.html")


class CaseReports:
    """`target` is a folder, or the file itself where there is one case and it ends in `.html`."""

    def __init__(self, predictor: Predictor, target: Path, cases: int) -> None:
        self.predictor = predictor
        self.target = target
        self._is_file = target.suffix == ".html" and cases == 1
        self._template = jinja2.Template(_TEMPLATE.read_text(encoding="utf-8"), autoescape=True)
        self._names: set[str] = set()

    def write(self, case: Case, answer: dict[str, Any]) -> None:
        outcome = self.predictor.bundle.model.outcome
        brief, sentence, number = outcome.in_words(answer)
        pictures = {
            name: base64.b64encode(picture).decode()
            for name, raw in case.inputs.items()
            if (picture := self.predictor.bundle.model.modalities[name].picture(raw, number))
        }
        page = self._template.render(
            model=self.predictor,
            given=list(case.inputs),
            answer=answer,
            outcome=outcome,
            brief=brief,
            sentence=sentence,
            pictured=outcome.columns[number],
            pictures=pictures,
            now=datetime.now(UTC),
        )
        with atomic(self.target if self._is_file else self.target / self._file_name(case)) as temporary:
            temporary.write_text(page, encoding="utf-8")

    def _file_name(self, case: Case) -> str:
        """Safe in any file system, and never the same for two samples."""
        stem = re.sub(r"[^\w.-]+", "_", case.sample_id).strip(".")[:60] or "sample"
        names = chain([stem], (f"{stem}-{copy}" for copy in count(2)))
        name = next(name for name in names if name.casefold() not in self._names)
        self._names.add(name.casefold())
        return f"{name}.html"
