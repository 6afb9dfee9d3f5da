"""The blocks that a report is made of."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl

PRINTED_IF_FOLDED = 12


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
    on_paper: int | None = None
    """How many rows are printed. Default: all that are shown or, of a folded table, a few."""

    @property
    def printed(self) -> int:
        return min(self.most, self.on_paper or (PRINTED_IF_FOLDED if self.folded else self.most))

    @property
    def shown(self) -> pl.DataFrame:
        return self.data if self.display is None else self.display


@dataclass(frozen=True)
class Drawing:
    name: str
    """For its files."""
    svg: bytes
    pdf: bytes
    size: tuple[float, float]
    """In points."""
    panels: list[tuple[float, float, float, float]]
    """The left, top, width and height of each part that a page may set on a line of its own."""


@dataclass(frozen=True)
class Image:
    caption: str
    content: Drawing | bytes | Callable[[], Drawing]
    """A plot is drawn only when the report is written, and perhaps in another process."""
    media_type: str = "image/svg+xml"

    @property
    def uri(self) -> str:
        content = self.content.svg if isinstance(self.content, Drawing) else self.content
        assert isinstance(content, bytes), "it has not been drawn"
        return f"data:{self.media_type};base64,{base64.b64encode(content).decode()}"


@dataclass(frozen=True)
class CodeBlock:
    text: str


@dataclass(frozen=True)
class Links:
    titles: dict[str, str]
    """Of files beside the report, by name."""


Block = str | Table | Image | CodeBlock | Links


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2g}" if 0 < abs(value) < 0.01 else f"{value:z.3f}"
    return "" if value is None else str(value)


def is_long(value: Any) -> bool:
    """Whether it has a word that a table may have to break, such as an id. A figure with its interval has none."""
    return isinstance(value, str) and max(map(len, value.split()), default=0) > 13


def told_apart(value: float, line: float, style: str = "z.{}f") -> tuple[str, str]:
    """Both as text, with three digits or as many more as it takes to show that they differ."""
    for digits in range(3, 17):
        first, second = (format(number, style.format(digits)) for number in (value, line))
        if value == line or first != second:
            break
    return first, second


def p_in_words(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def with_interval(value: float | None, low: float | None, high: float | None, style: str = ".3f") -> str:
    if value is None:
        return ""
    shown = [value] if low is None or high is None else [value, low, high]
    if style.endswith(".3f") and 0 < max(map(abs, shown)) < 0.001:  # as an error in very small units is
        style = style.replace(".3f", ".2e")
    first, *limits = (format(number, style.replace(".", "z.")) for number in shown)  # z: never -0.000
    to = " to " if style.startswith("+") or min(shown) < 0 else "\N{EN DASH}"
    return f"{first} ({to.join(limits)})" if limits else first
