"""The Dagster instance that the command line and the web UI share: in SQLite under FUSION_HOME, or in PostgreSQL."""

import importlib.util
import os
from contextlib import suppress
from pathlib import Path

import dagster as dg
import sqlalchemy
import yaml
from filelock import FileLock

from fusion_platform.core.errors import FusionError
from fusion_platform.core.files import atomic, naming_a_full_disk
from fusion_platform.core.home import fusion_home
from fusion_platform.defs.event_log import syncing_late

DATABASE = "FUSION_DAGSTER_DATABASE"
SETTINGS = """\
telemetry:
  enabled: false
nux:
  enabled: false
run_queue:
  dequeue_interval_seconds: 1
"""
# The address stays in the environment, since it may hold a password.
POSTGRES_SETTINGS = f"""\
storage:
  postgres:
    postgres_url:
      env: {DATABASE}
"""
_LAUNCHER = """
run_launcher:
  module: fusion_platform.defs.stopping
  class: Launcher
"""
_NO_CAPTURE = {
    "compute_logs": {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
}


def dagster_home() -> Path:
    """Create the instance's folder, and point Dagster's processes at it. Settings that are there are kept."""
    in_postgres = bool(os.environ.get(DATABASE))
    folder = fusion_home() / ("dagster-postgres" if in_postgres else "dagster")
    if not (folder / "dagster.yaml").exists():
        with atomic(folder / "dagster.yaml") as temporary:
            temporary.write_text(SETTINGS + (POSTGRES_SETTINGS if in_postgres else ""), encoding="utf-8")
    os.environ["DAGSTER_HOME"] = str(folder)
    return folder


def name_our_launcher() -> None:
    """Add it to the settings, unless they name a launcher."""
    settings = dagster_home() / "dagster.yaml"
    text = settings.read_text(encoding="utf-8")
    if "run_launcher" not in (yaml.safe_load(text) or {}):
        with suppress(yaml.YAMLError):  # settings in braces take no more lines, and Terminate works without
            yaml.safe_load(text + _LAUNCHER)
            with atomic(settings) as temporary:
                temporary.write_text(text + _LAUNCHER, encoding="utf-8")


def open_instance(captures_output: bool = True) -> dg.DagsterInstance:
    """The shared instance. Progress bars need `captures_output=False`, since capturing hides the terminal."""
    if address := os.environ.get(DATABASE):
        os.environ[DATABASE] = _reachable(address)
    folder = dagster_home()
    # The first opening creates the databases, which two processes must not do at once.
    with naming_a_full_disk(fusion_home()), FileLock(folder / "schema.lock"), syncing_late():
        try:
            return dg.DagsterInstance.local_temp(str(folder), None if captures_output else _NO_CAPTURE)
        except (dg.DagsterInvalidConfigError, yaml.YAMLError) as error:
            cause = " ".join(str(error).partition(" Expected: ")[0].split())  # the whole schema would follow
            raise FusionError(f"Mend {folder / 'dagster.yaml'}, or delete it for the defaults. {cause}") from None


def _reachable(address: str) -> str:
    """The address with its driver named, after a test connection: Dagster would retry, then print a traceback."""
    if not importlib.util.find_spec("dagster_postgres"):
        raise FusionError(f'{DATABASE} is set, but dagster-postgres is not installed: pip install ".[postgres]".')
    scheme, _, rest = address.partition("://")
    if scheme.split("+")[0] not in ("postgresql", "postgres") or not rest:
        raise FusionError(f"{DATABASE} must look like postgresql://user:password@host/database.")
    address = f"postgresql+psycopg2://{rest}"  # SQLAlchemy's default is another driver than dagster-postgres brings
    try:
        engine = sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool, connect_args={"connect_timeout": 10})
        engine.connect().close()
    except (sqlalchemy.exc.SQLAlchemyError, ValueError) as error:
        cause = " ".join(str(getattr(error, "orig", "the address is malformed")).split())
        raise FusionError(f"The database that {DATABASE} names cannot be reached: {cause}") from None
    return address
