"""External cohorts, from the study file to the report. The data is synthetic."""

import numpy as np
import polars as pl
import pytest

from fusion_platform import FusionError
from fusion_platform.modalities.model import loaded
from fusion_platform.report.writing import report
from fusion_platform.study.loading import load_study
from fusion_platform_tests.support.external import GENES, add_cohort, renamed
from fusion_platform_tests.support.planted import CHEAP, Planted
from fusion_platform_tests.support.planted_amounts import planted_amounts
from fusion_platform_tests.support.planted_survival import planted_survival
from fusion_platform_tests.support.running import invoke, results_of
from fusion_platform_tests.support.served import STUDY, write_cohort

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("home")]


def planted(patients=40, seed=0, shift=2.5):
    study = Planted.make(patients, shift=shift, seed=seed)
    study.options["evaluation"] = f"folds = 2\n{CHEAP}"
    return study


def on_another_scale(theirs):
    theirs.tables = {name: table.with_columns(GENES * 0.5 - 6) for name, table in theirs.tables.items()}
    return theirs


def external(results, name, model="fused"):
    return results.predictions.filter(scheme="external", fold=name, model=model)


def wrong(rows):
    return (rows["label"] != rows["predicted"]).sum()


def about(results, name, model):
    return results.tables["external_cohorts"].filter(cohort=name, model=model).collect().row(0, named=True)


def test_cohorts_that_lack_genes_a_modality_or_a_class_are_each_scored_and_reported(tmp_path):
    study, shifted, fewer, one_class = planted(), *(renamed(planted(24, seed)) for seed in (1, 2, 3))
    fewer.tables = {"one": fewer.tables["one"].select("sample_id", "g3", "g1", "g0", other="g5")}
    one_class.labels = one_class.labels.with_columns(pl.col("label").replace({"a": "A", "b": "unheard of"}))
    add_cohort(study, tmp_path, "shifted", on_another_scale(shifted))
    add_cohort(study, tmp_path, "fewer", fewer)
    add_cohort(study, tmp_path, "single", one_class)
    checked = invoke("check", study.write(tmp_path))
    assert "external.fewer: 24 samples" in checked and "3 of the study's 12" in checked and "no unheard of" in checked
    results = study.results(tmp_path)
    found = [external(results, name) for name in ("shifted", "fewer", "single")]
    assert [(len(rows), wrong(rows)) for rows in found] == [(24, 0), (24, 0), (12, 0)]
    assert [about(results, name, "one")["correction"] for name in ("shifted", "fewer")] == ["each feature", "no shift"]
    assert results.figures.filter(fold="fewer", model="fused", metric="accuracy")["low"].item() > 0.8
    totals = results.tables["contributions"].filter(scheme="external", modality="one", **{"class": "a"})
    totals = totals.group_by("fold", "sample_id").agg(pl.sum("contribution")).collect()
    both = results.predictions.filter(scheme="external", model="one").join(totals, on=["fold", "sample_id"], how="left")
    assert 1 / (1 + np.exp(-both["contribution"].to_numpy())) == pytest.approx(
        both["scores"].to_numpy()[:, 0], abs=1e-5
    )

    text = report(results).read_text(encoding="utf-8")
    assert all(words in text for words in ("estimated without labels", "refitted on those", "external_baseline.csv"))
    assert "external_single_calibration.csv" in text and "in each cohort, with its 95% interval" in text


def test_the_refit_is_the_study_of_the_shared_genes(tmp_path):
    study, theirs, shared = planted(shift=0.6), renamed(planted(20, 1, 0.6)), ["sample_id", "g1", "g4", "g7"]
    del study.tables["two"]
    theirs.tables = {"one": theirs.tables["one"].select(shared)}
    add_cohort(study, tmp_path, "few", theirs)
    whole = study.results(tmp_path)
    rows, refitted, usual = external(whole, "few"), about(whole, "few", "fused"), whole.evaluation.primary()["value"]
    study.tables["one"] = study.tables["one"].select(shared)
    narrow = study.results(tmp_path)
    assert refitted["refitted"] and not about(narrow, "few", "fused")["refitted"]
    assert refitted["internal"] == pytest.approx(narrow.evaluation.primary()["value"]) != usual
    assert rows["scores"].to_numpy() == pytest.approx(external(narrow, "few")["scores"].to_numpy())


