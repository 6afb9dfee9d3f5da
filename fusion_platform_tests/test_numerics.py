"""What is written here to spare an import must give what SciPy or NumPy gives."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal

from fusion_platform.core.false_discoveries import q_values
from fusion_platform.core.leading_axes import leading_axes
from fusion_platform.core.ranks import mean_ranks
from fusion_platform.core.softmax import softmax
from fusion_platform.evaluation.chance import p_independent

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


@pytest.mark.parametrize("shape", [(200, 60), (60, 200), (5, 8)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_leading_axes(shape, dtype):
    signal = RANDOM.normal(size=(shape[0], 3)) * [30, 6, 3] @ RANDOM.normal(size=(3, shape[1]))
    values = (signal + RANDOM.normal(size=shape)).astype(dtype)
    (lengths, axes), (_, exact_lengths, exact_axes) = leading_axes(values, 3, passes=2), np.linalg.svd(values)
    assert_allclose(lengths, exact_lengths[:3], rtol=1e-3)
    assert_allclose(np.abs(axes @ exact_axes[:3].T), np.eye(3), atol=1e-2)


@pytest.mark.parametrize("sizes", [(2, 2), (3, 2), (6, 4), (1, 3)])
def test_independence(sizes):
    first, second = (RANDOM.integers(size, size=60) for size in sizes)
    expected = scipy.stats.chi2_contingency(scipy.stats.contingency.crosstab(first, second).count).pvalue
    assert p_independent(first.astype(str), second) == pytest.approx(expected)


@pytest.mark.parametrize("p_values", [RANDOM.random((3, 50)) ** 4, RANDOM.random(40).round(1), np.array([0.3])])
def test_q_values(p_values):
    assert_allclose(q_values(p_values), scipy.stats.false_discovery_control(p_values, axis=-1), rtol=1e-12)
