"""What is written here to spare an import must give what SciPy gives."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_array_equal

from fusion_platform.core.ranks import mean_ranks
from fusion_platform.core.softmax import softmax

RANDOM = np.random.default_rng(0)
WITH_GAP = np.where(np.eye(4, 3) * [1, 0, 0], np.nan, RANDOM.normal(size=(4, 3)))


@pytest.mark.parametrize(
    "values",
    [
        *(RANDOM.integers(3, size=(9, 5)), RANDOM.normal(size=(2, 7, 3)).astype(np.float32), np.ones((3, 3))),
        *(WITH_GAP, [2.0, np.nan], [np.inf, -np.inf, np.inf, 0.0, -0.0], [True, False, True], [4], np.empty((0, 2))),
    ],
)
def test_ranks(values):
    for axis in range(np.ndim(values)):
        assert_array_equal(mean_ranks(values, axis), scipy.stats.rankdata(values, axis=axis))


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_softmax(axis, dtype):
    values = np.array([[1000, 999, -np.inf], [0.5, -3, 2]], dtype)
    assert_array_equal(softmax(values, axis), scipy.special.softmax(values, axis), strict=True)
