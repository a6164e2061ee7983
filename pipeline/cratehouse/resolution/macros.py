"""Puts the solver behind the macros that resolve, for one connection.

The catalog must work without Python, so its macros walk in SQL. Temporary macros of the same names hide them. Each
passes its arguments to a function of `sql_functions`, up to 2,048 calls at a time, and gets back rows or an error.
They name no table, because DuckDB would open its files as soon as the macro is made.
"""

from itertools import count
from typing import Any, NamedTuple

from duckdb.func import FunctionNullHandling, PythonUDFType

from cratehouse.common.database import Connection, literal
from cratehouse.resolution.scans import scan_of_parts, whole_table
from cratehouse.resolution.sessions import LazySession
from cratehouse.warehouse.manifest import Snapshot


class _Macro(NamedTuple):
    parameters: str
    # The type of each expression that the function gets.
    arguments: dict[str, str]
    columns: str


_MACROS = {
    "resolve": _Macro(
        "name, vers := NULL, with_features := [], with_defaults := true, as_of := NULL, for_rust := NULL",
        {
            "name": "VARCHAR",
            "vers": "VARCHAR",
            "with_features": "VARCHAR[]",
            "with_defaults": "BOOLEAN",
            "internal.utc(as_of)": "TIMESTAMP",
            "for_rust": "VARCHAR",
        },
        "crate VARCHAR, version VARCHAR, depth INTEGER, status VARCHAR, reason VARCHAR, reason_code VARCHAR, "
        "features VARCHAR[], dependencies VARCHAR[]",
    ),
    "yank_impact": _Macro("name, vers", {"name": "VARCHAR", "vers": "VARCHAR"}, "crate VARCHAR, version VARCHAR"),
    "transitive_dependents_at": _Macro(
        "name, as_of",
        {"name": "VARCHAR", "internal.utc(as_of)": "TIMESTAMP"},
        "crate VARCHAR, version VARCHAR, locked_versions VARCHAR[], depth INTEGER, status VARCHAR",
    ),
}
_serials = count()


def install(db: Connection, snapshot: Snapshot | None = None) -> None:
    """`snapshot` is the one that the catalog names. Without it the solver reads the catalog's tables."""
    lazy = LazySession.of(db, scan_of_parts(snapshot.path, snapshot.manifest.boundaries) if snapshot else whole_table)
    descriptions = {entry.name: entry.description for entry in snapshot.manifest.entries} if snapshot else {}
    for name, macro in _MACROS.items():
        # The catalog of an earlier format lacks some of them, and what they need.
        if snapshot and name not in descriptions:
            continue
        arguments = ", ".join(f"{expression}::{kind}" for expression, kind in macro.arguments.items())
        db.execute(f"""
            CREATE TEMP MACRO {name}({macro.parameters}) AS TABLE
            SELECT unnest(CASE WHEN answer.error IS NULL THEN answer.rows ELSE error(answer.error) END, max_depth := 2)
            FROM (SELECT {_create_function(db, lazy, name, macro)}(row({arguments})) AS answer)""")
        if snapshot:
            db.execute(f"COMMENT ON MACRO TABLE temp.main.{name} IS {literal(descriptions[name])}")


def _create_function(db: Connection, lazy: LazySession, name: str, macro: _Macro) -> str:
    def call(arguments: Any) -> Any:
        from cratehouse.resolution.sql_functions import answer

        with lazy.use() as session:
            return answer(session, name, arguments)

    # The connections of a process to one file share their functions, and each takes its own away when it closes.
    function = f"internal_{name}_{next(_serials)}"
    fields = ", ".join(f"argument_{place} {kind}" for place, kind in enumerate(macro.arguments.values()))
    db.create_function(
        function,
        call,
        [db.sqltype(f"STRUCT({fields})")],
        db.sqltype(f"STRUCT(error VARCHAR, rows STRUCT({macro.columns})[])"),
        type=PythonUDFType.ARROW,
        null_handling=FunctionNullHandling.SPECIAL,
        # Otherwise the planner calls it, at each place to which it copies a call with constant arguments.
        side_effects=True,
    )
    return function
