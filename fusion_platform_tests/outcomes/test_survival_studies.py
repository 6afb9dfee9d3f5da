"""Whole survival studies, on synthetic data."""

import json

import numpy as np
import polars as pl
import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform.heatmaps.drawing import draw
from fusion_platform.heatmaps.heatmap import Heatmap, Layout
from fusion_platform.heatmaps.qupath import geojson
from fusion_platform.outcomes.survival.outcome import Survival
from fusion_platform.registry.promotion import Contender, judge
from fusion_platform.report.writing import report
from fusion_platform.sources.gdc.trial import trial_order
from fusion_platform.sources.labels.reading import Labelled
from fusion_platform.study.loading import load_study
from fusion_platform.study.registry import RegistrySpec
from fusion_platform_tests.support.bags import grid
from fusion_platform_tests.support.planted_survival import LABELS, follow_up, planted_survival
from fusion_platform_tests.support.running import invoke, results_of

pytestmark = pytest.mark.usefixtures("home")


def blocking(checks):
    return {check.name: check.finding for check in checks if check.blocks}


def with_clinical(planted, **columns):
    planted.tables["clinical"] = planted.labels.select("patient_id", **columns)
    return planted


def test_an_honest_signal_passes_and_is_reported(tmp_path):
    planted, random = planted_survival(200), np.random.default_rng(0)
    age, stage = random.integers(40, 85, 200), pl.Series(random.choice(["Stage IA", "IIB", "3"], 200))
    planted.labels = planted.labels.with_columns(age=age, stage=stage)
    results = with_clinical(planted, age="age", stage="stage").results(tmp_path)
    assert not blocking(results.checks)
    pooled = results.evaluation.pooled
    assert pooled("fused", "c_index")["low"] > 0.65
    assert pooled("fused", "observed_expected")["low"] < 1 < pooled("fused", "observed_expected")["high"]
    assert pooled("fused", "integrated_brier")["value"] < pooled("clinical", "integrated_brier")["low"]

    page = report(results).read_text()
    for words in ("adjusted for stage and age", "Log-rank p =", "Adding one and two to the clinical", "a clear gain"):
        assert words in page
    risks = results.tables["risks"].collect().filter(model="fused").join(planted.labels, on="sample_id")
    assert len(risks) == 200
    assert risks["time", "event"].rows() == risks["months", "event_right"].rows()
    assert np.corrcoef(risks["risk"], risks["truth"])[0, 1] > 0.7
    chances = results.tables["survival_chances"].collect().filter(model="fused").group_by("time")
    means = chances.agg(pl.mean("probability")).sort("time")
    assert means["time"].to_list() == [12, 36, 60]
    assert means["probability"].is_sorted(descending=True)


def test_the_risk_groups_stay_thirds_though_the_inner_folds_choose_other_penalties(tmp_path):
    planted = planted_survival(240, effect=0.15)
    counts = planted.results(tmp_path).predictions.group_by("model", "fold", "predicted").len()["len"]
    assert len(counts) == 27
    assert (counts / 80 - 1 / 3).abs().mean() < 0.06


@pytest.mark.slow
def test_a_folds_prognosis_knows_nothing_of_its_held_out_patients(tmp_path):
    def held_out(folder):
        planted.options["evaluation"] = 'folds = "folds.csv"\ntimes = [12, 30]\n'
        folder.mkdir()
        planted.labels.select("patient_id", fold=pl.int_range(90) % 3).write_csv(folder / "folds.csv")
        rows = planted.results(folder).predictions.partition_by("fold")
        return [part["scores", "percentile", "predicted", "curve"] for part in rows]

    planted = planted_survival(90)
    before = held_out(tmp_path / "before")
    changed = pl.when(pl.int_range(90) % 3 == 0).then(pl.col("months").reverse()).otherwise("months")
    planted.labels = planted.labels.with_columns(months=changed)
    assert [one.equals(other) for one, other in zip(before, held_out(tmp_path / "after"), strict=True)] == [1, 0, 0]


def test_shuffled_outcomes_are_at_chance_and_blocked(tmp_path):
    planted = planted_survival(200)
    planted.labels = planted.labels.with_columns(pl.col("months", "event").shuffle(seed=0))
    results = planted.results(tmp_path)
    assert results.evaluation.primary()["value"] == pytest.approx(0.5, abs=0.08)
    assert list(blocking(results.checks)) == ["above_chance"]


@pytest.mark.parametrize("where", ["one", "clinical"])
@pytest.mark.parametrize(
    "leak",
    [pl.col("months").log1p(), pl.col("event") * 2.0 + 7, pl.when(pl.col("event") == 1).then(pl.col("months") / 9)],
    ids=["time", "event", "time of death"],
)
def test_a_feature_that_is_the_time_or_the_event_is_caught(tmp_path, where, leak):
    planted = with_clinical(planted_survival(), size="truth")
    planted.tables[where] = planted.tables[where].with_columns(planted.labels.select(X17=leak))
    assert f"X17 in {where}" in blocking(planted.results(tmp_path).cohort_checks)["label_as_feature"]


