"""What a query names, according to DuckDB's own parser."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from cratehouse.common.database import Connection, open_database, scalar

Node = dict[str, Any]


class Name(NamedTuple):
    text: str
    # The table function that gets it as a quoted text. None where it stands as a name.
    passed_to: str | None = None
    is_called: bool = False


@cache
def _parser() -> Connection:
    return open_database(threads=1)


def parsed(query: str) -> Node:
    """Has `error`, and either `error_message` or `statements`."""
    with _parser().cursor() as db:
        tree: Node = json.loads(scalar(db, "SELECT json_serialize_sql(?::VARCHAR)", [query]))
    return tree


def nodes(tree: Any) -> Iterator[tuple[Node, frozenset[str]]]:
    """Each node, with the names that CTEs hide there.

    A CTE hides a table from the CTEs after it and from the query, but not from its own definition.
    """
    pending: list[tuple[Any, frozenset[str]]] = [(tree, frozenset())]
    while pending:
        node, hidden = pending.pop()
        if isinstance(node, list):
            pending.extend((item, hidden) for item in node)
        elif isinstance(node, dict):
            for cte in node.get("cte_map", {}).get("map", ()):
                pending.append((cte["value"], hidden))
                hidden |= {cte["key"].lower()}
            if node.get("type") == "RECURSIVE_CTE_NODE":
                hidden |= {node["cte_name"].lower()}
            yield node, hidden
            pending.extend(
                (child, hidden) for key, child in node.items() if key != "cte_map" and isinstance(child, dict | list)
            )


def free_names(tree: Node) -> Iterator[Name]:
    """The tables and functions that a query names, and the texts that it passes to table functions."""
    for node, hidden in nodes(tree):
        is_called = "function_name" in node
        if (name := name_of(node)) and (name not in hidden or node.get("schema_name") or is_called):
            yield Name(name, is_called=is_called)
        if node.get("type") == "TABLE_FUNCTION":
            for argument in node["function"]["arguments"]:
                text = argument["expression"].get("literal", {}).get("text", "").lower().removeprefix("main.")
                if text and text not in hidden:
                    yield Name(text, passed_to=name_of(node["function"]))


def name_of(node: Node) -> str:
    name = (node.get("table_name") or node.get("function_name") or "").lower()
    schema = (node.get("schema_name") or node.get("schema") or "").lower()
    return name if schema in ("", "main") else f"{schema}.{name}"
