from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from itertools import chain
from threading import Thread
from typing import Annotated, Any

import typer

from fusion_platform.cli.output import print_table
from fusion_platform.cli.parameters import AsCsv
from fusion_platform.core.errors import FusionError


def sql(
    query: Annotated[str, typer.Argument(help="DuckDB SQL. `SHOW TABLES` lists the views.")],
    csv: AsCsv = False,
) -> None:
    """Query the feature store's catalogue."""
    import duckdb

    from fusion_platform.store.catalogue import connect
    from fusion_platform.store.objects import Store

    try:
        with connect(Store.open(), query) as connection:
            if not connection.extract_statements(query):
                raise FusionError("The query is empty. `SHOW TABLES` lists the views.")
            result = _interruptibly(connection, partial(connection.execute, query))
            batches = iter(partial(_interruptibly, connection, partial(result.fetchmany, 10_000)), [])
            print_table([name for name, *_ in result.description], chain.from_iterable(batches), csv)
    except duckdb.Error as error:
        raise FusionError(str(error)) from None


def _interruptibly(connection: Any, call: Callable[[], Any]) -> Any:
    """Return `call()`, run in another thread so that this one can act on Ctrl-C, which DuckDB can miss in a query."""
    running: Future[Any] = Future()  # made first, since Ctrl-C may come while the thread starts

    def run() -> None:
        if running.set_running_or_notify_cancel():
            try:
                running.set_result(call())
            except Exception as error:
                running.set_exception(error)

    try:
        Thread(target=run).start()
        while not wait([running], timeout=0.1).done:
            pass
    finally:
        running.cancel()
        while not running.done():  # repeated, since DuckDB ignores an interrupt between two statements
            connection.interrupt()
            wait([running], timeout=0.05)
    return running.result()
