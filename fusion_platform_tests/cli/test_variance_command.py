import csv

import polars as pl
import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform.store import runs, tables
from fusion_platform.store.objects import Store
from fusion_platform_tests.support.running import invoke

GAINS = {"kirc-grade": 0.0, "kirc-survival": 0.0, "ov-grade": 0.2, "ov-survival": 0.2}


@pytest.fixture(autouse=True)
def finished(home):
    """Made-up results: the cancer moves each figure 0.1 from the mean, and the split 0.05."""
    store = Store.open()
    for key, gain in (GAINS | {"skcm-braf": 0.3}).items():
        rows = [
            ("cv", model, fold, "auc", 0.6 + gain + noise)
            for model in ("rna", "slide")
            for fold, noise in (("0", -0.05), ("1", 0.05))
        ]
        rows += [  # none of these may count
            ("cv", "fused", "0", "auc", 0.0),
            ("cv", "rna", "pooled", "auc", 0.0),
            ("site", "rna", "0", "auc", 0.0),
            ("cv", "rna", "0", "accuracy", 0.0),
            ("cv", "rna", "2", "auc", None),
        ]
        made = {
            "metrics": pl.LazyFrame(rows, ["scheme", "model", "fold", "metric", "value"], orient="row"),
            "feature_sets": pl.LazyFrame({"modality": ["rna", "slide"]}),
        }
        tables.write_tables(store, key, "run", {name: tables.conform(name, [part]) for name, part in made.items()})
        runs.publish(store, {"cancer_type": key, "run_key": "run"})


def test_it_splits_the_variance_of_single_modalities_in_the_named_studies():
    found = {row["term"]: row for row in csv.DictReader(invoke("variance", *GAINS, "--csv").splitlines())}
    shares = {term: float(row["share"]) for term, row in found.items() if float(row["share"]) > 1e-9}
    assert shares == pytest.approx({"cancer": 0.8, "residual": 0.2})
    assert found["residual"]["df"] == "9"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["kirc-grade", "ov-stage"], "of ov-stage\\."), (["ov-grade", "--metric", "acu"], "'acu'")],
)
def test_an_unknown_study_or_metric_is_named(arguments, message):
    with pytest.raises(FusionError, match=message):
        invoke("variance", *arguments)
