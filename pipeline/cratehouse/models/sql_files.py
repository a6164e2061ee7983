"""SQL model files: a header of comments, then one `CREATE TABLE`, `CREATE VIEW` or `CREATE MACRO`, or a bare query."""

import re
import tomllib
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from graphlib import TopologicalSorter
from pathlib import Path

import webencodings

from cratehouse.common import shipped
from cratehouse.common.database import Connection, joins_as_written, qualified, quoted
from cratehouse.common.errors import CratehouseError
from cratehouse.common.syntax import Name, Node, Statement, free_names, leading_comments, parsed, statement_in
from cratehouse.models.header import Header, read_header
from cratehouse.warehouse.manifest import Entry


@dataclass(frozen=True)
class Model(Statement):
    path: Path
    header: Header
    names: frozenset[Name]
    # Its inputs: the tables and functions that the query names, also in a text for `query_table`.
    uses: frozenset[str] = frozenset()

    @property
    def statement(self) -> str:
        return self.opening + self.query

    def entry(self) -> Entry:
        header, description = self.header, self.header.description or f"Defined in {self.path.name}."
        return Entry(
            self.name, self.kind, description, self.statement, header.columns, header.key, header.all("references")
        )

    def write(self, db: Connection, query: str, path: Path, store: Callable[[Connection, str, Path], None]) -> None:
        """Stores a table's rows. `query` is the model's own, or one that stands for it."""
        with joins_as_written(db) if self.header.last("joins") == "as written" else nullcontext():
            store(db, self.in_key_order(query), path)

    def in_key_order(self, query: str) -> str:
        key = ", ".join(map(quoted, self.header.key))
        return f"FROM ({query}\n){key and f' ORDER BY {key}'}"


@cache
def glossary() -> dict[str, str]:
    return tomllib.loads(shipped.GLOSSARY.read_text(encoding="utf-8"))


def with_described_columns(db: Connection, entry: Entry) -> Entry:
    """The entry must be defined in `db`. A column that it does not describe gets the glossary's text."""
    if entry.kind in ("table", "view"):
        described = glossary() | entry.columns
        entry.columns = {name: described.get(name, "") for name in db.sql(f"FROM {qualified(entry.name)}").columns}
    return entry


def model_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*.[sS][qQ][lL]") if not path.name.startswith("."))


def our_models() -> list[Model]:
    """In dependency order."""
    return in_dependency_order(parse_models({path: read_sql(path) for path in shipped.model_files()}))


def parse_models(texts: dict[Path, str]) -> list[Model]:
    models = []
    for path, text in texts.items():
        try:
            models.append(parse_model(path, text))
        except CratehouseError as error:
            raise CratehouseError(f"{path}: {error}") from None
    return with_inputs(models)


def in_dependency_order(models: list[Model]) -> list[Model]:
    by_name = {model.name: model for model in models}
    # A model may be named like a built-in function that it calls.
    graph = {model.name: sorted(model.uses & by_name.keys() - {model.name}) for model in models}
    return [by_name[name] for name in TopologicalSorter(graph).static_order()]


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
        return re.sub(r"\r\n?", "\n", webencodings.decode(content, "utf-8", "strict")[0])
    except UnicodeDecodeError as error:
        raise CratehouseError(f"{name} is not UTF-8: {error}. Save it as UTF-8.") from None


def with_inputs(models: list[Model]) -> list[Model]:
    """A text names a table if it goes to `query_table`, to a macro that calls that, or to an internal macro."""
    calls_query_table = Name("query_table", is_called=True)
    take_tables = {None, "query_table"} | {
        model.name for model in models if calls_query_table in model.names or model.name.startswith("internal.")
    }
    return [
        replace(model, uses=frozenset(name.text for name in model.names if name.passed_to in take_tables))
        for model in models
    ]


def outline(path: Path, text: str) -> Model:
    """What the file makes, which is known even if its header or its query is wrong."""
    found = statement_in(text, path.stem.replace(".", "_"))
    return Model(found.name, found.kind, found.opening, found.query, path, Header("", []), frozenset())


def parse_model(path: Path, text: str) -> Model:
    """The model lacks its `uses`, which depend on the other models. An error does not name the file."""
    model, comments = outline(path, text), leading_comments(text)
    header = read_header(comments, text[len(comments) :])
    return replace(model, header=header, names=names_in(model.select))


# Each batch of a build reads the macros again.
@lru_cache(maxsize=1024)
def names_in(query: str) -> frozenset[Name]:
    return frozenset(free_names(tree_of(query)))


def tree_of(query: str) -> Node:
    tree = parsed(query)
    if tree["error"]:
        if "Only SELECT" in tree["error_message"] and re.search(r"(?i)\bPIVOT(_WIDER)?\b", query):
            raise CratehouseError(
                "The columns of a model cannot depend on its rows. Add `IN (...)` with the values to each column after "
                "the `ON` of its PIVOT, as in `ON yanked IN (true, false)`."
            )
        raise CratehouseError(f"It is not one query, view, table or macro: {tree['error_message']}")
    if len(tree["statements"]) != 1:
        raise CratehouseError("It must hold exactly one statement.")
    return tree
