"""Keeps a user's statements from writing files.

A read-only catalog protects only itself. DuckDB's own switch, `enable_external_access`, would also stop a query from
reading the user's CSV files.
"""

import re
from itertools import pairwise

import duckdb

from cratehouse.common.database import Connection, literal
from cratehouse.common.errors import CratehouseError

# On a read-only catalog, CREATE and SET reach only this connection.
_HARMLESS = {"SELECT", "EXPLAIN", "SET", "VARIABLE_SET", "CREATE", "CREATE_FUNC", "MULTI", "CALL", "PRAGMA"}
# These run statements that the query does not spell out.
_INDIRECT = re.compile(r"\b(?:import_database|json_execute_serialized_sql)\b", re.IGNORECASE)
_SECRET = re.compile(r"CREATE (?:OR REPLACE )?(?:PERSISTENT SECRET|SECRET (?:IF NOT EXISTS )?(?:\S+ )?IN) ")
# Each of these makes DuckDB write a profile, a log or an extension.
_WRITING_SETTINGS = {
    "autoinstall_known_extensions",
    "log_query_path",
    "logging_sink",
    "profile_output",
    "profiling_output",
}


def lock_writing_settings(db: Connection) -> None:
    """Locks the settings with which a query could make DuckDB write a file.

    The lock also applies to functions that change a setting, such as `enable_profiling`.
    """
    settings = dict(db.execute("SELECT name, value FROM duckdb_settings()").fetchall())
    if settings.pop("lock_configuration") == "false":
        allowed = settings.keys() - _WRITING_SETTINGS - {"allowed_configs"}
        db.execute(f"SET allowed_configs = [{', '.join(map(literal, allowed))}]; SET lock_configuration = true")


def checked_statements(db: Connection, text: str) -> list[duckdb.Statement]:
    """Splits `text` into statements. Raises an error if any of them would write."""
    statements = db.extract_statements(text)
    for statement in statements:
        if refused := _what_writes(statement):
            raise CratehouseError(f"`sql` is read-only and does not run {refused}. To save a result, use -o FILE.")
    return statements


def _what_writes(statement: duckdb.Statement) -> str | None:
    """Returns the name of the part of a statement that would write, such as `COPY`, or None."""
    if statement.type.name not in _HARMLESS:
        return statement.type.name
    words = tokens_of(statement.query)
    # A COPY can also follow EXPLAIN and its options, or be the body of a CTE. A column may be named `copy` too.
    for place, (before, word) in enumerate(pairwise(words)):
        if (
            word == "COPY"
            and before in ("(", ")", "EXPLAIN", "ANALYZE", "ANALYSE", "VERBOSE")
            and "TO" in words[place:]
        ):
            return "COPY"
    if _SECRET.search(" ".join(words)):
        return "CREATE PERSISTENT SECRET"
    if ("IMPORT", "DATABASE") in pairwise(words):
        return "IMPORT DATABASE"
    indirect = _INDIRECT.search(statement.query)
    return indirect[0] if indirect else None


def tokens_of(query: str) -> list[str]:
    """Returns each token of a query in capitals, without comments. A symbol or string gives only its first byte."""
    # The tokenizer counts bytes.
    content = query.encode()
    word = re.compile(rb"\w+|.", re.DOTALL)
    starts = [start for start, kind in duckdb.tokenize(query) if kind != duckdb.token_type.comment]
    return [found[0].decode("latin-1").upper() for start in starts if (found := word.match(content, start))]
