"""`fusion compare`, on synthetic studies."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform.evaluation.across_studies import paired_tests
from fusion_platform.evaluation.estimates import Scorer
from fusion_platform.outcomes.continuous.outcome import Continuous
from fusion_platform.store import runs
from fusion_platform.store.objects import Store
from fusion_platform.workflows.study_comparison import compare_studies, held_out
from fusion_platform_tests.support.planted import CHEAP, Planted
from fusion_platform_tests.support.planted_amounts import planted_amounts
from fusion_platform_tests.support.planted_survival import planted_survival
from fusion_platform_tests.support.running import invoke, results_of

pytestmark = pytest.mark.slow


def run(planted, key, folder, **options):
    """Publishes its tables without MLflow, and returns its results."""
    study = replace(planted, options=planted.options | options).write(folder / key)
    study.write_text(study.read_text().replace('"planted"', f'"{key}"'))
    results = results_of(study)
    results.write_tables()
    row = {"cancer_type": key, "run_key": results.key, "synthetic": True, "outcome": results.run.outcome.name}
    runs.publish(results.run.store, row)
    return results


def compare(*names):
    lines = invoke("compare", *names, "--csv").splitlines()  # with the notes, which go to stderr
    return pd.read_csv(io.StringIO("\n".join(line for line in lines if " " not in line)), index_col="metric")


def as_noise(planted):
    values = np.random.default_rng(9).normal(8, 1, (len(planted.labels), 12))
    noise = pl.DataFrame(values, [f"g{n}" for n in range(12)]).insert_column(0, planted.labels["sample_id"])
    return replace(planted, tables={"one": noise})


@pytest.mark.parametrize("make", [Planted.make, planted_survival, planted_amounts])
def test_each_keeps_its_reports_figure_on_its_own_folds_and_signal_beats_noise(make, home, tmp_path):
    planted = make(120)
    first, second = run(planted, "a", tmp_path), run(as_noise(planted), "b", tmp_path, top="seed = 5")
    assert first.run.splits[0].test != second.run.splits[0].test
    found, primary = compare("a", "b"), first.run.outcome.primary
    assert found.index[0] == primary and len(found) >= 3
    for metric, row in found.iterrows():
        assert [row.a, row.b] == pytest.approx([r.evaluation.pooled("fused", metric)["value"] for r in (first, second)])
    assert found.low[primary] > 0 and found.p[primary] < 0.01
    assert compare("b", "a").low[primary] == pytest.approx(-found.high[primary], abs=0.02)
    assert compare("a:one", tmp_path / "a" / "study.toml").a[primary] == pytest.approx(
        first.evaluation.primary("one")["value"]
    )
    assert "no clear difference" in invoke("compare", "a", "a")


def test_leave_one_out_of_an_amount_keeps_its_figure(home, tmp_path):
    planted = as_noise(planted_amounts(14))
    results = run(planted, "a", tmp_path, evaluation=f'folds = "leave-one-out"\n{CHEAP}')
    assert compare("a", "a").a["pearson"] == pytest.approx(results.evaluation.primary()["value"])


def test_repeated_hold_outs_keep_their_threshold_and_give_no_count_of_errors(home, tmp_path):
    planted = Planted.make(40, shift=0.3)
    settings = f'holdout = 0.5\nrepeats = 3\npositive = "b"\nthreshold = 0.9\n{CHEAP}'
    results, _ = run(planted, "a", tmp_path, evaluation=settings), run(planted, "b", tmp_path)
    found = compare("a", "b")
    assert list(found.index) == ["auc", "accuracy", "brier"]
    assert found.a["accuracy"] == pytest.approx(results.evaluation.pooled("fused", "accuracy")["value"])


def test_only_what_both_predict_of_the_same_patients_is_compared(home, tmp_path):
    run(Planted.make(60), "a", tmp_path)
    run(planted_survival(60), "survival", tmp_path)
    a, survival = (held_out(Store.open(), key) for key in ("a", "survival"))

    def changed(study, **columns):
        return replace(study, name="b", rows=study.rows.with_columns(**columns))

    def renamed(kept):
        ids = ("sample_id", "patient_id")
        return changed(
            a,
            **{name: pl.when(kept).then(pl.col(name).str.to_uppercase()).otherwise("x" + pl.col(name)) for name in ids},
        )

    assert "of 30 shared patients" in compare_studies(a, renamed(pl.col("sample_id") < "s030")).notes[0]
    followed = pl.col("label").str.replace(r"^[\d.]+\+", "500+")
    assert compare_studies(survival, changed(survival, label=followed)).tests[0]["difference"] == 0
    for other, message in (
        (survival, "different outcomes, class and survival"),
        (replace(a, outcome=a.outcome.of(["a", "c"])), "different classes"),
        (changed(a, label=pl.when(sample_id="s001").then(pl.lit("a")).otherwise("label")), r"s001 \(b against a\)"),
        (renamed(pl.lit(False)), "no held-out patient in common"),
        (renamed(pl.col("sample_id") < "s005"), "share only 5"),
    ):
        with pytest.raises(FusionError, match=message):
            compare_studies(a, other)
    for name, message in (("../a", "Those that have are a, survival"), ("a:three", "Its models are fused, one, two")):
        with pytest.raises(FusionError, match=message):
            invoke("compare", "a", name)


def test_two_cross_validated_models_of_noise_seldom_differ():
    """The plain bootstrap finds a difference in about 16% of these."""
    random, patients, scorer = np.random.default_rng(0), 80, Scorer(Continuous(["estimate"]), 100)

    def cross_validated(y):
        values, folds = random.normal(size=(patients, 40)), random.permutation(patients) % 10
        scores = (values @ values.T * (folds[:, None] != folds)) @ y[:, None]
        columns = {"y": y, "scores": scores, "fold": folds, "stratum": 0, "person": range(patients)}
        return pl.DataFrame(columns).with_columns(low=None, high=None)

    labels = random.normal(size=(200, patients))
    found = [next(paired_tests(scorer, cross_validated(y), cross_validated(y)))["p"] for y in labels]
    assert 0.005 < np.mean(np.array(found) < 0.05) < 0.09
