"""One-dimensional convolutional networks over a row of features. PyTorch trains them; NumPy predicts."""

from typing import Annotated, ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, PositiveFloat, PositiveInt

from fusion_platform.core.softmax import softmax
from fusion_platform.learners.base import Context, Learner
from fusion_platform.learners.scaling import Scaling
from fusion_platform.learners.terms import Terms, probed_terms


class Cnn(Learner):
    """Three stages of convolution and max pooling, then dense layers of 128 and 64 units, on standardised features."""

    widths: ClassVar[tuple[int, ...]] = (1, 2, 4)
    """Each convolution's channels, as a multiple of `filters`."""
    pool: ClassVar[int] = 4
    hidden: ClassVar[tuple[int, ...]] = (128, 64)

    def __init__(
        self,
        epochs: PositiveInt = 20,
        batch_size: PositiveInt = 128,
        learning_rate: PositiveFloat = 1e-3,
        filters: PositiveInt = 8,
        kernel_size: PositiveInt = 5,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2,
        seed: int = 0,
    ) -> None:
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.filters = filters
        self.kernel_size = kernel_size
        self.dropout = dropout
        self.seed = seed

    def fit(self, values: np.ndarray, y: np.ndarray, context: Context) -> Self:
        from fusion_platform.learners.tabular import cnn_torch

        self.classes_, y = np.unique(y, return_inverse=True)
        self.scaling_ = Scaling().fit(values)
        network = cnn_torch.train(self, self.scaling_.transform(values), y)
        self.convolutions_, self.dense_ = cnn_torch.weights_of(network)
        return self

    def predict(self, values: np.ndarray) -> np.ndarray:
        return softmax([self._logits(row) for row in self.scaling_.transform(values)], axis=1)

    def terms(self, values: np.ndarray) -> Terms | None:
        return probed_terms(self.predict, values, self.scaling_.centre_)

    def _logits(self, row: np.ndarray) -> np.ndarray:
        signal = row[None]  # channels x positions
        for weights, biases in self.convolutions_:
            padded = np.pad(signal, ((0, 0), (self.kernel_size // 2,) * 2))
            windows = sliding_window_view(padded, self.kernel_size, axis=1)
            signal = np.maximum(np.tensordot(weights, windows, ((1, 2), (0, 2))) + biases[:, None], 0)
            signal = np.maximum.reduceat(signal, np.arange(0, signal.shape[1], self.pool), axis=1)
        signal = signal.ravel()
        for weights, biases in self.dense_[:-1]:
            signal = np.maximum(weights @ signal + biases, 0)
        weights, biases = self.dense_[-1]
        return (weights @ signal + biases).astype(np.float64)


class ShallowCnn(Cnn):
    """One convolution and the output layer, with no pooling."""

    widths = (1,)
    pool = 1
    hidden = ()
