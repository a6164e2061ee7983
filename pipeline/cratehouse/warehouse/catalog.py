"""Writes `warehouse.duckdb`: the views, macros and comments of one snapshot, and whatever the user made there."""

import os
import zlib
from contextlib import suppress
from pathlib import Path

import duckdb

from cratehouse.common.database import (
    Connection,
    is_no_fault_of_the_query,
    literal,
    open_database,
    qualified,
    quoted,
    read_files,
    scalar,
)
from cratehouse.common.errors import WriteError
from cratehouse.common.files import writing
from cratehouse.common.parquet_types import read_rows
from cratehouse.common.terminal import log
from cratehouse.warehouse import sealing
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.manifest import Entry, Kind, Snapshot

# DuckDB 1.x cannot open the default format.
STORAGE_VERSION = "v1.4.0"
KEYWORDS: dict[Kind, str] = {"table": "VIEW", "view": "VIEW", "macro": "MACRO", "table macro": "MACRO TABLE"}
_OBJECTS = """
    SELECT DISTINCT lower(if(schema_name = 'main', name, schema_name || '.' || name)), keyword, comment
    FROM (
        SELECT database_name, schema_name, table_name AS name, 'TABLE' AS keyword, comment FROM duckdb_tables()
        UNION ALL SELECT database_name, schema_name, view_name, 'VIEW', comment FROM duckdb_views() WHERE NOT internal
        UNION ALL SELECT database_name, schema_name, function_name,
            if(function_type = 'macro', 'MACRO', 'MACRO TABLE'), comment
            FROM duckdb_functions() WHERE NOT internal
    )
    WHERE database_name = current_database()
"""


def definition(entry: Entry, snapshot: Path) -> str:
    """The statements that create the entry. One of ours is sealed, and comes with its twin if it has one."""
    if entry.kind == "table":
        statement = f"CREATE VIEW {qualified(entry.name)} AS SELECT * FROM {files_of(entry, snapshot)}"
    else:
        statement = entry.sql if entry.is_users else sealing.sealed(entry.sql)
    return statement + _twin(entry, statement)


def twin_of_stored(entry: Entry) -> str:
    """The statements, if any, that create the twin of a table whose rows are in the database itself."""
    return _twin(entry, f"CREATE VIEW {qualified(entry.name)} AS FROM main.{qualified(entry.name)}")


def _twin(entry: Entry, statement: str) -> str:
    if entry.is_users or not sealing.has_twin(entry.name):
        return ""
    about = f"`{entry.name}` for our own views and macros, under a name that nothing of yours can hide."
    return f"\n; {sealing.twin(statement)}\n; COMMENT ON {KEYWORDS[entry.kind]} {sealing.TWIN}{entry.name} IS '{about}'"


def files_of(entry: Entry, snapshot: Path) -> str:
    # Files are named one by one, so that a query fails if one is gone. An entry lists them once it is published.
    files = [snapshot / part.file for part in entry.parts] or parts(snapshot, entry.name)
    if not entry.is_users:
        return read_files(files)
    with open_database(threads=1) as db:
        return read_rows(db, files)


def define(db: Connection, entries: list[Entry], snapshot: Path) -> None:
    """Leaves out a model of the user's that no longer binds, for instance because a server that it reads is down."""
    db.execute("CREATE SCHEMA IF NOT EXISTS internal")
    db.execute(f"CREATE OR REPLACE MACRO internal.snapshot_id() AS {literal(snapshot.name)}")
    db.execute("COMMENT ON MACRO internal.snapshot_id IS 'The snapshot whose files this catalog names.'")
    for entry in entries:
        if not entry.is_users:
            _define(db, entry, snapshot)
            continue
        try:
            define_alone(db, entry, snapshot)
        except duckdb.Error as error:
            if is_no_fault_of_the_query(error):
                raise
            log.warning(f"Your model `{entry.name}` is left out of the catalog: {error}")


def define_alone(db: Connection, entry: Entry, snapshot: Path) -> None:
    """Uses a transaction of its own, because DuckDB finds out only at the commit what its format cannot store."""
    db.begin()
    try:
        _define(db, entry, snapshot)
    except BaseException:
        db.rollback()
        raise
    db.commit()


def _define(db: Connection, entry: Entry, snapshot: Path) -> None:
    db.execute(definition(entry, snapshot))
    comment_on(db, entry, KEYWORDS[entry.kind])


