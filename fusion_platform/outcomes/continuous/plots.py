"""The figure of estimated amounts."""

import numpy as np
from matplotlib.figure import Figure

from fusion_platform.evaluation.plots import COLOURS, Models, panels, wrapped

MOST_VECTOR_POINTS = 2000


def scatter(models: Models) -> Figure:
    """A panel for each model, all on one scale, with the line on which a perfect model's points would lie."""
    figure, every = panels(len(models), 2.5)
    points = {model: (rows["y"].to_numpy(), rows["scores"].to_numpy()[:, 0]) for model, rows in models.items()}
    values = np.concatenate([side for pair in points.values() for side in pair])
    ends = [values.min(), values.max()]
    for index, (axes, (model, (y, estimates))) in enumerate(zip(every, points.items(), strict=True)):
        colour = "black" if index == len(models) - 1 else COLOURS[index % len(COLOURS)]
        axes.plot(ends, ends, ":", color="0.6", linewidth=0.8)
        axes.scatter(y, estimates, 9, colour, alpha=0.5, linewidths=0, rasterized=len(y) > MOST_VECTOR_POINTS)
        axes.set(title=wrapped(model), xlabel="Measured", ylabel="Estimated", aspect="equal")
    return figure