RELABELLINGS = {
    "swapped": lambda labels: labels.with_columns(pl.col("label").replace({"a": "b", "b": "a"})),
    "all one class": lambda labels: labels.with_columns(label=pl.lit("a")),
    "a class blanked": lambda labels: labels.with_columns(pl.col("label").replace({"b": None})),
    "a class unknown": lambda labels: labels.with_columns(pl.col("label").replace({"b": "c"})),
    "rows deleted": lambda labels: labels.filter(label="a").head(4),
}


@pytest.mark.parametrize("marked", [False, True], ids=["own files", "labels.external"])
def test_no_label_of_the_cohort_changes_any_prediction(tmp_path, monkeypatch, marked):
    def predictions(name, relabel):
        monkeypatch.setenv("FUSION_HOME", str(tmp_path / name))  # so that nothing stored can stand in for the work
        study, theirs = planted(24, shift=1), on_another_scale(renamed(planted(16, 1, 1)))
        del study.tables["two"], theirs.tables["two"]
        study.options["evaluation"] = "folds = 2\ninner_folds = 2\nby_site = false"
        theirs.labels, theirs.tables["one"] = relabel(theirs.labels), theirs.tables["one"].drop("g9")
        if marked:
            study.labels = pl.concat([study.labels.with_columns(out=False), theirs.labels.with_columns(out=True)])
            study.tables["one"] = pl.concat([study.tables["one"], theirs.tables["one"]], how="diagonal")
            study.options["labels"] = 'external = { column = "out" }'
        else:
            add_cohort(study, tmp_path, "theirs", theirs)
        rows = study.results(tmp_path).predictions
        return rows.select("scheme", "model", "sample_id", pl.col("scores").arr.get(0).round(12), "predicted", "in_set")

    before = predictions("before", lambda labels: labels)
    assert "fused:uncorrected" in before["model"]
    for name, relabel in list(RELABELLINGS.items())[: 4 if marked else 5]:  # a deleted row is marked no longer
        after = predictions(name, relabel)
        assert len(after.filter(scheme="external")) >= 12
        assert after.equals(before.join(after, on=["model", "sample_id"], how="semi", maintain_order="left")), name


def test_a_shift_is_never_blamed_on_the_labels(tmp_path):
    study, shifted, mislabelled = planted(), renamed(planted(20, 1)), renamed(planted(20, 2))
    shifted.tables = {name: table.with_columns(pl.col("g0") + 15) for name, table in shifted.tables.items()}
    mislabelled.labels[0, "label"] = "b"
    add_cohort(study, tmp_path, "shifted", shifted, "correct = false")
    add_cohort(study, tmp_path, "mislabelled", mislabelled)
    results = study.results(tmp_path)
    assert wrong(external(results, "shifted")) == 10 and "shifted by" in about(results, "shifted", "one")["finding"]
    [doubts] = results.run.outcome.blocks(results.evaluation)["Doubtful samples"]
    assert doubts.data.filter(pl.col("fold").is_in(["shifted", "mislabelled"]))["fold"].to_list() == ["mislabelled"]


def test_a_patient_who_is_in_training_by_id_or_by_likeness_is_not_scored(tmp_path):
    study, theirs, random = planted(), renamed(planted(20, 1)), np.random.default_rng(0)
    ours, others = random.normal(8, 1, (40, 200)), random.normal(8, 1, (20, 200))
    others[3] = ours[5] + random.normal(0, 0.4, 200)
    study.tables = {"one": pl.DataFrame(ours).insert_column(0, study.labels["sample_id"])}
    theirs.tables = {"one": pl.DataFrame(others / 2 + 9).insert_column(0, theirs.labels["sample_id"])}
    theirs.labels[7, "patient_id"] = "PS011"
    add_cohort(study, tmp_path, "theirs", theirs)
    results = study.results(tmp_path)
    assert set(theirs.labels["sample_id"]) - set(external(results, "theirs")["sample_id"]) == {"xs003", "xs007"}
    assert "s005" in results.tables["exclusions"].filter(item="theirs: xs003").collect()["reason"].item()
    add_cohort(study, tmp_path, "theirs", Planted(study.labels, study.tables))
    with pytest.raises(FusionError, match=r"external.theirs: every patient is in training too"):
        invoke("check", study.write(tmp_path))


