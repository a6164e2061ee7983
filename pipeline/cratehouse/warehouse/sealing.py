"""Rewrites (seals) our views and macros, so that no name that a user defines changes their results.

DuckDB looks up the names in a macro where the macro is called, and lets a temporary object hide any other. A user's
CTE, table or macro could so take the place of ours. A name in the schema `internal` cannot be hidden. Each public
object that our SQL names therefore has a copy there, its twin. A sealed statement names only twins, built-in functions
by their full names, and CTEs with a prefix that no user would choose.
"""

import re
from collections.abc import Iterator
from functools import cache

from cratehouse.common import shipped
from cratehouse.common.syntax import Node, Span, Statement, nodes, parsed, replaced, statement_in

TWIN = "internal.sealed_"
_OWN_CTE = "_cratehouse_"
_CTE = re.compile(rb"(?i)\b(\w+)(?=\s*(?:\([\w\s,]*\))?\s+(?:USING\s+KEY\b|AS\s+(?:NOT\s+)?(?:MATERIALIZED\s+)?\())")
_CALLED = re.compile(rb"\w+(?=\()")

# The span of a name in a query, and the text that takes its place.
_Rename = tuple[Span, str]


@cache
def sealed(sql: str) -> str:
    """Rewrites the CREATE statement of one of Cratehouse's views or macros to use only names that a user cannot hide.

    A user's CTE or temporary object would otherwise take the place of a table or function of the same name. So tables
    and macros are read from copies in `internal`, built-in functions get their full names, and CTEs get a prefix.
    """
    statement = statement_in(sql, "")
    return statement.opening + statement.query_of(replaced(statement.select, _renames(statement.select)))


def has_twin(name: str) -> bool:
    """Tells whether one of Cratehouse's own views or macros reads this public table, view or macro.

    Such an object needs a copy in the schema `internal`, where no CTE or temporary object of a user's can hide it.
    """
    return name in _named_by_ours()


def twin(sql: str) -> str:
    """Turns the statement that creates a public view or macro into one that creates its copy in `internal`."""
    return re.sub(r'\ACREATE (VIEW|MACRO) "?(\w+)"?', rf"CREATE \1 {TWIN}\2", sql)


@cache
def _shipped() -> dict[str, Statement]:
    """Returns the statement of each of our SQL models, by the name of what it creates."""
    statements = (statement_in(file.read_text(encoding="utf-8"), "") for file in shipped.model_files())
    return {statement.name: statement for statement in statements}


@cache
def _named_by_ours() -> frozenset[str]:
    """Returns the public objects that our views and macros name.

    The queries of tables do not count: they run only in a build, before any object of the user's exists.
    """
    texts = (sealed(model.opening + model.query) for model in _shipped().values() if model.kind != "table")
    return frozenset(re.findall(rf"{TWIN}(\w+)", " ".join(texts)))


def _renames(query: str) -> set[_Rename]:
    """Finds each name of a table, a function or a CTE in a query, with a replacement that no user's object can hide."""
    # A named window is copied to each of its uses, so the same name can come up twice.
    content, renames = query.encode(), set[_Rename]()
    ctes: set[str] = set()
    for node, hidden in nodes(parsed(query)):
        ctes |= hidden
        # `recurring.NAME` reads all rows that a recursive CTE has so far.
        if node.get("type") == "BASE_TABLE" and (schema := node["schema_name"]) in ("", "recurring"):
            name, start = node["table_name"], node["query_location"] + len(schema and f"{schema}.")
            spelling = "{}" if node["alias"] else f"{{}} AS {name}"
            renames.add(((start, start + len(name)), spelling.format(_safe_table(name, hidden))))
        elif node.get("type") == "TABLE_FUNCTION":
            renames.update(_function(node["function"], node["query_location"], content))
            renames.update(_tables_passed_to(node["function"], hidden))
        elif "function_name" in node:
            renames.update(_function(node, node["query_location"], content))
    return renames | {
        (found.span(), _OWN_CTE + name) for found in _CTE.finditer(content) if (name := found[1].decode()) in ctes
    }


def _safe_table(name: str, ctes: frozenset[str]) -> str:
    """Returns a name for a table that no CTE or temporary table of a user's can hide.

    One of the query's own `ctes` gets a prefix. Any other table is read from its copy in the schema `internal`.
    """
    return (_OWN_CTE if name in ctes else TWIN) + name


def _function(call: Node, start: int, content: bytes) -> Iterator[_Rename]:
    """Yields the place of a called function's name in the query, with a replacement that no user's macro can hide.

    That is the copy in the schema `internal` for one of Cratehouse's macros, and `system.main.NAME` for a built-in. An
    operator or a literal such as `[1]` is parsed as a call too, but has no name in the text to replace.
    """
    found = _CALLED.match(content, min(start, len(content)))
    if (
        found
        and not call["schema"]
        and (name := found[0].decode().lower()) == call["function_name"].removesuffix("_star")
    ):
        is_ours = name in _shipped() and "macro" in _shipped()[name].kind
        yield found.span(), TWIN + name if is_ours else f"system.main.{name}"


def _tables_passed_to(call: Node, ctes: frozenset[str]) -> Iterator[_Rename]:
    """Finds the table names that are passed as string literals to `query_table` or to a macro in `internal`.

    Yields the place of each in the query, with a replacement that no CTE or temporary table of a user's can hide.
    """
    if call["schema"] == "internal" or call["function_name"] == "query_table":
        for argument in (passed["expression"] for passed in call["arguments"]):
            literal, start = argument.get("literal", {}), argument["query_location"]
            if literal.get("kind") == "STRING" and literal["text"].isidentifier():
                yield (start, start + argument["query_location_length"]), f"'{_safe_table(literal['text'], ctes)}'"
