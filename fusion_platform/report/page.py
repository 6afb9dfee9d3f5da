"""The blocks that a report is made of, and the page that shows them."""

import base64
import mimetypes
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import polars as pl

from fusion_platform.evaluation.audit import QUESTIONS, Check
from fusion_platform.modalities.data import Picture


@dataclass(frozen=True)
class Table:
    name: str
    """Of the CSV file that holds `data`."""
    caption: str
    data: pl.DataFrame
    display: pl.DataFrame | None = None
    """The same for people, where that differs."""
    most: int = 60
    folded: bool = False

    @property
    def shown(self) -> pl.DataFrame:
        return self.data if self.display is None else self.display


@dataclass(frozen=True)
class Image:
    caption: str
    content: bytes
    media_type: str = "image/svg+xml"
    small: bool = False

    @classmethod
    def of(cls, picture: Picture) -> "Image":
        return cls(picture.caption, picture.path.read_bytes(), str(mimetypes.guess_type(picture.path)[0]), small=True)

    @property
    def uri(self) -> str:
        return f"data:{self.media_type};base64,{base64.b64encode(self.content).decode()}"


@dataclass(frozen=True)
class CodeBlock:
    text: str


@dataclass(frozen=True)
class Links:
    titles: dict[str, str]
    """Of files beside the report, by name."""


Block = str | Table | Image | CodeBlock | Links


@dataclass(frozen=True)
class Page:
    title: str
    synthetic: bool
    verdict: list[str]
    note: str | None
    checks: list[Check]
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
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.2g}" if 0 < abs(value) < 0.01 else f"{value:.3f}"
    return "" if value is None else str(value)


def with_interval(value: float | None, low: float | None, high: float | None, style: str = ".3f") -> str:
    if value is None:
        return ""
    to = " to " if style.startswith("+") else "\N{EN DASH}"
    return f"{value:{style}}" + (f" ({low:{style}}{to}{high:{style}})" if low is not None else "")
