"""A loaded model's answers, on a synthetic study."""

import json
import shutil

import h5py
import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException

from fusion_platform import FusionError
from fusion_platform.serving.familiarity import Familiarity
from fusion_platform.store import registry_settings as settings

PATIENT = "TCGA-Z0-S001"
SAMPLE = f"{PATIENT}-01A"


@pytest.fixture
def files(served):
    return {
        "rna": served.folder / "rna" / f"{SAMPLE}.tsv",
        "slide": served.folder / "slide" / f"{PATIENT}-01Z-00-DX1.h5",
        "clinical": served.folder / "clinical.csv",
    }


@pytest.fixture
def values(files):
    with h5py.File(files["slide"]) as file:
        tiles = file["features"][:]
    return {
        "rna": pd.read_csv(files["rna"], sep="\t", comment="#", index_col=0)["unstranded"].to_dict(),
        "slide": tiles.tolist(),
        "clinical": pd.read_csv(files["clinical"], index_col=0).loc[PATIENT].to_dict(),
    }


@pytest.fixture
def pyfunc(served, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", settings.local_uri())
    return mlflow.pyfunc.load_model("models:/fusion-nsclc/1")


def probabilities(answers):
    return answers.filter(like="probability_").to_numpy(float)


def test_a_whole_cohort_scores_as_at_training_time(served):
    inputs = {name: served.folder / name for name in ("slide", "rna")} | {"clinical": served.folder / "clinical.csv"}
    answers = served.model.predict_all(**inputs)
    # A sample with a slide but no RNA goes by the slide's vial.
    answers.index = answers["sample_id"].str.replace("01Z", "01A")
    assert probabilities(answers.loc[served.expected.index]) == pytest.approx(served.expected.to_numpy(), abs=1e-6)
    assert len(answers) == len(served.expected)


def test_files_and_values_give_the_same_answer_alone_and_in_a_batch(served, files, values):
    expected = served.expected.loc[[SAMPLE]].to_numpy()
    records = [{"sample_id": SAMPLE, **files}, {"rna": values["rna"]}, values, {"slide": np.array(values["slide"])}]
    batch = served.model.predict(records)
    assert probabilities(batch.iloc[[0, 2]]) == pytest.approx(np.repeat(expected, 2, axis=0), abs=1e-6)
    for row, record in enumerate(records):
        assert probabilities(served.model.predict(record)) == pytest.approx(probabilities(batch.iloc[[row]]), abs=1e-9)
    assert served.model.predict(pd.DataFrame(records)).equals(batch)


def test_the_answer_accounts_for_each_modality(served, values):
    [answer] = served.model.predict({"rna": values["rna"], "slide": values["slide"]}).to_dict("records")
    assert answer["predicted"] == "LUSC" and "LUSC" in answer["conformal_set"]
    assert [answer[f"weight_{name}"] for name in ("rna", "slide", "clinical")] == pytest.approx([0.5, 0.5, 0])
    assert answer["score_slide_LUAD"] + answer["score_slide_LUSC"] == pytest.approx(1)
    assert answer["score_slide_normal"] is answer["score_clinical_LUAD"] is answer["far_clinical"] is None
    assert (answer["model_version"], answer["synthetic"], answer["far_from_training"]) == (1, True, False)


def test_input_far_from_training_is_flagged_by_modality(served, values):
    shuffled = dict(zip(values["rna"], np.random.default_rng(0).permutation(list(values["rna"].values())), strict=True))
    strange = {"rna": shuffled, "slide": np.array(values["slide"]) + 5, "clinical": {"age": 250, "smoker": "never"}}
    answers = served.model.predict([values | {name: given} for name, given in strange.items()])
    assert answers[[f"far_{name}" for name in strange]].to_numpy(bool).tolist() == np.eye(3, dtype=bool).tolist()
    assert answers["far_from_training"].all()


def test_the_flag_spares_real_held_out_samples_and_catches_mixed_up_genes(reference):
    genes = pd.read_csv(reference / "nsclc/rna_51_genes.csv").select_dtypes("float").sample(frac=1, random_state=0)
    train, test = genes.to_numpy()[:600], genes.to_numpy()[600:]
    familiarity = Familiarity().fit(train, np.arange(600))
    assert familiarity.is_far(test).mean() <= 0.03
    assert familiarity.is_far(test[:, ::-1]).mean() >= 0.97


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda values: {}, "No modality was given for sample s2. Each sample needs at least one of: rna, slide"),
        (lambda values: {"rna": None, "slide": []}, "No modality was given for sample s2"),
        (lambda values: {"RNA": values["rna"]}, "no modality 'RNA'. It takes rna, slide, clinical"),
        (lambda values: {"rna": dict(list(values["rna"].items())[500:])}, "rna of sample s2: the input lacks"),
        (lambda values: {"rna": np.log2(pd.Series(values["rna"]) + 1)}, "rna of sample s2: wrong units"),
        (lambda values: {"rna": 7}, "rna of sample s2: give a file, or values by feature name"),
        (lambda values: {"rna": "nowhere.tsv"}, "rna of sample s2: nowhere.tsv is not a file"),
        (lambda values: {"slide": [[1.0, 2.0]]}, "slide of sample s2: the embeddings must be tiles x 8"),
        (lambda values: {"slide": {"a": 1}}, "slide of sample s2"),
        (lambda values: {"slide": {"path": __file__, "scale": 1}}, "no option scale"),
        (lambda values: {"clinical": {"age": 60, "smoker": "pipe"}}, "clinical of sample s2: smoker must be one of"),
    ],
)
def test_bad_input_names_the_sample_and_the_cause(served, values, change, message):
    with pytest.raises(FusionError, match=message):
        served.model.predict([{"sample_id": "s1", **values}, {"sample_id": "s2", **change(values)}])


