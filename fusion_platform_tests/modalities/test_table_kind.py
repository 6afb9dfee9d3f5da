"""`kind = "table"`, on synthetic tables unless a test takes the reference data."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from fusion_platform import FusionError, load_model
from fusion_platform.workflows.champion import prospective_test
from fusion_platform_tests.support.feature_tables import IDS, PATIENTS, features, stored, write_study
from fusion_platform_tests.support.running import invoke, results_of
from fusion_platform_tests.support.served import at_training_time, published, registry_home  # noqa: F401

pytestmark = pytest.mark.usefixtures("home")
MEASURED = ["area [um2]", "roundness", "length"]


@pytest.fixture
def read(tmp_path):
    def of(table, settings="", labels=""):
        table.to_csv(tmp_path / "x.csv", index=False)
        return stored(write_study(tmp_path, "x.csv", settings, labels))

    return of


def saved_zipped(table, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/x.csv", table.to_csv())
        archive.writestr("__MACOSX/export/._x.csv", "\0")


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("x.csv", lambda table, path: table.to_csv(path, index=False)),
        ("x.csv.zip", saved_zipped),
        ("x.csv.zip", lambda table, path: saved_zipped(table.set_index("sample_id").T.rename_axis("feature"), path)),
        ("x.csv", lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False)),
        ("x.csv", lambda table, path: table.set_index("sample_id").to_csv(path, index_label="")),
        ("x.parquet", lambda table, path: table.set_index("sample_id").rename_axis(None).to_parquet(path)),
        ("x.tsv", lambda table, path: table.set_index("sample_id").T.to_csv(path, sep="\t", index_label="feature")),
    ],
)
def test_values_are_stored_as_they_come(tmp_path, name, save):
    table = features()
    table.loc[3, "roundness"] = None
    save(table, tmp_path / name)
    found, _ = stored(write_study(tmp_path, name))
    assert list(found) == MEASURED and list(found.index) == IDS
    np.testing.assert_allclose(found, table[MEASURED], rtol=1e-6)


def test_a_zip_that_is_cut_short_is_named(tmp_path):
    saved_zipped(features(), path := tmp_path / "x.csv.zip")
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(FusionError, match=r"Cannot unpack .*x\.csv\.zip"):
        stored(write_study(tmp_path, "x.csv.zip"))


def test_true_and_false_are_numbers_and_text_is_listed(read):
    table = features().assign(necrosis=[True, False] * 15, stain="H&E", scanned="2024-03-01", blank=None)
    found, left_out = read(table)
    assert list(found) == [*MEASURED, "necrosis"] and found["necrosis"].tolist() == [1, 0] * 15
    assert left_out == {"blank": "it is empty"} | dict.fromkeys(["stain", "scanned"], "it holds text, not numbers")


@pytest.mark.parametrize(("cell", "fault"), [("<5", "'<5' is not a number"), ("inf", "infinite"), ("1e60", "large")])
def test_a_stray_cell_is_named_unless_its_column_is_excluded(read, cell, fault):
    table = features().astype({"length": object})
    table.loc[4, "length"] = cell
    with pytest.raises(FusionError, match=f"'length', row of P4.*{fault}"):
        read(table)
    assert list(read(table, 'exclude = "length"')[0]) == MEASURED[:2]


def test_columns_and_exclude_take_names_and_patterns(read):
    table = features().assign(A_cnv=features()["length"], B_cnv=0.5, B_mut=1)
    found, left_out = read(table, 'columns = ["*_CNV", "area [*]", "roundness", "*_meth"]\nexclude = ["b_*"]')
    assert list(found) == ["area [um2]", "roundness", "A_cnv"]
    assert left_out == {"*_meth": "it is in `columns`, and matches nothing"}
    for key in ("columns", "exclude"):
        with pytest.raises(FusionError, match=f"x.{key}: there is no column 'rondness'. Did you mean 'roundness'"):
            read(table, f'{key} = ["rondness"]')
    with pytest.raises(FusionError, match="leave no feature"):
        read(table, 'columns = ["*_rnaseq"]')


def test_a_samples_rows_are_averaged_over_their_known_values(read):
    table = pd.DataFrame(
        {"sample_id": ["P0", "P1", "p0", "P0", "P2"], "a": [1, 5, 2, 6, None], "b": [None, 1, 4, 8, None]}
    )
    found, left_out = read(table)
    assert found.to_dict("split") == {"index": ["P0", "P1"], "columns": ["a", "b"], "data": [[3, 6], [5, 1]]}
    assert left_out == {"P2": "it has no values"}


def test_rows_that_a_sheet_gives_one_sample_are_averaged(tmp_path, read):
    (tmp_path / "sheet.csv").write_text("file,sample_id\nscan1,P0\nscan2,P0\nscan3,P1\n")
    found, _ = read(pd.DataFrame({"slide_id": ["scan1", "scan2", "scan3"], "a": [1, 2, 7]}), 'sheet = "sheet.csv"')
    assert found["a"].tolist() == [1.5, 7]


def test_normal_tissue_is_never_averaged_with_a_tumour(read):
    slides = [f"TCGA-AA-0001-{code}" for code in ("01Z-00-DX1", "01Z-00-DX2", "11A-01-TS1")]
    found, _ = read(pd.DataFrame({"slide_id": slides, "patient_id": "TCGA-AA-0001", "a": [1, 2, 90]}))
    assert found["a"].to_dict() == {"TCGA-AA-0001": 1.5, "TCGA-AA-0001-11A": 90}
    with pytest.raises(FusionError, match="P0 has rows of both tumour and normal"):
        read(pd.DataFrame({"patient_id": "P0", "sample_type": ["Tumor", "Normal"], "a": [1, 2]}))
    with pytest.raises(FusionError, match="S1 is given to several patients"):
        read(pd.DataFrame({"patient_id": ["P0", "P1"], "sample_id": "S1", "a": [1, 2]}))
    with pytest.raises(FusionError, match="line 3 has no id"):
        read(pd.DataFrame({"sample_id": ["P0", None], "a": [1, 2]}))


def test_a_row_for_each_sample_and_gene_is_refused(read):
    with pytest.raises(FusionError, match="a row for each sample and 'Gene'"):
        read(pd.DataFrame({"sample_id": ["P0", "P0", "P1", "P1"], "Gene": ["MYC", "RB1"] * 2, "value": [1, 2, 3, 4]}))


def test_samples_with_one_record_number_are_one_patient_and_the_number_is_not_kept(tmp_path):
    features().assign(MRN=7654321 + np.arange(PATIENTS) // 2 * 17).to_csv(tmp_path / "x.csv", index=False)
    study = write_study(tmp_path, "x.csv")
    assert {row.patient_id for row in results_of(study).run.cohort.rows} == set(IDS[::2])
    assert list(stored(study)[0]) == MEASURED


LEAKS = [
    *("label", "Label.1", "OS", "PFS6", "os_months", "censorship", "days_to_death", "log_time_to_relapse"),
    *("HALLMARK_os_event", "site", "site_code", "batch", "fold", "train", "MRN", "zip", "SampleNo", "Unnamed: 0"),
]
HONEST = [
    *("ID1", "ZIP4", "HLA-DOB", "glcm_Id", "OS9_rnaseq", "EFS_mut", "binding_site_count", "dose", "e0", "n_regions"),
    *(f"HALLMARK_{name}" for name in ("UV_RESPONSE", "HYPOXIA", "APOPTOSIS", "COMPLEMENT", "GLYCOLYSIS")),
]


@pytest.mark.parametrize("settings", ["", 'columns = ["*"]'])
def test_what_is_no_measurement_is_left_out_even_by_a_pattern(read, settings):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(PATIENTS, len(LEAKS + HONEST))), columns=LEAKS + HONEST)
    by_values = {"X": range(1, PATIENTS + 1), "ref": random.integers(10**8, 10**9, PATIENTS)}
    by_values |= {"slide_id": [4, 7] * 15, "pid": random.permutation(PATIENTS), "taken": [20240301, 20231115] * 15}
    found, left_out = read(table.assign(sample_id=IDS, **by_values), settings)
    assert list(found) == HONEST and set(left_out) == {*LEAKS, *by_values}


def test_a_name_in_columns_overrides_a_doubt_but_never_the_label(read):
    table = features().assign(immune_response=features(seed=1)["length"], label=[0, 1] * 15, mrn=7, stain="H&E")
    assert list(read(table, 'columns = ["immune_response"]')[0]) == ["immune_response"]
    for name in ("label", "mrn", "sample_id", "stain"):
        with pytest.raises(FusionError, match=f"'{name}' cannot be among `columns`"):
            read(table, f'columns = ["length", "{name}"]')


def test_one_file_serves_two_studies_each_without_its_own_label(read):
    table = features().assign(msi=[0, 1] * 15, msi_score=[0.1, 0.9] * 15, braf_status=1, BRAF_mut=[1, 1, 0] * 10)
    assert list(read(table, labels='path = "x.csv"\ncolumn = "msi"')[0]) == [*MEASURED, "braf_status", "BRAF_mut"]
    assert list(read(table, labels='path = "x.csv"\ncolumn = "braf_status"')[0]) == [*MEASURED, "msi", "msi_score"]


def held_out(study):
    return results_of(study).predictions.filter(model="x")


def test_noise_beside_the_label_under_other_names_gives_no_signal(tmp_path):
    ids, random = [f"P{number}" for number in range(200)], np.random.default_rng(0)
    y = np.arange(200) % 2
    table = pd.DataFrame(random.normal(size=(200, 20))).add_prefix("f")
    table = table.assign(sample_id=ids, label=y, vital_status=y, OS_time=y + table["f0"] / 9, site=y, batch_no=y)
    pd.concat([table, table]).sort_values("label", kind="stable").reset_index(drop=True).to_csv(tmp_path / "x.csv")
    rows = held_out(write_study(tmp_path, "x.csv", ids=ids))
    assert len(rows) == 200 and roc_auc_score(rows["y"], rows["scores"].to_numpy()[:, 1]) < 0.6


def test_a_mutation_with_5_carriers_in_500_is_learned(tmp_path):
    ids, random = [f"P{number}" for number in range(500)], np.random.default_rng(0)
    carriers = ["P1", "P101", "P201", "P301", "P401"]
    table = features(500)[["sample_id"]].assign(size=random.normal(size=500) + np.arange(500) % 2)
    table.assign(RARE_mut=np.isin(ids, carriers).astype(int)).to_csv(tmp_path / "x.csv", index=False)
    model = results_of(write_study(tmp_path, "x.csv", ids=ids)).final_model().modalities["x"]
    wild_type, carrier = model.predict(model.prepare([{"size": 0.5, "RARE_mut": flag} for flag in (0, 1)]))[:, 1]
    assert carrier > wild_type + 0.2


def test_survival_is_learned_from_the_table_that_holds_its_times(tmp_path):
    random, table = np.random.default_rng(0), features(80)
    months = (random.exponential(size=80) * 30 / np.exp(table["area [um2]"] / 1000)).round(2) + 0.01
    table.assign(t=months, gone=random.integers(4, size=80) == 0).to_csv(tmp_path / "x.csv", index=False)
    labels = 'path = "x.csv"\noutcome = "survival"\ntime_column = "t"\ntime_unit = "months"\ncensored_column = "gone"'
    study = write_study(tmp_path, "x.csv", labels=labels)
    assert list(stored(study)[0]) == MEASURED
    model = results_of(study).final_model().modalities["x"]
    small, large = model.predict(model.prepare([dict(zip(MEASURED, [area, 0, 0], strict=True)) for area in (0, 3000)]))
    assert large > small + 1


def test_an_amount_is_learned_from_the_table_that_holds_it(tmp_path):
    table = features(60)
    purity = 0.4 + table["area [um2]"] / 10_000 + np.random.default_rng(1).normal(0, 0.05, 60)
    table.assign(purity=purity, purity_percent=100 * purity).to_csv(tmp_path / "x.csv", index=False)
    study = write_study(tmp_path, "x.csv", labels='path = "x.csv"\noutcome = "continuous"\ncolumn = "purity"')
    assert list(stored(study)[0]) == MEASURED
    model = results_of(study).final_model().modalities["x"]
    given = {"area [um2]": 3000, "roundness": 0, "length": 0}
    assert model.predict(model.prepare([given])).item() == pytest.approx(0.7, abs=0.05)


def test_selection_reduction_and_other_learners(tmp_path):
    features().to_csv(tmp_path / "x.csv", index=False)
    settings = 'selection = { method = "f-test", size = 2 }\nreduction = "pca"\ncompare = ["knn"]'
    results = results_of(write_study(tmp_path, "x.csv", settings))
    assert set(results.tables["signatures"].filter(rank=1).collect()["feature"]) == {"area [um2]"}
    assert any("knn" in model for model in results.predictions["model"])


def test_check_says_what_is_used_and_left_out(tmp_path):
    features().assign(stain="H&E", os_months=1.5).to_csv(tmp_path / "x.csv", index=False)
    said = invoke("check", write_study(tmp_path, "x.csv"))
    assert "3 features, taken as they come" in said and "x: column stain: it holds text" in said
    assert "column os_months: it is named like an outcome" in said


def test_every_way_of_asking_gives_the_answer_of_training(registry_home, tmp_path):  # noqa: F811
    import mlflow.pyfunc
    from mlflow.pyfunc import scoring_server

    from fusion_platform.registry.client import connect

    table = features().rename(columns={"sample_id": "biopsy"})
    table.loc[1, "roundness"] = None
    table.to_csv(tmp_path / "x.csv", index=False)
    study = write_study(tmp_path, "x.csv", 'sample_column = "biopsy"')
    published(study)
    model, expected = load_model("features", 1), at_training_time(results_of(study))["probability_b"]

    def agrees(answers, ids):
        np.testing.assert_allclose(answers["probability_b"], expected[ids], atol=1e-5)

    rows = table.set_index("biopsy")
    mapping = rows.loc["P1"].to_dict() | {"roundness": None}
    halves = [mapping | {"length": mapping["length"] + step} for step in (-1, 1)]
    agrees(model.predict([{"x": mapping}, {"x": rows.loc["P1"]}, {"x": halves}]), ["P1"] * 3)
    agrees(model.predict({"sample_id": "P2", "x": tmp_path / "x.csv"}), ["P2"])
    agrees(model.predict_all(x=rows), IDS)
    rows.T.to_csv(tmp_path / "turned.csv")
    saved_zipped(
        pd.concat([table, table]).rename(columns={"biopsy": "sample_id"}).assign(note="?"), tmp_path / "x.csv.zip"
    )
    for name in ("turned.csv", "x.csv.zip"):
        printed = invoke("predict", "features", "--version", 1, "--input", f"x={tmp_path / name}", "--csv")
        answers = pd.read_csv(io.StringIO(printed[printed.index("sample_id") :])).dropna(subset="probability_b")
        agrees(answers, IDS)

    with connect() as client:
        served = mlflow.pyfunc.load_model(client.get_model_version_download_uri("fusion-features", "1"))
    body = json.dumps({"dataframe_records": [{"sample_id": "P1", "x": mapping}]})
    reply = scoring_server.invocations(body, "application/json", served, served.metadata.get_input_schema())
    agrees(pd.DataFrame(json.loads(reply.response)["predictions"]), ["P1"])

    for given, fault in (
        ({"length": 1}, "lacks 2 of the 3 features"),
        (mapping | {"length": None}, "no value for 2 of the model's 3"),
        (mapping | {"length": "high"}, "length is not a number"),
        (tmp_path / "labels.csv", "none of the model's features"),
    ):
        with pytest.raises(FusionError, match=fault):
            model.predict({"x": given})

    # More patients arrive, in a table with its columns in another order and one more.
    later = features(40).rename(columns={"sample_id": "biopsy"}).assign(extra=[0.5, 1] * 20)
    later[later.columns[::-1]].to_csv(tmp_path / "x.csv", index=False)
    study = write_study(tmp_path, "x.csv", 'sample_column = "biopsy"', ids=later["biopsy"])
    tested = prospective_test(results_of(study).run).rows.filter(pl.col("class") == "b").sort("sample_id")
    asked = model.predict_all(x=later.set_index("biopsy")[30:])
    np.testing.assert_allclose(tested["probability"], asked["probability_b"], atol=1e-5)


def test_real_slide_means_are_averaged_by_patient_and_no_real_feature_is_lost(reference, tmp_path):
    path = reference / "survival" / "slide_means.parquet"
    found, _ = stored(write_study(tmp_path, path.as_posix(), 'columns = ["e*"]'))
    expected = pd.read_parquet(path).groupby("patient_id").mean(numeric_only=True).drop(columns="n_regions")
    np.testing.assert_allclose(found.sort_index(), expected, atol=1e-5)
    for path in (reference / "survival" / "omics" / "hnsc.parquet", reference / "proteins" / "rppa_luad.parquet"):
        found, left_out = stored(write_study(tmp_path, path.as_posix()))
        assert list(found) == pd.read_parquet(path).columns[1:].tolist() and not left_out
