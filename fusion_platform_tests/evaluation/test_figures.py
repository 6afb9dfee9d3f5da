import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from fusion_platform.evaluation.bootstrap import patient_weights
from fusion_platform.evaluation.estimates import Scorer
from fusion_platform.evaluation.metrics import class_aucs, decide
from fusion_platform.evaluation.signatures import consensus, stability
from fusion_platform.outcomes.classes import plots
from fusion_platform.outcomes.classes.outcome import Classes


def predictions(y, probabilities, patients=None):
    ids = np.arange(len(y)).astype(str)
    return pl.DataFrame(
        {"sample_id": ids, "person": ids if patients is None else patients, "y": y, "scores": probabilities}
    ).with_columns(called=decide(probabilities), fold=pl.lit("0"), stratum=0, in_set=None)


def noisy(count, classes, signal, seed):
    random = np.random.default_rng(seed)
    y = np.arange(count) % classes
    votes = random.integers(1, 6, (count, classes)) + signal * np.eye(classes)[y]  # coarse, so that there are ties
    return y, np.round(votes / votes.sum(axis=1, keepdims=True), 12)


def figures(scorer, rows):
    return {(row["metric"], row["class"]): row for row in scorer.figures(rows)}


def test_figures_equal_scikit_learns():
    y, probabilities = noisy(200, 3, 2, 0)
    called = decide(probabilities)
    found = figures(Scorer(Classes(["a", "b", "c"], positive="b"), resamples=20), predictions(y, probabilities))
    expected = {
        "accuracy": metrics.accuracy_score(y, called),
        "errors": (y != called).sum(),
        "macro_f1": metrics.f1_score(y, called, average="macro"),
        "weighted_f1": metrics.f1_score(y, called, average="weighted"),
        "auc": metrics.roc_auc_score(y, probabilities, multi_class="ovr"),
        "brier": metrics.brier_score_loss(y, probabilities, scale_by_half=True),
        "sensitivity": metrics.recall_score(y == 1, called == 1),
        "specificity": metrics.recall_score(y != 1, called != 1),
        "ppv": metrics.precision_score(y == 1, called == 1),
        "npv": metrics.precision_score(y != 1, called != 1),
    }
    assert {name: found[name, None]["value"] for name in expected} == pytest.approx(expected)


def test_a_bootstrap_draw_has_the_auc_of_its_repeated_rows():
    y, probabilities = noisy(80, 2, 1, 1)
    weights = patient_weights(np.arange(80) // 2, 3, seed=0)
    for draw, areas in zip(weights, class_aucs(y, probabilities, weights), strict=True):
        rows = np.repeat(np.arange(80), draw.astype(int))
        assert areas[1] == pytest.approx(metrics.roc_auc_score(y[rows], probabilities[rows, 1]))


def test_copies_of_a_patients_sample_do_not_narrow_the_interval():
    y, probabilities = noisy(60, 2, 2, 2)
    scorer, patients = Scorer(Classes(["a", "b"])), np.arange(60).astype(str)
    once = figures(scorer, predictions(y, probabilities, patients))["accuracy", None]
    copied = predictions(np.tile(y, 5), np.tile(probabilities, (5, 1)), np.tile(patients, 5))
    assert figures(scorer, copied)["accuracy", None] == pytest.approx(once)


def test_a_perfect_score_gets_the_exact_interval():
    y = np.arange(40) % 2
    found = figures(Scorer(Classes(["a", "b"])), predictions(y, np.eye(2)[y]))
    assert found["sensitivity", "a"]["low"] == pytest.approx(binomtest(20, 20).proportion_ci().low)
    assert found["auc", None]["low"] is None


def test_the_paired_test_uses_shared_samples_and_tells_a_real_gain_from_none():
    scorer = Scorer(Classes(["a", "b"]), resamples=400)

    def paired(first, second):
        return next(row for row in scorer.compare(predictions(*first), predictions(*second).tail(200)))

    real = paired(noisy(300, 2, 3, 0), noisy(300, 2, 1, 1))
    assert (real["metric"], real["samples"]) == ("auc", 200)
    assert real["low"] > 0 and real["p"] < 0.01
    p_values = [paired(noisy(300, 2, 1, seed), noisy(300, 2, 1, 100 + seed))["p"] for seed in range(40)]
    assert np.mean(np.array(p_values) < 0.05) <= 0.15


def test_consensus_and_stability_of_signatures():
    genes = {"0": "ABC", "1": "BAD", "2": "BEC"}
    rows = [(fold, rank, gene, gene) for fold in genes for rank, gene in enumerate(genes[fold], 1)]
    signatures = pl.DataFrame(rows, ["fold", "rank", "feature", "symbol"], orient="row")
    assert consensus(signatures)["feature"].to_list() == ["B", "A", "C"]
    assert stability(signatures) == pytest.approx((2 + 2 + 1) / 9)


def test_the_plotted_curves_are_scikit_learns():
    y, probabilities = noisy(90, 2, 2, seed=0)
    models, scores = {"fused": predictions(y, probabilities)}, probabilities[:, 1]
    roc, calibration = (plot(models, ["a", "b"], 1).axes[0].lines[-1] for plot in (plots.roc, plots.calibration))
    assert roc.get_ydata()[1:] == pytest.approx(np.interp(roc.get_xdata()[1:], *metrics.roc_curve(y, scores)[:2]))
    assert calibration.get_xydata().T[::-1] == pytest.approx(np.array(calibration_curve(y, scores, n_bins=5)))
