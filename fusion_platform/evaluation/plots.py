"""What the report's figures share."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Models = dict[str, pl.DataFrame]
"""Held-out predictions by the model's name, with the fused one last."""
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]
_STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a class named "$a$" stays text
    "svg.fonttype": "none",
    "svg.hashsalt": "fusion",
}
_PANELS_PER_ROW = 4


def draw(plot: Callable[..., Figure], *arguments: Any, image_format: str = "svg") -> bytes:
    content = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        plot(*arguments).savefig(content, format=image_format, dpi=90, bbox_inches="tight")
    return content.getvalue()


def intervals(figures: pl.DataFrame, schemes: dict[str, str], metric: str) -> Figure:
    """Each model's primary metric with its interval, in each scheme."""
    models = figures["model"].unique(maintain_order=True).to_list()
    figure = Figure((7.5, 0.8 + len(models) * (0.14 + 0.11 * len(schemes))), layout="constrained")
    axes = figure.subplots()
    for index, (scheme, label) in enumerate(schemes.items()):
        rows = figures.filter(scheme=scheme)
        heights = np.array([models.index(model) for model in rows["model"]]) + 0.24 * (index - (len(schemes) - 1) / 2)
        axes.hlines(heights, rows["low"], rows["high"], color=COLOURS[index])
        axes.plot(rows["value"], heights, "osD"[index], color=COLOURS[index], markersize=4, label=label)
    axes.set_yticks(range(len(models)), models)
    axes.set(xlabel=metric, ylim=(len(models) - 0.5, -0.5))
    axes.grid(axis="x", color="0.9")
    figure.legend(loc="outside right upper")
    return figure


def bars(counts: pl.DataFrame) -> Figure:
    """A group of bars for each row, named by the first column, with a bar for each other column."""
    figure = Figure((5.5, 2.4), layout="constrained")
    axes, names = figure.subplots(), counts.columns[1:]
    for index, name in enumerate(names):
        offsets = np.arange(len(counts)) + 0.8 * ((index + 0.5) / len(names) - 0.5)
        axes.bar(offsets, counts[name], 0.8 / len(names), label=name, color=COLOURS[index % len(COLOURS)])
    axes.set_xticks(range(len(counts)), counts.to_series().to_list())
    figure.legend(loc="outside right upper")
    return figure


def panels(count: int, size: float) -> tuple[Figure, list[Axes]]:
    columns, rows = min(count, _PANELS_PER_ROW), -(-count // _PANELS_PER_ROW)
    figure = Figure((size * columns, size * rows), layout="tight")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
