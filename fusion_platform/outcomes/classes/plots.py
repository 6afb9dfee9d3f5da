"""ROC curves, calibration curves and confusion matrices."""

from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure

from fusion_platform.evaluation.metrics import auc, confusions
from fusion_platform.evaluation.plots import COLOURS, Models, panels, wrapped


def roc(models: Models, classes: list[str], positive: int) -> Figure:
    def curve(own: np.ndarray, scores: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, np.ndarray, str]:
        """The mean of the strata's curves, weighted by their pairs, so that its area is the AUC in the tables."""
        parts = [rows for number in np.unique(strata) if 0 < own[rows := strata == number].mean() < 1]
        if not parts:
            return np.empty(0), np.empty(0), ""
        false_alarms = np.linspace(0, 1, 401)
        curves = [np.interp(false_alarms, *_roc_points(own[rows], scores[rows])) for rows in parts]
        hits = np.average(curves, axis=0, weights=[own[rows].sum() * (~own[rows]).sum() for rows in parts])
        area = auc(own.astype(int), np.column_stack([1 - scores, scores]), strata)
        return np.r_[0, false_alarms], np.r_[0, hits], f" {area:.3f}"

    return _class_curves(models, classes, positive, curve, ("1 - specificity", "Sensitivity"), "")


def calibration(models: Models, classes: list[str], positive: int) -> Figure:
    def curve(own: np.ndarray, scores: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, np.ndarray, str]:
        scores = scores.clip(0, 1)
        bins = np.linspace(0, 1, 6)[1:-1].searchsorted(scores)
        filled = [bins == number for number in np.unique(bins)]
        return np.array([scores[rows].mean() for rows in filled]), np.array([own[rows].mean() for rows in filled]), ""

    return _class_curves(models, classes, positive, curve, ("Predicted probability", "Observed share"), "o")


def confusion(models: Models, classes: list[str]) -> Figure:
    """Names that would not fit under the columns are given numbers."""
    names = columns = list(map(wrapped, classes))
    if len(classes) * max(map(len, classes)) > 24:
        columns = [str(number + 1) for number in range(len(classes))]
        names = [f"{name} ({number})" for name, number in zip(names, columns, strict=True)]
    side, longest = max(1.6, 0.3 * len(classes)), max(len(line) for name in names for line in name.split("\n"))
    figure, every = panels(len(models), side + 0.5 + 0.062 * longest, side + 0.9)
    for axes, (model, rows) in zip(every, models.items(), strict=True):
        counts = confusions(rows["y"].to_numpy(), rows["called"].to_numpy(), len(classes), np.ones((1, len(rows))))[0]
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1.15)
        for (true, called), count in np.ndenumerate(counts):
            colour = "white" if shares[true, called] > 0.6 else "black"
            axes.text(called + 0.5, true + 0.5, f"{count:.0f}", ha="center", va="center", color=colour)
        middles = np.arange(len(classes)) + 0.5
        axes.set_xticks(middles, columns, fontsize=7.5)
        axes.set_yticks(middles, names, fontsize=7.5)
        axes.set(title=wrapped(model), xlabel="Predicted", ylabel="True", aspect="equal", frame_on=False)
        axes.tick_params(length=0)
        axes.invert_yaxis()
    return figure


def _roc_points(own: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shares of false alarms and of hits, as the threshold falls through the distinct scores."""
    levels = np.unique(-scores, return_inverse=True)[1]
    false_alarms, hits = (np.r_[0, np.bincount(levels, part).cumsum()] / part.sum() for part in (~own, own))
    return false_alarms, hits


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
    figure, every = panels(1, 3.3) if len(numbers) == 1 else panels(len(numbers), 2.5, 2.7)
    for axes, number in zip(every, numbers, strict=True):
        axes.plot([0, 1], [0, 1], ":", color="0.6", linewidth=0.8)
        for index, (model, rows) in enumerate(models.items()):
            own = rows["y"].to_numpy() == number
            if own.any() and not own.all():
                x, y, remark = curve(own, rows["scores"].to_numpy()[:, number], rows["stratum"].to_numpy())
                colour = "black" if index == len(models) - 1 else COLOURS[index % len(COLOURS)]
                axes.plot(
                    x, y, color=colour, linewidth=1.2, marker=marker, markersize=3, label=wrapped(model, 14) + remark
                )
        axes.set_title(wrapped(classes[number]), fontsize=9)
        axes.set(xlabel=axis_labels[0], ylabel=axis_labels[1], aspect="equal")
        if len(axes.lines) > 1:
            axes.legend(loc="lower right", fontsize=7.5, handlelength=1.2, labelspacing=0.3)
    return figure
