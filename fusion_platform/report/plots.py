"""The report's figures. `models` maps a model's name to its held-out predictions, with the fused one last."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

from fusion_platform.evaluation.metrics import auc, confusions

Models = dict[str, pl.DataFrame]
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
_PANELS_PER_ROW, _PANEL = 4, 2.7


def draw(plot: Callable[..., Figure], *arguments: Any, image_format: str = "svg") -> bytes:
    content = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        plot(*arguments).savefig(content, format=image_format, dpi=90, bbox_inches="tight")
    return content.getvalue()


def roc(models: Models, classes: list[str], positive: int) -> Figure:
    def curve(own: np.ndarray, scores: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, np.ndarray, str]:
        """The mean of the strata's curves, weighted by their pairs, so that its area is the AUC in the tables."""
        parts = [rows for number in np.unique(strata) if 0 < own[rows := strata == number].mean() < 1]
        if not parts:
            return np.empty(0), np.empty(0), ""
        false_alarms = np.linspace(0, 1, 401)
        curves = [np.interp(false_alarms, *roc_curve(own[rows], scores[rows])[:2]) for rows in parts]
        hits = np.average(curves, axis=0, weights=[own[rows].sum() * (~own[rows]).sum() for rows in parts])
        area = auc(own.astype(int), np.column_stack([1 - scores, scores]), strata)
        return np.r_[0, false_alarms], np.r_[0, hits], f" {area:.3f}"

    return _class_curves(models, classes, positive, curve, ("1 - specificity", "Sensitivity"), "")


def calibration(models: Models, classes: list[str], positive: int) -> Figure:
    def curve(own: np.ndarray, scores: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, np.ndarray, str]:
        observed, predicted = calibration_curve(own, scores.clip(0, 1), n_bins=5)
        return predicted, observed, ""

    return _class_curves(models, classes, positive, curve, ("Predicted probability", "Observed share"), "o")


def confusion(models: Models, classes: list[str]) -> Figure:
    figure, panels = _panels(len(models), max(_PANEL, 1.5 + 0.3 * len(classes)))
    for axes, (model, rows) in zip(panels, models.items(), strict=True):
        counts = confusions(rows["y"].to_numpy(), rows["called"].to_numpy(), len(classes), np.ones((1, len(rows))))[0]
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1.15)
        for (true, called), count in np.ndenumerate(counts):
            colour = "white" if shares[true, called] > 0.6 else "black"
            axes.text(called + 0.5, true + 0.5, f"{count:.0f}", ha="center", va="center", color=colour)
        middles, slant = np.arange(len(classes)) + 0.5, 45 if len("".join(classes)) > 24 else 0
        axes.set_xticks(middles, classes, rotation=slant)
        axes.set_yticks(middles, classes)
        axes.set(title=model, xlabel="Predicted", ylabel="True", aspect="equal", frame_on=False)
        axes.tick_params(length=0)
        axes.invert_yaxis()
    return figure


def intervals(figures: pl.DataFrame, schemes: dict[str, str]) -> Figure:
    """Each model's AUC with its interval, in each scheme."""
    models = figures["model"].unique(maintain_order=True).to_list()
    figure = Figure((7.5, 0.8 + len(models) * (0.14 + 0.11 * len(schemes))), layout="constrained")
    axes = figure.subplots()
    for index, (scheme, label) in enumerate(schemes.items()):
        rows = figures.filter(scheme=scheme)
        heights = np.array([models.index(model) for model in rows["model"]]) + 0.24 * (index - (len(schemes) - 1) / 2)
        axes.hlines(heights, rows["low"], rows["high"], color=COLOURS[index])
        axes.plot(rows["value"], heights, "osD"[index], color=COLOURS[index], markersize=4, label=label)
    axes.set_yticks(range(len(models)), models)
    axes.set(xlabel="AUC", ylim=(len(models) - 0.5, -0.5))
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


def _class_curves(
    models: Models,
    classes: list[str],
    positive: int,
    curve: Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, str]],
    axis_labels: tuple[str, str],
    marker: str,
) -> Figure:
    """A panel per class against the rest; with two classes, one panel says it all."""
    numbers = [positive] if len(classes) == 2 else list(range(len(classes)))
    figure, panels = _panels(len(numbers), 3.3)
    for axes, number in zip(panels, numbers, strict=True):
        axes.plot([0, 1], [0, 1], ":", color="0.6", linewidth=0.8)
        for index, (model, rows) in enumerate(models.items()):
            own = rows["y"].to_numpy() == number
            if own.any() and not own.all():
                x, y, remark = curve(own, rows["probabilities"].to_numpy()[:, number], rows["stratum"].to_numpy())
                colour = "black" if index == len(models) - 1 else COLOURS[index % len(COLOURS)]
                axes.plot(x, y, color=colour, linewidth=1.2, marker=marker, markersize=3, label=model + remark)
        axes.set(title=classes[number], xlabel=axis_labels[0], ylabel=axis_labels[1], aspect="equal")
        if len(axes.lines) > 1:
            axes.legend(loc="lower right", fontsize=7.5)
    return figure


def _panels(count: int, size: float) -> tuple[Figure, list[Axes]]:
    columns, rows = min(count, _PANELS_PER_ROW), -(-count // _PANELS_PER_ROW)
    figure = Figure((size * columns, size * rows), layout="tight")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
