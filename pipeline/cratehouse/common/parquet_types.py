"""Writes a query's rows to Parquet and reads them back with the same types, though Parquet lacks some of DuckDB's.

Such a column is stored in a type that holds each of its values, and so is an unsigned one, which Iceberg and Delta
lack. The file's metadata names the query's own type, and `read_rows` casts the column back.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from duckdb.sqltypes import DuckDBPyType

from cratehouse.common.database import Connection, copy_to, literal, quoted, read_files, unglobbed
from cratehouse.common.errors import CratehouseError

# DuckDB would round a 128-bit integer to a DOUBLE, cut an interval to milliseconds and refuse a negative one, and move
# a time of day to UTC. The others keep their values and lose their type. `sum` gives a HUGEINT, so that stays a number
# for other programs, though the very largest do not fit.
_LACKING = {
    "hugeint": "DECIMAL(38,0)",
    **dict.fromkeys(("uhugeint", "bignum", "interval", "time with time zone", "enum", "bit"), "VARCHAR"),
    **dict.fromkeys(("timestamp_s", "timestamp_ms"), "TIMESTAMP"),
}
_UNSIGNED = {"utinyint": "SMALLINT", "usmallint": "INTEGER", "uinteger": "BIGINT", "ubigint": "DECIMAL(20,0)"}
_STORED_AS = _LACKING | _UNSIGNED
# These do not come back from Parquet, or do not fit the file that `export warehouse` writes for DuckDB 1.4.
_NOT_KEPT = ("union", "tuple", "variant", "geometry", "timestamptz_ns", "type", "aggregate_state")
# The key in a file's metadata whose value is a JSON object with the SQL type that each such column is cast back to.
TYPES_KEY = "cratehouse_types"


def write_rows(db: Connection, query: str, path: Path, *more_options: str) -> None:
    """Writes a query's rows to a Parquet file from which `read_rows` gives back the same types and values.

    A column whose type cannot be restored is an error.
    """
    relation = db.sql(f"FROM ({query}\n)")
    types = dict(zip(relation.columns, relation.types, strict=True))
    for name, dtype in types.items():
        if lost := next((inner for inner in types_within(dtype) if inner.id in _NOT_KEPT), None):
            raise CratehouseError(
                f"A table cannot keep the {lost} in the column `{name}`. Cast it, as in `{quoted(name)}::JSON`."
            )
    if changed := {name: str(dtype) for name, dtype in types.items() if _stored_type(dtype, _STORED_AS) != str(dtype)}:
        values = (f"{stored_value(quoted(name), name, types[name], _STORED_AS)} AS {quoted(name)}" for name in changed)
        query = f"SELECT * REPLACE ({', '.join(values)}) FROM ({query}\n)"
        more_options += (f"KV_METADATA {{{TYPES_KEY}: {literal(json.dumps(changed))}}}",)
    copy_to(db, query, path, *more_options)


def read_rows(db: Connection, files: list[Path]) -> str:
    """Returns a SQL table expression that reads a table's Parquet files with their original types.

    The files must all have the same columns.
    """
    return cast_back(db, read_files(files), files)


def cast_back(db: Connection, stored: str, files: list[Path]) -> str:
    """Wraps `stored`, a table expression that reads `files` or copies of them, in the casts to the original types."""
    if files and (types := metadata_value(db, files[0], TYPES_KEY)):
        values = (f"CAST({quoted(name)} AS {dtype}) AS {quoted(name)}" for name, dtype in json.loads(types).items())
        return f"(SELECT * REPLACE ({', '.join(values)}) FROM {stored})"
    return stored


def metadata_value(db: Connection, file: Path, key: str) -> str | None:
    """Returns the text that a Parquet file's metadata has for `key`, if any."""
    if _may_hold(file, key):
        metadata = f"parquet_kv_metadata({literal(unglobbed(file))})"
        for (value,) in db.execute(f"SELECT decode(value) FROM {metadata} WHERE key = '{key}'").fetchall():
            return str(value)
    return None


def _may_hold(path: Path, key: str) -> bool:
    """Tells whether a file's footer may hold `key`. Few do, and asking DuckDB takes a millisecond for each."""
    try:
        with path.open("rb") as file:
            # A Parquet file ends with its footer, the footer's length in four bytes, and `PAR1`.
            file.seek(-8, os.SEEK_END)
            file.seek(-8 - int.from_bytes(file.read(4), "little"), os.SEEK_END)
            return key.encode() in file.read()
    except OSError:
        # DuckDB then says what is wrong with the file, as it would in any query.
        return True


def stores_unsigned(db: Connection, file: Path) -> bool:
    """Tells whether a Parquet file holds an unsigned integer in any column, at any depth."""
    types = db.sql(f"FROM {read_files([file])}").types
    return any(inner.id in _UNSIGNED for dtype in types for inner in types_within(dtype))


def stored_value(value: str, column: str, dtype: DuckDBPyType, stored_as: Mapping[str, str] = _LACKING) -> str:
    """Returns SQL that casts the expression `value` to a type that Parquet holds without loss.

    `stored_as` gives the replacement of each type, by default only of those that Parquet lacks. A number that is too
    large for Parquet makes the SQL fail with a message that names `column`.
    """
    if (stored := _stored_type(dtype, stored_as)) == str(dtype):
        return value
    cast = f"CAST({value} AS {stored})"
    if "hugeint" not in (inner.id for inner in types_within(dtype)):
        return cast
    as_text = str(dtype).replace("UHUGEINT", "VARCHAR").replace("HUGEINT", "VARCHAR")
    problem = (
        f"The column `{column}` has a number of 39 digits, and Parquet holds 38. Write `{quoted(column)}::{as_text}`."
    )
    return f"CASE WHEN {value} IS NULL OR TRY({cast}) IS NOT NULL THEN {cast} ELSE error({literal(problem)}) END"


def types_within(dtype: DuckDBPyType) -> list[DuckDBPyType]:
    """Lists a type and the types of its elements, fields, keys and values, at any depth."""
    return [dtype, *(inner for _, child in _children(dtype) for inner in types_within(child))]


def _children(dtype: DuckDBPyType) -> list[tuple[str, DuckDBPyType]]:
    is_nested = dtype.id in ("list", "array", "map", "struct", "tuple", "union")
    return [(name, child) for name, child in dtype.children if isinstance(child, DuckDBPyType)] if is_nested else []


def _stored_type(dtype: DuckDBPyType, stored_as: Mapping[str, str]) -> str:
    """Returns the SQL type in which values of `dtype` are stored in Parquet."""
    children = _children(dtype)
    stored = [_stored_type(child, stored_as) for _, child in children]
    if dtype.id != "array" and stored == [str(child) for _, child in children]:
        return stored_as.get(dtype.id, str(dtype))
    if dtype.id in ("list", "array"):
        return f"{stored[0]}[]"
    if dtype.id == "struct":
        stored = [f"{quoted(name)} {field_type}" for (name, _), field_type in zip(children, stored, strict=True)]
    return f"{dtype.id.upper()}({', '.join(stored)})" if dtype.id in ("struct", "map") else str(dtype)
