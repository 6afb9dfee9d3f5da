"""Kaplan-Meier curves and calibration plots. `patients` has one prediction for each."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fusion_platform.evaluation.plots import COLOURS, PHONE_WIDTH, panels
from fusion_platform.outcomes.survival.curves import LifeTable
from fusion_platform.outcomes.survival.prognosis import RISK_GROUPS
from fusion_platform.outcomes.survival.times import grid_to, time_in_words

_GROUP_COLOURS = dict(zip(RISK_GROUPS, (COLOURS[0], "#6B7480", COLOURS[1]), strict=True))
_PATIENTS_PER_POINT, _MOST_POINTS = 40, 5


def kaplan_meier(patients: pl.DataFrame, unit: str, remark: str = "") -> Figure:
    """A curve for each risk group, with its 95% band and marks for the censored, over the numbers at risk."""
    groups = {name: rows["y"].to_numpy() for name in RISK_GROUPS if len(rows := patients.filter(predicted=name))}
    figure = Figure((PHONE_WIDTH, 4.2), layout="constrained")
    axes, counts = figure.subplots(2, sharex=True, height_ratios=[5, 1])
    end = patients["y"].to_numpy()[:, 0].max() or 1
    ticks = _ticks(end, unit)
    for row, (name, y) in enumerate(groups.items()):
        table, colour = LifeTable.of(y), _GROUP_COLOURS[name]
        survival, times, censored = table.survival(), np.append(0, table.times), y[y[:, 1] == 0, 0]
        label = f"{name.capitalize()}: {y[:, 1].sum():.0f} events in {len(y)}"
        axes.step(times, survival.values[0], where="post", color=colour, linewidth=1.3, label=label)
        axes.fill_between(times, *table.band().values, step="post", color=colour, alpha=0.12, linewidth=0)
        axes.plot(censored, survival.at(censored)[0], "|", color=colour, markersize=4, markeredgewidth=0.7)
        for tick in ticks:
            counts.text(tick, row, str((y[:, 0] >= tick).sum()), ha="center", va="center", color=colour)
    axes.set(ylabel="Survival", xlabel=unit.capitalize(), ylim=(0, 1.02), xlim=(-0.03 * end, 1.02 * end), xticks=ticks)
    axes.tick_params(labelbottom=True)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), fontsize=8, labelspacing=0.3, borderaxespad=0)
    axes.text(0.99, 0.97, remark, transform=axes.transAxes, ha="right", va="top")
    counts.set_yticks(range(len(groups)), map(str.capitalize, groups))
    counts.set(ylim=(len(groups) - 0.5, -0.5), frame_on=False)
    counts.set_title("Number at risk", loc="left", fontsize=8.5)
    counts.tick_params(length=0, labelbottom=False)
    return figure


def calibration(patients: pl.DataFrame, times: list[float], unit: str) -> Figure:
    """A panel for each time: the survival of patients with like predictions, against the mean of those."""
    y, chances = patients["y"].to_numpy(), patients["curve"].to_numpy()[:, np.searchsorted(grid_to(times), times)]
    count = int(np.clip(len(y) // _PATIENTS_PER_POINT, 2, _MOST_POINTS))
    figure, every = panels(len(times), 2.5)
    for axes, time, predicted in zip(every, times, chances.T, strict=True):
        axes.plot([0, 1], [0, 1], ":", color="0.6", linewidth=0.8)
        bins = np.digitize(predicted, np.quantile(predicted, np.arange(1, count) / count))
        for members in (bins == number for number in np.unique(bins)):
            table, mean = LifeTable.of(y[members]), predicted[members].mean()
            if table.followed().at([time]).item() > 0:
                axes.vlines(mean, *table.band().at([time]), color="black", linewidth=0.8)
                axes.plot(mean, table.survival().at([time]).item(), "o", color="black", markersize=4)
        axes.set(title=time_in_words(time, unit), xlabel="Predicted survival", ylabel="Observed", aspect="equal")
    return figure


def _ticks(end: float, unit: str) -> np.ndarray:
    """Whole years, for follow-up in months that is long enough."""
    year = 12 if unit == "months" and end > 36 else 1
    ticks = year * np.asarray(MaxNLocator(8, steps=[1, 2, 5, 10], integer=end > 3).tick_values(0, end / year))
    return ticks[(ticks >= 0) & (ticks <= end)]
