"""Ways of splitting and fusing a study."""

import numpy as np
import polars as pl
import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform_tests.support.planted import CHEAP, Planted

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("home")]


def fused(results, scheme="cv"):
    return results.predictions.filter(model="fused", scheme=scheme)


def test_repeated_half_splits_compare_stacking_with_the_equal_vote(tmp_path):
    study = Planted.make()
    study.options |= {
        "evaluation": f"holdout = 0.5\nrepeats = 12\n{CHEAP}",
        "fusion": 'rule = "stacking"\ncompare = ["mean"]',
    }
    results = study.results(tmp_path)
    assert fused(results).group_by("fold").len()["len"].to_list() == [30] * 12
    assert {split.partition for split in results.run.splits} == {*map(str, range(10)), "final"}
    assert results.comparisons.filter(model="fused:mean", against="fused", metric="auc")["samples"].item() == 60


def test_leave_one_out_trains_on_the_same_class_counts_and_gives_pooled_figures_only(tmp_path):
    study = Planted.make(14)
    study.options |= {"evaluation": f'folds = "leave-one-out"\n{CHEAP}', "fusion": 'rule = "mean"'}
    results = study.results(tmp_path)
    assert fused(results)["fold"].n_unique() == 14
    trained = {tuple(np.bincount(fold.train.y)) for fold in results.run.folds("one", results.run.splits[:-1])}
    assert trained == {(6, 6)}
    assert set(results.metrics["fold"]) == {"pooled"}


