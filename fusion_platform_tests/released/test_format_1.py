"""What users stored with the first release opens whole, and answers as it did then. See make.py.

Answers may gain columns. A failure here is mended in the product, never by making the archives again.
"""

import html
import json
import re
import tarfile
from pathlib import Path

import httpx
import pytest

from fusion_platform import FeatureStore, load_model
from fusion_platform.serving.case_report import CaseReports
from fusion_platform.study.loading import load_recorded
from fusion_platform_tests.released import questions
from fusion_platform_tests.support.viewed import viewer

pytestmark = pytest.mark.slow

MADE_IN = "/tmp/format-1"
each_version = pytest.mark.parametrize(("key", "number"), questions.VERSIONS)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("format-1")
    for path in Path(__file__).parent.glob("format-1-*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(root, filter="data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSION_HOME", str(root / "home"))
        FeatureStore()  # MLflow alone does not know that the home has moved
        yield root


@pytest.fixture(scope="module")
def then(root):
    """The release's answers, with the paths of the folder that the home has been moved to."""
    return json.loads((root / "answers.json").read_text().replace(MADE_IN, str(root)))


def assert_same(table, expected, about="", tolerance=1e-6):
    assert set(expected) <= set(table), about
    for column, values in expected.items():
        assert len(table[column]) == len(values), f"{about}: {column}"
        for found, value in zip(table[column], values, strict=True):
            assert found == pytest.approx(value, abs=tolerance), f"{about}: {column}"


def with_far_sets_widened(answers):
    """The release ruled classes out even for a sample that was far from training."""
    classes = [name.removeprefix("probability_") for name in answers if name.startswith("probability_")]
    sets = zip(answers["conformal_set"], answers["far_from_training"], strict=True)
    return answers | {"conformal_set": [classes if far else members for members, far in sets]}


def test_every_view_has_the_same_rows(then):
    assert len(set(then["views"]["history.predictions"]["model_version"])) == 6
    for name, expected in then["views"].items():
        assert_same(questions.view(name, list(expected)), expected, name)


@each_version
def test_a_version_has_the_same_features(then, key, number):
    found, expected = questions.features(key, number), then["features"][f"{key} {number}"]
    assert list(found) == list(expected)
    for modality in expected:
        assert_same(found[modality], expected[modality], modality)


def test_the_viewer_shows_its_studies_patients_and_heatmaps(root):
    with viewer() as address, httpx.Client(base_url=address, trust_env=False, timeout=120) as client:

        def links(page, pattern):
            return [html.unescape(link) for link in re.findall(f'href="([^"]*{pattern}[^"]*)"', client.get(page).text)]

        assert client.get("/").text.count("<dt>Champion</dt>") == 3
        for key in ("tables", "rules", "images"):
            patients = links(f"/studies/{key}", "/patient\\?")
            assert len(patients) >= 12 and "The model says" in client.get(patients[0]).text
        slides = next(found for patient in patients if len(found := links(patient, "/images/")) > 1)
        assert all("Run the study again" in client.get(slide).text for slide in slides)
        layers = [client.get(slide.replace("?", "/layers.json?")).json()["layers"] for slide in slides]
        assert any(one and one[0]["title"].startswith("Probability of") for one in layers)
        assert 200 in {client.get(slide.replace("?", "/whole.jpg?")).status_code for slide in slides}


def test_the_same_models_are_listed(then):
    assert_same(questions.models_listed(), then["models"])


def test_the_champions_are_the_same(then):
    listed = zip(*(then["models"][column] for column in ("cancer_type", "version", "alias")), strict=True)
    champions = {key: number for key, number, alias in listed if alias == "champion"}
    assert {key: load_model(key).version for key in ("images", "tables", "rules")} == champions


@each_version
def test_a_model_answers_the_same(root, then, key, number):
    expected = with_far_sets_widened(then["predictions"][f"{key} {number}"])
    assert_same(questions.predictions(root, key, number), expected, tolerance=1e-4)


@each_version
def test_a_model_explains_its_answers_in_a_case_report(root, then, key, number, tmp_path):
    model = load_model(key, number)
    case = model.cases(questions._records(root, key, model.modalities))[0]
    reports = CaseReports(model, tmp_path / "case.html")
    reports.expect([case.sample_id])
    [rows] = model.answer([case], reports.write, explain=True)["contributions"]
    assert rows and "(intercept)" in (tmp_path / "case.html").read_text(encoding="utf-8")


@each_version
def test_a_model_answers_the_same_through_mlflow(root, then, key, number):
    assert_same(questions.served(root, key, number), then["served"][f"{key} {number}"], tolerance=1e-4)


@pytest.mark.parametrize(("key", "number"), [("images", 1), ("tables", 1), ("rules", 6)])
def test_a_study_file_opens(root, then, key, number):
    study_file = load_recorded(key)
    study = study_file.study
    assert study_file.path == root / "data" / f"{key}.toml"
    assert (study.cancer_type, set(study.modalities)) == (key, set(then["features"][f"{key} {number}"]))
