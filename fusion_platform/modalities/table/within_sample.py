"""The model around a learner that is `within_sample`. It takes any units, and a sample that lacks features."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.rows import is_named
from fusion_platform.learners.terms import Terms
from fusion_platform.modalities.table.features_model import FeaturesModel
from fusion_platform.modalities.table.input_scale import InputScale
from fusion_platform.modalities.table.model import Represented, TableModel
from fusion_platform.omics.normalizer import Normalizer

FEWEST_FEATURES = 5
"""That a new sample must have, of the model's."""


class AsMeasured(Normalizer):
    """Keeps another normaliser's features, and changes no value: scaling one by one would change their order."""

    def like(self, other: Normalizer) -> Self:
        self.kept_ = other.kept_
        return self

    def transform(self, values: np.ndarray) -> np.ndarray:
        return values.take(self.kept_, axis=1)


class AnyOrder(InputScale):
    """Takes values in any units, if enough of them are there to have an order."""

    def check(self, values: np.ndarray, names: np.ndarray) -> None:
        fewest = min(FEWEST_FEATURES, len(names))
        for row in values:
            known = ~np.isnan(row)
            if known.sum() < fewest:
                raise FusionError(
                    f"the input has only {known.sum()} of the model's {len(row)} features, and needs {fewest}. "
                    f"It lacks {some_of(names[~known].tolist())}"
                )
            if known.sum() >= FEWEST_FEATURES and len(np.unique(row[known])) == 1:
                raise FusionError("the model's features all have the same value in the input, so they have no order")


class PairsModel(TableModel):
    """A sample is represented by its pairs' orders, so fusion and the check for strange input see only those too."""

    @property
    def takes_any_units(self) -> bool:
        return True

    def can_lack(self, lacking: np.ndarray) -> bool:
        return True  # `prepare` says whether enough are left

    def remark(self, given: Any) -> str | None:
        if not is_named(given) or not (lacking := self.finder.lacking(given)).any():
            return None
        return f"lacks {lacking.sum()} of the model's {len(lacking)} features, and was scored on the pairs of the rest"

    def expect(self, features: pl.DataFrame, values: np.ndarray, file_column: str | None = None) -> Self:
        super().expect(features, values, file_column)
        self.scale_ = AnyOrder(features["units"][0]).fit(values[:, self.needed])
        return self

    def prepare(self, inputs: Sequence[Mapping[str, float]]) -> Represented:
        values, orders = np.stack([self.finder.values(given) for given in inputs]), self.learner.orders_
        AnyOrder(None).check(values, np.array(self.finder.names))
        if np.isnan(values)[:, orders.pairs].any(axis=1).all(axis=1).any():
            raise FusionError("the input has no two features that the model compares")
        return Represented(orders.transform(values))

    def represent(self, values: np.ndarray | Represented) -> np.ndarray:
        return (
            values.values if isinstance(values, Represented) else self.learner.orders_.transform(values[:, self.needed])
        )

    def predict(self, values: np.ndarray | Represented) -> np.ndarray:
        return self.learner.learner_.predict(self.represent(values))

    def _terms(self, represented: np.ndarray) -> Terms | None:
        return self.learner.terms_of_orders(represented)


class PairsOfFeaturesModel(FeaturesModel, PairsModel):
    """The same for a table of any features."""


WITHIN_SAMPLE = {TableModel: PairsModel, FeaturesModel: PairsOfFeaturesModel}
"""By the kind's usual model. The other kinds' features are not in one unit."""