@pytest.mark.parametrize(("make", "view"), [(planted_survival, "risks"), (planted_amounts, "estimates")])
def test_every_outcome_is_validated(tmp_path, make, view):
    study, theirs, tiny = make(60), on_another_scale(renamed(make(50, seed=1))), renamed(make(2, seed=2))
    study.options["evaluation"] = "folds = 2\ninner_folds = 2\nresamples = 30"
    if view == "risks":  # in the usual columns, and in another unit
        theirs.labels = theirs.labels.select("sample_id", os_days=pl.col("months") * 365.25 / 12, os_event="event")
        tiny.labels = tiny.labels.with_columns(event=0)
    add_cohort(study, tmp_path, "theirs", theirs)
    add_cohort(study, tmp_path, "tiny", tiny)
    add_cohort(study, tmp_path, "unshifted", renamed(make(50, seed=1)))
    results = study.results(tmp_path)
    rows = results.tables[view].filter(scheme="external", fold="theirs", model="fused").collect()
    figures = dict(results.figures.filter(model="fused", metric=results.run.outcome.primary)["fold", "value"].rows())
    assert len(rows) == 50 and 0.6 < figures["theirs"] == pytest.approx(figures["unshifted"], abs=0.03)
    if view == "risks":
        assert rows["time"].to_numpy() == pytest.approx(make(50, seed=1).labels["months"].to_numpy())
    else:
        assert (rows["estimate"] - rows["value"]).abs().mean() < 1
    assert "External cohort tiny" in report(results).read_text(encoding="utf-8")


def test_counts_embeddings_and_clinical_values_come_from_files_of_their_own(tmp_path):
    write_cohort(tmp_path / "theirs", 56, first=36)
    table = pl.read_csv(tmp_path / "theirs/clinical.csv").select(
        "patient_id", Smoker=pl.col("smoker").replace("never", "pipe")
    )
    table.write_csv(tmp_path / "theirs/clinical.csv")
    more = """
    [external.b]
    labels = { path = "theirs/labels.csv" }
    modalities = { rna = "theirs/rna", slide = { path = "theirs/slide" }, clinical = "theirs/clinical.csv" }
    """
    text = STUDY.replace("folds = 2", "folds = 2, coverage = false, inner_folds = 2") + more
    results = results_of(write_cohort(tmp_path, 32, study=text))
    for name in ("rna", "slide"):  # with no shift, they score as the registered model scores their files
        model, rows = results.final_model().modalities[name], external(results, "b", name)
        files = [
            next((tmp_path / "theirs" / name).glob(f"{one[: 15 if name == 'rna' else 12]}*"))
            for one in rows["sample_id"]
        ]
        served = model.predict(model.prepare([loaded(*model.read(file).values()) for file in files]))
        assert len(rows) > 10 and rows["scores"].to_numpy()[:, model.classes_] == pytest.approx(served, abs=1e-5)
    assert [about(results, "b", name)["refitted"] for name in ("rna", "slide", "clinical")] == [False, False, True]
    assert "none of the study's levels" in about(results, "b", "clinical")["finding"]


