"""The page that shows a report's blocks."""

import mimetypes
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2

from fusion_platform.evaluation.audit import QUESTIONS, Check
from fusion_platform.evaluation.blocks import Block, Image, Table, cell, is_long, told_apart
from fusion_platform.modalities.data import Picture
from fusion_platform.report.figures import figure_stem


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

    @property
    def images(self) -> list[Image]:
        return [block for blocks in self.sections.values() for block in blocks if isinstance(block, Image)]

    def render(self) -> str:
        return render("report.html", page=self, questions=QUESTIONS, told_apart=told_apart, figure_stem=figure_stem)


def render(template: str, **values: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"cell": cell, "kind": lambda block: type(block).__name__}
    environment.tests["long"] = is_long
    return environment.get_template(template).render(values)


def image_of(picture: Picture) -> Image:
    return Image(picture.caption, picture.path.read_bytes(), str(mimetypes.guess_type(picture.path)[0]))
