"""Folds are solved side by side and share passes over a matrix. None may learn from the labels that it leaves out."""

import pickle

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from fusion_platform.core.items import Item
from fusion_platform.learners.descent import descend
from fusion_platform.learners.scaling import Scaling
from fusion_platform.learners.sites import discriminant
from fusion_platform.learners.tabular.designs import Designs
from fusion_platform.learners.tabular.logistic import STRENGTHS, solve_path
from fusion_platform.modalities.data import FeatureSet

TRAINS = [np.arange(40), np.arange(20, 60)]


def cohort(features):
    random, y = np.random.default_rng(0), np.arange(60) % 3
    values = random.normal(size=(60, features)) + np.eye(3, features)[y]
    return values - values.mean(axis=0), y


def relabelled_outside_the_first_fold(y):
    return np.r_[y[:40], (y[40:] + 1) % 3]


def test_a_folds_focus_is_blind_to_the_labels_that_it_leaves_out():
    values, y = cohort(300)
    designs = Designs(values, Scaling("robust").fit(values))
    before, after = (designs.focused(np.eye(3)[one], TRAINS, 20) for one in (y, relabelled_outside_the_first_fold(y)))
    assert_array_equal(before[0][0], after[0][0])
    assert not np.allclose(before[1][0], after[1][0])
    for train, (shared, _) in zip(TRAINS, before, strict=True):
        assert_allclose(shared, designs.focused(np.eye(3)[y], [train], 20)[0][0])


def test_a_folds_model_is_blind_to_the_labels_that_it_leaves_out():
    values, y = cohort(5)
    design, trains = np.c_[values, np.ones(60)][None], np.array([np.isin(np.arange(60), rows) for rows in TRAINS])
    before, after = (
        np.stack([*solve_path(design, one, trains, STRENGTHS[:4])]) for one in (y, relabelled_outside_the_first_fold(y))
    )
    assert_allclose(before[:, 0], after[:, 0], atol=0.01)
    assert np.abs(before[:, 1] - after[:, 1]).max() > 0.3


def test_each_problem_descends_to_its_own_minimum_even_through_a_curved_valley():
    ends = np.array([1.0, -2.0, 0.5])

    def rosenbrock(points):
        x, z = points.T
        slopes = [2 * (x - ends) - 400 * x * (z - x**2), 200 * (z - x**2)]
        return (x - ends) ** 2 + 100 * (z - x**2) ** 2, np.column_stack(slopes)

    assert_allclose(descend(rosenbrock, np.full((3, 2), -1.2), 1e-14), np.c_[ends, ends**2], atol=1e-4)


def test_the_discriminant_of_few_samples_is_that_on_all_axes():
    values, y = cohort(100)
    members, rows = [(np.arange(6)[:, None] == np.arange(60) // 10) * 1.0], np.arange(20, 60)
    few = discriminant.candidates(values, np.eye(3)[y], members, rows)
    # Twice each row has the same covariances, and is too many rows for the short cut.
    many = discriminant.candidates(values, np.eye(3)[y], members, np.r_[rows, rows])
    independent = discriminant.CORRELATION_OF == 0
    assert_allclose(few[:, independent], many[:, independent], atol=1e-6)


def test_a_worker_unpickles_a_feature_set_once_and_never_takes_another_for_it():
    first, second = (FeatureSet("key", [Item(name, name, None)], 1, [], [], None) for name in "ab")
    received = [pickle.loads(pickle.dumps(features)) for features in (first, second, first)]
    assert received == [first, second, first] and received[0] is received[2]