def test_a_table_of_any_features_meets_probes_by_a_map_and_given_scores_meet_by_class(tmp_path):
    study, theirs = planted(), on_another_scale(renamed(planted(20, 1)))
    for cohort, order in ((study, "ab"), (theirs, "ba")):
        chances = {name: 0.1 + 0.8 * (pl.col("label") == name) for name in order}
        cohort.tables["two"] = cohort.labels.select("sample_id", **chances)
    theirs.tables["one"] = theirs.tables["one"].select("sample_id", GENES.name.suffix("_at"))
    (tmp_path / "map.csv").write_text("probe,gene\n" + "".join(f"g{n}_at,g{n}\n" for n in range(12)))

    def results(more):
        add_cohort(study, tmp_path, "b", theirs, more)
        path, expression = study.write(tmp_path), 'kind = "expression"\nunits = "log2"'
        text = path.read_text().replace(expression, 'kind = "table"', 1).replace(expression, 'kind = "scores"')
        path.write_text(text.replace("signature = false", ""))
        return results_of(path)

    with pytest.raises(FusionError, match=r"external.b, one: it shares no feature .* `probe_map`"):
        external(results(""), "b")
    found = results('probe_map = "map.csv"')
    assert [(len(rows), wrong(rows)) for rows in (external(found, "b", name) for name in ("one", "two"))] == [
        (20, 0)
    ] * 2


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('modalities.three = "one.csv"', "b.modalities.three is none of the study's modalities, which are one, two"),
        ('modalities.one = { path = "one.csv", unit = "log2" }', "external.b.modalities.one.unit: .* mean 'units'"),
        ('modalities.one = { path = "one.csv", learner = "svm" }', "learner is the study's to set"),
        ('modalities.one = "absent.csv"', "external.b.modalities.one.path: .* does not exist"),
        ("correct = true", "external.b.modalities: is required"),
    ],
)
def test_a_mistake_in_the_study_file_is_named(tmp_path, lines, message):
    study = planted()
    study.options["top"] = f'external.b.labels = "labels.csv"\nexternal.b.{lines}'
    with pytest.raises(FusionError, match=message):
        load_study(study.write(tmp_path))


def test_pairs_take_a_cohort_in_other_units_as_it_comes(tmp_path):
    study, theirs, two = planted(), renamed(planted(20, 1)), renamed(planted(2, 2))
    del study.tables["two"]
    study.options["one"] = 'signature = false\nlearner = "pairs"'
    for cohort in (theirs, two):
        cohort.tables = {"one": cohort.tables["one"].with_columns(GENES.exp())}
    add_cohort(study, tmp_path, "corrected", theirs)
    add_cohort(study, tmp_path, "left", theirs, "correct = false")
    add_cohort(study, tmp_path, "two", two)
    results = study.results(tmp_path)
    found = [external(results, name) for name in ("corrected", "left", "two")]
    assert [(len(rows), wrong(rows)) for rows in found] == [(20, 0), (20, 0), (2, 0)]
    assert external(results, "corrected", "fused:uncorrected")["scores"].equals(found[1]["scores"])
    assert about(results, "left", "one")["correction"] == "left" and about(results, "left", "one")["far_after"] < 0.2


def test_tissue_that_a_sheet_calls_normal_has_the_normal_class_as_in_training(tmp_path):
    study, theirs = planted(), renamed(planted(20, 1))
    del study.tables["two"], theirs.tables["two"]
    is_normal = theirs.labels["label"] == "b"
    sheet = theirs.labels.select("sample_id", "patient_id", file="sample_id")
    sheet = sheet.with_columns(
        sample_type=is_normal.replace_strict({True: "Solid Tissue Normal", False: "Primary Tumor"})
    )
    sheet.write_csv(tmp_path / "sheet.csv")
    theirs.labels = theirs.labels.with_columns(label=pl.lit("a"))  # the patient's diagnosis, on every row
    study.options["labels"] = 'normal = "b"'
    add_cohort(study, tmp_path, "theirs", theirs)
    with_sheet = '{ path = "theirs-one.csv", sheet = "sheet.csv" }'
    study.options["top"] = study.options["top"].replace('"theirs-one.csv"', with_sheet)
    rows = external(study.results(tmp_path), "theirs").sort("sample_id")
    assert (rows["label"] == "b").to_list() == is_normal.to_list() and not wrong(rows)
