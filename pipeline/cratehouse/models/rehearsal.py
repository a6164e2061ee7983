"""Tries each user's model in a throwaway DuckDB file, so that one which `warehouse.duckdb` cannot hold fails alone.

The database that builds the models accepts more than that file does: it is in memory, and has the dependency solver.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from uuid import uuid4

import duckdb

from cratehouse.common.database import Connection, is_no_fault_of_the_query, literal, qualified, quoted, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import writing
from cratehouse.common.parquet_types import types_within
from cratehouse.common.syntax import nodes, parsed, statement_in
from cratehouse.warehouse import catalog
from cratehouse.warehouse.manifest import Entry
from cratehouse.warehouse.staging import Staging


@contextmanager
def rehearsal(connection: Connection, staging: Staging) -> Iterator[Callable[[Entry], None]]:
    """Yields a function that raises for a user's table, view or macro which `warehouse.duckdb` could not hold.

    It finds out by creating the object in a throwaway file of the same format. Give it objects in dependency order.
    """
    name, file = f"rehearsal_{uuid4().hex}", staging.work / "rehearsal.duckdb"
    # The cursor that the connection itself would make has the solver's macros.
    with Connection.cursor(connection) as db:
        own = scalar(db, "SELECT current_database()")
        with writing(file):
            db.execute(f"ATTACH {literal(file)} AS {name} (READ_WRITE, STORAGE_VERSION '{catalog.STORAGE_VERSION}')")
        try:
            with writing(file):
                db.execute(f"CREATE SCHEMA {name}.internal")
            schemas = (f"{database}.{schema}" for schema in ("main", "internal") for database in (name, quoted(own)))
            db.execute(f"SET search_path = {literal(','.join(schemas))}")
            yield partial(_rehearse, db, staging, own)
        finally:
            db.execute(f"USE {quoted(own)}; DETACH {name}")


def _rehearse(db: Connection, staging: Staging, database: str, entry: Entry) -> None:
    if entry.kind != "table":
        _refuse_database_name(entry, database)
    try:
        catalog.define_alone(db, entry, staging.snapshot)
    except (duckdb.TransactionException, duckdb.BinderException, duckdb.CatalogException) as error:
        if is_no_fault_of_the_query(error):
            raise
        remedy = "Compute it in a model that says `CREATE TABLE`."
        raise CratehouseError(
            f"The catalog, which opens in plain DuckDB 1.4, cannot hold it. {remedy} {error}"
        ) from error
    if entry.kind == "view":
        rows = db.sql(f"FROM {qualified(entry.name)}")
        for column, dtype in zip(rows.columns, rows.types, strict=True):
            if "TIMESTAMPTZ_NS" in map(str, types_within(dtype)):
                cast = f"{quoted(column)}::{str(dtype).replace('TIMESTAMPTZ_NS', 'TIMESTAMPTZ')}"
                raise CratehouseError(f"With the type of `{column}`, DuckDB 1.4 would open no table. Write `{cast}`.")


def _refuse_database_name(entry: Entry, database: str) -> None:
    """Raises if a model's SQL qualifies a name with `database`, since each reader opens it under another name."""
    # A call needs three names to hold a database, since `a.f()` may be a call of `f` on the column `a`.
    for node, _ in nodes(parsed(statement_in(entry.sql, "").select)):
        path = node.get("qualified_name", {}).get("path", [])
        if len(path) > (1 if node.get("type") == "BASE_TABLE" else 2) and path[0].lower() == database.lower():
            raise CratehouseError(f"The database has another name for each reader. Leave `{path[0]}.` out.")
