"""The blocks that a report is made of."""

import base64
from dataclasses import dataclass

import polars as pl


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


def with_interval(value: float | None, low: float | None, high: float | None, style: str = ".3f") -> str:
    if value is None:
        return ""
    to = " to " if style.startswith("+") else "\N{EN DASH}"
    return f"{value:{style}}" + (f" ({low:{style}}{to}{high:{style}})" if low is not None else "")
