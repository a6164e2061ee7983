"""Finds the columns of an incremental model whose query reads the model itself, before there is a row to tell them.

DuckDB plans the query over an empty stand-in that has a column of no type for each name that the query mentions.
"""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import duckdb

from cratehouse.common.database import Connection, literal, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.syntax import nodes, parsed
from cratehouse.models.kept_rows import Types, types_of

# The type of a bare NULL, which DuckDB casts to any other.
_NO_TYPE = '"NULL"'
_AMBIGUOUS = re.compile(r'Ambiguous reference to column name "(.*?)"')


def columns_of(db: Connection, query: str, known: Types, key: Iterable[str], define: Callable[[Types], None]) -> Types:
    """Returns the columns of a query that reads its own model. The query is planned, and never run.

    `known` are the columns of the model's published rows. `define` makes the model's name a view with given columns.
    """
    if known:
        # This fails if the query reads a column that it has just gained.
        with suppress(duckdb.BinderException):
            define(known)
            return types_of(db, query)
    tree = _without_filters(parsed(query))
    unfiltered = scalar(db, f"SELECT json_deserialize_sql({literal(json.dumps(tree))})")
    guessed = {name.lower() for name in (*key, *_column_names(tree))} - {name.lower() for name in known}
    ambiguous: dict[str, duckdb.Error] = {}
    while True:
        define(known | dict.fromkeys(sorted(guessed), _NO_TYPE))
        try:
            return types_of(db, unfiltered)
        except duckdb.BinderException as error:
            problem = str(error).partition("\n")[0]
            # Such a name is that of another table's column, unless the query then misses it.
            if (found := _AMBIGUOUS.search(problem)) and found[1].lower() in guessed:
                guessed.remove(found[1].lower())
                ambiguous[found[1].lower()] = error
            elif _NO_TYPE in problem or "same number of result columns" in problem:
                raise CratehouseError(
                    "Its own columns have no types until it has been built. Name each column that the query reads "
                    f"from the model itself, and cast it, as in `seen_at::TIMESTAMP`. {problem}"
                ) from error
            else:
                raise next((ambiguous[name] for name in ambiguous if f'"{name}"' in problem.lower()), error) from None


def _without_filters(tree: Any) -> Any:
    """Copies a syntax tree without the parts that only drop rows. They decide no column, and most need the types."""
    if isinstance(tree, list):
        return [_without_filters(item) for item in tree]
    if not isinstance(tree, dict):
        return tree
    node = {name: _without_filters(child) for name, child in tree.items()}
    if node.get("type") == "SELECT_NODE":
        return node | dict.fromkeys(("where_clause", "having", "qualify"))
    if node.get("type") == "JOIN" and node["join_type"] in ("SEMI", "ANTI"):
        return node["left"]
    if node.get("type") == "SET_OPERATION_NODE" and node["setop_type"] in ("EXCEPT", "INTERSECT"):
        first = node["children"][0]
        return first | {"cte_map": {"map": node["cte_map"]["map"] + first["cte_map"]["map"]}}
    return node


def _column_names(tree: Any) -> set[str]:
    """Returns each name in a syntax tree that may be a column's. In `a.b` that is both, since `a` can be a struct."""
    return {name for node, _ in nodes(tree) for name in (*node.get("column_names", ()), *node.get("using_columns", ()))}
