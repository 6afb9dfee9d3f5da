"""The units that an expression study takes, and what follows from them. The data is synthetic."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fusion_platform.cli.check import check
from fusion_platform.core.errors import FusionError
from fusion_platform.omics.units import settle_units
from fusion_platform.report import evidence
from fusion_platform_tests.support.running import results_of

IDS = pd.Index([f"S{number:02}" for number in range(60)], name="sample_id")
Y = np.arange(60) % 2


def study(folder, values, settings=""):
    pd.DataFrame(values, IDS).add_prefix("GENE").to_csv(folder / "values.csv")
    pd.DataFrame({"label": np.array(["a", "b"])[Y]}, IDS).to_csv(folder / "labels.csv")
    (folder / "study.toml").write_text(
        'cancer_type = "t"\nlabels = { path = "labels.csv" }\n'
        "evaluation = { folds = 3, coverage = false, by_site = false, resamples = 20 }\n"
        f'[modalities.x]\nkind = "expression"\npath = "values.csv"\n{settings}'
    )
    return results_of(folder / "study.toml")


def auc(results):
    run, found = results.run, []
    for fold in run.folds("x", run.splits[:-1]):
        found.append(roc_auc_score(fold.test.y, run.trainers["x"].predict(fold, "", fold.test)[:, 1]))
    return np.mean(found)


def served(results):
    return results.run.trainers["x"].for_serving(results.run.fold("x", results.run.splits[-1]))


def depths(results):
    fold = results.run.fold("x", results.run.splits[-1])
    return results.run.modalities["x"].depths(fold.features, fold.train)


def deeper_in_one_class(genes=300):
    random = np.random.default_rng(0)
    means = random.lognormal(4, 1.5, genes) * random.lognormal(0, 0.3, (60, genes)) * 2.0 ** Y[:, None]
    return random.poisson(means) + random.random(means.shape) / 2


def mutations():
    calls = (np.random.default_rng(0).random((60, 12)) < 0.08) * 1
    calls[:, 0] = Y * (np.arange(60) < 50)
    return calls


def test_fractional_counts_lose_their_depth_which_the_audit_can_still_see(tmp_path):
    results = study(tmp_path, deeper_in_one_class())
    assert auc(results) < 0.65
    assert roc_auc_score(Y, depths(results)) == 1
    model = served(results)
    assert model.predict(model.prepare([model.example()])).shape == (1, 2)


def test_a_named_normalisation_is_applied_with_nothing_after_it(tmp_path):
    assert auc(study(tmp_path, deeper_in_one_class(), 'normalization = "log"')) == 1


@pytest.mark.parametrize("genes", [8, 51])
def test_a_panel_whose_genes_all_rise_keeps_its_signal(tmp_path, genes):
    results = study(tmp_path, np.log2(deeper_in_one_class(genes) + 1))
    assert auc(results) > 0.95
    assert depths(results) is None


def test_mutation_calls_keep_every_patient_and_serve_a_wild_type(tmp_path, capsys):
    assert not mutations().any(axis=1).all()
    results = study(tmp_path, mutations())
    assert len(results.run.cohort.rows) == 60
    assert auc(results) > 0.8
    model = served(results)
    wild = dict.fromkeys(model.example(), 0)
    assert model.predict(model.prepare([wild, wild | {"GENE0": 1}])).argmax(axis=1).tolist() == [0, 1]
    for wrong in (0.37, 500):
        with pytest.raises(FusionError, match="wrong units"):
            model.prepare([dict.fromkeys(wild, wrong)])

    said = "Units of x: discrete values, such as mutation calls or copy numbers (inferred); normalisation: none."
    assert said in evidence.cohort(results)
    check(tmp_path / "study.toml")
    assert said in capsys.readouterr().out


def test_declared_units_and_their_normalisation_are_stated(tmp_path):
    run = study(tmp_path, deeper_in_one_class(), 'units = "counts"').run
    stated = run.modalities["x"].units(run.features("x"))
    assert stated.startswith("raw counts (declared); normalisation: tmm, with a correction for depth")


def matrices():
    random, shape = np.random.default_rng(0), (60, 200)
    amplified, hypermutated = random.choice([1, 2, 2, 2, 3], shape), random.poisson(0.05, shape)
    amplified[0, 0], hypermutated[0, 0] = 80, 25
    reads = random.poisson(random.lognormal(2, 2, 200), shape)
    return {
        "mutations": ("discrete", mutations()),
        "mutations per gene": ("discrete", hypermutated),
        "gistic": ("discrete", random.integers(-2, 3, shape)),
        "copies": ("discrete", random.integers(0, 7, shape)),
        "amplified copies": ("discrete", amplified),
        "genotypes with gaps": (
            "discrete",
            np.where(random.random(shape) < 0.1, np.nan, random.binomial(2, 0.3, shape)),
        ),
        "immunoreactive scores": ("discrete", random.integers(0, 4, (60, 8)) * random.integers(0, 5, (60, 8))),
        "shallow counts": ("counts", random.poisson(random.uniform(0.2, 3, 200), shape)),
        "sparse counts": ("counts", random.poisson(random.lognormal(-4, 3, 200), shape)),
        "few counts": ("counts", reads[:, :8]),
        "estimated counts": ("counts", reads + random.random(shape) * (random.random(200) < 0.5)),
        "rounded tpm": ("linear", (reads * random.lognormal(0, 1, shape)).round(1)),
    }


@pytest.mark.parametrize("name", matrices())
def test_calls_and_scores_are_told_from_reads(name):
    expected, values = matrices()[name]
    values = values.astype(np.float32)
    assert settle_units(values, None, "x") == settle_units(values, expected, "x") == expected
    if expected == "discrete":
        with pytest.raises(FusionError, match="discrete"):
            settle_units(values, "counts", "x")


def test_a_count_file_holds_counts_however_few():
    assert settle_units(mutations().astype(np.float32), None, "x", of_format="counts") == "counts"
