"""The survival preset, from a loopback GDC to a registered model, and again once more patients have come."""

import io
from types import SimpleNamespace

import mlflow
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from mlflow.pyfunc import scoring_server

from fusion_platform import load_model
from fusion_platform.demo.counts import draw_star_file
from fusion_platform.pipeline.cohort import ingest
from fusion_platform.pipeline.results.prospective import prospective_summary
from fusion_platform.store.catalogue import connect
from fusion_platform.store.objects import Store
from fusion_platform.store.registry_settings import model_name, tracking_uri
from fusion_platform.workflows.champion import prospective_test
from fusion_platform_tests.support.gdc_data import STAR, add
from fusion_platform_tests.support.loopback_gdc import LoopbackGdc
from fusion_platform_tests.support.planted_survival import follow_up
from fusion_platform_tests.support.running import invoke, results_of

pytestmark = pytest.mark.slow

KEY = "luad-overall-survival"
SHARES = np.random.default_rng(0).random(75)
"""Of each synthetic tumour, how much is of the worse kind."""
FOLLOW_UP = follow_up(5 * (SHARES - 0.5))
ANSWER = ["risk", "percentile", "survival_365_days", "survival_1095_days"]


def star_file(number):
    return draw_star_file({"LUAD": 1 - SHARES[number], "LUSC": SHARES[number]}, np.random.default_rng(number))


def publish(gdc, numbers):
    for number in numbers:
        patient, days = f"TCGA-ZZ-S{number:03}", int(FOLLOW_UP["months"][number] * 30) + 1
        status = {"vital_status": "Dead", "days_to_death": days} if FOLLOW_UP["event"][number] else {}
        demographic = {"age_at_index": 45 + number % 31, "sex_at_birth": ["female", "male"][number % 2]}
        diagnosis = {"ajcc_pathologic_stage": ["Stage IA", "Stage IIB", "Stage IIIA"][number % 3]}
        gdc.add_case(
            {
                "submitter_id": patient,
                "project": {"project_id": "TCGA-LUAD"},
                "demographic": demographic | {"vital_status": "Alive"} | status,
                "diagnoses": [diagnosis | {"diagnosis_is_primary_disease": True, "days_to_last_follow_up": days}],
            }
        )
        add(gdc, STAR, f"{patient}-01A-11R-A001-07", star_file(number).encode(), project="TCGA-LUAD")


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    folder = tmp_path_factory.mktemp("survival")
    with LoopbackGdc() as gdc, pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSION_HOME", str(folder / "home"))
        patch.setenv("FUSION_GDC_API", gdc.url)
        patch.setenv("DAGSTER_HOME", "")  # restored afterwards
        invoke("init", KEY, "--out", folder)
        study = folder / f"{KEY}.toml"
        study.write_text("synthetic = true\n" + study.read_text().replace("folds = 5", "folds = 2\nresamples = 100"))
        publish(gdc, range(55))
        checked, first = invoke("check", study), invoke("run", study)
        publish(gdc, range(55, 75))
        results = results_of(study)
        ingest.poll(results.run.study)
        prospective_test(results.run)
        yield SimpleNamespace(folder=folder, checked=checked, first=first, second=results)


def test_the_preset_runs_and_its_model_is_promoted(story):
    assert "55 samples of 55 patients" in story.checked and "censored" in story.checked
    assert "c_index" in story.first and "There was no champion" in story.first
    with connect(Store.open()) as catalogue:
        query = (
            "SELECT count(*), sum(event), corr(risk, time) < -0.3 FROM risks WHERE model = 'fused' AND scheme = 'cv'"
        )
        assert catalogue.sql(query).fetchall() == [(55, FOLLOW_UP["event"][:55].sum(), True)]


def test_the_champion_is_tested_on_the_patients_who_came_after_it(story):
    [tested] = prospective_summary(story.second.run).to_dicts()
    assert (tested["model_version"], tested["patients"], tested["events"]) == (1, 20, FOLLOW_UP["event"][55:].sum())
    assert tested["c_index"] > 0.65


def test_python_the_command_and_rest_answer_alike(story, monkeypatch):
    paths = [story.folder / f"{name}.tsv" for name in ("best", "worst")]
    for path, number in zip(paths, (SHARES.argmin(), SHARES.argmax()), strict=True):
        path.write_text(star_file(number))
    records = [{"sample_id": path.stem, "rna": str(path)} for path in paths]
    in_python = load_model(KEY, 1).predict(records)
    best, worst = in_python.to_dict("records")
    assert (best["risk_group"], worst["risk_group"]) == ("low risk", "high risk")
    assert best["survival_365_days"] > best["survival_1095_days"] > worst["survival_1095_days"]

    arguments = "--input", f"rna={paths[0]}", paths[1], "--version", 1, "--csv", "--report", story.folder / "cases"
    printed = [line for line in invoke("predict", KEY, *arguments).splitlines() if line.count(",") > 5]
    monkeypatch.setenv("FUSION_INPUT_ROOT", str(story.folder))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    server = TestClient(scoring_server.init(mlflow.pyfunc.load_model(f"models:/{model_name(KEY)}/1")))
    reply = server.post("/invocations", json={"dataframe_records": records})
    for answers in (pd.read_csv(io.StringIO("\n".join(printed))), pd.DataFrame(reply.json()["predictions"])):
        assert answers[ANSWER].to_numpy() == pytest.approx(in_python[ANSWER].to_numpy(), abs=1e-6)
        assert list(answers["risk_group"]) == list(in_python["risk_group"])
    page = (story.folder / "cases" / "worst.html").read_text()
    assert "worst: high risk" in page and f"{worst['survival_365_days']:.0%} at 365 days" in page
