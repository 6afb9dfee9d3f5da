"""Each check passes on a clean study, and catches the fault that is planted for it."""

import numpy as np
import polars as pl
import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform_tests.support.bags import write_h5
from fusion_platform_tests.support.planted import Planted
from fusion_platform_tests.support.running import invoke, results_of

pytestmark = pytest.mark.usefixtures("home")
IS_A = pl.col("label") == "a"


def failed(checks):
    return {check.name: check for check in checks if not check.passed}


def failures(study, folder):
    return failed(study.results(folder).cohort_checks)


def with_slides(study, folder, kind_of=lambda label: "TS1"):
    """Renames the samples to TCGA barcodes, and gives each a bag. Returns the study file."""
    barcode = pl.format("TCGA-ZZ-{}-01A", pl.col("sample_id").str.to_uppercase())
    study.labels, study.tables = study.labels.select(sample_id=barcode, label="label"), {}
    path, random = study.write(folder), np.random.default_rng(0)
    (folder / "bags").mkdir()
    for sample, label in study.labels.iter_rows():
        write_h5(folder / "bags" / f"{sample}-01-{kind_of(label)}.h5", random.normal(size=(4, 12)))
    path.write_text(path.read_text() + '[modalities.slide]\nkind = "embeddings"\npath = "bags"\n')
    return path


