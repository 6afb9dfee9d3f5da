"""Nothing about a fold's held-out patients reaches anything that the fold fits."""

import joblib
import numpy as np
import polars as pl
import pytest

from fusion_platform.core import persistence
from fusion_platform_tests.support.planted import Planted

RECIPES = {
    "defaults": {"one": "", "fusion": ""},
    "selection and stacking": {
        "one": 'selection = { method = "mrmr", size = 3 }\nlearner = { method = "svm", gammas = [0.5] }',
        "fusion": 'rule = "stacking"',
    },
    "in-sample weights": {
        "one": 'normalization = "ranks"\nlearner = { method = "forest", trees = 5 }',
        "fusion": 'rule = "f1"',
    },
    "early fusion": {"fusion": 'rule = { method = "early", trees = 5, components = [2, 3] }'},
}


def parameters(results, number):
    """A hash of every fitted attribute of the fold's models, rules and thresholds."""
    run, split = results.run, results.run.splits[number]
    variants = [
        persistence.load(trainer.model(run.fold(name, split), variant).run())
        for name, trainer in run.trained.items()
        for variant in trainer.variants()
    ]
    return joblib.hash([variants, persistence.load(results.fusing.fitted(split).run()), results.fusing.model(split)])


@pytest.mark.parametrize(
    "recipe", [pytest.param(r, marks=() if r == "defaults" else pytest.mark.slow) for r in RECIPES]
)
def test_changing_held_out_labels_and_values_changes_no_fitted_parameter(tmp_path, monkeypatch, recipe):
    study, held_out = Planted.make(48), pl.int_range(pl.len()) < 16
    study.tables["clinical"] = study.labels.select(
        "patient_id", age=40.0 + pl.int_range(48), smoker=pl.Series(["yes", "no", None] * 16)
    )
    study.labels.select("patient_id", fold=pl.int_range(48) // 16).write_csv(tmp_path / "folds.csv")
    evaluation = 'folds = "../folds.csv"\npositive = "b"\nthreshold = "youden"\ncoverage = 0.8\ninner_folds = 2'
    study.options |= RECIPES[recipe] | {"evaluation": evaluation}

    def fitted(name):
        monkeypatch.setenv("FUSION_HOME", str(tmp_path / f"home-{name}"))
        results = study.results(tmp_path / name)
        return parameters(results, 0), parameters(results, 1)

    before = fitted("before")
    study.labels = study.labels.with_columns(label=pl.when(held_out).then(pl.lit("b")).otherwise("label"))
    for name, table in study.tables.items():
        noise = pl.Series(np.random.default_rng(1).uniform(0.1, 3, 48))
        numbers = (
            pl.when(held_out).then(pl.col(c) * noise).otherwise(c) for c in table.select(pl.col(pl.Float64)).columns
        )
        study.tables[name] = table.with_columns(numbers)
    after = fitted("after")
    assert after[0] == before[0]
    assert after[1] != before[1], "the fold that trains on the changed patients must notice"


def test_shuffled_labels_score_at_chance(tmp_path, home):
    study = Planted.make(200)
    study.labels = study.labels.with_columns(pl.col("label").shuffle(seed=0))
    study.options["one"] = "signature = 3"
    areas = study.results(tmp_path).metrics.filter(fold="pooled")["auc"]
    assert len(areas) == 5 and areas.max() < 0.6
