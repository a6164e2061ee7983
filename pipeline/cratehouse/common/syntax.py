"""Finds what a SQL statement creates, and which tables and functions its query names, with DuckDB's own parser."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

from cratehouse.common.database import literal, qualified, scalar, scratch_cursor

Node = dict[str, Any]
# The start and the end of a part of a query, in bytes, which is how DuckDB's parser counts.
Span = tuple[int, int]

_COMMENTS = re.compile(r"(?:\s+|--[^\n]*|/\*.*?\*/)*", re.DOTALL)
_NAME = r'(?P<name>(?:\w+\.)?(?:\w+|"[^"./]+"))'
_CREATE = re.compile(rf"CREATE\s+(?:OR\s+REPLACE\s+)?(?P<kind>TABLE|VIEW)\s+{_NAME}\s+AS\b", re.IGNORECASE)
_CREATE_MACRO = re.compile(
    rf"CREATE\s+(?:OR\s+REPLACE\s+)?(?:MACRO|FUNCTION)\s+{_NAME}\s*\(.*?\)\s*AS\b(?P<table>\s+TABLE\b)?",
    re.IGNORECASE | re.DOTALL,
)
_LAST_SEMICOLON = re.compile(r";(?:\s|--[^\n]*)*\Z")


@dataclass(frozen=True)
class Statement:
    """A CREATE statement, split into the opening that names the object and the query that defines it."""

    name: str
    kind: Literal["table", "view", "macro", "table macro"]
    # The statement up to its query.
    opening: str
    query: str

    @property
    def select(self) -> str:
        """Returns the query as a whole SELECT statement. The body of a scalar macro is only an expression."""
        return f"SELECT {self.query}" if self.kind == "macro" else self.query

    def query_of(self, select: str) -> str:
        """Turns an edited copy of this statement's SELECT back into the text that follows its `CREATE ... AS`.

        For a scalar macro, whose body is only an expression, that removes the word SELECT.
        """
        return select.removeprefix("SELECT ") if self.kind == "macro" else select


class Name(NamedTuple):
    """The name of a table or a function that a query uses."""

    text: str
    # The table function to which the name is passed as a string literal. None if it is written as an identifier.
    passed_to: str | None = None
    is_called: bool = False


def leading_comments(text: str) -> str:
    """Returns the comments and white space at the start of a SQL text."""
    found = _COMMENTS.match(text)
    assert found
    return found[0]


def statement_in(text: str, bare_name: str) -> Statement:
    """Splits a SQL text into a `Statement`, even if its query is invalid. A bare query becomes the view `bare_name`."""
    text = _LAST_SEMICOLON.sub("", text[len(leading_comments(text)) :])
    kind: Literal["table", "view", "macro", "table macro"]
    if created := _CREATE_MACRO.match(text):
        name, kind = created["name"], "table macro" if created["table"] else "macro"
    elif created := _CREATE.match(text):
        name, kind = created["name"], "table" if created["kind"].lower() == "table" else "view"
    else:
        name, kind = bare_name, "view"
    name = name.replace('"', "").lower().removeprefix("main.")
    opening = created[0] if created else f"CREATE VIEW {qualified(name)} AS "
    return Statement(name, kind, opening, text[created.end() if created else 0 :])


def replaced(query: str, replacements: Iterable[tuple[Span, str]]) -> str:
    """Returns the query with each span of bytes replaced by the text that is given for it."""
    content = query.encode()
    for (start, end), text in sorted(replacements, reverse=True):
        content = content[:start] + text.encode() + content[end:]
    return content.decode()


# A build parses each of our statements for its inputs, and again to seal it.
@lru_cache(maxsize=256)
def parsed(query: str) -> Node:
    """Returns DuckDB's syntax tree of a query: `error`, and either `error_message` or `statements`.

    The tree is cached, so a caller must not change it.
    """
    with scratch_cursor() as db:
        tree: Node = json.loads(scalar(db, f"SELECT json_serialize_sql({literal(query)})"))
    return tree


@cache
def built_in_functions() -> frozenset[str]:
    """Returns the names of DuckDB's own functions, in lower case."""
    with scratch_cursor() as db:
        return frozenset(scalar(db, "SELECT list(DISTINCT lower(function_name)) FROM duckdb_functions()"))


def nodes(tree: Any) -> Iterator[tuple[Node, frozenset[str]]]:
    """Yields each node of a syntax tree, with the names of the CTEs that are in scope there.

    A CTE hides a table of the same name from the later CTEs and from the query, but not from its own definition.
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
    """Yields the names of the tables and functions that a query uses, apart from its own CTEs.

    It also yields each string literal that is passed to a table function, since that may name a table.
    """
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
    """Returns the lower-case name of a node's table or function, with its schema unless that is `main`."""
    name = (node.get("table_name") or node.get("function_name") or "").lower()
    schema = (node.get("schema_name") or node.get("schema") or "").lower()
    return name if schema in ("", "main") else f"{schema}.{name}"
