"""Our own MLflow database, when MLflow is upgraded."""

import shutil
import sqlite3
from contextlib import closing

import mlflow.db
import pytest
import sqlalchemy
from alembic import command
from alembic.script import ScriptDirectory
from mlflow.store.db.utils import _get_alembic_config
from mlflow.store.tracking.dbmodels.initial_models import Base

from fusion_platform import FusionError
from fusion_platform.registry import local_database
from fusion_platform.registry.client import connect
from fusion_platform.registry.server import mlflow_servers
from fusion_platform_tests.support.running import free_port

pytestmark = pytest.mark.slow

REVISIONS = [script.revision for script in ScriptDirectory.from_config(_get_alembic_config("")).walk_revisions()]


def execute(database, statement):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement).fetchall()


def revision(database):
    return execute(database, "SELECT version_num FROM alembic_version")[0][0]


@pytest.fixture(scope="module")
def older(tmp_path_factory):
    """Made by MLflow's own migrations, but for the last ten. It holds one registered model."""
    database = tmp_path_factory.mktemp("older") / "mlflow.db"
    Base.metadata.create_all(sqlalchemy.create_engine(f"sqlite:///{database}"))
    command.upgrade(_get_alembic_config(f"sqlite:///{database}"), REVISIONS[10])
    execute(database, "INSERT INTO registered_models (name) VALUES ('fusion-kept')")
    return database


@pytest.fixture
def database(older, home):
    (home / "mlflow").mkdir(parents=True)
    return shutil.copy(older, home / "mlflow" / "mlflow.db")


def test_it_is_backed_up_and_migrated_before_the_server_starts(database):
    mlflow_servers("127.0.0.1", free_port())
    assert revision(database) == REVISIONS[0]
    with connect() as client:
        assert [model.name for model in client.search_registered_models()] == ["fusion-kept"]
    [backup] = database.parent.glob("backups/*")
    assert revision(backup) == REVISIONS[10]
    assert execute(backup, "SELECT name FROM registered_models") == [("fusion-kept",)]

    shutil.copy(backup, database)  # as a person would, to undo it
    with connect():
        assert revision(database) == REVISIONS[0]


def test_a_new_one_has_the_schema_that_mlflow_would_make(home, older, tmp_path, monkeypatch):
    def schema(database):
        # Alembic writes a table's constraints in no fixed order.
        made = execute(database, "SELECT name, sql FROM sqlite_master WHERE sql NOT NULL")
        return {name: sorted(line.strip(" ,\t") for line in sql.splitlines()) for name, sql in made}

    with connect() as client:
        assert [experiment.name for experiment in client.search_experiments()] == ["Default"]

    # As if MLflow had had ten migrations since the ready-made schema.
    with closing(sqlite3.connect(older)) as connection:
        (tmp_path / "older.sql").write_text("\n".join(connection.iterdump()))
    monkeypatch.setattr(local_database, "_EMPTY_DATABASE", tmp_path / "older.sql")
    monkeypatch.setenv("FUSION_HOME", str(tmp_path / "later"))
    with connect():
        assert schema(tmp_path / "later" / "mlflow" / "mlflow.db") == schema(home / "mlflow" / "mlflow.db")


def test_a_migration_that_fails_halfway_changes_nothing(database, monkeypatch):
    def halfway(url):
        command.upgrade(_get_alembic_config(url), REVISIONS[5])
        raise RuntimeError("no such column")

    before = database.read_bytes()
    monkeypatch.setattr(mlflow.db.upgrade, "callback", halfway)
    with pytest.raises(FusionError, match="which is unchanged: no such column"), connect():
        pass
    assert database.read_bytes() == before


def test_one_from_a_newer_mlflow_is_refused(database):
    execute(database, "UPDATE alembic_version SET version_num = 'f00000000000'")
    before = database.read_bytes()
    with pytest.raises(FusionError, match="written by a newer MLflow"), connect():
        pass
    assert database.read_bytes() == before


def test_a_users_own_database_is_never_migrated(older, home, tmp_path, monkeypatch):
    theirs = shutil.copy(older, tmp_path / "theirs.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{theirs}")
    with pytest.raises(FusionError, match="mlflow db upgrade"), connect():
        pass
    assert revision(theirs) == REVISIONS[10]