def test_the_censored_column_never_becomes_a_feature(tmp_path):
    planted = planted_survival()
    planted.labels = planted.labels.with_columns(lost=1 - pl.col("event"))
    planted.options["labels"] = LABELS.replace('event_column = "event"', 'censored_column = "lost"')
    planted.tables["one"] = planted.tables["one"].hstack(planted.labels["lost", "months"])
    run = with_clinical(planted, size="truth", lost="lost").results(tmp_path).run
    left_out = {(one.modality, one.item) for one in run.exclusions}
    assert left_out >= {("one", "column lost"), ("one", "column months"), ("clinical", "column lost")}
    assert run.cohort.table["y"].to_numpy()[:, 1].tolist() == planted.labels["event"].to_list()


@pytest.mark.slow
def test_a_site_effect_is_caught(tmp_path):
    planted, sites = planted_survival(240, effect=0), np.arange(240) % 8
    site_names = pl.Series([f"site {site}" for site in sites])
    planted.labels = planted.labels.with_columns(site=site_names, **follow_up(np.linspace(-1.5, 1.5, 8)[sites]))
    planted.tables["one"] = planted.tables["one"].with_columns(pl.col(f"g{n}") + 4.0 * (sites == n) for n in range(8))
    planted.options["evaluation"] = "folds = 3\nresamples = 100\n"
    results = planted.results(tmp_path)
    assert results.evaluation.primary()["low"] > 0.6
    assert "beyond_shortcuts" in blocking(results.checks)


def test_patients_who_share_an_age_and_a_gap_are_no_copies(tmp_path):
    planted, random = planted_survival(200), np.random.default_rng(0)
    age, stage = random.integers(40, 85, 200), random.choice(list("ABCDEFGHIJ"), 200).tolist()
    age[:2], stage[:8] = 60, [None] * 8
    results = with_clinical(planted, age=age, stage=pl.Series(stage)).results(tmp_path)
    assert not results.run.cohort.same_person and not blocking(results.cohort_checks)


def test_one_person_under_three_ids_stays_in_one_fold_though_few_are_censored(tmp_path):
    planted, random = planted_survival(60), np.random.default_rng(0)
    values = random.normal(8, 1, (60, 300))
    values[1:3] = values[0] + random.normal(0, 0.1, (2, 300))
    planted.tables = {"one": pl.DataFrame(values).insert_column(0, planted.labels["sample_id"])}
    is_other = pl.int_range(60) > 2
    planted.labels = planted.labels.with_columns(event=is_other, months=pl.when(is_other).then("months").otherwise(40))
    results = planted.results(tmp_path)
    assert sorted(results.run.cohort.same_person) == ["ps000", "ps001", "ps002"]
    assert not blocking(results.cohort_checks)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "evaluation"),
    [
        ({"event": 1}, "folds = 3"),
        ({"months": (pl.col("months") / 24).floor() + pl.col("event").eq(0)}, "folds = 3"),
        ({"event": pl.col("event") * (pl.col("event").cum_sum() <= 5)}, "folds = 5"),
        ({}, "holdout = 0.3\nrepeats = 2"),
    ],
    ids=["nobody censored", "many ties and zeros", "five events", "hold-outs"],
)
def test_an_odd_cohort_gets_its_report(tmp_path, change, evaluation):
    planted = planted_survival(60)
    planted.labels, planted.tables = planted.labels.with_columns(**change), {"one": planted.tables["one"]}
    planted.options["evaluation"] = f"{evaluation}\nresamples = 50"
    results = planted.results(tmp_path)
    assert "Held-out patients by risk group" in report(results).read_text()
    assert not blocking(results.cohort_checks)
    assert results.tables["survival_chances"].collect()["probability"].is_between(0, 1).all(ignore_nulls=False)


@pytest.mark.parametrize(
    ("change", "evaluation", "message"),
    [
        ({"event": pl.int_range(120) < 2}, "", "Only 2 of the 120 patients with data had the event"),
        ({"event": 1, "months": 7}, "", "No patient outlived"),
        ({}, "times = [12, 365]", "365 months is not between"),
        ({}, 'positive = "event"', 'evaluation.positive does not apply to outcome = "survival"'),
        ({}, 'positive = "event"\nthreshold = 0.9', "does not apply"),
    ],
)
def test_check_refuses_a_study_that_cannot_work(tmp_path, change, evaluation, message):
    planted = planted_survival()
    planted.labels, planted.options["evaluation"] = planted.labels.with_columns(**change), evaluation
    with pytest.raises(FusionError, match=message):
        invoke("check", planted.write(tmp_path))


