"""Gated attention pooling (Ilse, Tomczak and Welling, 2018). It predicts in NumPy, so serving needs no PyTorch."""

from collections.abc import Sequence
from itertools import compress
from typing import Annotated, ClassVar, Self

import numpy as np
import scipy
from pydantic import Field, PositiveFloat, PositiveInt

from fusion_platform.core.softmax import softmax
from fusion_platform.learners.bags.pooling import Bag, EarlyStopped, TileScores, sample_tiles, spread_of
from fusion_platform.learners.base import Context
from fusion_platform.learners.heads import HEADS

TILES_FOR_SCALING = 32


class GatedAttention(EarlyStopped):
    """A network learns which tiles matter, and classifies their weighted mean.

    Each epoch draws `tiles_per_sample` tiles afresh from each bag; predictions use all of them. Training keeps the
    epoch with the lowest loss on the `validation` share of the patients, and ends `patience` epochs after it.
    """

    head: ClassVar[str] = "classes"

    def __init__(
        self,
        hidden: Annotated[int, Field(ge=2)] = 128,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.25,
        learning_rate: PositiveFloat = 1e-3,
        epochs: PositiveInt = 100,
        patience: PositiveInt = 10,
        tiles_per_sample: PositiveInt = 512,
        validation: Annotated[float, Field(gt=0, le=0.5)] = 0.2,
        seed: int = 0,
    ) -> None:
        self.hidden = hidden
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.patience = patience
        self.tiles_per_sample = tiles_per_sample
        self.validation = validation
        self.seed = seed

    def fit(self, bags: Sequence[Bag], y: np.ndarray, context: Context) -> Self:
        from fusion_platform.learners.bags.attention_torch import train

        checked = self.validation_rows(context)
        self.classes_ = HEADS[self.head].columns(y)
        tiles, _ = sample_tiles(list(compress(bags, ~checked)), TILES_FOR_SCALING, self.seed)
        self.centre_, self.spread_ = tiles.mean(axis=0), spread_of(tiles)
        self.weights_, self.losses_ = train(self, bags, HEADS[self.head].targets(y), checked)
        return self

    def predict(self, bags: Sequence[Bag]) -> np.ndarray:
        return HEADS[self.head].link(self._pooled(bags))

    def predict_tiles(self, bag: Bag) -> TileScores:
        """A tile's scores are what the model would say if it attended to that tile alone."""
        logits, attention = self._forward(bag)
        return TileScores(HEADS[self.head].link(logits), attention)

    def scale(self, tiles: np.ndarray) -> np.ndarray:
        return (tiles - self.centre_) / self.spread_

    def _pooled(self, bags: Sequence[Bag]) -> np.ndarray:
        return np.stack([attention @ logits for logits, attention in map(self._forward, bags)])

    def _forward(self, bag: Bag) -> tuple[np.ndarray, np.ndarray]:
        def layer(name: str, values: np.ndarray) -> np.ndarray:
            return values @ self.weights_[f"{name}.weight"].T + self.weights_[f"{name}.bias"]

        hidden = np.maximum(layer("embed", self.scale(bag.features())), 0)
        interest = layer("interest", np.tanh(layer("content", hidden)) * scipy.special.expit(layer("gate", hidden)))
        return layer("classify", hidden).astype(float), softmax(interest[:, 0].astype(float))


class CentredAttention(GatedAttention):
    """The same network with one output, which is centred on the training samples."""

    def fit(self, bags: Sequence[Bag], y: np.ndarray, context: Context) -> Self:
        super().fit(bags, y, context)
        factor, offsets = HEADS[self.head].rescaling(self._pooled(bags), y)
        for name, offset in (("classify.weight", 0), ("classify.bias", offsets)):
            self.weights_[name] = factor * self.weights_[name].astype(float) + offset
        return self


class HazardAttention(CentredAttention):
    head = "hazards"

    def in_words(self, features: int) -> str:
        return "gated attention over tiles, trained on Cox's partial likelihood and stopped on validation patients"


class AmountAttention(CentredAttention):
    head = "amounts"

    def in_words(self, features: int) -> str:
        return "gated attention over tiles, trained on the squared error and stopped on validation patients"