def test_sites_are_held_out_whole_and_an_external_cohort_is_never_trained_on(tmp_path):
    study = Planted.make(80)
    study.labels = study.labels.with_columns(site=np.array(list("VWXYZ"))[np.arange(80) // 16])
    study.options |= {
        "labels": 'external = { sites = ["Z"] }',
        "evaluation": "folds = 3\ncoverage = false\nresamples = 50",
    }
    results = study.results(tmp_path)
    outside = set(study.labels.filter(site="Z")["patient_id"])
    assert set(fused(results, "external")["patient_id"]) == outside
    assert not any(split.train & outside for split in results.run.splits)
    assert fused(results, "site").group_by("site").agg(pl.col("fold").n_unique())["fold"].to_list() == [1] * 4
    assert len(fused(results)) == len(fused(results, "site")) == 64


@pytest.mark.parametrize("rule", ["auto", "f1", "logistic", '{ method = "early", trees = 10, components = [2, 4] }'])
def test_the_served_model_is_the_one_that_scored_the_external_cohort(tmp_path, rule):
    study = Planted.make(72, "abc")
    study.labels = study.labels.with_columns(cohort=np.arange(72) >= 54)
    study.tables["two"] = study.tables["two"].filter(pl.int_range(72) % 5 > 0)
    study.options |= {
        "labels": 'external = { column = "cohort" }',
        "fusion": f"rule = {rule}" if "{" in rule else f'rule = "{rule}"',
        "evaluation": 'folds = 2\ninner_folds = 2\npositive = "b"\nthreshold = 0.9\ncoverage = 0.8\nresamples = 20',
    }
    results = study.results(tmp_path)
    model, rows = results.final_model(), fused(results, "external")
    given = {}
    for name, table in study.tables.items():
        records = {record.pop("sample_id"): record for record in table.to_dicts()}
        has = [row for row, sample in enumerate(rows["sample_id"]) if sample in records]
        given[name] = has, model.modalities[name].prepare([records[sample] for sample in rows["sample_id"][has]])
    answers = model.answer(given, len(rows))
    assert np.allclose(answers.fused, rows["scores"].to_numpy(), atol=1e-6)
    assert (model.decision.predict(answers.fused) == rows["called"].to_numpy()).all()
    assert (model.decision.sets(answers.fused) == rows["in_set"].to_numpy()).all()
    assert (rows["predicted"] == rows["label"]).mean() > 0.6


def test_every_subset_of_modalities_and_every_pattern_is_evaluated(tmp_path):
    study = Planted.make()
    study.tables["three"] = Planted.make(seed=1).tables["one"].head(40)
    results = study.results(tmp_path)
    assert {"fused:one+two", "fused:one+three", "fused:two+three"} < set(results.metrics["model"])
    sizes = results.evaluation.subgroups.filter(grouping="modalities", metric="samples")
    assert dict(sizes.select("subgroup", "value").iter_rows()) == {"one + two": 20, "one + two + three": 40}


def test_a_modality_with_too_few_patients_in_a_class_is_set_aside(tmp_path):
    study = Planted.make()
    study.tables["two"] = study.tables["two"].filter((pl.int_range(60) % 2 == 0) | (pl.int_range(60) < 4))
    results = study.results(tmp_path)
    assert list(results.final_model().modalities) == ["one"]
    [reason] = results.tables["exclusions"].collect().filter(modality="two")["reason"]
    assert "2 of class b" in reason and len(fused(results)) == 60


@pytest.mark.parametrize(
    ("evaluation", "message"),
    [
        ('positive = "c"', "evaluation.positive: 'c' is none of a, b"),
        ('threshold = "youden"', "threshold needs positive"),
        ("folds = 5\nholdout = 0.2", "folds or holdout"),
        ("folds = 100", "only 60 patients"),
        ('folds = "site"', "two sites"),
        ("coverage = 95", "evaluation.coverage: .*less than 1"),
    ],
)
def test_a_design_that_cannot_work_is_refused(tmp_path, evaluation, message):
    study = Planted.make()
    study.options["evaluation"] = evaluation
    with pytest.raises(FusionError, match=message):
        _ = study.results(tmp_path).run.splits


def test_a_small_cohort_on_default_folds_trains_on_the_same_class_counts(tmp_path):
    study = Planted.make(14)
    study.options["evaluation"] = ""
    run = study.results(tmp_path).run
    *own, final = (tuple(np.bincount(fold.train.y)) for fold in run.folds("one", run.splits))
    assert (own, final) == ([(6, 6)] * 10, (7, 7))


@pytest.mark.parametrize("rule", ["auto", "f1"])
def test_modalities_that_one_site_alone_has_are_missing_when_it_is_held_out(tmp_path, rule):
    study = Planted.make(32)
    study.labels = study.labels.with_columns(site=np.arange(32) // 16)
    study.tables |= {"two": study.tables["two"].head(12), "three": Planted.make(6, seed=1).tables["one"]}
    study.options |= {"fusion": f'rule = "{rule}"', "evaluation": "folds = 2\ninner_folds = 2\ncoverage = false"}
    results = study.results(tmp_path)
    assert len(fused(results, "site")) == 32
    assert results.predictions.filter(model="two", scheme="site").is_empty()


def test_more_hold_outs_than_patients_still_get_figures_of_their_own(tmp_path):
    study = Planted.make(12)
    del study.tables["two"]
    study.options["evaluation"] = f"holdout = 0.5\nrepeats = 12\n{CHEAP}"
    assert study.results(tmp_path).metrics["fold"].n_unique() == 13


@pytest.mark.parametrize("part", ["test", "train"])
def test_scores_that_came_with_folds_serve_an_external_cohort_that_they_did_not_train_on(tmp_path, part):
    study, outside = Planted.make(24), pl.int_range(24) >= 20
    study.labels = study.labels.with_columns(cohort=outside, fold=pl.int_range(24) // 2 % 2)
    study.labels.select("patient_id", "fold").write_csv(tmp_path / "folds.csv")
    a, parts = 0.2 + 0.6 * (pl.col("label") == "a"), pl.when(outside).then(pl.lit(part)).otherwise(pl.lit("test"))
    study.labels.select("sample_id", "fold", part=parts, a=a, b=1 - a).write_csv(tmp_path / "given.csv")
    study.tables = {}
    study.options |= {
        "labels": 'external = { column = "cohort" }\n[modalities.given]\nkind = "scores"\npath = "given.csv"',
        "evaluation": f'folds = "folds.csv"\n{CHEAP}',
    }
    if part == "train":
        with pytest.raises(FusionError, match="trained on s020"):
            fused(study.results(tmp_path))
    else:
        assert fused(study.results(tmp_path), "external")["predicted"].to_list() == list("abab")


def test_folds_are_dealt_afresh_for_another_label(tmp_path):
    study = Planted.make()
    first = study.results(tmp_path).run.splits[0].test
    study.labels = study.labels.with_columns(other=pl.col("patient_id").is_in(list(first)))
    study.options["labels"] = 'column = "other"'
    assert sorted(len(split.test & first) for split in study.results(tmp_path).run.splits) == [0, 6, 7, 7]
