import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from fusion_platform.learners.base import Context
from fusion_platform.learners.scaling import Scaling
from fusion_platform.learners.tabular import logistic
from fusion_platform.learners.tabular.logistic import Logistic, solve_path


def cohort(count, shift, seed, features=20):
    y = np.arange(count) % 2
    values = np.random.default_rng(seed).normal(size=(count, features)).astype(np.float32)
    values[:, 0] += shift * y
    return values, y


def fitted(values, y):
    return Logistic().fit(values, y, Context(np.arange(len(y)), y))


def test_the_solver_finds_scikit_learns_model_on_each_fold(monkeypatch):
    monkeypatch.setattr(logistic, "MISLABELLED", 0)
    values, y = cohort(150, 1, 0)[0].astype(float), np.arange(150) % 3
    trains = np.array([np.arange(150) < 100, np.arange(150) >= 40], dtype=float)
    [models] = solve_path(np.column_stack([values, np.ones(150)])[None], y, trains, np.array([0.5]))
    for weights, train in zip(models, trains.astype(bool), strict=True):
        expected = LogisticRegression(C=0.5, tol=1e-8).fit(values[train], y[train])
        assert pytest.approx(expected.coef_, abs=0.01) == weights[:-1].T


def test_probabilities_are_calibrated():
    unseen, y = cohort(4000, 1.5, 1)
    given = fitted(*cohort(600, 1.5, 0)).predict(unseen)[:, 1]
    for rows in np.array_split(np.argsort(given), 5):
        assert given[rows].mean() == pytest.approx(y[rows].mean(), abs=0.06)


def test_a_wild_value_and_a_few_wrong_labels_change_little():
    (values, y), (unseen, truth) = cohort(300, 6, 0), cohort(1000, 6, 1)
    values[7, 0], y[:6] = -11_574, 1 - y[:6]
    assert fitted(values, y).predict(unseen)[np.arange(1000), truth].mean() > 0.95


def test_a_signal_in_one_of_thousands_of_features_is_found():
    model, (unseen, truth) = fitted(*cohort(120, 3, 0, features=3000)), cohort(500, 3, 1, features=3000)
    assert model.focused_
    assert (model.predict(unseen).argmax(axis=1) == truth).mean() > 0.88  # the best possible is 0.93


def test_a_signal_that_is_spread_over_all_features_keeps_the_even_penalty():
    values, y = cohort(120, 0, 0, features=3000)
    assert not fitted(values + 0.1 * y[:, None], y).focused_


def test_focusing_finds_no_confidence_in_noise():
    given = fitted(*cohort(120, 0, 0, features=3000)).predict(cohort(500, 0, 1, features=3000)[0])
    assert given.max(axis=1).mean() < 0.62


def test_a_feature_with_few_carriers_survives_scaling():
    values = (np.arange(500) < 5).astype(np.float32)[:, None]
    scaled = Scaling("robust").fit(values).transform(values)
    assert scaled[0, 0] - scaled[-1, 0] > 3