@pytest.mark.parametrize(
    ("unit", "longest", "times"),
    [("days", 4000, [365, 1095, 1825]), ("months", 45, [12, 36]), ("years", 9, [1, 3, 5]), ("days", 90, [45])],
)
def test_default_times_stay_within_the_follow_up(unit, longest, times):
    labels = [f"{longest * number / 100:g}{'+' * (number % 2 == 0)} {unit}" for number in range(1, 101)]
    assert Survival.of(labels).for_cohort(pl.Series(labels)).times == times


def test_labels_in_another_unit_are_converted():
    assert Survival.of(["3 months"]).targets(pl.Series(["730.5+ days", "1 years"])).tolist() == [[24, 0], [12, 1]]


@pytest.mark.parametrize(
    ("earlier", "later", "contradicts"),
    [
        ("5+", "9+", False),
        ("5+", "9", False),
        ("5", "5", False),
        ("5+", "4+", True),
        ("5", "9+", True),
        ("5", "6", True),
    ],
)
def test_longer_follow_up_does_not_contradict_a_label(earlier, later, contradicts):
    assert Survival(["risk"]).contradicts(f"{earlier} months", f"{later} months") == contradicts


@pytest.mark.slow
@pytest.mark.parametrize("with_folds", [False, True])
def test_another_models_risk_keeps_its_order_and_loses_its_scale(tmp_path, with_folds):
    planted = planted_survival()
    del planted.tables["two"]
    folds = planted.labels.select("patient_id", fold=pl.int_range(120) % 3)
    planted.options["evaluation"] = 'folds = "folds.csv"\nresamples = 50'
    folds.write_csv(tmp_path / "folds.csv")
    study = planted.write(tmp_path)
    study.write_text(study.read_text() + '[modalities.given]\nkind = "scores"\npath = "given.csv"\n')

    def risks(score):
        given = planted.labels.select("sample_id", "months", "event", oncoscore=score)
        (given.hstack([folds["fold"]]) if with_folds else given).write_csv(tmp_path / "given.csv")
        results = results_of(study)
        return results, results.tables["risks"].collect().filter(model="fused")["risk"].to_numpy()

    (_, plain), (results, stretched) = risks(pl.col("truth")), risks(50 + 20 * pl.col("truth"))
    assert stretched == pytest.approx(plain, abs=1e-4)
    assert results.evaluation.primary("given")["value"] > 0.75
    assert risks(-pl.col("truth"))[0].evaluation.primary("given")["value"] < 0.25
    assert "label_as_feature" in blocking(risks(-pl.col("months"))[0].cohort_checks)
    model = results.final_model().modalities["given"]
    assert np.diff(model.predict(model.prepare([50, {"risk": 70}]))[:, 0]) > 0
    with pytest.raises(FusionError, match="as one number"):
        model.prepare([{"high": 0.3}])


def test_a_heatmap_of_risks_is_no_heatmap_of_probabilities():
    heatmap = Heatmap(Layout(grid(12)), ["risk"], np.linspace(-3, 3, 12)[:, None])
    tile = json.loads(json.dumps(geojson(heatmap)))["features"][0]["properties"]
    assert tile == {"objectType": "tile", "measurements": {"Risk": -3}}
    # On a scale from 0 to 1, these two would both be of one colour.
    high, reversed_high = (Heatmap(heatmap.layout, ["risk"], 9 + sign * heatmap.probabilities) for sign in (1, -1))
    assert draw(high, 0, "png") != draw(reversed_high, 0, "png")


def test_longer_follow_up_needs_no_approval_but_a_corrected_death_does():
    def version(number, labels):
        ids, risks = list("abcd"), [4.0, 3.0, 2.0, 1.0]
        rows = {"sample_id": ids, "patient_id": ids, "label": [f"{label} months" for label in labels.split()]}
        return Contender(number, False, pl.DataFrame(rows | {"class": "risk", "probability": risks}), "survival")

    champion = version(1, "2 5+ 7 9+")
    assert judge(version(2, "2 8 7 20+"), champion, [], RegistrySpec()).promoted
    assert "labels of 1 of the samples differ" in judge(version(2, "2+ 8 7 20+"), champion, [], RegistrySpec()).reason


def test_a_trial_draws_events_and_censored_patients_whatever_their_times(tmp_path):
    rows = [Labelled(None, f"p{n}", f"{n + 100}{'+' * (n < 90)} days", number=n + 100) for n in range(100)]
    study = load_study(planted_survival().write(tmp_path)).study
    first = [int(name[1:]) for name in trial_order(study, {row.patient_id: "TCGA-LUAD" for row in rows}, {}, rows)[:12]]
    assert sum(number >= 90 for number in first) == 6
