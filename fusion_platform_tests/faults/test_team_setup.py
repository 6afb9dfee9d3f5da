"""Dask workers, with PostgreSQL behind Dagster and behind an MLflow server."""

import os
import signal
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform_tests.support.dask_cluster import dask_cluster
from fusion_platform_tests.support.postgres import PASSWORD, postgres
from fusion_platform_tests.support.running import free_port, invoke
from fusion_platform_tests.support.small_study import predictions, registered, write_study
from fusion_platform_tests.support.web_ui import answers, wait_for

pytestmark = pytest.mark.slow

pytest.importorskip("distributed", reason="the cluster extra is not installed")
pytest.importorskip("dagster_postgres", reason="the postgres extra is not installed")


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


def test_a_team_s_run_gives_what_a_laptop_s_does(undisturbed, home, tmp_path, monkeypatch):
    with (
        postgres("dagster", "mlflow") as (dagster, mlflow),
        mlflow_server(mlflow, tmp_path / "artifacts") as tracking,
        dask_cluster(tmp_path / "dask") as cluster,
    ):
        cluster.add_worker("--no-nanny", "--nthreads", "2")
        monkeypatch.setenv("FUSION_CLUSTER", cluster.address)
        monkeypatch.setenv("FUSION_DAGSTER_DATABASE", dagster)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking)
        invoke("run", undisturbed.study)

        assert predictions() == undisturbed.predictions
        assert registered() == (1, 1)
        assert column(dagster, "SELECT status FROM runs") == ["SUCCESS"] * 3
        assert column(mlflow, "SELECT name FROM model_versions") == ["fusion-small"]
        counts = undisturbed.study.with_name("counts.tsv")
        assert "TCGA-ZZ-S000-01A" in invoke("predict", "small", "--input", f"rna={counts}", "--csv")
    assert not [*home.rglob("*.db")]
    assert not [path for path in home.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]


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