def test_a_file_must_hold_the_sample_asked_for(served, files):
    with pytest.raises(FusionError, match=r"holds 40 samples. Say which"):
        served.model.predict({"clinical": files["clinical"]})
    with pytest.raises(FusionError, match="does not hold exactly one sample P7"):
        served.model.predict({"sample_id": "P7", "clinical": files["clinical"]})
    for other in (f"{PATIENT}-11A", "TCGA-Z0-S000-01A"):
        with pytest.raises(FusionError, match="another patient or tissue"):
            served.model.predict({"sample_id": other, "rna": files["rna"]})
    named = {"sample_id": "P7", **files, "clinical": {"path": files["clinical"], "sample_id": PATIENT}}
    assert probabilities(served.model.predict(named)) == pytest.approx(served.expected.loc[[SAMPLE]].to_numpy())


def test_a_samples_slides_pool(served, files, values):
    other = served.folder / "slide" / "TCGA-Z1-S002-01Z-00-DX1.h5"
    with h5py.File(other) as file:
        together = np.concatenate([values["slide"], file["features"][:]])
    answers = served.model.predict([{"slide": [files["slide"], other]}, {"slide": together}, {"slide": other}])
    pooled, concatenated, alone = answers["score_slide_LUAD"]
    assert pooled == concatenated != alone


def test_a_bad_file_costs_only_its_own_sample_and_is_never_passed_over(served, pyfunc, files, tmp_path):
    (cut := tmp_path / "cut.h5").write_bytes(files["slide"].read_bytes()[:500])
    sound = {"sample_id": SAMPLE, **files}
    bad = {"sample_id": "bad", "rna": files["rna"], "slide": [files["slide"], cut]}
    answers = pyfunc.predict([bad, sound])
    assert probabilities(answers.iloc[[1]]) == pytest.approx(served.expected.loc[[SAMPLE]].to_numpy())
    unscored, scored = json.loads(json.dumps(answers.to_dict("records"), allow_nan=False))
    assert scored == served.model.predict(sound).to_dict("records")[0] and scored["set_aside"] is None
    assert "slide of sample bad: cut.h5: not a readable" in unscored["set_aside"]
    assert {name for name, value in unscored.items() if value} == {
        "sample_id",
        "set_aside",
        "model_version",
        "synthetic",
    }
    with pytest.raises(FusionError, match="not a readable"):
        served.model.predict(bad)


def test_every_row_of_a_frame_is_scored_even_a_repeated_aliquot(served, files, values):
    ids = [f"{SAMPLE}-11R-A001-07", f"{SAMPLE}-11R-A002-07", "lab-7"]
    answers = served.model.predict_all(rna=pd.DataFrame([values["rna"]] * 3, ids), slide=files["slide"])
    assert answers.set_index("sample_id")["weight_slide"].to_dict() == dict(zip(ids, [0.5, 0.5, 0], strict=True))
    with pytest.raises(FusionError, match="lab-7 is given more than once"):
        served.model.predict_all(rna=pd.DataFrame([values["rna"]] * 2, ["lab-7"] * 2))


def test_mlflows_wrapper_gives_the_same_table(served, pyfunc, files, values):
    records = [{"sample_id": SAMPLE, **files}, values, {"rna": pd.Series(values["rna"])}]
    answers = pyfunc.predict(records)
    assert answers.equals(served.model.predict(records))
    assert list(answers) == pyfunc.metadata.get_output_schema().input_names()
    json.dumps(answers.to_dict("records"), allow_nan=False)


def test_text_is_a_path_only_under_the_input_root(pyfunc, files, tmp_path, monkeypatch):
    root = tmp_path / "inbox"
    root.mkdir()
    shutil.copy(files["rna"], root / "a.tsv")
    shutil.copy(files["rna"], tmp_path / "inbox-2.tsv")
    (root / "link.tsv").symlink_to(files["rna"])
    with pytest.raises(MlflowException, match="FUSION_INPUT_ROOT names, and that is not set"):
        pyfunc.predict([{"rna": str(root / "a.tsv")}])

    monkeypatch.setenv("FUSION_INPUT_ROOT", str(root))
    assert len(pyfunc.predict([{"rna": "a.tsv"}, {"rna": str(root / "a.tsv")}, {"rna": {"path": "a.tsv"}}])) == 3
    for outside in (str(files["rna"]), "../inbox-2.tsv", str(tmp_path / "inbox-2.tsv"), "link.tsv", "../absent.tsv"):
        for given in (outside, [outside], {"path": outside}):
            with pytest.raises(MlflowException, match="is not under FUSION_INPUT_ROOT") as refusal:
                pyfunc.predict([{"rna": given}])
            assert refusal.value.get_http_status_code() == 400


def test_dicts_that_list_the_same_genes_score_as_each_does_in_another_order(served):
    genes = served.model.bundle.example()["rna"]
    first, *rest = genes
    other = {name: 2 * value + place % 7 for place, (name, value) in enumerate(genes.items())}
    lacking = {name: other[name] for name in rest}
    for values in (other, lacking, other | {"remark": "no number"}):
        alone = served.model.predict({"rna": dict(reversed(values.items()))}).drop(columns="sample_id")
        together = served.model.predict([{"rna": dict.fromkeys(values, 9)}, {"rna": values}]).drop(columns="sample_id")
        pd.testing.assert_frame_equal(together[1:].reset_index(drop=True), alone, atol=1e-6)
    with pytest.raises(FusionError, match=f"sample 1: the value of {first} is not a number"):
        served.model.predict([{"rna": genes}, {"rna": genes | {first: "many"}}])
