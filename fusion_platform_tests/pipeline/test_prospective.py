"""A study is run, more patients arrive, and it is run again."""

from dataclasses import replace
from types import SimpleNamespace

import dagster as dg
import numpy as np
import polars as pl
import pytest

from fusion_platform.defs.instance import open_instance
from fusion_platform.pipeline.results.prospective import prospective_summary
from fusion_platform.registry.lookup import load_champion
from fusion_platform.store.catalogue import connect
from fusion_platform.store.objects import Store
from fusion_platform.workflows import champion, watching
from fusion_platform_tests.support.running import invoke, results_of

pytestmark = pytest.mark.slow

GENES = [f"GENE{number}" for number in range(12)]
STUDY = """cancer_type = "arrivals"
synthetic = true
[labels]
path = "labels.csv"
[modalities.rna]
kind = "expression"
path = "{matrix}"
units = "{units}"
signature = false
[evaluation]
folds = 3
coverage = false
resamples = 20
"""


def write(folder, patients, unlabelled, units="log2", genes=GENES, name="rna"):
    """Synthetic; odd patients are of class b. Patient 31 looks like class a, so that there is an error to count."""
    rows = []
    for number in [*patients, *unlabelled]:
        values = np.random.default_rng(number).normal(8, 0.5, len(GENES))
        values[:4] += 3 * (number % 2 and number != 31)
        rows.append({"sample_id": f"P{number}"} | dict(zip(GENES, values, strict=True)))
    pl.DataFrame(rows).select("sample_id", *genes).write_csv(folder / f"{name}.csv")
    (folder / "labels.csv").write_text("sample_id,label\n" + "".join(f"P{n},{'ab'[n % 2]}\n" for n in patients))
    (folder / "study.toml").write_text(STUDY.format(matrix=f"{name}.csv", units=units))
    return folder / "study.toml"


def query(text):
    with connect(Store.open()) as catalogue:
        return catalogue.sql(text).fetchall()


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arrivals")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSION_HOME", str(folder / "home"))
        patch.setenv("DAGSTER_HOME", "")  # restored afterwards
        invoke("run", write(folder, range(30), [30, 101]))
        first = SimpleNamespace(
            unlabelled=query("FROM champion_predictions SELECT DISTINCT sample_id, label, predicted, model_version"),
            folds=set(query("SELECT patient_id, fold FROM folds")),
        )
        study = write(folder, range(40), [101, 102])
        served = invoke("predict", "arrivals", "--input", f"rna={folder / 'rna.csv'}", "--csv")
        invoke("run", study)
        yield SimpleNamespace(folder=folder, first=first, served=served)


def test_unlabelled_patients_get_predictions_from_the_first_run_on(story):
    assert sorted(story.first.unlabelled) == [("P101", None, "b", 1), ("P30", None, "a", 1)]
    version = load_champion("arrivals").version
    now = query("SELECT DISTINCT sample_id, predicted, model_version FROM champion_predictions WHERE label IS NULL")
    assert sorted(now) == [("P101", "b", version), ("P102", "a", version)]


def test_the_old_champion_scored_exactly_the_new_patients_as_fusion_predict_did(story):
    tested = query("SELECT sample_id, probability FROM champion_predictions WHERE label IS NOT NULL AND class = 'b'")
    assert {sample for sample, _ in tested} == {f"P{number}" for number in range(30, 40)}
    served = pl.read_csv(story.served[story.served.index("sample_id") :].encode())
    expected = dict(served.select("sample_id", "probability_b").iter_rows())
    assert dict(tested) == pytest.approx({sample: expected[sample] for sample, _ in tested}, abs=1e-4)


def test_the_figures_are_in_the_assets_metadata(story):
    with open_instance() as instance:
        event = instance.get_latest_materialization_event(dg.AssetKey("prospective_test"))
    shown = {name: value.value for name, value in event.asset_materialization.metadata.items()}
    assert (shown["model version"], shown["samples"], shown["errors"], shown["accuracy"]) == (1, 10, 1, 0.9)
    assert query("SELECT model_version FROM studies") == [(2,)]


def test_patients_keep_their_fold(story):
    assert story.first.folds < set(query("SELECT patient_id, fold FROM folds"))


def test_the_order_of_the_features_does_not_matter(story):
    def predictions(genes):
        study = write(story.folder, range(40), [101, 102], genes=genes, name="other")
        return champion.unlabelled_predictions(results_of(study).run).rows["probability"].to_list()

    assert predictions(GENES[::-1]) == pytest.approx(predictions(GENES))


@pytest.mark.parametrize(
    ("change", "why"), [({"units": "linear"}, "learned from log2"), ({"genes": GENES[1:]}, "no value for GENE0")]
)
def test_a_champion_that_no_longer_fits_the_data_says_why_and_stops_nothing(story, change, why):
    study = write(story.folder, range(44), [], name="other", **change)
    run = results_of(study).run
    assert why in champion.prospective_test(run).skipped
    assert prospective_summary(run)["samples"].to_list() == [10]


def test_samples_that_the_champion_trained_on_are_not_new_under_other_patient_ids(story):
    study = write(story.folder, range(42), [101], name="other")
    rows = "".join(f"P{n},person {n},{'' if n == 7 else 'ab'[n % 2]}\n" for n in range(42))
    (story.folder / "labels.csv").write_text("sample_id,patient_id,label\n" + rows)
    run = results_of(study).run
    assert set(champion.unlabelled_predictions(run).rows["sample_id"]) == {"P101"}
    assert set(champion.prospective_test(run).rows["sample_id"]) == {"P40", "P41"}


def test_a_copy_of_a_training_patient_is_not_new_under_another_id(story):
    run = results_of(write(story.folder, range(42), [], name="other")).run
    run.cohort = replace(run.cohort, same_person={"P41": "P3", "P3": "P3"})
    assert set(champion.prospective_test(run).rows["sample_id"]) == {"P40"}


def test_after_a_rollback_or_a_promotion_the_unlabelled_are_scored_by_the_new_champion(story, monkeypatch):
    monkeypatch.setenv("FUSION_SETTLE_SECONDS", "0")
    study = write(story.folder, range(40), [101, 102])
    invoke("run", study)
    versions = "SELECT DISTINCT model_version FROM champion_predictions WHERE label IS NULL"
    assert query(versions) == [(2,)]
    for command, version in ((["rollback", "arrivals"], 1), (["promote", "arrivals", 2], 2)):
        invoke("models", *command)
        assert query(versions) == []
        assert list(watching.survey(scheduled=False).due) == ["arrivals"]
        assert "folds is up to date" in invoke("run", study)
        assert query(versions) == [(version,)]
