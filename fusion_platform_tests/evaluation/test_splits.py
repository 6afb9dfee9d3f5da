from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fusion_platform.evaluation.splits import assign_folds, assign_sites, by_lot, hold_out, inner_splits

seeded = settings(derandomize=True, deadline=None, max_examples=60)
cohorts = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 40).map(str)), min_size=2, max_size=80)


@seeded
@given(cohorts, st.integers(2, 10), st.integers(0, 3))
def test_folds_are_even_and_ignore_the_order_of_rows(cohort, count, seed):
    folds = assign_folds(*zip(*cohort, strict=True), count, seed)
    assert folds == assign_folds(*zip(*reversed(cohort), strict=True), count, seed)
    assert set(folds) == {patient for _, patient in cohort}
    strata = {patient: frozenset(label for label, other in cohort if other == patient) for patient in folds}
    for stratum in set(strata.values()):
        sizes = Counter(fold for patient, fold in folds.items() if strata[patient] == stratum)
        assert max(sizes.values()) - min(sizes[fold] for fold in range(count)) <= 1


@seeded
@given(cohorts, cohorts)
def test_patients_keep_their_fold_as_the_cohort_grows(first, more):
    before = assign_folds(*zip(*first, strict=True), 5, 0)
    assert before.items() <= assign_folds(*zip(*first, *more, strict=True), 5, 0, before).items()


@seeded
@given(cohorts, st.integers(2, 5))
def test_inner_splits_keep_patients_whole_and_every_class_in_training(cohort, count):
    y, patients = map(np.array, zip(*cohort, strict=True))
    for train, test in inner_splits(y, patients, count, 0):
        assert not set(patients[train]) & set(patients[test])
        assert set(y[train]) == set(y)
        assert sorted([*train, *test]) == list(range(len(y)))


def test_a_hold_out_takes_its_share_of_each_class():
    labels, patients = ["a"] * 80 + ["b"] * 20, [str(number) for number in range(100)]
    chosen = hold_out(labels, patients, 0.25, by_lot("0"))
    assert Counter(labels[int(patient)] for patient in chosen) == {"a": 20, "b": 5}
    assert chosen != hold_out(labels, patients, 0.25, by_lot("1"))


def test_sites_of_one_class_each_are_spread_so_that_every_fold_has_both():
    sites = np.repeat(np.arange(20), np.arange(20) + 3)
    folds = assign_sites(sites % 2, sites.astype(str), 5, 0)
    sizes = Counter((folds[str(site)], site % 2) for site in sites)
    assert len(sizes) == 10 and max(sizes.values()) < 1.4 * min(sizes.values())
