"""What the report's figures share."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import matplotlib
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from fusion_platform.evaluation.blocks import Drawing

Models = dict[str, pl.DataFrame]
"""Held-out predictions by the model's name, with the fused one last."""
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]
_STYLE: dict[Any, Any] = {
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a class named "$a$" stays text
    "text.hinting": "none",  # so that text is as wide when it is laid out as in the SVG and the PDF
    "svg.fonttype": "none",
    "svg.hashsalt": "fusion",
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
}
PAGE_WIDTH, PHONE_WIDTH = 7.6, 4.3
"""In inches. A row of panels fits the first, and a single plot stays legible on a phone if it fits the second."""
_PANEL, _POINTS = "panel", 72


def draw(plot: Callable[..., Figure], *arguments: Any) -> Callable[[], Drawing]:
    """An `Image`'s content. The arguments should be plain data, since they may be sent to another process."""
    return partial(_drawn, plot, *arguments)


def _drawn(plot: Callable[..., Figure], *arguments: Any) -> Drawing:
    """It is laid out once for both formats, since that takes most of the time."""
    with _styled():
        figure = _laid_out(plot(*arguments))
        in_pixels = (axes.get_tightbbox() for axes in figure.axes if axes.get_label() == _PANEL)
        boxes = [box.transformed(figure.dpi_scale_trans.inverted()).padded(0.05) for box in in_pixels if box]
        whole = (Bbox.union(boxes) if boxes else figure.get_tightbbox()).padded(0.03)
        svg, pdf = (_saved(figure, kind, whole) for kind in ("svg", "pdf"))
    places = [(box.x0 - whole.x0, whole.y1 - box.y1, box.width, box.height) for box in boxes]
    panels: Any = (_POINTS * np.array(places)).round(1).tolist()
    name = plot.__name__.strip("_").replace("_", "-")
    return Drawing(name, svg, pdf, (round(_POINTS * whole.width, 1), round(_POINTS * whole.height, 1)), panels)


def png(plot: Callable[..., Figure], *arguments: Any) -> bytes:
    with _styled():
        figure = _laid_out(plot(*arguments))
        return _saved(figure, "png", figure.get_tightbbox().padded(0.1))


def wrapped(name: str, width: int = 26) -> str:
    """On two lines at most. A longer name loses its middle, since names tend to differ at an end."""
    if len(lines := textwrap.wrap(name, width)) <= 2:
        return "\n".join(lines)
    return f"{name[: width - 1]}\N{HORIZONTAL ELLIPSIS}\n{name[width - 1 :][-width:]}"


def intervals(figures: pl.DataFrame, schemes: dict[str, str], metric: str) -> Figure:
    """Each model's primary metric with its interval, in each scheme."""
    models = figures["model"].unique(maintain_order=True).to_list()
    figure = Figure((PHONE_WIDTH, 1 + len(models) * (0.14 + 0.11 * len(schemes))), layout="constrained")
    axes = figure.subplots()
    for index, (scheme, label) in enumerate(schemes.items()):
        rows = figures.filter(scheme=scheme)
        heights = np.array([models.index(model) for model in rows["model"]]) + 0.24 * (index - (len(schemes) - 1) / 2)
        axes.hlines(heights, rows["low"], rows["high"], color=COLOURS[index])
        axes.plot(rows["value"], heights, "osD"[index], color=COLOURS[index], markersize=4, label=label)
    axes.set_yticks(range(len(models)), map(wrapped, models))
    axes.set(xlabel=metric, ylim=(len(models) - 0.5, -0.5))
    axes.grid(axis="x", color="0.9")
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def bars(counts: pl.DataFrame) -> Figure:
    """A group of bars for each row, named by the first column, with a bar for each other column."""
    figure = Figure((5.5, 2.6), layout="constrained")
    axes, names = figure.subplots(), counts.columns[1:]
    for index, name in enumerate(names):
        offsets = np.arange(len(counts)) + 0.8 * ((index + 0.5) / len(names) - 0.5)
        axes.bar(offsets, counts[name], 0.8 / len(names), label=name, color=COLOURS[index % len(COLOURS)])
    axes.set_xticks(range(len(counts)), counts.to_series().to_list())
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def panels(count: int, width: float, height: float | None = None) -> tuple[Figure, list[Axes]]:
    """As many to a row as fit a page, in rows that are as even as can be."""
    rows = -(-count // max(1, int(PAGE_WIDTH / width)))
    columns = -(-count // rows)
    figure = Figure((width * columns, (height or width) * rows), layout="tight")
    return figure, [figure.add_subplot(rows, columns, index + 1, label=_PANEL) for index in range(count)]


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _laid_out(figure: Figure) -> Figure:
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)  # with any engine, even "none", saving would draw it twice
    return figure


def _saved(figure: Figure, kind: str, box: Bbox) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=90 if kind == "png" else 300, bbox_inches=box)
    return content.getvalue()
