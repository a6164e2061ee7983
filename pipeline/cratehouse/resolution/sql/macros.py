"""Puts the solver behind the macros that resolve, for one connection and its cursors.

The catalog must work without Python, so its macros walk in SQL. Temporary macros of the same names hide them. Each
passes its arguments to one of `functions.py`, up to 2,048 calls at a time, and gets back rows or an error.
They name no table, because DuckDB would open its files as soon as the macro is made. They call built-in functions
by their full names, which no macro of the user's can hide.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple
from uuid import uuid4

from duckdb.func import FunctionNullHandling, PythonUDFType

from cratehouse.common.database import Connection, literal
from cratehouse.resolution.model import Partitions
from cratehouse.resolution.sql.calls import Calls


class _Macro(NamedTuple):
    parameters: str
    # What the macro passes to its function.
    arguments: str
    columns: str


_MACROS = {
    "resolve": _Macro(
        "name, vers := NULL, with_features := [], with_defaults := true, as_of := NULL, for_rust := NULL, "
        "target := NULL",
        "name::VARCHAR, vers::VARCHAR, with_features::VARCHAR[], with_defaults::BOOLEAN, "
        "internal.utc(as_of)::TIMESTAMP, for_rust::VARCHAR, target::VARCHAR",
        "crate VARCHAR, version VARCHAR, depth INTEGER, status VARCHAR, reason VARCHAR, reason_code VARCHAR, "
        "features VARCHAR[], dependencies VARCHAR[], is_built BOOLEAN",
    ),
    "upgrade_diff": _Macro(
        "name, from_version, to_version, with_features := [], target := NULL",
        "name::VARCHAR, from_version::VARCHAR, to_version::VARCHAR, with_features::VARCHAR[], target::VARCHAR",
        "crate VARCHAR, change VARCHAR, old_version VARCHAR, new_version VARCHAR, advisories_closed VARCHAR[], "
        "advisories_opened VARCHAR[]",
    ),
    "yank_impact": _Macro("name, vers", "name::VARCHAR, vers::VARCHAR", "crate VARCHAR, version VARCHAR"),
    "transitive_dependents_at": _Macro(
        "name, as_of",
        "name::VARCHAR, internal.utc(as_of)::TIMESTAMP",
        "crate VARCHAR, version VARCHAR, locked_versions VARCHAR[], depth INTEGER, status VARCHAR",
    ),
}
# A table of one row that DuckDB's planner estimates at hundreds. Without it DuckDB expects one row from each call, and
# hashes all the results to join them with their arguments. With it, it hashes the arguments and streams the results.
_ONE_ROW = "(SELECT 1 FROM system.main.range(1000) WHERE range % 1000 = 0)"


def install_macros(
    db: Connection,
    partitions: Partitions | None = None,
    descriptions: Mapping[str, str] = {},
    database: str | None = None,
    prepare_cursor: Callable[[Connection], None] = lambda cursor: None,
    held: object = None,
) -> None:
    """Makes `resolve` and the other macros that resolve use the solver on `db` and its cursors.

    A build passes its `partitions`, since its snapshot is not published yet. `descriptions` has the comment of each
    macro. `database` is the quoted name under which the warehouse is attached, if it is not the connection's own.
    `prepare_cursor` is called with each new cursor. `held` is kept alive until `db` and all its cursors are gone.
    """

    def install_on(cursor: Connection) -> None:
        prepare_cursor(cursor)
        install_macros(cursor, partitions, descriptions, database, prepare_cursor, held)

    for_solver = Connection.cursor(db)
    calls = Calls(db, for_solver.execute(f"USE {database}") if database else for_solver, partitions, install_on)
    for name, macro in _MACROS.items():
        call = f"{_create_function(db, calls, name, macro)}({macro.arguments})"
        db.execute(f"""
            CREATE OR REPLACE TEMP MACRO {name}({macro.parameters}) AS TABLE
            SELECT unnest(
                CASE WHEN answer.error IS NULL THEN answer.rows ELSE system.main.error(answer.error) END, max_depth := 2
            )
            FROM (SELECT {call} AS answer), {_ONE_ROW};
            COMMENT ON MACRO TABLE temp.main.{name} IS {literal(descriptions.get(name, ""))}""")


def _create_function(db: Connection, calls: Calls, name: str, macro: _Macro) -> str:
    """Registers the Python function behind a macro, and returns its name in SQL."""
    # The connections of a process to one file share their functions, and each takes its own away when it closes.
    function = f"internal_{name}_{uuid4().hex}"
    db.create_function(
        function,
        lambda *arguments: calls.answer(name, arguments),
        # The macro has cast the arguments, so they may have any type.
        None,
        db.sqltype(f"STRUCT(error VARCHAR, rows STRUCT({macro.columns})[])"),
        type=PythonUDFType.ARROW,
        null_handling=FunctionNullHandling.SPECIAL,
        # Otherwise the planner calls it, at each place to which it copies a call with constant arguments.
        side_effects=True,
    )
    return function
