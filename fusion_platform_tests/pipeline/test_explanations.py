import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fusion_platform_tests.support.planted import Planted
from fusion_platform_tests.support.planted_amounts import planted_amounts
from fusion_platform_tests.support.planted_survival import planted_survival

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
