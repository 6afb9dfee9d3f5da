"""Synthetic studies with no signal get no champion, and honest ones do. `benchmarks.artefacts` runs more seeds."""

import numpy as np
import polars as pl
import pytest

from fusion_platform_tests.support.bags import write_h5
from fusion_platform_tests.support.designs import HONEST, NO_SIGNAL, Design, signal
from fusion_platform_tests.support.running import invoke, results_of

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("home")]
STOPPED_BY = {
    "survival_time_as_a_feature": "label_as_feature",
    "two_sites_nearly_the_label": "site_chance",
    "each_site_has_one_class": "beyond_shortcuts",
    "batch_goes_with_the_label": "beyond_shortcuts",
}
"""These still score well, and a check must say why. The others must score at chance."""


def results(write, folder, more=""):
    write(design := Design(folder))
    design.top += more
    return results_of(design.study())


def blocking(found):
    return [check.name for check in found.checks if check.blocks]


@pytest.mark.parametrize("name", NO_SIGNAL)
def test_no_signal_is_no_result(tmp_path, name):
    found = results(NO_SIGNAL[name], tmp_path)
    assert STOPPED_BY.get(name, "above_chance") in blocking(found)
    if name not in STOPPED_BY:
        assert found.evaluation.pooled("fused", "auc")["value"] == pytest.approx(0.5, abs=0.17)


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_study_is_not_blocked(tmp_path, name):
    found = results(HONEST[name], tmp_path, "evaluation.coverage = false\n")
    assert not blocking(found) and not found.run.cohort.same_person


@pytest.mark.parametrize("rule", ["mean", "f1", "convex", "stacking", "logistic", "early"])
def test_having_a_modality_is_no_evidence_under_any_rule(tmp_path, rule):
    found = results(NO_SIGNAL["having_a_modality"], tmp_path, f'fusion.rule = "{rule}"\nevaluation.coverage = false\n')
    rows = found.evaluation.rows("fused").with_columns(first=pl.col("scores").arr.first())
    has = pl.col("sample_id").is_in(list(found.run.cohort.members["clinical"]))
    assert rows.filter(has)["first"].mean() == pytest.approx(rows.filter(~has)["first"].mean(), abs=0.04)


@pytest.mark.parametrize("splits", ["", 'folds = "site"\n'])
def test_folds_with_different_class_shares_do_not_bias_the_auc(tmp_path, splits):
    NO_SIGNAL["sites_differ_in_class_share"](design := Design(tmp_path))
    design.top = design.top.replace("folds = 3\n", splits or "folds = 3\n")
    found = results_of(design.study())
    assert found.evaluation.pooled("fused", "auc", "cv" if splits else "site")["value"] == pytest.approx(0.5, abs=0.1)
    assert next(check for check in found.checks if check.name == "site_drop").passed


@pytest.mark.parametrize(
    "recipe",
    [
        "",
        'selection = { method = "f-test", size = 10 }',
        'selection = { method = "mrmr-f", size = 10 }\nlearner = { method = "svm", costs = [1.0], gammas = "scale" }',
        'selection = { method = "f-test", size = 300 }',
        'reduction = { method = "pls", components = 2 }',
    ],
)
def test_features_chosen_on_noise_give_no_confidence(tmp_path, recipe):
    design = Design(tmp_path)
    design.labels(np.arange(90) % 2)
    design.modality("rna", "expression", design.gaussian(90, 1200), recipe)
    design.top += "evaluation.coverage = false\n"
    assert results_of(design.study()).metrics.filter(fold="pooled")["brier"].max() < 0.28


