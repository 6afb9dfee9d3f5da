"""A sample as the histograms of its tiles' features, for any classifier of tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt

from fusion_platform.core.part import build
from fusion_platform.learners.bags.pooling import Bag, BagLearner, sample_tiles
from fusion_platform.learners.base import Context
from fusion_platform.learners.selection.rankings import SELECTIONS
from fusion_platform.learners.tabular.methods import LEARNERS

FEWEST_REFERENCE_SLIDES = 10
TILES_FOR_LIMITS = 256
"""Of each slide."""
Method = str | dict[str, Any]
"""A name, or a table of `method` and its settings."""


class TileHistograms(BagLearner):
    """For each feature, the share of a sample's tiles in each of `bins` equal bins. The outer bins are open-ended.

    The bins span the feature's range less outliers, which lie over 1.5 interquartile distances beyond a quartile. That
    range comes from the reference slides, or from the training slides where those are too few. A `selection` ranks
    the bins, of which the `learner` gets the first `size`.
    """

    scores_tiles = False

    def __init__(
        self,
        bins: Annotated[int, Field(ge=2, le=100)] = 10,
        limits: Literal["reference", "training"] = "reference",
        selection: Method | None = None,
        size: PositiveInt = 20,
        learner: Method = "logistic",
        seed: int = 0,
    ) -> None:
        self.bins = bins
        self.limits = limits
        self.selection = selection
        self.size = size
        self.learner = learner
        self.seed = seed

    def check_settings(self, where: str) -> None:
        self._inner_parts(where)

    def _inner_parts(self, where: str = "learner") -> tuple[Any, Any]:
        """The ranking, if any, and the classifier, with their settings checked."""
        ranking = self.selection and self._build(SELECTIONS, self.selection, f"{where}.selection")
        return ranking, self._build(LEARNERS, self.learner, f"{where}.learner")

    def fit(self, bags: Sequence[Bag], y: np.ndarray, context: Context) -> Self:
        enough = self.limits == "reference" and len(context.unlabelled) >= FEWEST_REFERENCE_SLIDES
        self.limits_from_ = "reference" if enough else "training"
        tiles, _ = sample_tiles(context.unlabelled if enough else bags, TILES_FOR_LIMITS, self.seed)
        least, first, third, most = np.percentile(tiles, [0, 25, 75, 100], axis=0)
        # A feature that is 0 in most tiles has no interquartile distance; its whole range then counts.
        reach = np.where(third > first, 1.5 * (third - first), np.inf)
        self.lower_, self.upper_ = np.maximum(least, first - reach), np.minimum(most, third + reach)

        values = self.transform(bags)
        ranking, learner = self._inner_parts()
        self.columns_ = np.flatnonzero(np.ptp(values, axis=0))
        if not len(self.columns_):
            self.columns_ = np.arange(values.shape[1])
        if ranking:
            context = replace(context, reselect=partial(ranking.reselect, values[:, self.columns_], y, self.size))
            self.columns_ = self.columns_[ranking.fit(values[:, self.columns_], y, self.size).ranking_]
        self._wrap(learner.fit(values[:, self.columns_], y, context))
        return self

    def transform(self, bags: Sequence[Bag]) -> np.ndarray:
        """Samples x (features x bins)."""
        scale = self.bins / np.where(self.upper_ > self.lower_, self.upper_ - self.lower_, np.inf)
        offsets = np.arange(len(scale)) * self.bins
        values = np.empty((len(bags), len(scale) * self.bins), dtype=np.float32)
        for row, bag in zip(values, bags, strict=True):
            bins = np.clip((bag.features() - self.lower_) * scale, 0, self.bins - 1).astype(np.intp)
            row[:] = np.bincount((bins + offsets).ravel(), minlength=len(row)) / len(bins)
        return values

    def predict(self, bags: Sequence[Bag]) -> np.ndarray:
        return self.learner_.predict(self.transform(bags)[:, self.columns_])

    def choices(self) -> dict[str, Any]:
        return {"limits": self.limits_from_} | self.learner_.choices()

    def _build(self, table: Mapping[str, str], method: Method, where: str) -> Any:
        settings = {"method": method} if isinstance(method, str) else dict(method)
        return build(table, str(settings.pop("method", "")), settings, where, self.seed)
