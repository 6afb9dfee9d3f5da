"""The matrices that a linear fit can be made on."""

from collections.abc import Callable, Sequence

import numpy as np

from fusion_platform.core.part import clone
from fusion_platform.learners.base import Context
from fusion_platform.learners.scaling import PivotedRowSpace, RowSpace, Scaling

Design = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]
"""Samples x columns, and what turns weights on those columns into weights on the scaled features."""


class Designs:
    """`scaling` is fitted to `values`. A learner that has their `space` already lends it."""

    def __init__(self, values: np.ndarray, scaling: Scaling, space: RowSpace | PivotedRowSpace | None = None) -> None:
        self.values, self.scaling, self._space = values, scaling, space

    @property
    def space(self) -> RowSpace | PivotedRowSpace:
        self._space = self._space or RowSpace(self.scaling, self.values)
        return self._space

    def on(self, train: np.ndarray, context: Context) -> "Designs":
        """Those that an inner fold with these training rows may use."""
        if not context.reselect:
            return self
        values = context.reselect(train)
        return Designs(values, clone(self.scaling).fit(values))

    def even(self) -> Design:
        """All features alike, scaled so that a typical sample has length 1."""
        length = np.sqrt(self.values.shape[1])
        return self.space.coordinates / length, lambda weights: self.space.to_features(weights / length)

    def focused(self, indicators: np.ndarray, trains: Sequence[np.ndarray], focus: int) -> list[Design]:
        """For each set of training rows, the features that best follow samples x `indicators` in those rows.

        One pass over the matrix serves all the sets, since each gives the other rows no weight.
        """
        departures = np.zeros((len(indicators), len(trains), indicators.shape[1]))
        for number, train in enumerate(trains):
            spreads = indicators[train].std(axis=0)
            centred = indicators[train] - indicators[train].mean(axis=0)
            departures[train, number] = centred / np.where(spreads, spreads, 1)
        sums = self.scaling.combine(self.values, departures.reshape(len(indicators), -1)).T.astype(float, order="C")
        return [self._on_strongest((own**2).sum(axis=0), focus) for own in np.split(sums, len(trains))]

    def reduced(self, indicators: np.ndarray, trains: Sequence[np.ndarray], focus: int, most_axes: int) -> list[Design]:
        """The focused designs, or for a `focus` of 0 the samples on their main principal axes."""
        if focus:
            return self.focused(indicators, trains, focus)
        coordinates, turn = self.space.main_axes(most_axes)
        return [(coordinates, lambda weights: self.space.to_features(turn @ weights))] * len(trains)

    def _on_strongest(self, strengths: np.ndarray, focus: int) -> Design:
        """The `focus` strongest features, the larger the stronger they are."""
        columns = np.argsort(-strengths, kind="stable")[: focus + 1]
        excess = strengths[columns] - strengths[columns[-1]]
        factors = np.sqrt(excess / (excess.sum() or 1))

        def to_features(weights: np.ndarray) -> np.ndarray:
            on_all = np.zeros((len(strengths), weights.shape[1]))
            on_all[columns] = factors[:, None] * weights
            return on_all

        return self.scaling.transform(self.values, columns) * factors, to_features
