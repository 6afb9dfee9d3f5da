"""Makes Dagster's SQLite event log quick while one of our runs writes to it.

For each of a study's thousands of queries, Dagster opens the database and compiles the statement anew, and for each
event it waits for the disk several times.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import dagster as dg
import sqlalchemy

_INDEX = "index"
"""Dagster has a database for each run, and this one for what they share."""
_PATIENCE = {"timeout": 30}
"""Seconds to wait for another writer, as in Dagster."""
_syncs_late = ContextVar("syncs_late", default=False)


@contextmanager
def syncing_late() -> Iterator[None]:
    """SQLite connections that are opened within the block wait for the disk when they close, not at each commit."""
    before = _syncs_late.set(True)
    try:
        yield
    finally:
        _syncs_late.reset(before)


@sqlalchemy.event.listens_for(sqlalchemy.Pool, "connect")
def _on_connect(connection: Any, _: Any) -> None:
    if _syncs_late.get() and isinstance(connection, sqlite3.Connection):
        # Dagster's own journal mode, which it sets only after making the tables. A power cut cannot corrupt it.
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")


@contextmanager
def kept_open(instance: dg.DagsterInstance) -> Iterator[None]:
    """Reuse the log's connections within the block, and wait for the disk once, at its end.

    Each event is still committed at once, so other processes see it and a kill loses none.
    """
    log: Any = instance.event_log_storage
    if type(log).__name__ != "SqliteEventLogStorage" or "run_connection" in vars(log):
        yield
        return
    engines: dict[str, sqlalchemy.Engine] = {}
    dagsters_connection = log.run_connection

    @contextmanager
    def connection(shard: str) -> Iterator[sqlalchemy.Connection]:
        with syncing_late():
            if shard not in engines:
                with dagsters_connection(shard):  # which creates the tables
                    engines[shard] = sqlalchemy.create_engine(log.conn_string_for_shard(shard), connect_args=_PATIENCE)
            opened = engines[shard].connect()
        with opened, opened.begin():
            yield opened

    def store_event(event: dg.EventLogEntry) -> None:
        type(log).store_event(log, event)
        os.utime(log.path_for_shard(event.run_id))  # a run's page watches this file, but the event is in its journal

    replaced = {
        "run_connection": connection,
        "index_connection": partial(connection, _INDEX),
        "store_event": store_event,
        "has_table": cache(log.has_table),
        "has_asset_key_col": cache(log.has_asset_key_col),
    }
    vars(log).update(replaced)
    try:
        yield
    finally:
        for name in replaced:
            delattr(log, name)
        for engine in engines.values():
            with engine.connect() as last:
                last.exec_driver_sql("PRAGMA wal_checkpoint")
            engine.dispose()
