"""Whole synthetic studies of an amount."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fusion_platform import load_model
from fusion_platform.core.errors import FusionError
from fusion_platform.pipeline.results.prospective import prospective_summary
from fusion_platform.store.catalogue import connect
from fusion_platform.store.objects import Store
from fusion_platform.workflows.champion import prospective_test
from fusion_platform.workflows.publishing import publish
from fusion_platform_tests.support.bags import write_h5
from fusion_platform_tests.support.planted_amounts import planted_amounts
from fusion_platform_tests.support.running import invoke, results_of

pytestmark = pytest.mark.slow


def blocking(results):
    return {check.name for check in results.checks if check.blocks}


def newest(folder, name):
    return max(folder.rglob(name), key=lambda path: path.stat().st_mtime)


def test_noise_is_blocked(tmp_path):
    assert blocking(planted_amounts(effects=(0, 0)).results(tmp_path)) == {"above_chance"}


def test_noise_is_near_zero_in_leave_one_out_too(tmp_path):
    planted = planted_amounts(24, effects=(0, 0))
    del planted.tables["two"]
    planted.options["evaluation"] = 'folds = "leave-one-out"\ncoverage = false\nresamples = 50'
    results = planted.results(tmp_path)
    rows = results.evaluation.fused()
    assert np.corrcoef(rows["y"], rows["baseline"])[0, 1] < -0.99
    assert abs(results.evaluation.primary()["value"]) < 0.5


def test_a_strong_predictor_passes_and_a_copy_of_the_label_does_not(tmp_path):
    planted = planted_amounts(effects=(1, 0), noise=0.33)
    planted.options["evaluation"] += "coverage = false"
    results = planted.results(tmp_path)
    assert results.evaluation.primary()["value"] > 0.92
    assert not blocking(results)
    planted.tables["two"] = planted.tables["two"].with_columns(g5=planted.labels["label"].log(2))
    (check,) = [check for check in planted.results(tmp_path).cohort_checks if check.blocks]
    assert "g5 in two" in check.finding


def test_a_site_effect_is_blocked(tmp_path):
    planted, sites, random = planted_amounts(150, (0, 0)), np.arange(150) % 6, np.random.default_rng(1)
    planted.labels = planted.labels.with_columns(pl.col("label") + sites / 2, site=np.array(list("ABCDEF"))[sites])
    profiles = random.normal(size=(12, 6))
    planted.tables = {
        "one": planted.tables["one"].with_columns(pl.col(f"g{n}") + profiles[n, sites] for n in range(12))
    }
    planted.options["evaluation"] = "folds = 3\ncoverage = false\nresamples = 100"
    results = planted.results(tmp_path)
    assert results.evaluation.primary()["value"] > 0.6
    assert "beyond_shortcuts" in blocking(results)
    assert not (site := next(check for check in results.checks if check.name == "site_alone")).passed
    assert "alone predicts the outcome with Pearson correlation" in site.finding
    assert {check.threshold for check in results.checks if check.name.endswith("_alone")} == {0.4}


def test_one_amount_is_refused(tmp_path):
    with pytest.raises(FusionError, match="two different amounts"):
        blocking(planted_amounts(effects=(0, 0), noise=0).results(tmp_path))


def test_bags_and_pruned_clinical_values_are_learned_from(tmp_path, home):
    planted = planted_amounts(60, noise=0.2)
    bags, planted.tables = planted.tables["one"], {"clinical": planted.tables["two"].select("sample_id", "g0", "g1")}
    planted.options["clinical"] = 'prune = true\n[modalities.slide]\nkind = "embeddings"\npath = "bags"'
    planted.options["evaluation"] = "folds = 2\ncoverage = false\nresamples = 50"
    (tmp_path / "bags").mkdir()
    for name, *mean in bags.iter_rows():
        write_h5(tmp_path / "bags" / f"{name}.h5", np.tile(np.float32(mean), (6, 1)))
    results = planted.results(tmp_path)
    assert min(results.evaluation.primary(name)["value"] for name in ("slide", "clinical")) > 0.45
    tiles = results.tables["tile_predictions"].collect()
    assert tiles["probability"].mean() == pytest.approx(50, abs=0.5)


def test_another_models_estimates_are_fused(tmp_path):
    planted = planted_amounts(noise=0.3)
    planted.tables.pop("two").select("sample_id", estimate=pl.col("g0") + 42).write_csv(tmp_path / "theirs.csv")
    planted.options["one"] = '[modalities.theirs]\nkind = "scores"\npath = "theirs.csv"'
    assert planted.results(tmp_path).evaluation.pooled("fused", "r2")["value"] > 0.8


def test_a_selection_is_refused_with_its_place(tmp_path):
    planted = planted_amounts()
    planted.options["one"] = 'selection = { method = "mrmr-f", size = 3 }'
    with pytest.raises(FusionError, match=r"modalities\.one\.selection: this study's outcome offers no"):
        blocking(planted.results(tmp_path))


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """`one` says much and `two` little. The study is run, 30 more patients arrive, and it is run again."""
    folder, planted = tmp_path_factory.mktemp("amounts"), planted_amounts(180, (2, 0.5))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSION_HOME", str(folder / "home"))
        everyone = planted.labels
        for planted.labels in (everyone.head(150), everyone):
            results = planted.results(folder)
            prospective_test(results.run)
            publish(results)
        assert load_model("planted").version == 2
        yield folder


@pytest.fixture
def in_story(story, monkeypatch):
    monkeypatch.setenv("FUSION_HOME", str(story / "home"))
    return story


def test_the_view_and_the_report_hold_the_held_out_estimates(in_story):
    with connect(Store.open()) as catalogue:
        [(count, agreement, covered)] = catalogue.sql(
            "SELECT count(*), corr(value, estimate), avg((value BETWEEN low AND high)::int) FROM estimates "
            "WHERE cancer_type = 'planted' AND scheme = 'cv' AND model = 'fused'"
        ).fetchall()
    assert count == 180 and agreement > 0.9 and covered > 0.9
    page = newest(in_story / "home" / "mlflow", "report.html").read_text(encoding="utf-8")
    assert "Held-out estimates against the measured values" in page and "conformal intervals" in page


def test_the_first_champion_is_tested_on_the_new_patients(in_story):
    (tested,) = prospective_summary(results_of(in_story / "study.toml").run).to_dicts()
    assert tested["samples"] == 30 and tested["pearson"] > 0.9 and tested["mae"] < 0.7


@pytest.mark.parametrize("given", [["one"], ["two"], ["one", "two"]])
def test_intervals_cover_new_patients_whichever_modalities_they_have(in_story, given):
    fresh = planted_amounts(1000, (2, 0.5), seed=5)
    frames = {name: fresh.tables[name].to_pandas().set_index("sample_id") for name in given}
    answers = load_model("planted").predict_all(**frames).set_index("sample_id").loc[fresh.labels["sample_id"]]
    y = fresh.labels["label"].to_numpy()
    assert 0.91 < ((answers["low"] <= y) & (y <= answers["high"])).mean() < 0.99


def test_python_the_command_and_mlflows_scoring_agree(in_story, tmp_path):
    import mlflow
    from mlflow.pyfunc.scoring_server import invocations

    table = planted_amounts(3, seed=7).tables["one"]
    table.write_csv(tmp_path / "new.csv")
    records = [{"sample_id": row.pop("sample_id"), "one": row} for row in table.to_dicts()]
    expected = load_model("planted").predict(records)[["estimate", "low", "high"]].astype(float)
    printed = invoke("predict", "planted", "--input", f"one={tmp_path / 'new.csv'}", "--csv", "--report", tmp_path)
    assert_allclose(
        pd.read_csv(io.StringIO(printed[printed.index("sample_id,") :]), nrows=3)[expected.columns], expected, rtol=1e-4
    )
    assert f"{expected['low'][0]:.4g} to {expected['high'][0]:.4g}" in (tmp_path / "s000.html").read_text()

    model = mlflow.pyfunc.load_model(str(newest(in_story / "home" / "mlflow", "MLmodel").parent))
    body = json.dumps({"dataframe_records": records})
    reply = invocations(body, "application/json", model, model.metadata.get_input_schema())
    assert_allclose(pd.DataFrame(json.loads(reply.response)["predictions"])[expected.columns], expected, rtol=1e-6)
