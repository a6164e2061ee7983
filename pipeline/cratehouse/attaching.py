"""Gives a DuckDB connection of the user's own the warehouse, its macros and the solver."""

import re
from functools import partial

import duckdb

from cratehouse.common.database import Connection, literal, quoted, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.connection import catalog_file
from cratehouse.resolution import install_macros
from cratehouse.warehouse.layout import NamedData
from cratehouse.warehouse.stored_files import FETCHING_FUNCTION

ALIAS = "cratehouse"
# NULL unless a warehouse is attached under that name.
_OUR_MACROS = """
    SELECT string_agg(macro_definition) FROM duckdb_functions()
    WHERE lower(database_name) = lower(?) AND schema_name = 'internal'
        AND function_name IN ('snapshot_id', 'stored_files')"""


def attach(connection: Connection, data: NamedData = None, alias: str = ALIAS) -> None:
    """Attaches the published snapshot of `data` read-only, as the database `alias`.

    Its tables and macros then need no prefix, on this connection and on its cursors. A table of your own that has the
    same name comes first in your queries, and `alias.NAME` still gives ours. Attach again to see a newer snapshot.
    """
    database, (own, ours) = quoted(alias), _schemas(connection, alias)
    with catalog_file(data) as file:
        try:
            if macros := scalar(connection, _OUR_MACROS, [alias]):
                _set_path(connection, own)
                _detach(connection, database, macros)
            file.prepare(connection)
            connection.execute(f"ATTACH {literal(file.path)} AS {database} (TYPE duckdb, READ_ONLY)")
        except duckdb.Error as error:
            raise CratehouseError(f"Cannot attach {file.path} as {alias}: {error}") from error
    _set_path(connection, [*own, *ours])
    descriptions = {entry.name: entry.description for entry in file.manifest.entries}
    install_macros(connection, None, descriptions, database, partial(_set_path, schemas=[*own, *ours]), file)


def add_to_path(connection: Connection, alias: str) -> None:
    """Puts an attached warehouse back on the search path, so that its names need no prefix."""
    own, ours = _schemas(connection, alias)
    _set_path(connection, [*own, *ours])


def _detach(connection: Connection, database: str, macros: str) -> None:
    """Detaches a warehouse. For one from a store, whose `macros` name a Python function, its fetched files go too."""
    connection.execute(f"DETACH {database}")
    for function in re.findall(rf"{FETCHING_FUNCTION}\w+", macros):
        from cratehouse.storage.reading import release

        release(function)


def _schemas(connection: Connection, alias: str) -> tuple[list[str], list[str]]:
    """Returns the user's schemas on the search path, and the warehouse's schemas.

    The user's must come first on the path, because a new table goes into the first schema.
    """
    ours = [f"{quoted(alias)}.main", f"{quoted(alias)}.internal"]
    current = scalar(connection, "SELECT [current_database(), current_schema()]")
    listed = re.findall(r'(?:"[^"]*"|[^,])+', scalar(connection, "SELECT current_setting('search_path')"))
    own = [schema for schema in listed if schema.replace('"', "") not in [name.replace('"', "") for name in ours]]
    return own or [".".join(map(quoted, current))], ours


def _set_path(connection: Connection, schemas: list[str]) -> None:
    connection.execute(f"SET search_path = {literal(','.join(schemas))}")
