"""The learner on pairs of genes, on synthetic counts."""

import io

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from fusion_platform.cli.main import app
from fusion_platform.core.errors import FusionError
from fusion_platform.learners.base import Context
from fusion_platform.learners.tabular.pairs import Pairs
from fusion_platform.registry.packaging import make_bundle
from fusion_platform.serving.predictor import Predictor
from fusion_platform_tests.support.planted import Planted
from fusion_platform_tests.support.planted_amounts import planted_amounts
from fusion_platform_tests.support.planted_survival import planted_survival
from fusion_platform_tests.support.running import results_of
from fusion_platform_tests.support.served import published, write_labels

STUDY = """
cancer_type = "pairs"
labels.path = "labels.csv"
evaluation = { folds = 2, resamples = 50, coverage = false }
modalities.rna = { kind = "expression", path = "counts.csv", learner = { method = "pairs", features = 40 } }
"""


def counts(samples, seed):
    """Genes x samples. Every other sample is of class b, in which 20 genes rise and 20 fall."""
    levels = np.tile(np.random.default_rng(0).uniform(7, 10, (300, 1)), samples)
    levels[:40, 1::2] += np.repeat([1.5, -1.5], 20)[:, None]
    random = np.random.default_rng(seed)
    values = random.poisson(2 ** (levels + random.normal(0, 0.7, levels.shape)))
    return pd.DataFrame(values, [f"GENE{n}" for n in range(300)], [f"S{seed}x{n:02d}" for n in range(samples)])


@pytest.mark.slow
def test_fusion_predict_takes_any_increasing_scale_and_a_platform_that_lacks_genes(registry_home, tmp_path):
    training, new = counts(60, 1), counts(20, 2)
    training.to_csv(tmp_path / "counts.csv", index_label="gene")
    write_labels(tmp_path, {name: "ab"[number % 2] for number, name in enumerate(training)})
    (tmp_path / "study.toml").write_text(STUDY)
    published(tmp_path / "study.toml")

    def predict(table, *options):
        table.to_csv(tmp_path / "new.csv", index_label="gene")
        arguments = ["predict", "pairs", "--csv", "--input", f"rna={tmp_path / 'new.csv'}", *options]
        said = CliRunner().invoke(app, arguments, catch_exceptions=False)
        return pd.read_csv(io.StringIO(said.stdout)), said.output

    expected = predict(new)[0]
    assert expected["predicted"].tolist() == ["a", "b"] * 10
    for scaled in (np.log2(new + 1) - 9, new / 1e4, new.rank(), new ** np.linspace(0.3, 2, 20)):
        pd.testing.assert_frame_equal(predict(scaled)[0], expected)
    pd.testing.assert_frame_equal(predict(np.log2(new + 1).iloc[:, :1])[0], expected[:1])

    some, said = predict(np.log2(new + 1).iloc[::4])
    assert some["predicted"].equals(expected["predicted"]) and "of the model's 40 features" in said
    assert (some["probability_b"] - 0.5).abs().mean() > 0.35
    assert predict(np.log2(new + 1), "--correct")[0]["predicted"].equals(expected["predicted"])
    for table, message in ((new.iloc[[0, 1, 25]], "only 3 of the model's 40"), (new * 0 + 1, "have no order")):
        with pytest.raises(FusionError, match=message):
            predict(table)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "kind"), [(Planted.make, "table"), (planted_survival, "expression"), (planted_amounts, "expression")]
)
def test_every_outcomes_whole_answer_ignores_the_scale(make, kind, home, tmp_path):
    planted = make(90)
    planted.options |= dict.fromkeys(("one", "two"), 'learner = "pairs"')
    study = planted.write(tmp_path)
    if kind == "table":
        study.write_text(study.read_text().replace('"expression"\nunits = "log2"', '"table"'))
    results = results_of(study)
    assert results.evaluation.primary()["low"] > results.run.outcome.chance
    model, sample = Predictor(make_bundle(results)), planted.tables["one"].drop("sample_id").row(0, named=True)
    del sample["g5"]
    answers = (model.predict([{"one": {name: scale(v) for name, v in sample.items()}}]) for scale in (float, np.exp))
    pd.testing.assert_frame_equal(*answers)


def test_an_external_cohort_on_another_scale_with_fewer_genes_is_scored(home, tmp_path):
    training, theirs = counts(60, 1), np.log2(counts(20, 2) + 1).iloc[::2]
    for name, table in (("counts", training), ("theirs", theirs)):
        table.to_csv(tmp_path / f"{name}.csv", index_label="gene")
        write_labels(tmp_path, {sample: "ab"[number % 2] for number, sample in enumerate(table)})
        (tmp_path / "labels.csv").rename(tmp_path / f"{name}-labels.csv")
    external = 'external.other = { labels = "theirs-labels.csv", modalities.rna = "theirs.csv" }'
    (tmp_path / "study.toml").write_text(STUDY.replace("labels.csv", "counts-labels.csv") + external)
    rows = results_of(tmp_path / "study.toml").evaluation.fused("external")
    assert len(rows) == 20 and (rows["predicted"] == rows["label"]).all()


def test_picking_from_many_features_of_noise_gives_no_confidence():
    random, y = np.random.default_rng(0), np.arange(80) % 2
    values = random.normal(size=(480, 2000)).astype(np.float32)
    values[random.random(values.shape) < 0.05] = np.nan
    learner = Pairs().fit(values[:80], y, Context(np.arange(80).astype(str), y))
    assert np.abs(learner.predict(values[80:]) - 0.5).mean() < 0.1


def test_it_goes_with_no_selection(home, tmp_path):
    planted = Planted.make()
    planted.options["one"] = 'learner = "pairs"\nselection = "f-test"'
    with pytest.raises(FusionError, match="picks its own"):
        planted.results(tmp_path)
