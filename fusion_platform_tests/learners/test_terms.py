import numpy as np
import pytest
from numpy.testing import assert_allclose

from fusion_platform.core.part import build
from fusion_platform.learners.base import Context
from fusion_platform.learners.tabular.methods import LEARNERS, REDUCTIONS
from fusion_platform.learners.tabular.reduction import Reduced
from fusion_platform.learners.tabular.simple import FixedLogistic
from fusion_platform.learners.terms import MOST_PROBED, probed_terms

QUICK = {
    "svm": {"costs": [1.0], "gammas": "scale"},
    "forest": {"trees": 20},
    "adaboost": {"rounds": 8},
    "nested": {"sizes": 3, "classifiers": ["lda"], "folds": 2},
    "importance": {"trees": 20},
    "pca": {"components": 4},
    "pls": {"components": 3},
}
CHOICES = [(name, None) for name in (*LEARNERS, "fixed") if "cnn" not in name]
CHOICES += [(name, reduction) for name in ("logistic", "forest") for reduction in REDUCTIONS]


def log_odds(probabilities):
    logs = np.log(probabilities)
    return np.column_stack([logs[:, k] - np.delete(logs, k, axis=1).mean(axis=1) for k in range(logs.shape[1])])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("name", "reduction"), CHOICES)
def test_terms_add_up_to_the_answer_and_point_at_the_planted_feature(name, reduction, classes):
    y, values = np.arange(120) % classes, np.random.default_rng(0).normal(size=(120, 8))
    values[:, 5] += 3 * (y == 1)
    values[-1, 2] = 50  # beyond the winsorising
    learner = FixedLogistic() if name == "fixed" else build(LEARNERS, name, QUICK.get(name, {}), "")
    learner = Reduced(build(REDUCTIONS, reduction, QUICK[reduction], ""), learner) if reduction else learner
    learner.fit(values[:90], y[:90], Context(np.arange(90), y[:90]))
    terms, answers = learner.terms(values[90:]), learner.predict(values[90:])
    assert_allclose(terms.totals, log_odds(answers) if terms.scale == "log odds" else answers, atol=1e-5)
    assert terms.parts[y[90:] == 1, 1].mean(axis=0).argmax() == 5
    if learner.slopes is not None and name != "nested":
        assert learner.slopes[:, 1].argmax() == 5 and learner.slopes[5, 0] < 0


def test_a_linear_term_is_the_change_that_the_feature_makes():
    y, values = np.arange(60) % 2, np.random.default_rng(1).normal(size=(60, 4))
    learner = FixedLogistic().fit(values + y[:, None], y, Context(y, y))
    without = np.where(np.arange(4) == 2, learner.scaling_.centre_, values)
    change = learner.model_.decision_function(learner.scaling_.transform(values))
    change -= learner.model_.decision_function(learner.scaling_.transform(without))
    assert_allclose(learner.terms(values).parts[:, 1, 2], change, atol=1e-9)


def test_probing_shares_a_product_evenly_and_declines_many_features():
    def predict(rows):
        return (rows[:, 0] * rows[:, 1] + 3 * rows[:, 2])[:, None]

    assert_allclose(probed_terms(predict, np.array([[2.0, 5, 1, 9]]), np.zeros(4)).parts, [[[5, 5, 3, 0]]])
    assert probed_terms(predict, np.ones((1, MOST_PROBED + 1)), np.zeros(MOST_PROBED + 1)) is None
