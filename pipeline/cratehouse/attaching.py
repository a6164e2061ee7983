"""Gives a DuckDB connection of the user's own the warehouse, its macros and the solver."""

import os
import re
from functools import partial

import duckdb

from cratehouse.common.database import Connection, literal, quoted, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.connection import catalog_file
from cratehouse.resolution import install_macros
from cratehouse.warehouse.manifest import Entry

_TABLE_MACRO = re.compile(r"CREATE\s+(?:OR\s+REPLACE\s+)?(?:MACRO|FUNCTION)\s+(.*?\)\s*AS\s+TABLE)\b(.*)", re.I | re.S)
_IS_ATTACHED = "SELECT count(*) FROM duckdb_databases() WHERE lower(database_name) = lower(?)"


def attach(connection: Connection, data: str | os.PathLike[str] | None = None, alias: str = "cratehouse") -> None:
    """Attaches the published snapshot of `data` read-only, as the database `alias`.

    Its tables and macros then need no prefix, on this connection and on its cursors. A table of your own that has the
    same name comes first in your queries, and `alias.NAME` still gives ours. Attach again to see a newer snapshot.
    """
    database, macros = quoted(alias), quoted(f"{alias}_macros")
    ours = [f"{macros}.main", f"{database}.main", f"{database}.internal"]
    current = scalar(connection, "SELECT [current_database(), current_schema()]")
    listed = re.findall(r'(?:"[^"]*"|[^,])+', scalar(connection, "SELECT current_setting('search_path')"))
    # The first schema of the path is where a new table goes, so it stays the user's.
    own = [each for each in listed if each.replace('"', "") not in [name.replace('"', "") for name in ours]]
    own = own or [".".join(map(quoted, current))]
    with catalog_file(data) as file:
        try:
            if scalar(connection, _IS_ATTACHED, [f"{alias}_macros"]):
                connection.execute(f"SET search_path = {literal(','.join(own))}; DETACH {macros}; DETACH {database}")
            connection.execute(f"ATTACH {literal(file.path)} AS {database} (TYPE duckdb, READ_ONLY)")
            connection.execute(f"ATTACH ':memory:' AS {macros} (READ_WRITE)")
        except duckdb.Error as error:
            raise CratehouseError(f"Cannot attach {file.path} as {alias}: {error}") from error
    _set_path(connection, [*own, *ours])
    entries = file.manifest.entries
    for entry in (each for each in entries if each.kind == "table macro" and "." not in each.name):
        connection.execute(_bound_to(database, macros, entry, entries))
    descriptions = {entry.name: entry.description for entry in entries}
    install_macros(connection, None, descriptions, database, partial(_set_path, schemas=[*own, *ours]))


def _set_path(connection: Connection, schemas: list[str]) -> None:
    connection.execute(f"SET search_path = {literal(','.join(schemas))}")


def _bound_to(database: str, macros: str, macro: Entry, entries: list[Entry]) -> str:
    """A macro looks its tables up where it is called, and would read one of the user's that has the name of ours."""
    found = _TABLE_MACRO.match(macro.sql)
    assert found
    names = (quoted(each.name) for each in entries if each.kind in ("table", "view") and "." not in each.name)
    tables = ", ".join(f"{name} AS NOT MATERIALIZED (FROM {database}.main.{name})" for name in names)
    return f"CREATE MACRO {macros}.main.{found[1].removeprefix('main.')} WITH {tables} FROM ({found[2]}\n)"
