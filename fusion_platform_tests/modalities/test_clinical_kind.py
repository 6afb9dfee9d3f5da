import numpy as np
import polars as pl
import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform_tests.support.running import results_of


def patients(count=60):
    """Synthetic. Only age and the receptor say anything about the label."""
    random = np.random.default_rng(0)
    ill = np.arange(count) % 2
    return pl.DataFrame(
        {
            "patient_id": [f"P{number:03}" for number in range(count)],
            "Diagnosis": np.array(["well", "ill"])[ill],
            "Age": (50 + 12 * ill + random.integers(-8, 8, count)).astype(str),
            "Receptor": np.where(ill ^ (random.random(count) < 0.1), "+", "-"),
            "Skin Type": random.choice(["Fair", "FAIR", "dark", "olive", "[ERROR]"], count),
            "Depth": random.choice(["1,2", "3", "0,45", "[Not Available]"], count),
        }
    )


@pytest.fixture
def run_of(tmp_path, home):
    def run_of(table, settings="", labels='column = "diagnosis"', path="clinical.csv"):
        table.write_csv(tmp_path / "clinical.csv")
        (tmp_path / "study.toml").write_text(
            f"cancer_type = 'clinic'\n[labels]\npath = 'clinical.csv'\n{labels}\n"
            f"[modalities.clinic]\nkind = 'clinical'\npath = '{path}'\n{settings}\n[evaluation]\nfolds = 3\n"
        )
        return results_of(tmp_path / "study.toml").run

    return run_of


def variables_of(run):
    return run.features("clinic").details.variables


def model_of(run, split=-1):
    fold, modality = run.fold("clinic", run.splits[split]), run.modalities["clinic"]
    return run.trainers["clinic"].load_model(fold), modality.load(fold.features, fold.train)


def test_amounts_and_categories_are_told_apart_through_the_mess(run_of):
    run = run_of(patients())
    assert variables_of(run) == {
        "Age": None,
        "Receptor": ["+", "-"],
        "Skin Type": ["dark", "fair", "olive"],
        "Depth": None,
    }
    recorded = run.modalities["clinic"].recorded(run.features("clinic"), run.cohort.samples("clinic"))
    depths = {"1,2": 1.2, "3": 3, "0,45": 0.45, "[Not Available]": None}
    assert recorded["Depth"].to_list() == [depths[text] for text in patients()["Depth"]]


def test_ids_outcomes_and_the_studys_design_are_no_features_by_default(run_of):
    number = pl.int_range(pl.len())
    extras = {
        "Record ID": number,
        "seen": pl.format("2020-01-01 10:{}", number),
        "remark": pl.when(number < 4).then(pl.format("sister of {}", number)),
        "OS.time": number,
        "vital_status": number % 2,
        "hospital": number % 3,
        "arm": number % 5,
    }
    run = run_of(patients().with_columns(**extras), 'exclude = ["depth"]', 'column = "diagnosis"\nbatch_column = "arm"')
    assert list(variables_of(run)) == ["Age", "Receptor", "Skin Type"]
    assert {found.item for found in run.features("clinic").left_out} == {f"column {n}" for n in [*extras, "Diagnosis"]}


def test_what_a_stage_is_made_of_does_not_predict_it_by_default(run_of):
    stages = pl.Series(["Stage I", "Stage III"] * 30)
    run = run_of(patients().with_columns(stage=stages, pT=stages, ajcc_pathologic_n=stages), labels='rule = "stage"')
    assert list(variables_of(run)) == patients().columns[1:]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('columns = ["age", "diagnosis"]', "Diagnosis holds ids or the label"),
        ('columns = ["patient_id"]', "ids or the label"),
        ('columns = ["agee"]', "no column 'agee'"),
        ("", "column 'Age', P003: the value is not a number"),
    ],
)
def test_a_bad_choice_or_value_is_named(run_of, settings, message):
    table = patients()
    table[3, "Age"] = "old"
    with pytest.raises(FusionError, match=message):
        variables_of(run_of(table, settings))


def test_codes_and_a_labs_own_mark_for_missing(run_of):
    table = patients().with_columns(ecog=pl.Series(["0", "1.0", "1", "999"] * 15))
    run = run_of(table, 'columns = ["ECOG"]\ncategorical = ["ecog"]\nmissing = ["999"]')
    assert variables_of(run) == {"ecog": ["0", "1"]}
    assert len(run.cohort.samples("clinic")) == 45


def test_held_out_values_do_not_reach_the_model(run_of):
    first = run_of(patients(), "prune = true")
    held_out = pl.col("patient_id").is_in(list(first.splits[0].test))
    before, values = model_of(first, 0)
    changes = {"Age": "5", "Skin Type": "albino", "Depth": "99"}
    changed = patients().with_columns(
        pl.when(held_out).then(pl.lit(v)).otherwise(k).alias(k) for k, v in changes.items()
    )
    after, new_values = model_of(run_of(changed, "prune = true"), 0)
    assert after.importances_ == before.importances_
    np.testing.assert_array_equal(after.normalizer.fills_, before.normalizer.fills_)
    np.testing.assert_array_equal(after.predict(new_values), before.predict(values))


