import sys
from pathlib import Path
from typing import Annotated

import duckdb
import typer

from cratehouse.cli import options
from cratehouse.cli.results import Format, print_result
from cratehouse.common.errors import CratehouseError
from cratehouse.connection import connect
from cratehouse.models.sql_files import read_sql

# On a read-only catalog, CREATE and SET reach only this connection. COPY, EXPORT and ATTACH could write files.
_HARMLESS = {"SELECT", "EXPLAIN", "SET", "VARIABLE_SET", "CREATE", "CREATE_FUNC", "MULTI", "CALL", "PRAGMA"}


def sql(
    query: Annotated[
        str | None, typer.Argument(metavar="[QUERY]", help="The query, or `-` to read standard input.")
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--file", "-f", metavar="FILE", help="Read the query from a file.")
    ] = None,
    format: Annotated[Format, typer.Option(help="`json` is an array of objects.")] = Format.table,
    snapshot: Annotated[
        str | None, typer.Option(metavar="ID", help="An earlier snapshot, as `status` lists it.")
    ] = None,
    data: options.Data = None,
) -> None:
    """Run a read-only query.

    Example: `cratehouse sql "FROM crates ORDER BY dependent_count DESC LIMIT 10"`
    """
    if (query is None) == (file is None):
        raise typer.BadParameter("Give either a query or -f FILE.")
    text = read_sql(file) if file else sys.stdin.read() if query == "-" else query or ""
    with connect(data, snapshot=snapshot) as db:
        try:
            statements = db.extract_statements(text)
            if not statements:
                raise typer.BadParameter("The query is empty.")
            for statement in statements:
                if statement.type.name not in _HARMLESS:
                    raise CratehouseError(
                        f"`sql` is read-only and does not run {statement.type.name}. To save a result, use --format."
                    )
            results = (result for statement in statements if (result := db.sql(statement)) is not None)
            for number, result in enumerate(results):
                if number and format is Format.table:
                    print()
                print_result(result, format)
        except duckdb.Error as error:
            raise CratehouseError(str(error)) from error
