"""Dask workers, with PostgreSQL behind Dagster and behind an MLflow server."""

import os
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from types import SimpleNamespace

import httpx
import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform_tests.support.dask_cluster import dask_cluster
from fusion_platform_tests.support.gdc_data import publish_lung, study_file
from fusion_platform_tests.support.gdc_fixtures import gdc  # noqa: F401
from fusion_platform_tests.support.postgres import PASSWORD, postgres
from fusion_platform_tests.support.running import free_port, invoke
from fusion_platform_tests.support.small_study import predictions, registered, write_study
from fusion_platform_tests.support.web_ui import answers, wait_for, web_ui

pytestmark = pytest.mark.slow

pytest.importorskip("distributed", reason="the cluster extra is not installed")
pytest.importorskip("dagster_postgres", reason="the postgres extra is not installed")

FROM_THE_GDC = """[modalities]
rna = {kind = "expression", gdc = "star_counts"}
slide = {kind = "slides", gdc = "frozen_slides", encoder = "handcrafted", learner = "mean"}
"""
SENSOR = """{ sensorOrError(sensorSelector: {
    repositoryLocationName: "fusion_platform.definitions", repositoryName: "__repository__", sensorName: "watch_studies"
}) { ... on Sensor { sensorState { id } } } }"""
FAILURES = "SELECT event FROM event_logs WHERE dagster_event_type = 'STEP_FAILURE'"


@contextmanager
def mlflow_server(database, artifacts):
    port = str(free_port())
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", "1"]
    settings = {
        "MLFLOW_BACKEND_STORE_URI": database.replace("postgresql:", "postgresql+psycopg2:"),
        "MLFLOW_ARTIFACTS_DESTINATION": str(artifacts),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with subprocess.Popen(command, env=os.environ | settings, start_new_session=True) as server:
        try:
            wait_for(lambda: server.poll() is not None or answers(f"http://127.0.0.1:{port}/health"))
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def column(database, query):
    import psycopg2

    with closing(psycopg2.connect(database)) as connection, connection.cursor() as cursor:
        cursor.execute(query)
        return [value for (value,) in cursor.fetchall()]


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """Each test has a Dagster database of its own, and a model of its own in the one MLflow."""
    folder = tmp_path_factory.mktemp("team")
    with (
        postgres("mlflow", "command", "web_ui") as (mlflow, *dagster),
        mlflow_server(mlflow, folder / "artifacts") as tracking,
        dask_cluster(folder / "dask") as cluster,
    ):
        cluster.add_worker("--no-nanny", "--nthreads", "2")
        yield SimpleNamespace(mlflow=mlflow, dagster=dagster, tracking=tracking, cluster=cluster)


@pytest.fixture
def team(servers, home, monkeypatch):
    monkeypatch.setenv("FUSION_CLUSTER", servers.cluster.address)
    monkeypatch.setenv("FUSION_DAGSTER_DATABASE", dagster := servers.dagster.pop())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", servers.tracking)
    return SimpleNamespace(**vars(servers) | {"dagster": dagster})


def assert_no_database_or_password_in(home):
    assert not [*home.rglob("*.db")]
    assert not [path for path in home.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]


def tasks_done(cluster):
    from distributed import Client

    with Client(cluster.address, set_as_default=False) as client:
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def graphql(ui, query):
    answer = httpx.post(f"{ui.dagster}/graphql", json={"query": query}, trust_env=False, timeout=120)
    return answer.raise_for_status().json()["data"]


@pytest.mark.slow
def test_a_team_s_run_gives_what_a_laptop_s_does(undisturbed, team, home):
    invoke("run", undisturbed.study)

    assert predictions() == undisturbed.predictions
    assert registered() == (1, 1)
    assert column(team.dagster, "SELECT status FROM runs") == ["SUCCESS"] * 3
    assert column(team.mlflow, "SELECT name FROM model_versions").count("fusion-small") == 1
    counts = undisturbed.study.with_name("counts.tsv")
    assert "TCGA-ZZ-S000-01A" in invoke("predict", "small", "--input", f"rna={counts}", "--csv")
    assert_no_database_or_password_in(home)


@pytest.mark.slow
def test_a_tick_of_the_team_s_schedule_takes_the_gdc_s_files_to_a_champion(team, gdc, home, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("FUSION_GDC_SCHEDULE", "* * * * *")
    monkeypatch.setenv("FUSION_SETTLE_SECONDS", "0")
    # Relative paths, which the servers of `fusion ui` must find from their own folder too.
    monkeypatch.setenv("FUSION_HOME", os.path.relpath(home))
    monkeypatch.setenv("FUSION_CLUSTER", os.path.relpath(team.cluster.file))
    files, tasks_before = publish_lung(gdc, range(28), tmp_path), tasks_done(team.cluster)
    study = study_file(tmp_path, modalities=FROM_THE_GDC, rest="coverage = false\nby_site = false\nresamples = 20")

    with web_ui() as ui:
        # Paused, as under Automation, since the sensor would launch a new study before the schedule does.
        wait_for(lambda: column(team.dagster, "SELECT id FROM job_ticks WHERE type = 'SENSOR' AND status = 'SKIPPED'"))
        sensor = graphql(ui, SENSOR)["sensorOrError"]["sensorState"]["id"]
        graphql(ui, f'mutation {{ stopSensor(id: "{sensor}") {{ __typename }} }}')
        wait_for(lambda: not column(team.dagster, "SELECT id FROM job_ticks WHERE status = 'STARTED'"))
        study.rename(home / "studies" / study.name)

        ended = "SELECT status FROM runs WHERE pipeline_name = 'study' AND status IN ('SUCCESS', 'FAILURE')"
        status = wait_for(lambda: column(team.dagster, ended))
        assert status == ["SUCCESS"], column(team.dagster, FAILURES)

    assert column(team.dagster, "SELECT value FROM run_tags WHERE key = 'dagster/schedule_name'") == ["poll_gdc"]
    assert column(team.dagster, "SELECT status FROM runs") == ["SUCCESS"] * 4
    assert not column(team.dagster, "SELECT tick_body FROM job_ticks WHERE status = 'FAILURE'")
    assert column(team.mlflow, "SELECT alias FROM registered_model_aliases WHERE name = 'fusion-lung'") == ["champion"]
    assert sorted(gdc.downloads()) == sorted(files)
    slides = [file for file in gdc.records["files"].values() if file["data_type"] == "Slide Image"]
    assert tasks_done(team.cluster) - tasks_before > len(slides)
    assert_no_database_or_password_in(home)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("postgresql://fusion:{}@127.0.0.1:{}/dagster", "cannot be reached"),
        ("fusion:{}@127.0.0.1:{}", "must look like"),
    ],
)
def test_a_database_that_is_not_there_is_named_without_its_password(home, tmp_path, monkeypatch, address, message):
    monkeypatch.setenv("FUSION_DAGSTER_DATABASE", address.format(PASSWORD, free_port()))
    with pytest.raises(FusionError, match=message) as error:
        invoke("run", write_study(tmp_path, slides=False))
    assert PASSWORD not in str(error.value)