def test_a_clean_study_passes_every_check(tmp_path):
    study = Planted.make(240, shift=0.5)
    study.labels = study.labels.with_columns(site=np.arange(240) // 40, batch=np.arange(240) // 2 % 3)
    study.tables["two"] = study.tables["two"].head(220)
    study.options["evaluation"] = "folds = 3\ncoverage = false\nresamples = 200"
    checks = study.results(tmp_path).checks
    assert not failed(checks)
    assert [check.name for check in checks if check.value is None] == [
        "preparation_alone",
        "depth_alone",
        "beyond_shortcuts",
    ]


def test_one_person_as_two_patients(tmp_path):
    study = Planted.make()
    study.tables["one"] = study.tables["one"].with_columns(
        patient_id=np.char.add("p", (np.arange(60) // 2).astype(str))
    )
    check = failures(study, tmp_path)["patient_overlap"]
    assert check.blocking and check.value > 5


def test_a_profile_under_two_patients(tmp_path):
    study = Planted.make()
    table = study.tables["two"]
    study.tables["two"] = table[[0] * 8 + list(range(8, 60))].with_columns(table["sample_id"])
    [check] = failures(study, tmp_path).values()
    assert (check.name, check.blocking) == ("duplicates", True) and "two: s000 = s001" in check.finding


def test_a_file_under_two_patients(tmp_path):
    path = with_slides(Planted.make(), tmp_path)
    first, *others = sorted((tmp_path / "bags").iterdir())
    for copy in others[:6]:
        copy.write_bytes(first.read_bytes())
    assert list(failed(results_of(path).cohort_checks)) == ["duplicates"]


def test_a_class_too_small_for_the_splits(tmp_path):
    study = Planted.make()
    study.labels = study.labels.filter(IS_A | (pl.int_range(pl.len()) < 8))
    study.options["evaluation"] = "folds = 10"
    check = failures(study, tmp_path)["class_size"]
    assert (check.value, check.threshold, check.blocking) == (4, 5, True)


@pytest.mark.parametrize("noise", [0, 0.05])
def test_the_label_as_a_gene(tmp_path, noise):
    study = Planted.make()
    leak = (study.labels["label"] == "a").to_numpy() + np.random.default_rng(0).normal(5, noise, 60)
    study.tables["one"] = study.tables["one"].with_columns(marker=leak)
    assert "marker in one" in failures(study, tmp_path)["label_as_feature"].finding


def test_a_cohort_too_small_to_tell_a_feature_from_the_label_is_not_said_to_pass(tmp_path):
    checks = {check.name: check for check in Planted.make(14).results(tmp_path).cohort_checks}
    assert checks["label_as_feature"].value is None


def test_a_gene_that_separates_the_classes_is_not_the_label(tmp_path):
    assert not failures(Planted.make(shift=3), tmp_path)


@pytest.mark.parametrize(
    "leak",
    [
        pl.when(IS_A).then(pl.format("variant {}", pl.int_range(pl.len()) % 3)),
        pl.when(IS_A).then(pl.int_range(pl.len()) + 1900).otherwise(pl.int_range(pl.len()) * 30),
    ],
    ids=["text", "days"],
)
def test_the_label_as_a_clinical_variable(tmp_path, leak):
    study = Planted.make()
    study.tables["clinical"] = study.labels.select("patient_id", age=40 + pl.int_range(pl.len()), detail=leak)
    assert "name: detail in clinical." in failures(study, tmp_path)["label_as_feature"].finding


def test_an_amount_that_separates_the_classes_is_not_the_label(tmp_path):
    study = Planted.make()
    age = np.random.default_rng(0).normal(45, 4, 60).round() + 28 * (study.labels["label"] == "a").to_numpy()
    study.tables["clinical"] = study.labels.select("patient_id", age=age)
    assert not failures(study, tmp_path)


@pytest.mark.parametrize("column", ["site", "batch"])
def test_a_group_that_gives_the_label_away(tmp_path, column):
    study = Planted.make()
    study.labels = study.labels.with_columns(pl.Series(column, np.arange(60) % 4))
    [check] = failures(study, tmp_path).values()
    assert (check.name, check.value, check.blocking) == (f"{column}_alone", 1, False)


def test_frozen_slides_for_one_class_and_fixed_for_the_other(tmp_path):
    path = with_slides(Planted.make(), tmp_path, {"a": "TS1", "b": "DX1"}.get)
    assert list(failed(results_of(path).cohort_checks)) == ["preparation_alone"]


def test_too_many_files_set_aside(tmp_path):
    path = with_slides(Planted.make(), tmp_path)
    for broken in sorted((tmp_path / "bags").iterdir())[:12]:
        broken.write_bytes(broken.read_bytes()[:500])
    assert failed(results_of(path).cohort_checks)["files_set_aside"].value == pytest.approx(0.2)


def test_a_modality_that_one_class_mostly_lacks(tmp_path):
    study = Planted.make()
    study.tables["two"] = study.tables["two"].filter((pl.int_range(60) % 2 == 0) | (pl.int_range(60) < 12))
    assert list(failures(study, tmp_path)) == ["missing_alone"]


def test_a_score_that_rests_on_the_sites(tmp_path):
    study, sites = Planted.make(120, shift=0), np.arange(120) % 12
    study.labels = study.labels.with_columns(site=sites)
    table = study.tables.pop("two")
    study.tables["one"] = table.with_columns(
        pl.col(f"g{site}") + pl.Series(5.0 * (sites == site)) for site in range(12)
    )
    study.options["evaluation"] = "folds = 3\ncoverage = false\nresamples = 50"
    assert failed(study.results(tmp_path).checks)["site_drop"].value > 0.3


def test_fusion_that_adds_nothing(tmp_path):
    study = Planted.make()
    study.tables["two"] = Planted.make(shift=0, seed=1).tables["two"]
    assert "its best modality, one" in failed(study.results(tmp_path).checks)["fusion_gain"].finding


def test_a_modality_that_a_handful_of_patients_have_is_not_the_best(tmp_path):
    study = Planted.make(shift=0.5)
    study.tables["two"] = Planted.make(12, shift=5).tables["two"]
    evaluation = study.results(tmp_path).evaluation
    assert evaluation.pooled("two", "auc")["value"] > evaluation.pooled("one", "auc")["value"]
    assert evaluation.best_single == "one"


@pytest.mark.slow
def test_a_blocked_study_is_reported_as_a_failed_asset_check_and_not_promoted(tmp_path):
    from dagster import AssetCheckKey, AssetKey

    from fusion_platform.defs.instance import open_instance

    study = Planted.make()
    study.tables["one"] = study.tables["one"].with_columns(marker=(study.labels["label"] == "a").cast(float))
    with pytest.raises(FusionError, match=r"The audit blocks this model.*marker in one"):
        invoke("run", study.write(tmp_path))
    assert "challenger" in invoke("sql", "SELECT promotion FROM studies")
    key = AssetCheckKey(AssetKey("folds"), "label_as_feature")
    with open_instance() as instance:
        evaluation = instance.get_latest_asset_check_evaluation_record(key).evaluation
    assert (evaluation.passed, evaluation.severity.value, evaluation.partition) == (False, "ERROR", "planted")
