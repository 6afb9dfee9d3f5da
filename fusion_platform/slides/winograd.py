"""Winograd's F(4 x 4, 3 x 3), from Lavin and Gray (2016): a convolution in a quarter of the multiplications.

A patch of 6 x 6 pixels gives a square of 4 x 4 outputs from 36 products. The matrices act on flattened squares.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def _both_ways(matrix: list[list[int]]) -> np.ndarray:
    return np.kron(matrix, matrix).astype(np.float32)


OF_INPUT = _both_ways(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
OF_FILTER = _both_ways([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24**2
OF_PRODUCTS = _both_ways([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
IN_EVERY_OUTPUT = 7
"""The index of the product that is added exactly once to every output, so that the bias can be added to it."""


def patch_pixels(side: int) -> np.ndarray:
    """36 x patches: the flat index of each patch's pixels in the image. The index side**2 means padding."""
    numbers = np.pad(np.arange(side**2, dtype=np.int32).reshape(side, side), 1, constant_values=side**2)
    return sliding_window_view(numbers, (6, 6))[::4, ::4].reshape(-1, 36).T


def output_rows(side: int) -> np.ndarray:
    """1 x side x side: where each pixel is among the 16 x patches outputs."""
    rows = np.arange(side**2, dtype=np.int32).reshape(4, 4, side // 4, side // 4)
    return rows.transpose(2, 0, 3, 1).reshape(1, side, side)
