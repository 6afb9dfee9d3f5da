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
    shown = [value] if low is None or high is None else [value, low, high]
    if style.endswith(".3f") and 0 < max(map(abs, shown)) < 0.001:  # as an error in very small units is
        style = style.replace(".3f", ".2e")
    first, *limits = (format(number, style.replace(".", "z.")) for number in shown)  # z: never -0.000
    to = " to " if style.startswith("+") or min(shown) < 0 else "\N{EN DASH}"
    return f"{first} ({to.join(limits)})" if limits else first