@pytest.mark.parametrize("splits", ["folds = 3", "holdout = 0.3", 'folds = "given.csv"', 'folds = "site"'])
def test_alike_samples_are_never_on_both_sides(tmp_path, splits):
    design, person = Design(tmp_path), np.arange(60) // 2
    design.labels(person % 2, site=np.arange(60) % 3)
    design.rna(design.shared_by(person), 0.1)
    (tmp_path / "given.csv").write_text("patient_id,fold\n" + "".join(f"S{n:03},{n % 3}\n" for n in range(60)))
    design.top = design.top.replace("folds = 3", splits)
    run = results_of(design.study()).run
    for split in [*run.splits, *run.inner_splits(run.splits[0])]:
        assert not {int(name[1:]) // 2 for name in split.train} & {int(name[1:]) // 2 for name in split.test}
    assert "60 patients fall into" in invoke("check", tmp_path / "study.toml")


def test_another_survival_endpoint_deals_the_folds_again(tmp_path):
    design = Design(tmp_path)
    table = design.follow_up(90)
    design.rna(signal(np.zeros(90)))
    first = results_of(design.study()).run.splits[0].test
    table["pfi_days"], table["pfi"] = np.where(table.index.isin(first), 100, 4000), 1
    table.to_csv(tmp_path / "labels.csv")
    design.label_keys += 'time_column = "pfi_days"\nevent_column = "pfi"\n'
    assert np.ptp([len(split.test & first) for split in results_of(design.study()).run.splits[:-1]]) <= 1


def test_labels_that_are_replaced_in_their_file_deal_the_folds_again(tmp_path):
    HONEST["a_few_genes"](design := Design(tmp_path))
    first = results_of(design.study()).run.splits[0].test
    design.labels(np.array([f"S{number:03}" in first for number in range(100)]) * 1)
    assert np.ptp([len(split.test & first) for split in results_of(design.study()).run.splits[:-1]]) <= 1


def test_a_negative_result_is_no_error_and_its_predictions_say_so(tmp_path):
    NO_SIGNAL["plain_noise"](design := Design(tmp_path))
    printed = invoke("run", design.study())
    assert "(challenger)" in printed and "interval includes chance" in printed
    answers = invoke("predict", "design", "--version", 1, "--input", f"rna={tmp_path / 'rna.csv'}", "--csv")
    assert answers.count("above_chance") >= 100


@pytest.mark.parametrize("seed", range(4))
def test_the_floors_of_the_final_model_suit_its_own_confidence(tmp_path, seed):
    """With a weak signal, one fit's probabilities spread many times wider than the next one's."""
    design, y = Design(tmp_path, seed, folds=5), np.arange(2120) % 2
    values = design.gaussian(2120, 20)
    values.iloc[:, :10] += 0.15 * y[:, None]
    design.labels(y[:120])
    design.modality("rna", "expression", values[:120], "signature = false")
    model = results_of(design.study()).final_model()
    answers = model.answer({"rna": (list(range(2000)), values[120:].to_numpy(np.float32))}, 2000)
    reached = answers.fused[np.arange(2000), y[120:]] >= model.decision.floors_[y[120:]]
    assert 0.88 < reached.mean() < 0.995


def test_a_costly_learners_few_validation_patients_stand_for_all_who_have_it(tmp_path):
    """RNA is weak, and the slides of half of the patients are clear. Most samples with scores have no slide."""
    design, y = Design(tmp_path, folds=2), np.arange(400) % 2
    design.labels(y)
    design.modality("rna", "expression", design.gaussian(400, 10) + 0.1 * y[:, None], "signature = false")
    (tmp_path / "bags").mkdir()
    for number in range(200):
        write_h5(tmp_path / "bags" / f"S{number:03}.h5", design.random.normal(2 * y[number], 1, (3, 4)))
    learner = 'learner = { method = "attention", hidden = 8, epochs = 15, learning_rate = 0.02 }'
    design.modality("slide", "embeddings", settings=learner, path="bags")
    design.top += 'evaluation.positive = "b"\nevaluation.threshold = 0.7\nfusion.rule = "mean"\n'
    sensitivity = results_of(design.study()).evaluation.pooled("fused", "sensitivity")["value"]
    assert sensitivity == pytest.approx(0.7, abs=0.08)


def test_one_hold_out_is_not_doubted_as_cross_validation_is(tmp_path):
    design = Design(tmp_path)
    design.labels(y := np.arange(40) % 2)
    design.rna(signal(y, 1.2))
    design.top = design.top.replace("folds = 3", "holdout = 0.25")
    assert not blocking(results_of(design.study()))


@pytest.mark.parametrize("is_honest", [True, False])
def test_a_site_with_nearly_all_patients_blocks_only_a_site_effect(tmp_path, is_honest):
    design, site = Design(tmp_path), (np.arange(100) >= 92) * 1
    design.labels(y := np.arange(100) % 2 if is_honest else np.roll(site, -1), site=site)
    design.rna(signal(y, 0.45) if is_honest else signal(site, 2))
    assert bool(blocking(results_of(design.study()))) != is_honest
