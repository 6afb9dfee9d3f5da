from typing import Annotated

import typer

from fusion_platform.cli.output import print_table
from fusion_platform.cli.parameters import AsCsv
from fusion_platform.errors import FusionError


def sql(
    query: Annotated[str, typer.Argument(help="DuckDB SQL. `SHOW TABLES` lists the views.")],
    csv: AsCsv = False,
) -> None:
    """Query the feature store's catalogue."""
    import duckdb

    from fusion_platform.store.catalogue import connect
    from fusion_platform.store.objects import Store

    try:
        with connect(Store.open()) as connection:
            if not connection.extract_statements(query):
                raise FusionError("The query is empty. `SHOW TABLES` lists the views.")
            result = connection.execute(query)
            print_table([name for name, *_ in result.description], iter(result.fetchone, None), csv)
    except duckdb.Error as error:
        raise FusionError(str(error)) from None
