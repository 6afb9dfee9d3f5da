"""`fusion run` in processes that fork from one that has done the imports, which are most of a small run's time."""

import multiprocessing
import os
import signal
import sys
from collections import Counter
from contextlib import contextmanager

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    ["fusion_platform.defs.launch", "fusion_platform.registry.tracking", "fusion_platform.workflows.publishing"]
)


@contextmanager
def launched(study, kill_at=None):
    """Yield the process. With `kill_at = (kind, n)` it gets SIGKILL at the nth event of that kind."""
    process = _context.Process(target=_run, args=(study, dict(os.environ), kill_at))
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def exit_status(study, kill_at=None):
    with launched(study, kill_at) as process:
        process.join(600)
        return process.exitcode


@contextmanager
def on_events(call):
    """Call with the kind of each thing that is about to last: a `rename`, or a statement for `dagster` or `mlflow`."""
    import sqlalchemy

    replace = os.replace

    def on_statement(connection, cursor, statement, *_):
        if statement.lstrip().startswith(("CREATE", "ALTER", "INSERT", "UPDATE", "DELETE")):
            database = connection.engine.url.database
            call("mlflow" if database.endswith("mlflow.db") else "dagster")

    def on_rename(*arguments, **options):
        call("rename")
        replace(*arguments, **options)

    os.replace = on_rename
    sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", on_statement)
    try:
        yield
    finally:
        os.replace = replace
        sqlalchemy.event.remove(sqlalchemy.Engine, "before_cursor_execute", on_statement)


def _run(study, environment, kill_at):
    from fusion_platform.cli.main import main

    os.environ.clear()
    os.environ.update(environment)
    sys.argv, seen = ["fusion", "run", str(study)], Counter()

    def count(kind):
        seen[kind] += 1
        if (kind, seen[kind]) == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)

    with on_events(count):
        main()
