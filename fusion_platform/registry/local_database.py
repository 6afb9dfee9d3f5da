"""Our own MLflow database: created when it is missing, and backed up and migrated when MLflow has been upgraded."""

import sqlite3
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import mlflow
import mlflow.db
import sqlalchemy
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from mlflow.store import db_migrations

from fusion_platform.core.errors import FusionError
from fusion_platform.core.files import atomic, naming_a_full_disk
from fusion_platform.core.progress import console
from fusion_platform.registry.local_schema import exists, is_known_to_fit, note_that_it_fits, revision_of
from fusion_platform.store import registry_settings as settings
from fusion_platform.store.registry_paths import follow_home

_EMPTY_DATABASE = Path(__file__).with_name("empty_database.sql")


def prepare_local_database() -> None:
    """Create or migrate our own database. Does nothing if MLFLOW_TRACKING_URI names another."""
    if not settings.is_local():
        return
    database = settings.local_database()
    try:
        if not is_known_to_fit(database):
            database.parent.mkdir(parents=True, exist_ok=True)
            # Two processes that change the schema at once both crash, and half a schema is beyond repair.
            with naming_a_full_disk(database.parent), FileLock(database.with_name("schema.lock")):
                _migrate(database) if exists(database) else _create(database)
                note_that_it_fits(database)
        follow_home()
    except sqlite3.Error as error:
        raise FusionError(
            f"MLflow's database {database} cannot be used: {error}. If it is damaged, restore it, or move it away: "
            "each study's next run then registers its model again."
        ) from None


def check_their_database() -> None:
    """Refuse a user's database with another schema. MLflow would migrate it on connecting, and break it for others."""
    uri = sqlalchemy.make_url(settings.tracking_uri())
    if uri.get_backend_name() == "sqlite" and not Path(uri.database or "").is_file():
        return
    with sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect() as connection:
        revision = MigrationContext.configure(connection).get_current_revision()
    if revision not in (None, _migrations().get_current_head()):
        raise FusionError(
            f"The database {settings.shown_uri()} was made by another MLflow than this one, {mlflow.__version__}. "
            "Install that MLflow or, if it is the older, back the database up and run `mlflow db upgrade` on it."
        )


def _create(database: Path) -> None:
    """From a ready-made schema, since MLflow would replay all its migrations and wait for the disk after each step."""
    with atomic(database) as temporary:
        with closing(sqlite3.connect(temporary)) as connection:
            connection.executescript(_EMPTY_DATABASE.read_text(encoding="utf-8"))
        if revision_of(temporary) != _migrations().get_current_head():
            mlflow.db.upgrade.callback(f"sqlite:///{temporary}")  # type: ignore[misc]
    _close_connections()


def _migrate(database: Path) -> None:
    """Migrate a copy, and write that over the database in one transaction. A failure or a kill changes nothing."""
    revision = revision_of(database)
    if revision == _migrations().get_current_head():
        return
    if revision not in {migration.revision for migration in _migrations().walk_revisions()}:
        raise FusionError(
            f"{database} was written by a newer MLflow than this one, {mlflow.__version__}. Upgrade MLflow, or put "
            f"back a copy from {database.with_name('backups')}, which lacks what was registered since."
        )
    backup = database.with_name("backups") / f"mlflow-{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{revision}.db"
    with tempfile.TemporaryDirectory(dir=database.parent, prefix=".") as scratch:
        draft = Path(scratch, "draft.db")
        _copy(database, draft)
        try:
            mlflow.db.upgrade.callback(f"sqlite:///{draft}")  # type: ignore[misc]
        except Exception as error:
            raise FusionError(
                f"MLflow {mlflow.__version__} could not migrate {database}, which is unchanged: "
                f"{str(error).splitlines()[0]}. Go back to the MLflow that you had."
            ) from error
        with atomic(backup) as temporary:
            _copy(database, temporary)
        _copy(draft, database)
    console.print(f"MLflow's database was migrated to MLflow {mlflow.__version__}. The earlier one is {backup}.")


def _copy(source: Path, target: Path) -> None:
    """Copy by SQLite's backup, which respects locks and shows the new content to open connections."""
    with closing(sqlite3.connect(source)) as reader, closing(sqlite3.connect(target)) as writer:
        reader.backup(writer)


@cache
def _migrations() -> ScriptDirectory:
    return ScriptDirectory(db_migrations.__path__[0])


def _close_connections() -> None:
    """Close MLflow's pooled connections, which it otherwise keeps open even to a deleted database."""
    from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as Registry
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore as Tracking

    for store in (Registry, Tracking):
        if engine := getattr(store, "_engine_map", {}).get(settings.local_uri()):
            engine.dispose()
