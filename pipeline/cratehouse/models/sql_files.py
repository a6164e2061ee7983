"""SQL model files: a header of comments, then one statement.

-- One row per ...                                       the description
-- key: crate, version                                   checked, and a table is sorted by it
-- references: (crate, v) -> versions (crate, version)   checked
-- partitioned: true                                     built for each range of crates on its own
-- joins: as written                                     each hashes its right side, whatever the planner prefers
-- one row per: input                                    a refresh keeps the rows about crates that did not change
-- column name: What it holds.                           unless the glossary says so
CREATE TABLE name AS SELECT ...                          or VIEW, or MACRO; a bare query is a view

Only a table's key and references are checked.
"""

import json
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, NamedTuple

import webencodings

from cratehouse.common import shipped
from cratehouse.common.database import Connection, open_database, qualified, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.warehouse.manifest import Kind

_COMMENTS = re.compile(r"(?:\s+|--[^\n]*|/\*.*?\*/)*", re.DOTALL)
_FIELD = re.compile(r"(key|references|partitioned|joins|one row per|column \w+): *(.*)")
_NAME = r'(?P<name>(?:\w+\.)?(?:\w+|"[^"./]+"))'
_CREATE = re.compile(rf"CREATE\s+(?:OR\s+REPLACE\s+)?(?P<kind>TABLE|VIEW)\s+{_NAME}\s+AS\b", re.IGNORECASE)
_CREATE_MACRO = re.compile(
    rf"CREATE\s+(?:OR\s+REPLACE\s+)?(?:MACRO|FUNCTION)\s+{_NAME}\s*\(.*?\)\s*AS\b(?P<table>\s+TABLE\b)?",
    re.IGNORECASE | re.DOTALL,
)
_LAST_SEMICOLON = re.compile(r";(?:\s|--[^\n]*)*\Z")


class _Name(NamedTuple):
    text: str
    # The table function that gets it as a quoted text. None where it stands as a name.
    passed_to: str | None = None


@dataclass(frozen=True)
class Model:
    path: Path
    name: str
    kind: Kind
    statement: str
    query: str
    description: str
    columns: dict[str, str]
    key: tuple[str, ...]
    references: tuple[str, ...]
    partitioned: bool
    joins_as_written: bool
    one_row_per: str | None
    names: frozenset[_Name]
    # Its inputs: the tables and functions that the query names, also in a text for `query_table`.
    uses: frozenset[str] = frozenset()

    @property
    def is_users(self) -> bool:
        return not self.path.is_relative_to(shipped.SQL)


@cache
def glossary() -> dict[str, str]:
    return tomllib.loads(shipped.GLOSSARY.read_text(encoding="utf-8"))


def model_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise CratehouseError(f"The models folder {folder} does not exist. Check the path given to --models.")
    return sorted(path for path in folder.rglob("*.[sS][qQ][lL]") if not path.name.startswith("."))


def read_models(folder: Path) -> list[Model]:
    return parse_models({path: read_sql(path) for path in model_files(folder)})


def parse_models(texts: dict[Path, str]) -> list[Model]:
    return _with_inputs([_parse(path, text) for path, text in texts.items()])


def in_dependency_order(models: list[Model]) -> list[Model]:
    by_name = {model.name: model for model in models}
    # A model may be named like a built-in function that it calls.
    graph = {model.name: sorted(model.uses & by_name.keys() - {model.name}) for model in models}
    try:
        return [by_name[name] for name in TopologicalSorter(graph).static_order()]
    except CycleError as error:
        circle = " -> ".join(str(by_name[name].path) for name in error.args[1])
        raise CratehouseError(f"These models depend on each other in a circle: {circle}") from None


def create_macros(db: Connection, *places: str) -> Connection:
    """Gives `db` the macros of these files and folders of `sql/`."""
    paths = [shipped.SQL / place for place in places]
    files = [file for path in paths for file in (model_files(path) if path.is_dir() else [path])]
    models = parse_models({file: read_sql(file) for file in files})
    db.execute("CREATE SCHEMA IF NOT EXISTS internal")
    for model in in_dependency_order(models):
        db.execute(model.statement)
    return db


def read_sql(path: Path) -> str:
    return decode_sql(path.read_bytes(), str(path))


def decode_sql(content: bytes, name: str) -> str:
    try:
        return str(webencodings.decode(content, "utf-8", "strict")[0]).replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise CratehouseError(f"{name} is not UTF-8: {error}. Save it as UTF-8.") from None


