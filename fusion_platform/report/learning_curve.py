"""The section on whether more patients would help."""

from math import log2

import polars as pl
from matplotlib.figure import Figure

from fusion_platform.evaluation.blocks import Block, Image, Table, with_interval
from fusion_platform.evaluation.plots import COLOURS, PHONE_WIDTH, draw
from fusion_platform.pipeline.results.tables import Results

SMALL_GAIN = 0.02
"""In the primary metric. A curve has levelled off if the gain from twice the patients is surely smaller."""


def learning_curve(results: Results) -> list[Block]:
    curve, heading = results.tables["learning_curve"].collect().drop_nulls("value"), results.evaluation.heading
    if len(curve) < 2:
        return []
    display = pl.DataFrame(
        {
            "Share": f"{row['share']:.0%}",
            "Training patients": row["patients"],
            heading: with_interval(row["value"], row["low"], row["high"]),
            "Gain from there to all": with_interval(row["gain"], row["gain_low"], row["gain_high"], "+.3f"),
        }
        for row in curve.iter_rows(named=True)
    )
    has_signal = all(check.passed for check in results.checks if check.name == "above_chance")
    caption = (
        f"The fused model's {heading} on the same held-out patients, by its training patients, with 95% intervals."
    )
    return [
        whether_more_would_help(curve, heading, has_signal),
        Image(caption, draw(_learning_curve, curve, heading, results.run.outcome.chance)),
        Table("learning_curve", "Everything that learns was refitted at each share.", curve, display),
    ]


def whether_more_would_help(curve: pl.DataFrame, heading: str, has_signal: bool) -> str:
    """Judged by one step, fixed beforehand: from the share nearest to half, to all."""
    start, end = min(curve[:-1].to_dicts(), key=lambda row: abs(row["share"] - 0.5)), curve.row(-1, named=True)
    gain, low, high = start["gain"], start["gain_low"], start["gain_high"]
    # A curve rises with the logarithm of the patients, so a shorter step has less room to gain.
    doublings = log2(end["patients"] / start["patients"])
    if not has_signal:
        meaning = "The model is not clearly above chance, so the curve cannot say whether more patients would help."
    elif doublings and low is not None and low > 0:
        meaning = "The curve is still rising, so more patients would probably help."
    elif doublings and (gain if high is None else high) < SMALL_GAIN * doublings:
        meaning = "The curve has levelled off, so more patients of the same sort are unlikely to help much."
    else:
        meaning = "That is too uncertain to say whether more patients would help."
    return (
        f"From {start['patients']} to {end['patients']} training patients, the {heading} moves by "
        f"{with_interval(gain, low, high, '+.3f')}. {meaning}"
    )


def _learning_curve(curve: pl.DataFrame, heading: str, chance: float) -> Figure:
    figure = Figure((PHONE_WIDTH, 2.8), layout="constrained")
    axes = figure.subplots()
    low, high = (curve[end].fill_null(curve["value"]) for end in ("low", "high"))
    axes.fill_between(curve["patients"], low, high, color=COLOURS[0], alpha=0.15, linewidth=0)
    axes.plot(curve["patients"], curve["value"], "o-", color=COLOURS[0], markersize=4)
    if axes.get_ylim()[0] < chance:
        axes.axhline(chance, color="0.6", linestyle=":")
    axes.set(xlabel="Training patients", ylabel=heading, xlim=(0, None))
    return figure
