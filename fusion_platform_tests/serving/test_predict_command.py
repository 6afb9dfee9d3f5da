"""`fusion predict`, on a synthetic study."""

import base64
import io
import json
import math
import re
import shutil
import subprocess
import tarfile

import mlflow
import pandas as pd
import pytest
from mlflow.pyfunc.scoring_server import invocations
from PIL import Image
from typer.testing import CliRunner

from fusion_platform import FusionError
from fusion_platform.cli.main import app
from fusion_platform.registry.client import connect

ONE, OTHER = "TCGA-Z0-S001", "TCGA-Z0-S000"


@pytest.fixture
def new(served, tmp_path, monkeypatch):
    """Two patients' files under names that say nothing, in the working directory."""
    monkeypatch.chdir(tmp_path)
    for name, patient in (("a", ONE), ("b", OTHER)):
        shutil.copy(served.folder / "rna" / f"{patient}-01A.tsv", f"counts {name}.tsv")
        shutil.copy(served.folder / "slide" / f"{patient}-01Z-00-DX1.h5", f"scan_{name}.h5")
    shutil.copy(served.folder / "clinical.csv", "clinical.csv")
    return tmp_path


def predict(*arguments):
    result = CliRunner().invoke(app, ["predict", "nsclc", "--version", "1", *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def table(*arguments):
    return pd.read_csv(io.StringIO(predict(*arguments, "--csv").stdout), index_col="sample_id")


def test_one_file_for_each_modality_is_one_sample(new):
    result = predict("--input", "rna=counts a.tsv", "slide=scan_a.h5")
    header, row = result.stdout.splitlines()
    assert header.split()[:3] == ["sample_id", "predicted", "probability_LUAD"] and "LUSC" in row
    assert "Taken as one sample: counts a (rna), scan_a (slide)" in result.stderr and "synthetic" in result.stderr


def test_barcodes_of_different_patients_are_never_fused(served, new):
    inputs = [
        f"--input=rna={served.folder}/rna/{ONE}-01A.tsv",
        f"--input=slide={served.folder}/slide/{OTHER}-01Z-00-DX1.h5",
    ]
    assert table(*inputs)["weight_rna"].to_dict() == {f"{ONE}-01A": 1, f"{OTHER}-01Z": 0}
    with pytest.raises(FusionError, match="different patients"):
        predict(*inputs, "--sample-id", "x")


def test_slides_are_samples_of_their_own_unless_a_sample_is_named(new):
    assert list(table("--input", "slide=scan_a.h5", "scan_b.h5").index) == ["scan_a", "scan_b"]
    assert list(table("--input", "slide=scan_a.h5", "scan_b.h5", "--sample-id", "=x").index) == ["'=x"]


def test_slides_that_may_be_different_patients_are_not_pooled(new):
    for name in "ab":
        (new / "cohort" / name).mkdir(parents=True)
        shutil.copy(f"scan_{name}.h5", f"cohort/{name}/scan.h5")
    with pytest.raises(FusionError, match="have the same name"):
        predict("--input", "slide=cohort")
    assert list(table("--input", "slide=cohort", "--sample-id", "both").index) == ["both"]
    with pytest.raises(FusionError, match="named after scan_a, but not scan_b"):
        predict("--input", "slide=scan_a.h5", "scan_b.h5", "--sample-id", "scan_a")


def test_a_cart_is_unpacked_and_named_by_its_sheet(new):
    (new / "gdc_sample_sheet.tsv").write_text(
        f"File Name\tSample ID\ncounts a.tsv\t{ONE}-01A\ncounts b.tsv\t{OTHER}-01A\n"
    )
    with tarfile.open("cart.tar.gz", "w:gz") as cart:
        for name in "ab":
            cart.add(f"counts {name}.tsv", f"id-{name}/counts {name}.tsv")
    assert table("--input", "rna=cart.tar.gz")["predicted"].to_dict() == {f"{ONE}-01A": "LUSC", f"{OTHER}-01A": "LUAD"}


def test_a_folder_with_a_bad_file_is_scored_but_for_that_sample_and_the_command_fails(new):
    (new / "rna").mkdir()
    shutil.copy("counts a.tsv", "rna/scan_a.tsv")
    (new / "rna" / "scan_b.tsv").write_text("")
    predict("--input", "slide=scan_b.h5", "--report", "out")
    assert "scan_b: LUAD" in (new / "out" / "scan_b.html").read_text()
    arguments = ["--input", "rna=rna", "slide=scan_a.h5", "slide=scan_b.h5", "--report", "out", "--csv"]
    result = CliRunner().invoke(app, ["predict", "nsclc", "--version", "1", *arguments])
    assert result.exit_code and "1 of 2 samples could not be scored" in str(result.exception)
    assert "Not scored: rna of sample scan_b" in result.stderr
    answers = pd.read_csv(io.StringIO(result.stdout), index_col="sample_id")
    assert answers["predicted"].fillna("").to_dict() == {"scan_a": "LUSC", "scan_b": ""}
    assert "scan_a: LUSC" in (new / "out" / "scan_a.html").read_text()
    page = (new / "out" / "scan_b.html").read_text()
    assert "scan_b: not scored" in page and "LUAD" not in page


def test_a_page_is_not_left_standing_when_the_whole_command_fails(new):
    (new / "notes.html").write_text("mine")
    (new / "few.tsv").write_text("gene\tx\nTP53\t5\n")
    for target, page, more in (("case.html", "case.html", []), ("out", "out/x.html", ["--sample-id", "x"])):
        for bad in ("gone.tsv", "few.tsv"):
            predict("--input", "rna=counts a.tsv", "--report", target, *more)
            assert "LUSC" in (new / page).read_text()
            with pytest.raises(FusionError):
                predict("--input", f"rna={bad}", "--report", target, *more)
            assert "not scored" in (new / page).read_text() and "LUSC" not in (new / page).read_text()
    with pytest.raises(FusionError):
        predict("--input", "rna=gone.tsv", "--report", "notes.html")
    assert (new / "notes.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("modality", "good", "name", "sample"),
    [("rna", "counts a.tsv", "P1.b & c.tsv", "P1.b &amp; c"), ("slide", "scan_a.h5", f"{ONE}-01Z-00-DX1.h5", ONE)],
)
def test_a_lone_file_that_cannot_be_read_ends_its_own_page_and_no_other(new, modality, good, name, sample):
    shutil.copy(good, name)
    predict("--input", f"{modality}={name}", "--report", "out")
    [page] = (new / "out").iterdir()
    predict("--input", "rna=counts b.tsv", "--report", "out", "--sample-id", name[:2])
    (new / name).write_text("") if modality == "rna" else (new / name).unlink()
    with pytest.raises(FusionError):
        predict("--input", f"{modality}={name}", "--report", "out")
    assert re.search(f"<h1>{sample}.*: not scored", page.read_text()) and "LUSC" not in page.read_text()
    assert f"{name[:2]}: LUAD" in (new / "out" / f"{name[:2]}.html").read_text()


def test_explain_adds_contributions_and_changes_no_other_column(new):
    inputs = "--input", "rna=counts a.tsv", "slide=scan_a.h5", "--sample-id", ONE
    plain, explained = table(*inputs), table(*inputs, "--explain")
    assert plain.equals(table(*inputs, "--report", "out")) and plain.equals(explained.iloc[:, :-1])
    total = sum(row["contribution"] for row in json.loads(explained["contributions"].item()) if row["class"] == "LUSC")
    logs = plain.filter(like="score_rna_").iloc[0].map(math.log)
    assert total == pytest.approx(logs["score_rna_LUSC"] - logs.drop("score_rna_LUSC").mean(), abs=1e-5)
    assert re.search(r"rna +LUSC +\(intercept\)", predict(*inputs, "--explain").stdout)
    page = (new / "out" / f"{ONE}.html").read_text()
    assert "counts a.tsv" in page and "slide: scan_a.h5" in page and f"{total:+.3f}" in page


def test_mlflow_explains_when_asked(new):
    with connect():
        model = mlflow.pyfunc.load_model("models:/fusion-nsclc/1")
    samples = [{"rna": new / "counts a.tsv"}, {"slide": new / "scan_a.h5"}]
    assert "contributions" not in model.predict(samples)
    by_rna, by_slide = json.loads(model.predict(samples, {"explain": True})["contributions"].to_json(orient="values"))
    assert {row["modality"] for row in by_rna} == {"rna"} and by_slide == []


def test_the_server_answers_dataframe_records_as_it_does_inputs(served):
    with connect():
        model = mlflow.pyfunc.load_model("models:/fusion-nsclc/1")
    example = served.model.bundle.example()
    records = [example, {"rna": example["rna"]}, {"sample_id": "007", "clinical": {"age": 61, "smoker": None}}]
    by_inputs, by_records = (
        invocations(json.dumps({form: records}), "application/json", model, model.metadata.get_input_schema()).response
        for form in ("inputs", "dataframe_records")
    )
    assert by_inputs == by_records and len(json.loads(by_records)["predictions"]) == 3


def test_a_batch_sheet_scores_as_at_training_time(served, new, monkeypatch):
    (new / "batch.csv").write_text(
        "Sample ID;RNA;slide;clinical;Clinical.Sample ID;comment\n"
        f"007;counts a.tsv;;clinical.csv;{ONE};first\n"
        "007;;.\\scan_a.h5;;;\n"
        f"{OTHER}-01A;counts b.tsv;scan_b.h5;clinical.csv;;\n"
    )
    monkeypatch.chdir(new.parent)
    answers = table("--batch", str(new / "batch.csv"))
    expected = served.expected.loc[[f"{ONE}-01A", f"{OTHER}-01A"]]
    assert list(answers.index) == ["007", f"{OTHER}-01A"]
    assert answers[expected.columns].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-6)
    assert "were not used: comment" in predict("--batch", str(new / "batch.csv")).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give either --input"),
        (["--input", "counts a.tsv"], "takes MODALITY=PATH"),
        (["--input", "dna=counts a.tsv"], "no modality 'dna'"),
        (["--input", "rna=gone.tsv"], "rna: gone.tsv is not a file"),
        (["--input", "rna=clinical.csv"], "rna"),
        (["--input", "slide=counts a.tsv"], "slide of sample counts a: counts a.tsv"),
        (["--batch", "clinical.csv"], "no column 'sample_id'"),
        (["--input", "rna=counts a.tsv", "--version", "9"], "nsclc has no version 9"),
    ],
)
def test_mistakes_get_a_message(new, arguments, message):
    with pytest.raises(FusionError, match=message):
        predict(*arguments)


@pytest.mark.slow
def test_the_case_report_is_one_page_with_the_heatmap(new):
    name = "../<b>x"
    predict("--input", "rna=counts a.tsv", "slide=scan_a.h5", "--sample-id", name, "--report", "out")
    [path] = (new / "out").iterdir()
    page = path.read_text()
    assert "For research use only" in page and "synthetic data" in page and "version 1" in page
    assert "../&lt;b&gt;x: LUSC" in page and name not in page
    [picture] = re.findall(r"data:image/png;base64,([^\"]+)", page)
    assert min(Image.open(io.BytesIO(base64.b64decode(picture))).size) > 100

    if not shutil.which("chromium"):
        pytest.skip("Chromium is needed to count the printed pages")
    options = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={new / 'profile'}"]
    subprocess.run(["chromium", *options, "--print-to-pdf=case.pdf", path.as_uri()], check=True, capture_output=True)
    assert len(re.findall(rb"/Type\s*/Page\b", (new / "case.pdf").read_bytes())) == 1
