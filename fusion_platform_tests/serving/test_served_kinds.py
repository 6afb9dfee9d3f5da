"""Models that the shared served study lacks, saved and loaded as a registered version is, but without MLflow."""

import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fusion_platform import FusionError
from fusion_platform.demo.tissue import draw_slide
from fusion_platform.execution import process
from fusion_platform.modalities.tiles import slides
from fusion_platform.registry.packaging import make_bundle
from fusion_platform.serving.bundle import Bundle
from fusion_platform.serving.predictor import Predictor
from fusion_platform_tests.support import small_study
from fusion_platform_tests.support.planted import CHEAP, Planted
from fusion_platform_tests.support.running import invoke, results_of
from fusion_platform_tests.support.served import at_training_time
from fusion_platform_tests.support.slides import write_dicom_level

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("home")]


def reloaded(results, folder):
    make_bundle(results).save(folder / "bundle")
    return Predictor(Bundle.load(folder / "bundle"))


def assert_as_at_training_time(answers, results):
    expected = at_training_time(results)
    assert expected.to_numpy().std() > 0.01
    found = answers.set_index("sample_id").loc[expected.index, expected.columns]
    assert found.to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-6)


@pytest.mark.parametrize(
    ("learner", "genes"), [('"cnn", epochs = 30, learning_rate = 0.01', 12), ('"nested", sizes = [2], folds = 2', 2)]
)
def test_a_learner_answers_as_at_training_time_from_the_genes_that_it_needs(tmp_path, learner, genes):
    study = Planted.make(24)
    del study.tables["two"]
    study.options = {"one": f"learner = {{ method = {learner} }}", "evaluation": f"folds = 2\n{CHEAP}"}
    results = study.results(tmp_path)
    model = reloaded(results, tmp_path)
    needed = list(model.bundle.example()["one"])
    assert len(needed) == genes
    assert_as_at_training_time(model.predict_all(one=tmp_path / "one.csv"), results)
    assert_as_at_training_time(model.predict_all(one=study.tables["one"]["sample_id", *needed].to_pandas()), results)


def test_scores_from_elsewhere_are_taken_from_a_file_a_frame_or_values(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSION_HOME", str(tmp_path / "home [1]"))
    study, a = Planted.make(24), np.linspace(0.1, 0.9, 24)
    del study.tables["two"]
    given = pl.DataFrame({"sample_id": study.labels["sample_id"], "b": 1 - a, "a": a})
    given.write_csv(tmp_path / "given.csv")
    study.options["labels"] = '[modalities.given]\nkind = "scores"\npath = "given.csv"'
    results = study.results(tmp_path)
    model = reloaded(results, tmp_path)
    for scores in (tmp_path / "given.csv", given.to_pandas()):
        assert_as_at_training_time(model.predict_all(one=tmp_path / "one.csv", given=scores), results)
    rounded = model.predict({"given": {"a": 0.33, "b": 0.66}})
    assert rounded[["probability_a", "probability_b"]].to_numpy()[0] == pytest.approx([1 / 3, 2 / 3])
    with pytest.raises(FusionError, match="exactly these classes"):
        model.predict({"given": {"a": 0.5, "c": 0.5}})


@pytest.fixture(scope="module")
def slide_model(tmp_path_factory):
    """A model that takes slides, and one of its slides."""
    folder = tmp_path_factory.mktemp("slides")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSION_HOME", str(folder / "home"))
        patch.setattr(slides, "guarded", lambda work, sizes, *_, **__: {task: work(task) for task in sizes})
        patch.setattr(small_study, "SLIDES", 6)
        return reloaded(results_of(small_study.write_study(folder)), folder), min((folder / "slides").iterdir())


def test_the_files_of_a_dicom_series_are_one_slide(slide_model, tmp_path):
    (new := tmp_path / "new").mkdir()
    for number, label in enumerate(("LUAD", "LUSC"), start=1):
        pixels = draw_slide({label: 1.0}, np.random.default_rng(number), columns=1, rows=1)
        write_dicom_level(new / f"{label} full.dcm", f"1.{number}", pixels, 0.5)
        write_dicom_level(new / f"{label} coarse.dcm", f"1.{number}", pixels[::4, ::4].copy(), 2.0)
    answers = slide_model[0].predict_all(slide=new)
    assert answers[["sample_id", "predicted"]].to_numpy().tolist() == [["LUAD full", "LUAD"], ["LUSC full", "LUSC"]]


def test_a_slide_that_crashes_its_reader_costs_only_its_own_answer(slide_model, tmp_path, monkeypatch):
    model, sound = slide_model
    (new := tmp_path / "new").mkdir()
    for name, end in (("a.crashes.svs", None), ("b.svs", 9000), ("c.svs", None)):
        (new / name).write_bytes(sound.read_bytes()[:end])
    # Only a new process picks up the hook that crashes it.
    process.stop_idle_workers()
    monkeypatch.setenv("PYTHONPATH", str(Path(small_study.__file__).with_name("startup")), prepend=os.pathsep)
    answers = model.predict_all(slide=new)
    crashed, cut, _ = answers["set_aside"]
    assert "crashed (SIGSEGV)" in crashed and "truncated" in cut
    assert answers["predicted"].notna().tolist() == [False, False, True]

    invoke("embed", new / "c.svs", "--out", tmp_path / "embedded", "--encoder", "handcrafted")
    [embedded] = model.predict_all(slide=tmp_path / "embedded").to_dict("records")
    assert embedded == answers.to_dict("records")[2]
    process.stop_idle_workers()
