"""The `nsclc` preset, from `fusion init` to a second model version, with nobody clicking."""

import dagster as dg
import pytest

from fusion_platform.defs.instance import open_instance
from fusion_platform.store.catalogue import connect
from fusion_platform.store.objects import Store
from fusion_platform_tests.support.gdc_data import publish_lung
from fusion_platform_tests.support.gdc_fixtures import gdc  # noqa: F401
from fusion_platform_tests.support.running import invoke
from fusion_platform_tests.support.web_ui import wait_for, web_ui

pytestmark = pytest.mark.slow

# The same methods, at a size that one core can bear.
SMALLER = {
    "mpp = 0.5": "tile_size = 64\nmpp = 4.0",
    "epochs = 25": "epochs = 1",
    "folds = 10": "folds = 2\ncoverage = false\nresamples = 20",
    "by_site = true": "by_site = false",
    'cancer_type = "nsclc"': 'cancer_type = "nsclc"\nsynthetic = true',
}


def query(text):
    with connect(Store.open()) as catalogue:
        return set(catalogue.sql(text).fetchall())


def wait_for_runs(instance, count):
    def finished():
        runs = instance.get_runs(dg.RunsFilter(job_name="study"))
        for run in runs:
            if run.is_failure:
                failures = instance.all_logs(run.run_id, dg.DagsterEventType.STEP_FAILURE)
                pytest.fail("\n".join(str(event.dagster_event.event_specific_data.error) for event in failures))
        return sum(run.is_success for run in runs) >= count

    wait_for(finished, seconds=1500)


def encoded(home):
    return {(path.name, path.stat().st_mtime_ns) for path in (home / "store" / "objects" / "bags").iterdir()}


def test_ten_more_patients_yield_a_new_version_from_their_files_alone(gdc, home, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("FUSION_GDC_SCHEDULE", "* * * * *")
    monkeypatch.setenv("FUSION_SETTLE_SECONDS", "10")
    monkeypatch.setenv("DAGSTER_HOME", "")  # restored afterwards
    first = publish_lung(gdc, range(28), tmp_path)
    invoke("init", "nsclc", "--out", home / "studies")
    study = home / "studies" / "nsclc.toml"
    text = study.read_text()
    for old, new in SMALLER.items():
        assert text.count(old) == 1
        text = text.replace(old, new)
    study.write_text(text)
    (home / "studies" / "broken.toml").write_text("cancer_type = ")

    with web_ui(), open_instance() as instance:
        wait_for_runs(instance, 1)
        assert query("SELECT cancer_type, model_version FROM studies") == {("nsclc", 1)}
        assert sorted(gdc.downloads()) == sorted(first)
        bags, folds = encoded(home), query("SELECT patient_id, fold FROM folds")

        gdc.requests.clear()
        more = publish_lung(gdc, range(28, 38), tmp_path)
        wait_for_runs(instance, 2)
        assert len(instance.get_runs(dg.RunsFilter(job_name="study"))) == 2

    assert query("SELECT cancer_type, model_version FROM studies") == {("nsclc", 2)}
    assert set(gdc.downloads()) == set(more)
    new_slides = [file_id for file_id in more if gdc.records["files"][file_id]["data_type"] == "Slide Image"]
    assert bags < encoded(home)
    assert len(encoded(home) - bags) == len(new_slides)
    assert not list(home.rglob("*.svs"))

    added = query("SELECT patient_id, fold FROM folds") - folds
    assert len(added) == 10
    tested = query("SELECT patient_id, model_version FROM champion_predictions")
    assert tested == {(patient, 1) for patient, _ in added}
    assert ("slide, rna",) in query("SELECT modalities FROM champion_predictions")
    assert query("SELECT count(*) FROM signatures WHERE fold = 'final' AND rank <= 6") == {(6,)}
