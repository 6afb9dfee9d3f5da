"""The page that shows a report's blocks."""

import mimetypes
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2

from fusion_platform.evaluation.audit import QUESTIONS, Check
from fusion_platform.evaluation.blocks import Block, Image, Table
from fusion_platform.modalities.data import Picture


@dataclass(frozen=True)
class Page:
    title: str
    synthetic: bool
    verdict: list[str]
    note: str | None
    checks: list[Check]
    metric: str
    """The heading of the primary metric."""
    group_word: str = "class"
    sections: dict[str, list[Block]] = field(default_factory=dict)

    @property
    def tables(self) -> list[Table]:
        return [block for blocks in self.sections.values() for block in blocks if isinstance(block, Table)]

    def render(self) -> str:
        return render("report.html", page=self, questions=QUESTIONS)


def render(template: str, **values: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"cell": cell, "kind": lambda block: type(block).__name__}
    return environment.get_template(template).render(values)


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2g}" if 0 < abs(value) < 0.01 else f"{value:.3f}"
    return "" if value is None else str(value)


def image_of(picture: Picture) -> Image:
    return Image(picture.caption, picture.path.read_bytes(), str(mimetypes.guess_type(picture.path)[0]), small=True)
