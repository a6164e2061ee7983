"""Writes `warehouse.duckdb`: the views, macros and comments of one snapshot, and whatever the user made there."""

import os
import zlib
from contextlib import suppress
from pathlib import Path

import duckdb

from cratehouse.common import shipped
from cratehouse.common.database import (
    Connection,
    is_no_fault_of_the_query,
    literal,
    open_database,
    qualified,
    quoted,
    scalar,
    scratch_cursor,
)
from cratehouse.common.errors import WriteError
from cratehouse.common.files import writing
from cratehouse.common.terminal import log
from cratehouse.warehouse import sealing
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.manifest import Entry, Kind, Snapshot
from cratehouse.warehouse.stored_files import read_stored
from cratehouse.warehouse.table_files import read_table

# DuckDB 1.x cannot open the default format.
STORAGE_VERSION = "v1.4.0"
KEYWORDS: dict[Kind, str] = {"table": "VIEW", "view": "VIEW", "macro": "MACRO", "table macro": "MACRO TABLE"}


def definition(entry: Entry, snapshot: Path, stored: bool = False) -> str:
    """Returns the SQL that creates the entry's view or macro. A table becomes a view of its Parquet files.

    Cratehouse's own views and macros are rewritten to read copies in the schema `internal`, which a user's CTE or
    temporary table of the same name cannot hide. If they read this entry, the SQL also creates its copy there.
    With `stored`, the files are named as in a store.
    """
    if entry.kind == "table":
        statement = f"CREATE VIEW {qualified(entry.name)} AS SELECT * FROM {files_of(entry, snapshot, stored)}"
    else:
        statement = entry.sql if entry.is_users else sealing.sealed(entry.sql)
    return statement + _twin(entry, statement)


def twin_of_stored(entry: Entry) -> str:
    """Returns the SQL that creates a view in `internal` of a table in an exported DuckDB file, or "" if none is needed.

    Cratehouse's own views and macros read the table through that view, whose name no object of a user's can hide.
    """
    return _twin(entry, f"CREATE VIEW {qualified(entry.name)} AS FROM main.{qualified(entry.name)}")


def _twin(entry: Entry, statement: str) -> str:
    """Returns the SQL to append to `statement` that creates the same object again in `internal`, or "" if not needed.

    Cratehouse's own views and macros read that copy, because no CTE or temporary table of a user's can hide its name.
    """
    if entry.is_users or not sealing.has_twin(entry.name):
        return ""
    about = f"`{entry.name}` for our own views and macros, under a name that nothing of yours can hide."
    return f"\n; {sealing.twin(statement)}\n; COMMENT ON {KEYWORDS[entry.kind]} {sealing.TWIN}{entry.name} IS '{about}'"


def files_of(entry: Entry, snapshot: Path, stored: bool = False) -> str:
    """Returns a SQL table expression that reads the Parquet files of a table in this snapshot."""
    # Files are named one by one, so that a query fails if one is gone. Only a published entry lists its files.
    files = [snapshot / part.file for part in entry.parts] or parts(snapshot, entry.name)
    with scratch_cursor() as db:
        return read_table(db, files, (lambda some: read_stored(entry.parts[some])) if stored else None)


def define(db: Connection, entries: list[Entry], snapshot: Path, stored: bool = False) -> None:
    """Creates the entries' views and macros in `db`, with their comments.

    A user's model that can no longer be created, as when a server that it reads is down, is left out with a warning.
    """
    db.execute("CREATE SCHEMA IF NOT EXISTS internal")
    _define_constant(db, "snapshot_id", snapshot.name, "The snapshot whose files this catalog names.")
    for entry in entries:
        if not entry.is_users:
            _define(db, entry, snapshot, stored)
            continue
        try:
            define_alone(db, entry, snapshot, stored)
        except duckdb.Error as error:
            if is_no_fault_of_the_query(error):
                raise
            log.warning(f"Your model `{entry.name}` is left out of the catalog: {error}")


def define_alone(db: Connection, entry: Entry, snapshot: Path, stored: bool = False) -> None:
    """Creates one entry in a transaction of its own, and raises if that fails.

    DuckDB finds out only at the commit that the file's storage format cannot hold a definition.
    """
    db.begin()
    try:
        _define(db, entry, snapshot, stored)
    except BaseException:
        db.rollback()
        raise
    db.commit()


def _define(db: Connection, entry: Entry, snapshot: Path, stored: bool) -> None:
    db.execute(definition(entry, snapshot, stored))
    comment_on(db, entry, KEYWORDS[entry.kind])


def define_folder(db: Connection, folder: object) -> None:
    _define_constant(db, "snapshot_folder", folder, "Where the files that this catalog names lie.")


def _define_constant(db: Connection, name: str, value: object, comment: str) -> None:
    """Creates the macro `internal.NAME()`, which gives `value` as a text."""
    db.execute(f"CREATE OR REPLACE MACRO internal.{name}() AS {literal(value)}")
    db.execute(f"COMMENT ON MACRO internal.{name} IS {literal(comment)}")