def comment_on(db: Connection, entry: Entry, keyword: str) -> None:
    name = qualified(entry.name)
    comments = [f"COMMENT ON {keyword} {name} IS {literal(entry.description)}"]
    comments += [
        f"COMMENT ON COLUMN {name}.{quoted(column)} IS {literal(text)}"
        for column, text in entry.columns.items()
        if text
    ]
    db.execute(";".join(comments))


def write(path: Path, snapshot: Snapshot, previous: list[Entry]) -> list[str]:
    """Makes `path`, which is absent or a copy of the last catalog, name `snapshot`.

    Returns the names of the user's objects that were dropped because one of ours has the same name.
    """
    entries = snapshot.manifest.entries
    with writing(path), open_database(path, storage_compatibility_version=STORAGE_VERSION) as db:
        # Replacing an object drops its comment, which tells the user's version of it from ours.
        ours = {(entry.name, KEYWORDS[entry.kind], entry.description) for entry in previous}
        wanted = {(entry.name, KEYWORDS[entry.kind].startswith("MACRO")) for entry in entries}
        order = {entry.name: place for place, entry in enumerate(previous)}
        displaced, unchanged = [], _unchanged(db, snapshot, previous)
        kept, twins = set(), []
        db.begin()
        for name, keyword, comment in sorted(db.execute(_OBJECTS).fetchall(), key=lambda row: -order.get(row[0], 0)):
            is_ours = (name, keyword, comment) in ours
            if name.startswith(sealing.TWIN):
                twins.append((name, keyword))
            elif is_ours and name in unchanged:
                kept.add(name)
            elif is_ours or (name, keyword.startswith("MACRO")) in wanted:
                db.execute(f"DROP {keyword} IF EXISTS {qualified(name)} CASCADE")
                displaced += [] if is_ours else [name]
        for name, keyword in twins:
            if name.removeprefix(sealing.TWIN) not in kept:
                db.execute(f"DROP {keyword} {qualified(name)} CASCADE")
        define(db, [entry for entry in entries if not (entry.is_users or entry.name in kept)], snapshot.path)
        db.execute(f"CREATE OR REPLACE MACRO internal.defined_by() AS {literal(_definer(snapshot))}")
        db.execute("COMMENT ON MACRO internal.defined_by IS 'What defined the shipped views and macros.'")
        db.execute(f"CREATE OR REPLACE MACRO internal.snapshot_folder() AS {literal(snapshot.path)}")
        db.execute("COMMENT ON MACRO internal.snapshot_folder IS 'Where the files that this catalog names lie.'")
        db.commit()
        define(db, [entry for entry in entries if entry.is_users], snapshot.path)
        # Closing would also move the changes from the log into the file, but would say nothing if that failed.
        db.execute("CHECKPOINT")
    if log_of(path).exists() or snapshot_named_by(path) != snapshot.path.name:
        raise WriteError(f"Cannot write {path}: it does not hold what was written to it. Check the free space.")
    return displaced


def _definer(snapshot: Snapshot) -> str:
    sealed_by = zlib.crc32(Path(sealing.__file__).read_bytes())
    return f"{snapshot.manifest.shipped} {sealed_by:x} duckdb {duckdb.__version__}"


def _unchanged(db: Connection, snapshot: Snapshot, previous: list[Entry]) -> set[str]:
    """The shipped views and macros that the catalog may keep. They name no file, and DuckDB is slow to define them."""
    with suppress(duckdb.CatalogException):
        if scalar(db, "SELECT internal.defined_by()") == _definer(snapshot):
            shipped = (entry for entry in snapshot.manifest.entries if entry.kind != "table" and not entry.is_users)
            return {entry.name for entry in shipped if entry in previous}
    return set()


def copy(descriptor: int, target: Path) -> None:
    """Reads by position, because the descriptor may be one that DuckDB is using."""
    with writing(target), target.open("wb") as file:
        while block := os.pread(descriptor, 1 << 20, file.tell()):
            file.write(block)


def log_of(database: Path) -> Path:
    return database.with_name(database.name + ".wal")


def snapshot_named_by(path: Path) -> str:
    with open_database() as db:
        db.execute(f"ATTACH {literal(path)} AS published (READ_ONLY)")
        return str(scalar(db, "SELECT published.internal.snapshot_id()"))


def count_rows(db: Connection, entries: list[Entry]) -> dict[str, int]:
    """Those of each public table. The entries must be defined in `db`."""
    public = [entry.name for entry in entries if entry.kind == "table" and "." not in entry.name]
    return {name: scalar(db, f"SELECT count(*) FROM {qualified(name)}") for name in public}
