import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from fusion_platform.registry.promotion import Contender, compare, judge
from fusion_platform.study.registry import RegistrySpec

PATIENTS = np.arange(200)
Y = PATIENTS % 2


def version(swaps=0, patients=PATIENTS, y=Y, classes=("a", "b"), synthetic=False, vial="01A"):
    """Perfect scores, but for one patient ranked below `swaps` of the other class. Each lowers the AUC by 1e-4."""
    score = np.where(Y, 0.9, PATIENTS / 400)
    for number in range(swaps // 100):
        score[2 * number + 1] = -1
    score[199] = (199 - 2 * (swaps % 100)) / 400
    rows = [
        (f"P{p}-{vial}", f"P{p}", classes[y[p]], name, probability)
        for p in patients
        for name, probability in zip(classes, (1 - score[p], score[p]), strict=True)
    ]
    columns = ["sample_id", "patient_id", "label", "class", "probability"]
    return Contender(1, synthetic, pl.DataFrame(rows, columns, orient="row"), "class")


def verdict(challenger, champion=None, failed=(), **settings):
    return judge(challenger, champion or version(), list(failed), RegistrySpec(**settings))


@pytest.mark.parametrize(("swaps", "promoted"), [(0, True), (99, True), (100, True), (101, False), (500, False)])
def test_it_may_be_up_to_the_tolerance_worse(swaps, promoted):
    found = verdict(version(swaps))
    assert found.promoted == promoted
    assert f"AUC is {1 - swaps / 1e4:.4f} against 1.0000 for version 1, on the 200 patients" in found.reason
    assert verdict(version(swaps), tolerance=0.05).promoted


def test_only_shared_patients_count():
    # All that is wrong with `version(900)` lies in its first 20 patients.
    assert verdict(version(900), version(patients=PATIENTS[20:])).promoted
    assert not verdict(version(99, PATIENTS[150:]), version(900)).promoted
    assert (
        "too few held-out patients" in verdict(version(patients=PATIENTS[:50]), version(patients=PATIENTS[50:])).reason
    )


def test_patients_are_matched_when_their_sample_ids_change():
    assert compare(version(vial="01"), version()).patients == 200


def test_changed_labels_need_approval_and_are_scored_by_the_old_ones():
    changed = np.where(PATIENTS < 3, 1 - Y, Y)
    found = verdict(version(300, y=changed), tolerance=1)
    assert not found.promoted and "labels of 3 of the samples differ" in found.reason
    scores = version(300).held_out.filter(pl.col("class") == "b")["probability"]
    assert f"AUC is {roc_auc_score(Y, scores):.4f}" in found.reason


def test_a_changed_label_counts_even_where_the_sample_was_never_held_out():
    def holdout(contender):
        unscored = pl.when(pl.col("patient_id") != "P0").then("probability")
        return Contender(1, False, contender.held_out.with_columns(unscored), "class")

    assert not verdict(holdout(version(y=np.where(PATIENTS == 0, 1, Y))), holdout(version())).promoted


@pytest.mark.parametrize(
    ("found", "reason"),
    [
        (lambda: verdict(version(classes=("a", "c"))), "classes differ"),
        (lambda: verdict(version(synthetic=True)), "synthetic data"),
        (lambda: verdict(version(), failed=["duplicates"]), "Blocking checks failed: duplicates"),
        (lambda: verdict(version(), promote=False), "It qualifies, but automatic promotion is off"),
        (lambda: judge(version(), None, ["duplicates"], RegistrySpec()), "Blocking checks failed"),
        (lambda: judge(version(), None, [], RegistrySpec(promote=False)), "automatic promotion is off"),
    ],
)
def test_what_else_keeps_a_version_a_challenger(found, reason):
    assert not found().promoted and reason in found().reason


def regrouped(contender, patients):
    """As if the first `patients` had turned out to be half as many people."""
    number = pl.col("patient_id").str.slice(1).cast(int)
    person = pl.when(number < patients).then(pl.format("P{}", number % (patients // 2))).otherwise("patient_id")
    return Contender(2, False, contender.held_out.with_columns(person=person), "class")


def test_corrected_patient_groups_replace_a_champion_that_the_wrong_ones_flattered():
    found = verdict(regrouped(version(2000), 200))
    assert found.promoted and "100% of the samples were under the wrong patients" in found.reason
    assert not verdict(regrouped(version(2000), 2)).promoted, "one pair explains no such fall"


def test_a_champion_whose_whole_score_was_a_leak_is_withdrawn():
    assert verdict(regrouped(version(5000), 200), failed=["above_chance"]).discredits_champion
    assert not verdict(version(5000), failed=["above_chance"]).discredits_champion
    assert not verdict(regrouped(version(5000), 200), failed=["above_chance", "class_size"]).discredits_champion


def with_sites(contender, swaps, folds=PATIENTS // 2 % 5):
    """With the scores of `version(swaps)` where sites are held out."""
    rows = version(swaps).held_out.with_columns(fold=np.repeat(folds, 2).astype(str))
    return Contender(1, False, contender.held_out, "class", rows.select("sample_id", "fold", "class", "probability"))


def test_a_clear_difference_with_sites_held_out_counts_too():
    corrected, plain = with_sites(version(200), 0), with_sites(version(), 2000)
    assert verdict(corrected, plain).promoted
    assert "1.0000 against 0.8000 with sites held out" in verdict(corrected, plain).reason
    assert not verdict(plain, corrected).promoted
    assert not verdict(with_sites(version(3000), 0), plain).promoted, "it loses more than it gains"
    assert not verdict(corrected, with_sites(version(), 300)).promoted, "three patients may be chance"
    assert not verdict(corrected, version()).promoted, "the champion has no such figure"


def test_sites_that_moved_between_folds_make_no_difference():
    sites = compare(with_sites(version(), 2000), with_sites(version(), 2000, PATIENTS // 50)).by_site
    assert sites.challenger == sites.champion and not sites.differ_clearly