def comment_on(db: Connection, entry: Entry, keyword: str) -> None:
    """Stores the descriptions of a table, view or macro and of its columns as DuckDB comments.

    `keyword` is its kind in SQL, such as VIEW.
    """
    name = qualified(entry.name)
    comments = [f"COMMENT ON {keyword} {name} IS {literal(entry.description)}"]
    comments += [
        f"COMMENT ON COLUMN {name}.{quoted(column)} IS {literal(text)}"
        for column, text in entry.columns.items()
        if text
    ]
    db.execute(";".join(comments))


def opened(path: Path) -> Connection:
    """Opens a catalog file, or creates it, in order to define objects in it."""
    # Defining objects reads no rows. DuckDB's threads and its optimizer would add half to the time that it takes.
    return open_database(path, storage_compatibility_version=STORAGE_VERSION, threads=1, enable_optimizer=False)


def write(path: Path, snapshot: Snapshot, previous: list[Entry]) -> list[str]:
    """Creates the views and macros of `snapshot` in the DuckDB file `path`, which is new or a copy of the last one.

    `previous` lists the objects that the last build made in that copy. They are replaced, and those that the user made
    by hand stay. Returns the names of the user's objects that were dropped because the snapshot has the same name.
    """
    entries, is_copy = snapshot.manifest.entries, path.exists()
    with writing(path), opened(path) as db:
        objects = db.execute(shipped.query("warehouse/catalog_objects")).fetchall() if is_copy else []
        # Replacing an object drops its comment, which tells the user's version of it from ours.
        ours = {(entry.name, KEYWORDS[entry.kind], entry.description) for entry in previous}
        wanted = {(entry.name, "macro" in entry.kind) for entry in entries}
        kept = {name for name, _, _ in ours.intersection(objects)} & _unchanged(db, snapshot, previous)
        displaced = []
        db.begin()
        for name, keyword, comment in objects:
            is_ours = (name, keyword, comment) in ours or name.startswith(sealing.TWIN)
            if not is_ours and (name, "MACRO" in keyword) in wanted:
                displaced.append(name)
            elif not is_ours or name.removeprefix(sealing.TWIN) in kept:
                continue
            db.execute(f"DROP {keyword} IF EXISTS {qualified(name)} CASCADE")
        define(db, [entry for entry in entries if not (entry.is_users or entry.name in kept)], snapshot.path)
        _define_constant(db, "defined_by", _definer(snapshot), "What defined the shipped views and macros.")
        define_folder(db, snapshot.path)
        db.commit()
        define(db, [entry for entry in entries if entry.is_users], snapshot.path)
        # Closing would also move the changes from the log into the file, but would say nothing if that failed.
        db.execute("CHECKPOINT")
    if log_of(path).exists() or snapshot_named_by(path) != snapshot.path.name:
        raise WriteError(f"Cannot write {path}: it does not hold what was written to it. Check the free space.")
    return displaced


def _definer(snapshot: Snapshot) -> str:
    """Returns a text that changes whenever the views and macros that Cratehouse ships have to be created again.

    That is when their SQL changes, or the code that rewrites the names in it (`sealing.py`), or the version of DuckDB.
    """
    sealed_by = zlib.crc32(Path(sealing.__file__).read_bytes())
    return f"{snapshot.manifest.shipped} {sealed_by:x} duckdb {duckdb.__version__}"


def _unchanged(db: Connection, snapshot: Snapshot, previous: list[Entry]) -> set[str]:
    """Returns the names of Cratehouse's own views and macros that `db` already defines as `snapshot` needs them.

    They name no Parquet file, so they can stay. Creating them again would double the time for writing the DuckDB file.
    """
    with suppress(duckdb.CatalogException):
        if scalar(db, "SELECT internal.defined_by()") == _definer(snapshot):
            ours = (entry for entry in snapshot.manifest.entries if entry.kind != "table" and not entry.is_users)
            return {entry.name for entry in ours if entry in previous}
    return set()


def copy(descriptor: int, target: Path) -> None:
    """Copies an open file to `target` without moving the descriptor's position, since DuckDB may be using it."""
    with writing(target), target.open("wb") as file:
        while block := os.pread(descriptor, 1 << 20, file.tell()):
            file.write(block)


def log_of(database: Path) -> Path:
    """Returns the path of a DuckDB file's write-ahead log."""
    return Path(f"{database}.wal")


def snapshot_named_by(path: Path) -> str:
    """Opens a `warehouse.duckdb` and returns the id of the snapshot whose Parquet files its views read."""
    with open_database(threads=1) as db:
        db.execute(f"ATTACH {literal(path)} AS published (READ_ONLY)")
        return str(scalar(db, "SELECT published.internal.snapshot_id()"))


def count_rows(db: Connection, entries: list[Entry]) -> dict[str, int]:
    """Counts the rows of each public table among the entries, which must be defined in `db`."""
    public = [entry.name for entry in entries if entry.kind == "table" and "." not in entry.name]
    return {name: scalar(db, f"SELECT count(*) FROM {qualified(name)}") for name in public}
