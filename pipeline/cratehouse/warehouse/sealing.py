"""Seals our views and macros, so that no name of the user's changes what they give.

DuckDB looks the names in a macro up where the macro is called, and lets a temporary object hide any other. A CTE, a
table or a macro of the user's would so take the place of ours. A name in the schema `internal` cannot be hidden. Each
public object that our SQL names therefore has a twin there, and a sealed statement names only twins, built-in
functions by their full names, and CTEs that no argument of the user's would name.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from cratehouse.common import shipped
from cratehouse.common.syntax import Node, Span, Statement, nodes, parsed, replaced, statement_in

TWIN = "internal.sealed_"
_OWN_CTE = "_cratehouse_"
_CTE = re.compile(rb"(?i)\b(\w+)(?=\s*(?:\([\w\s,]*\))?\s+(?:USING\s+KEY\b|AS\s+(?:NOT\s+)?(?:MATERIALIZED\s+)?\())")
_CALLED = re.compile(rb"\w+(?=\()")


class _Rename(NamedTuple):
    span: Span
    text: str
    # The public object whose twin the text names.
    twin_of: str | None = None


def sealed(sql: str) -> str:
    """Seals the statement that creates one of our views or macros."""
    statement = statement_in(sql, "")
    renames = ((each.span, each.text) for each in _renames(statement))
    return statement.opening + statement.query_of(replaced(statement.select, renames))


def has_twin(name: str) -> bool:
    return name in _named_by_ours()


def twin(sql: str) -> str:
    """Turns the statement that creates a public view or macro into the one that creates its twin."""
    return re.sub(r'\ACREATE (VIEW|MACRO) "?(\w+)"?', rf"CREATE \1 {TWIN}\2", sql)


@cache
def _shipped() -> dict[str, Statement]:
    texts = (file.read_text(encoding="utf-8") for file in shipped.model_files())
    return {each.name: each for each in (statement_in(text, "") for text in texts)}


@cache
def _named_by_ours() -> frozenset[str]:
    """The query of a table runs only in a build, before anything of the user's exists, so it is not sealed."""
    statements = (each for each in _shipped().values() if each.kind != "table")
    return frozenset(each.twin_of for statement in statements for each in _renames(statement) if each.twin_of)


@cache
def _renames(statement: Statement) -> list[_Rename]:
    content, renames = statement.select.encode(), []
    ctes: set[str] = set()
    for node, hidden in nodes(parsed(statement.select)):
        ctes |= hidden
        # `recurring.NAME` reads all rows that a recursive CTE has so far.
        if node.get("type") == "BASE_TABLE" and (schema := node["schema_name"]) in ("", "recurring"):
            name, start = node["table_name"], node["query_location"] + len(schema and f"{schema}.")
            spelling = "{}" if node["alias"] else f"{{}} AS {name}"
            renames.append(_table(name, (start, start + len(name)), spelling, hidden))
        elif node.get("type") == "TABLE_FUNCTION":
            renames += _function(node["function"], node["query_location"], content)
            renames += _tables_passed_to(node["function"], hidden)
        elif "function_name" in node:
            renames += _function(node, node["query_location"], content)
    defined = (found for found in _CTE.finditer(content) if found[1].decode() in ctes)
    # A named window is copied to each of its uses, so a place can come up twice.
    return list({*renames, *(_Rename(found.span(), _OWN_CTE + found[1].decode()) for found in defined)})


def _table(name: str, span: Span, spelling: str, ctes: frozenset[str]) -> _Rename:
    if name in ctes:
        return _Rename(span, spelling.format(_OWN_CTE + name))
    return _Rename(span, spelling.format(TWIN + name), name)


def _function(call: Node, start: int, content: bytes) -> Iterator[_Rename]:
    """An operator or a literal such as `[1]` is a call too, but has no name in the text."""
    found = _CALLED.match(content, min(start, len(content)))
    if (
        found
        and not call["schema"]
        and (name := found[0].decode().lower()) == call["function_name"].removesuffix("_star")
    ):
        if name in _shipped() and "macro" in _shipped()[name].kind:
            yield _Rename(found.span(), TWIN + name, name)
        else:
            yield _Rename(found.span(), f"system.main.{name}")


def _tables_passed_to(call: Node, ctes: frozenset[str]) -> Iterator[_Rename]:
    """A word in quotes names a table if it goes to `query_table` or to an internal macro."""
    if call["schema"] == "internal" or call["function_name"] == "query_table":
        for argument in (each["expression"] for each in call["arguments"]):
            literal, start = argument.get("literal", {}), argument["query_location"]
            if literal.get("kind") == "STRING" and literal["text"].isidentifier():
                yield _table(literal["text"], (start, start + argument["query_location_length"]), "'{}'", ctes)
