import re

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

from fusion_platform.learners.enrichment import enrichment
from fusion_platform.registry.packaging import make_bundle
from fusion_platform.report.features import weights
from fusion_platform.serving.bundle import Bundle
from fusion_platform.serving.predictor import Predictor
from fusion_platform_tests.support.planted import Planted
from fusion_platform_tests.support.planted_amounts import planted_amounts
from fusion_platform_tests.support.planted_survival import planted_survival
from fusion_platform_tests.support.running import results_of

pytestmark = pytest.mark.usefixtures("module_home")
KEYS = ["scheme", "fold", "sample_id", "modality", "class"]
TP53 = "ENSG00000141510"


@pytest.fixture(scope="module", params=["classes", "survival", "amounts"])
def results(request, tmp_path_factory):
    makers = {"classes": lambda: Planted.make(90, "abc"), "survival": planted_survival, "amounts": planted_amounts}
    study = makers[request.param]()
    ids, count = study.labels["sample_id"], len(study.labels)
    study.tables["one"] = study.tables["one"].rename({"g0": f"{TP53}.4"})
    study.tables["clinical"] = pl.DataFrame(
        {
            "sample_id": ids,
            "size": study.tables.pop("two")["g0"],
            "smoker": np.resize(["yes", "no", "once", "no"], count),
        }
    )
    study.labels = study.labels.with_columns(site=pl.int_range(count) // 7 % 2)
    study.options |= {"evaluation": "folds = 2\ninner_folds = 2\nresamples = 20", "fusion": 'rule = "mean"'}
    return study.results(tmp_path_factory.mktemp("study"))


def test_contributions_add_up_to_each_modalitys_held_out_score(results):
    rows = results.tables["contributions"].collect()
    scores = (
        results.tables["predictions"].filter(pl.col("model").is_in(["one", "clinical"])).rename({"model": "modality"})
    )
    score = pl.col("probability")
    if rows["scale"][0] == "log odds":
        score = score.log() - (score.log().sum().over(KEYS[:-1]) - score.log()) / 2
    totals = rows.group_by(KEYS).agg(pl.col("contribution").sum())
    both = scores.with_columns(score).collect().join(totals, on=KEYS, how="full")
    assert set(both["scheme"]) == {"cv", "site"}
    assert_allclose(both["contribution"], both["probability"], atol=1e-5, equal_nan=False)


def test_the_planted_gene_leads_by_its_symbol_and_a_category_counts_as_one(results):
    rows = results.tables["contributions"].collect().filter(**{"class": results.run.outcome.columns[0]})
    genes = rows.filter(~pl.col("feature").str.starts_with("("), modality="one")
    assert genes.group_by(KEYS).len()["len"].max() == 10
    largest = genes.group_by("feature", "symbol").agg(pl.col("contribution").abs().sum()).sort("contribution")
    assert largest.row(-1)[:2] == (TP53, "TP53")
    assert set(rows.filter(modality="clinical")["feature"]) - {"(limit on certainty)"} == {
        "size",
        "smoker",
        "(intercept)",
    }


def test_importances_are_signed_and_complete_with_their_stability(results):
    first = results.run.outcome.columns[0]
    importances = results.tables["importances"].filter(modality="one").collect()
    assert dict(importances.group_by("fold").len().rows()) == {"0": 12, "1": 12, "final": 12}
    rows = results.tables["feature_weights"].filter(modality="one", symbol="TP53").collect()
    own = rows.filter(**{"class": first}).row(0, named=True)
    assert own["weight"] > 0 and own["same_sign"] == own["in_top"] == 1
    assert (rows.filter(pl.col("class") != first)["weight"] < 0).all()
    folds = importances.filter(pl.col("fold") != "final", symbol="TP53", **{"class": first})["weight"]
    assert (own["fold_mean"], own["fold_sd"]) == pytest.approx((folds.mean(), folds.std()))


@pytest.mark.parametrize("learner", ['{ method = "forest", trees = 20 }', '"knn"', '"pairs"'])
def test_other_learners_weights_have_a_sign_too(tmp_path, learner):
    study = Planted.make(40, shift=2)
    study.tables.pop("two")
    study.options |= {"one": f"signature = false\nlearner = {learner}", "fusion": 'rule = "mean"'}
    top = study.results(tmp_path).tables["importances"].filter(pl.col("rank") <= 2, fold="final").collect()
    assert set(top.select("feature", "class", pl.col("weight").sign()).rows()) == {("g0", "b", -1), ("g1", "b", 1)}


def with_gene_sets(folder, study, settings=""):
    """`one` has 60 probes, which a map names. The first ten rise with the signal."""
    random, signal = np.random.default_rng(5), study.tables["one"]["g0"].to_numpy()[:, None] - 8
    values = random.normal(8, 1, (len(signal), 60)) + signal * (np.arange(60) < 10)
    probes = pl.DataFrame(values, [f"probe{n}" for n in range(60)])
    study.tables = {"one": probes.insert_column(0, study.labels["sample_id"])}
    (folder / "map.csv").write_text("".join(f"probe{n},Gene{n}\n" for n in range(60)))
    sets = (f"set {n}\tna\t" + "\t".join(f"GENE{10 * n + k}" for k in range(10)) for n in range(6))
    (folder / "sets.gmt").write_text("\n".join([*sets, "tiny\tna\tGENE1\tGENE2"]))
    study.options |= {
        "top": 'gene_sets = "sets.gmt"',
        "one": f'signature = false\ngene_symbols = "map.csv"\n{settings}',
    }
    study.options["evaluation"] = study.options["evaluation"].replace("folds = 3", "folds = 2\ninner_folds = 2")
    return study.results(folder)


each_outcome = pytest.mark.parametrize("make", [lambda: Planted.make(100), planted_survival, planted_amounts])


@pytest.mark.slow
@each_outcome
def test_the_planted_set_is_enriched_and_a_changed_file_makes_another_run(tmp_path, make):
    results = with_gene_sets(tmp_path, make())
    rows = results.tables["enrichment"].collect()
    [found] = rows.filter(pl.col("q") < 0.05).to_dicts()
    assert len(rows) == 6 and found["gene_set"] == "set 0" and re.fullmatch(r"(Gene\d(, )?){5}", found["leading_genes"])
    assert (found["weights_z"] > 0) == (found["class"] != "b")
    before = results.key
    (tmp_path / "sets.gmt").write_text("other\tna\tTP53\n")
    changed = results_of(tmp_path / "study.toml")
    assert changed.key != before and "No gene set was tested" in weights(changed)[-1]


@pytest.mark.slow
@each_outcome
def test_pathway_scores_are_learned_from_and_served(tmp_path, make):
    results = with_gene_sets(tmp_path, make(), "pathway_scores = true")
    assert results.tables["importances"].filter(rank=1).collect()["feature"].to_list() == ["set 0"] * 3
    assert results.evaluation.primary()["value"] > results.run.outcome.chance + 0.1
    make_bundle(results).save(tmp_path / "bundle")
    model = Predictor(Bundle.load(tmp_path / "bundle"))
    answer = model.predict_all(one=tmp_path / "one.csv", explain=True).iloc[0]
    rows = pl.DataFrame(answer["contributions"]).filter(**{"class": model.classes[0]})
    score = answer[f"score_one_{model.classes[0]}"]
    assert rows["contribution"].sum() == pytest.approx(logit(score) if len(model.classes) > 1 else score, abs=1e-5)
    assert {f"set {n}" for n in range(6)} < set(rows["symbol"])


def test_correlated_genes_do_not_make_noise_enriched():
    random, sets, patients = np.random.default_rng(0), np.arange(400).reshape(20, 20), np.arange(80) // 2
    ours, of_genes = [], []
    for _ in range(50):
        values = (random.normal(size=(40, 400)) + np.repeat(random.normal(size=(40, 20)), 20, axis=1))[patients]
        label = random.integers(2, size=(40, 1))[patients]
        found = enrichment(sets, values.T @ (label - label.mean()), values, label, patients)
        ours.append(found.p < 0.05)
        of_genes.append(np.abs(found.of_weights) > 1.96)
    assert np.mean(ours) < 0.07 and np.mean(of_genes) > 0.4
