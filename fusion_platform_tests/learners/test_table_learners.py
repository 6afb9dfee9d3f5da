"""Every learner for tables, on synthetic values."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neighbors import NearestCentroid as TheirCentroid
from sklearn.preprocessing import MinMaxScaler, scale
from sklearn.svm import SVC

from fusion_platform.core import persistence
from fusion_platform.core.part import build
from fusion_platform.evaluation.splits import inner_splits
from fusion_platform.learners.base import Context
from fusion_platform.learners.scaling import Scaling
from fusion_platform.learners.tabular import logistic
from fusion_platform.learners.tabular.cnn import Cnn, ShallowCnn
from fusion_platform.learners.tabular.forest import Forest
from fusion_platform.learners.tabular.methods import LEARNERS, REDUCTIONS
from fusion_platform.learners.tabular.nested import NestedChoice
from fusion_platform.learners.tabular.reduction import Pca, Pls, Reduced
from fusion_platform.learners.tabular.simple import DiagonalLda, Knn, Lda, NearestCentroid
from fusion_platform.learners.tabular.svm import GRID, Svm, couple
from fusion_platform.learners.tuning import mean_auc, tune

QUICK = {
    "svm": {"costs": [1, 8], "gammas": [0.05, 0.5]},
    "forest": {"trees": 20},
    "adaboost": {"rounds": 15},
    "cnn": {"epochs": 60, "learning_rate": 0.003},
    "cnn-shallow": {"epochs": 40, "learning_rate": 0.01},
    "nested": {"sizes": [2, 4], "folds": 2},
}


def cohort(samples=90, features=12, classes=(0, 1, 2), effect=4.0, seed=0, step=1):
    """Column i is raised in the i-th class; `step` spreads those columns out."""
    random = np.random.default_rng(seed)
    numbers = np.arange(samples) % len(classes)
    values = random.normal(size=(samples, features)).astype(np.float32)
    values[np.arange(samples), numbers * step] += effect
    y = np.array(classes)[numbers]
    return values, y, Context(np.arange(samples).astype(str), y)


@pytest.mark.parametrize("classes", [(0, 2), (0, 1, 3)])
@pytest.mark.parametrize("method", LEARNERS)
def test_a_learner_tells_apart_the_classes_that_it_saw(method, classes):
    learner = build(LEARNERS, method, QUICK.get(method, {}), "learner").fit(*cohort(classes=classes, step=4))
    values, y, _ = cohort(classes=classes, seed=1, step=4)
    probabilities = learner.predict(values)
    assert_array_equal(learner.classes_, classes)
    assert_array_equal(learner.scores(values, 4, unseen=0), probabilities @ np.eye(4)[list(classes)])
    assert_allclose(probabilities.sum(axis=1), 1)
    assert (learner.classes_[probabilities.argmax(axis=1)] == y).mean() > 0.8
    if learner.importances_ is not None:
        assert learner.importances_.shape == (12,)
        assert learner.importances_.argmax() in (0, 4, 8)
    if method != "nested":
        assert learner.keeps_training_rows == (method in ("svm", "knn"))


@pytest.mark.parametrize("method", LEARNERS)
def test_a_learner_copes_with_one_feature_and_a_class_of_one(method):
    values, y = np.array([[0], [0], [0.1], [3]], np.float32), np.array([0, 0, 0, 1])
    learner = build(LEARNERS, method, QUICK.get(method, {}), "learner")
    if learner.within_sample:  # it compares features, so it needs a second
        values = np.c_[values, np.ones(4, np.float32)]
    learner.fit(values, y, Context(np.array(list("abcd")), y))
    assert_allclose(learner.predict(values).sum(axis=1), 1)


@pytest.mark.parametrize("seed", [0, 1])
def test_the_svm_search_gives_a_full_grid_searchs_answer(seed):
    values, y, context = cohort(features=4, effect=1.5, seed=seed)
    grid, splits = {"C": GRID, "gamma": GRID}, list(inner_splits(y, context.patients, 3, 0))
    full = GridSearchCV(SVC(), grid, cv=splits).fit(MinMaxScaler((-1, 1)).fit_transform(values), y)
    svm = Svm(folds=3).fit(values, y, context)
    assert {"C": svm.cost_, "gamma": svm.gamma_} == full.best_params_


def test_the_svms_sigmoid_is_scikit_learns():
    values, y, context = cohort(classes=(0, 1), effect=1.5)
    theirs = CalibratedClassifierCV(SVC(), cv=list(inner_splits(y == 0, context.patients, 5, 0)), ensemble=False)
    ours = Svm((1,), "scale", "standard").fit(values, y, context)
    assert_allclose(
        ours.predict(values),
        theirs.fit(scale(values.astype(float)), y).predict_proba(scale(values.astype(float))),
        atol=2e-3,
    )


def test_coupling_recovers_the_probabilities_behind_consistent_pairs():
    truth = np.random.default_rng(0).dirichlet(np.ones(4), 20)
    first, second = np.triu_indices(4, 1)
    assert_allclose(couple(truth[:, first] / (truth[:, first] + truth[:, second]), 4), truth)


def test_the_svm_widens_its_grid_for_many_features():
    values, y, context = cohort(60, 3000, (0, 1))
    values[:, :300] += y[:, None]
    svm = Svm().fit(values[:40], y[:40], context.of(np.arange(40)))
    assert svm.gamma_ < GRID[0]
    assert_array_equal(svm.predict(values[40:]).argmax(axis=1), y[40:])


def test_the_flat_forest_is_scikit_learns_with_gaps_too():
    values, y, context = cohort(effect=1)
    values[np.random.default_rng(0).random(values.shape) < 0.1] = np.nan
    ours = Forest(15, seed=3).fit(values[:60], y[:60], context.of(np.arange(60)))
    theirs = RandomForestClassifier(15, random_state=3).fit(values[:60], y[:60])
    assert_allclose(ours.predict(values), theirs.predict_proba(values))
    assert_allclose(ours.importances_, theirs.feature_importances_)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(Knn(), KNeighborsClassifier()), (NearestCentroid(), TheirCentroid()), (Lda(), LinearDiscriminantAnalysis())],
)
def test_the_simple_classifiers_decide_as_scikit_learns(ours, theirs):
    values, y, context = cohort(effect=1.5)
    decided = ours.fit(values, y, context).predict(values).argmax(axis=1)
    assert (
        decided != theirs.fit(scale(values.astype(float)), y).predict(scale(values.astype(float)))
    ).sum() <= isinstance(ours, Lda)  # its ridge


@pytest.mark.parametrize("kind", [Lda, DiagonalLda, NearestCentroid])
def test_one_discriminant_holds_those_on_fewer_features(kind):
    values, y, context = cohort(effect=1)
    by_size = kind().fit(values, y, context).proba_by_size(values)
    assert_allclose(by_size[4], kind().fit(values[:, :5], y, context).predict(values[:, :5]), atol=1e-5)


def test_nested_choice_finds_a_curved_boundary_in_two_features():
    values, _, context = cohort(300, 22, effect=0)
    y = (np.hypot(values[:, 7], values[:, 21]) > 1.2).astype(int)
    nested = NestedChoice(sizes=3, folds=2).fit(values, y, Context(context.patients, y))
    assert sorted(nested.columns_[:2]) == [7, 21]
    assert nested.classifier_ in ("svm", "knn")
    assert nested.keeps_training_rows


def test_nested_choice_ranks_inside_its_folds_so_noise_scores_at_chance():
    nested = NestedChoice([20], ("diagonal-lda",), "f-test").fit(*cohort(100, 3000, (0, 1), effect=0))
    assert nested.aucs_.max() < 0.7  # ranked once on all rows, it would be over 0.9


def test_mean_auc_is_scikit_learns_with_ties():
    random = np.random.default_rng(0)
    scores, y = random.multinomial(4, [1 / 3] * 3, 40) / 4, random.integers(3, size=40)
    assert mean_auc(scores, y, np.arange(3)) == pytest.approx(roc_auc_score(y, scores, multi_class="ovr"))


def test_tuning_finds_the_better_setting_and_keeps_a_patients_rows_together():
    values, y, context = cohort(60, effect=1.5)
    # Were a patient's copies split, one neighbour would be perfect.
    rows = np.arange(60).repeat(3)
    copies = values[rows], y[rows], context.of(rows)
    assert tune(Knn(), {"neighbors": [1, 30]}, *copies, trials=6, folds=3, seed=0) == {"neighbors": 30}


def test_a_tuned_forest_is_repeatable_and_says_what_it_chose():
    first, second = (Forest(5, trials=3, folds=2).fit(*cohort()) for _ in range(2))
    assert first.choices() == second.choices()
    assert 2 <= first.choices()["max_depth"] <= 32


@pytest.mark.parametrize("features", [8, 200])
def test_projections_are_scikit_learns(features):
    values, y, context = cohort(45, features)
    scaled = scale(values.astype(float))
    pca, pls = PCA(3, svd_solver="full").fit(scaled), PLSRegression(3, scale=False).fit(scaled, np.eye(3)[y])
    for ours, theirs in ((Pca(3), pca), (Pls(3), pls)):
        assert_allclose(abs(ours.fit(values, y, context).transform(values)), abs(theirs.transform(scaled)), atol=1e-3)


@pytest.mark.parametrize(("method", "settings"), [("pca", {}), ("pls", {}), ("importance", {"trees": 20})])
def test_a_reduction_keeps_the_signal_and_traces_it_back(method, settings):
    values, y, context = cohort(90, 150, (0, 1), effect=0)
    values[:, :20] += 2 * y[:, None]
    model = Reduced(build(REDUCTIONS, method, settings, "reduction"), Lda()).fit(
        values[:60], y[:60], context.of(np.arange(60))
    )
    assert model.width_ < 50
    assert (model.predict(values[60:]).argmax(axis=1) == y[60:]).mean() > 0.9
    assert model.importances_.argmax() < 20


def test_inner_folds_choose_enough_components():
    values, y, context = cohort(90, 60, (0, 1), effect=0)
    values[:, :40] += 5 * np.random.default_rng(1).normal(size=(90, 1))  # the first component says nothing
    values[:, 40:] += 2 * y[:, None]
    assert Reduced(Pca((1, 2)), Lda()).fit(values, y, context).choices() == {"reduced to": 2}


def test_robust_scaling_is_not_flattened_by_one_wild_value():
    values = cohort(effect=0)[0]
    values[0] = 11_574
    scaled = Scaling("robust").fit(values).transform(values)
    assert_allclose(scaled.std(axis=0), 1, atol=0.01)
    assert scaled.max() <= 4


@pytest.mark.parametrize(("kind", "kernel_size"), [(Cnn, 5), (Cnn, 4), (ShallowCnn, 3)])
def test_numpy_predicts_what_pytorch_trained(kind, kernel_size):
    import torch

    from fusion_platform.learners.tabular import cnn_torch

    values, y, context = cohort(30, 101)
    cnn = kind(epochs=3, kernel_size=kernel_size).fit(values, y, context)
    scaled = cnn.scaling_.transform(values)
    expected = cnn_torch.train(cnn, scaled, y)(torch.as_tensor(scaled)[:, None]).softmax(1).detach()
    assert_allclose(cnn.predict(values), expected, atol=1e-6)


@pytest.mark.slow
def test_a_stored_cnn_predicts_without_importing_pytorch(tmp_path):
    persistence.save(Cnn(epochs=1).fit(*cohort()), tmp_path / "cnn.skops")
    script = (
        "import sys, numpy; from fusion_platform.core import persistence; "
        "print(persistence.load(sys.argv[1]).predict(numpy.zeros((1, 12))).shape, 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "cnn.skops"], text=True)
    assert printed.strip() == "(1, 3) False"


def test_logistic_gives_the_same_model_by_the_route_for_many_samples(monkeypatch):
    values, y, context = cohort(90, 200)
    values[3] = values[0]  # so that the samples do not span as many dimensions as they number
    expected = logistic.Logistic().fit(values, y, context).predict(cohort(90, 200, seed=1)[0])
    monkeypatch.setattr(logistic, "MANY_SAMPLES", 10)
    pivoted = logistic.Logistic().fit(values, y, context)
    assert_allclose(pivoted.predict(cohort(90, 200, seed=1)[0]), expected, atol=0.03)