def _with_inputs(models: list[Model]) -> list[Model]:
    """A text names a table if it goes to `query_table`, to a macro that calls that, or to an internal macro."""
    take_tables = {None, "query_table"} | {
        model.name for model in models if _Name("query_table") in model.names or model.name.startswith("internal.")
    }
    return [
        replace(model, uses=frozenset(name.text for name in model.names if name.passed_to in take_tables))
        for model in models
    ]


def _parse(path: Path, text: str) -> Model:
    header = _COMMENTS.match(text)
    assert header
    statement = _LAST_SEMICOLON.sub("", text[header.end() :])
    kind: Kind
    if created := _CREATE_MACRO.match(statement):
        name, query, kind = created["name"], statement[created.end() :], "table macro" if created["table"] else "macro"
    elif created := _CREATE.match(statement):
        name, query, kind = (
            created["name"],
            statement[created.end() :],
            "table" if created["kind"].lower() == "table" else "view",
        )
    else:
        name, query, kind = path.stem.replace(".", "_"), statement, "view"
        statement = f"CREATE VIEW {qualified(name.lower())} AS {query}"
    description, fields = _describe(header[0])
    return Model(
        path=path,
        name=name.replace('"', "").lower().removeprefix("main."),
        kind=kind,
        statement=statement,
        query=query,
        description=description or f"Defined in {path.name}.",
        columns={field.removeprefix("column "): value for field, value in fields if field.startswith("column ")},
        key=tuple(column.strip() for field, value in fields if field == "key" for column in value.split(",")),
        references=tuple(value for field, value in fields if field == "references"),
        partitioned=("partitioned", "true") in fields,
        joins_as_written=("joins", "as written") in fields,
        one_row_per=dict(fields).get("one row per"),
        names=_names_used(path, f"SELECT {query}" if kind == "macro" else query),
    )


def _describe(header: str) -> tuple[str, list[tuple[str, str]]]:
    """The description and the fields. A line that is indented further continues the field before it."""
    description: list[str] = []
    fields: list[tuple[str, str]] = []
    for line in re.findall(r"^-- ?(.*)", header, re.MULTILINE):
        if field := _FIELD.fullmatch(line):
            fields.append((field[1], field[2].strip()))
        elif fields and line.startswith(" "):
            fields[-1] = (fields[-1][0], f"{fields[-1][1]} {line.strip()}")
        elif line.strip():
            description.append(line.strip())
    return " ".join(description), fields


@cache
def _parser() -> Connection:
    return open_database(threads=1)


# Each batch of a build reads the macros again.
@lru_cache(maxsize=1024)
def _names_used(path: Path, query: str) -> frozenset[_Name]:
    with _parser().cursor() as db:
        tree = json.loads(scalar(db, "SELECT json_serialize_sql(?::VARCHAR)", [query]))
    if tree["error"]:
        raise CratehouseError(f"The model {path} is not one query, view, table or macro: {tree['error_message']}")
    if len(tree["statements"]) != 1:
        raise CratehouseError(f"The model {path} must hold exactly one statement.")
    return frozenset(_free_names(tree))


def _free_names(tree: Any) -> Iterator[_Name]:
    """The tables and functions that a query names, and the texts that it passes to table functions.

    A CTE hides a table from the CTEs after it and from the query, but not from its own definition.
    """
    pending: list[tuple[Any, frozenset[str]]] = [(tree, frozenset())]
    while pending:
        node, hidden = pending.pop()
        if isinstance(node, list):
            pending.extend((item, hidden) for item in node)
        elif isinstance(node, dict):
            for cte in node.pop("cte_map", {}).get("map", ()):
                pending.append((cte["value"], hidden))
                hidden |= {cte["key"].lower()}
            if node.get("type") == "RECURSIVE_CTE_NODE":
                hidden |= {node["cte_name"].lower()}
            if (name := _qualified(node)) and (
                name not in hidden or node.get("schema_name") or "function_name" in node
            ):
                yield _Name(name)
            if node.get("type") == "TABLE_FUNCTION":
                for argument in node["function"]["arguments"]:
                    text = argument["expression"].get("literal", {}).get("text", "").lower().removeprefix("main.")
                    if text and text not in hidden:
                        yield _Name(text, passed_to=_qualified(node["function"]))
            pending.extend((child, hidden) for child in node.values() if isinstance(child, dict | list))


def _qualified(node: dict[str, Any]) -> str:
    name = (node.get("table_name") or node.get("function_name") or "").lower()
    schema = (node.get("schema_name") or node.get("schema") or "").lower()
    return name if schema in ("", "main") else f"{schema}.{name}"