def test_pruning_keeps_what_matters_and_asks_for_no_more(run_of):
    table = patients(200).with_columns(pl.Series(f"noise{n}", np.random.default_rng(n).random(200)) for n in range(6))
    run = run_of(table, "prune = true")
    model, _ = model_of(run)
    assert set(model.used) == {name for name, gain in model.importances_.items() if gain > 0}
    assert len(model.used) < 10 and model.example().keys() == set(model.used)
    assert model.predict(model.prepare([model.example()])).sum() == pytest.approx(1)
    ranked = run.trainers["clinic"].tables(run.features("clinic"), run.folds("clinic", run.splits[-1:]))
    assert set(ranked["signatures"].collect()["feature"][:2]) == {"Age", "Receptor"}


@pytest.mark.parametrize(
    "settings",
    ["prune = true", 'reduction = "pls"', 'learner = "nested"', 'selection = { method = "mrmr", size = 1 }'],
)
def test_a_fold_in_which_nothing_varies_gives_the_classes_shares(run_of, settings):
    table = patients(30).with_columns(rare=(pl.int_range(30) == 0).cast(int))
    run = run_of(table, f'columns = ["rare"]\n{settings}')
    [fold] = run.folds("clinic", [split for split in run.own_splits if "P000" in split.test])
    trainer = run.trainers["clinic"]
    assert trainer.predict(fold, "", fold.test) == pytest.approx(np.full((10, 2), 0.5))
    assert trainer.tables(fold.features, [fold])


def test_a_table_in_which_nothing_varies_is_refused(run_of):
    with pytest.raises(FusionError, match="no clinical variable varies"):
        model_of(run_of(patients().with_columns(Age=60), 'columns = ["age"]'))


def test_the_served_model_takes_a_file_or_raw_values(run_of, tmp_path):
    model, stored = model_of(run_of(patients()))
    np.testing.assert_array_equal(model.prepare(list(model.read(tmp_path / "clinical.csv").values())), stored)

    (tmp_path / "new.csv").write_text("patient_id;depth;age;skin type;receptor\nA;1,5;61;Olive;-\nB;NA;;;\n")
    from_file = model.read(tmp_path / "new.csv")
    typed = {"age": 61, "receptor": "-", "skin_type": "olive ", "depth": 1.5}
    assert list(from_file) == ["A"]
    np.testing.assert_array_equal(model.prepare([from_file["A"], typed]), [[61, 0, 1, 0, 0, 1, 1.5]] * 2)
    gaps = model.represent(model.prepare([typed | {"age": float("nan"), "receptor": None}]))
    np.testing.assert_allclose(gaps[0, :3], [np.median(stored[:, 0]), *stored[:, 1:3].mean(axis=0)])

    bad = {
        "lacks Age": {name: value for name, value in typed.items() if name != "age"},
        "one of dark, fair, olive, or null; not oliv": typed | {"skin_type": "oliv"},
        "Age: the value is not a number": typed | {"age": "old"},
        "infinite": typed | {"age": float("inf")},
        "every clinical value is missing": dict.fromkeys(typed),
        "maps Age": [61],
    }
    for message, given in bad.items():
        with pytest.raises(FusionError, match=message):
            model.prepare([given])


@pytest.mark.parametrize(
    ("path", "amount", "category", "rows"),
    [
        ("gdc/clinical_2025/clinical.tsv", "demographic.age_at_index", "ajcc_pathologic_stage", 458),
        ("skcm/cbioportal", "AGE", "SEX", 448),
        ("TCGA-CDR-SupplementalTableS1.xlsx", "age_at_initial_pathologic_diagnosis", "gender", 11_160),
    ],
)
def test_public_tables_are_read_once_their_columns_are_chosen(run_of, reference, path, amount, category, rows):
    with pytest.raises(FusionError, match="List in `columns`"):
        variables_of(run_of(patients(), path=reference / path))
    run = run_of(patients(), f"columns = ['{amount}', '{category}']", path=reference / path)
    features = run.features("clinic")
    assert [levels is None for levels in variables_of(run).values()] == [True, False]
    assert len(features.items) + len(features.left_out) == rows


def test_the_melanoma_table(run_of, reference):
    run = run_of(patients(), "exclude = ['braf_change', 'braf_v600']", path=reference / "skcm/braf_and_clinical.csv")
    variables = variables_of(run)
    assert variables["breslow_mm"] is None
    assert variables["stage"] == ["stage 0", "stage i", "stage ii", "stage iii", "stage iv"]
    assert len(run.features("clinic").items) == 316 - 31


def test_the_column_that_a_rule_finds_by_itself_cannot_be_listed(run_of):
    table = patients().with_columns(ajcc_pathologic_stage=pl.Series(["I", "III"] * 30))
    with pytest.raises(FusionError, match="holds ids or the label"):
        variables_of(run_of(table, 'columns = ["age", "ajcc_pathologic_stage"]', 'rule = "stage"'))
