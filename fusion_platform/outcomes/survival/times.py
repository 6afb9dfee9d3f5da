"""Survival labels as numbers, and the times for which a model gives the chance of surviving."""

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError

LABEL = r"^(?P<time>\d[\d.]*(?:e[-+]\d+)?)(?P<censored>\+?) (?P<unit>days|months|years)$"
_IN_A_YEAR = {"days": 365.25, "months": 12.0, "years": 1.0}
_USUAL_YEARS = (1, 3, 5)
_FEWEST_FOLLOWED = 0.1
"""The share of the patients who must be followed beyond a default time."""
_GRID_STEPS = 20


def time_in_words(time: float, unit: str) -> str:
    return f"{time:g} {unit.removesuffix('s') if time == 1 else unit}"


def grid_to(times: list[float]) -> np.ndarray:
    """The times at which a prediction's survival curve is kept: even steps from 0 to the last of these, and these."""
    return np.union1d(np.linspace(0, max(times), _GRID_STEPS + 1), times)


def unit_of(label: str) -> str:
    return label.rpartition(" ")[2]


def parse(labels: pl.Series, unit: str) -> np.ndarray:
    """Samples x 2: the time in `unit`, and 1 for an event or 0 if censored."""
    parts = labels.cast(pl.String).str.extract_groups(LABEL).struct.unnest()
    factor = _IN_A_YEAR[unit] / pl.col("unit").replace_strict(_IN_A_YEAR, return_dtype=pl.Float64)
    columns = pl.col("time").cast(pl.Float64) * factor, (pl.col("censored") == "").cast(pl.Float64)
    return parts.select(columns).to_numpy(order="c")


def default_times(y: np.ndarray, unit: str) -> list[float]:
    """Those of 1, 3 and 5 years that have an event before them and enough patients beyond. Else the median event's."""
    event_times, last = y[y[:, 1] > 0, 0], np.quantile(y[:, 0], 1 - _FEWEST_FOLLOWED, method="lower")
    usual = (float(years * int(_IN_A_YEAR[unit])) for years in _USUAL_YEARS)
    if times := [time for time in usual if event_times.min() <= time < last]:
        return times
    # Times may be 0, or all alike.
    middle = min(np.median(event_times), last) or y[:, 0].max() / 2 or 1
    rounded = float(f"{middle:.2g}")
    return [rounded if rounded <= last else float(middle)]


def checked_times(times: list[float], y: np.ndarray, unit: str) -> list[float]:
    """A study's own times, in order. Raises for one of which the cohort can say nothing."""
    first, last = y[y[:, 1] > 0, 0].min(), y[:, 0].max()
    if outside := [time for time in times if not first <= time < last]:
        raise FusionError(
            f"evaluation.times: {outside[0]:g} {unit} is not between the first event, at {first:g} {unit}, and the end "
            f"of follow-up, at {last:g}. Give times in {unit}, the labels' unit."
        )
    return sorted(set(times))
