"""SQL model files: a header of comments, then one `CREATE TABLE`, `CREATE VIEW` or `CREATE MACRO`, or a bare query."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from graphlib import TopologicalSorter
from pathlib import Path

import webencodings

from cratehouse.common import shipped
from cratehouse.common.database import Connection, qualified
from cratehouse.common.errors import CratehouseError
from cratehouse.common.syntax import Name, Node, Statement, free_names, leading_comments, parsed, statement_in
from cratehouse.models.header import Header, read_header
from cratehouse.models.input_files import FileRead
from cratehouse.models.row_tests import RowTest, key_and_reference_tests, value_tests
from cratehouse.warehouse.manifest import Entry, Kind

HISTORY_SUFFIX = "_history"


@dataclass(frozen=True)
class Model(Statement):
    """One SQL file, ours or the user's. It makes a table, a view or a macro, or else it is a test."""

    path: Path
    header: Header
    tests: tuple[RowTest, ...] = ()
    # The tables, views and macros that the query reads.
    inputs: frozenset[str] = frozenset()
    # The rest is set only for a user's file. This is its path below the models folder.
    file: str | None = None
    # A hash of its text and of the files that it reads.
    fingerprint: str | None = None
    file_reads: tuple[FileRead, ...] = ()
    # Why the file cannot be built, if that is known before it runs.
    error: str | None = None

    @property
    def is_test(self) -> bool:
        return bool(self.header.test_level)

    @property
    def id(self) -> str:
        """The model's name, or for a test its file's path, so that a test and a model may have the same name."""
        return self.file if self.file and self.is_test else self.name

    @property
    def makes(self) -> list[str]:
        """The names that the file creates in the warehouse: its model's, and `NAME_history` if it keeps a history.

        A test creates none.
        """
        if self.is_test:
            return []
        return [self.name, self.name + HISTORY_SUFFIX] if self.header.has_history else [self.name]

    @property
    def stored_files(self) -> list[str]:
        """The internal tables in which a view or a macro keeps a copy of each file that it reads."""
        return [f"internal.{self.id.replace('.', '_')}_file_{n}" for n in range(1, len(self.file_reads) + 1)]

    @property
    def tested_against(self) -> frozenset[str]:
        """The other tables, views and macros that this model's tests read, as by a `-- references:` line."""
        return frozenset(name for test in self.tests for name in test.inputs) - {self.name}

    @property
    def statement(self) -> str:
        return self.opening + self.query

    def entry(self) -> Entry:
        header, description = self.header, self.header.description or f"Defined in {self.path.name}."
        return Entry(
            self.name,
            self.kind,
            description,
            self.statement,
            header.columns,
            header.key,
            header.all("references"),
            fingerprint=self.fingerprint,
            is_incremental=header.is_incremental,
        )


@cache
def glossary() -> dict[str, str]:
    """The description of each column name that means the same in every table."""
    return tomllib.loads(shipped.GLOSSARY.read_text(encoding="utf-8"))


def model_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*.[sS][qQ][lL]") if not path.name.startswith("."))


def our_models(files: Iterable[Path] | None = None) -> list[Model]:
    """Reads all models of `sql/`, or only these files. Each comes after the models that it reads."""
    # The schema loads Polars, which a plain query should not wait for.
    from cratehouse.warehouse.schema import TABLES

    models = []
    for path in files or shipped.model_files():
        try:
            models.append(parse_model(path, read_sql(path)))
        except CratehouseError as error:
            raise CratehouseError(f"{path}: {error}") from None
    by_name = {model.name: model for model in with_inputs(models, dict.fromkeys(TABLES, "table"))}
    graph = {name: sorted(model.inputs & by_name.keys()) for name, model in by_name.items()}
    return [by_name[name] for name in TopologicalSorter(graph).static_order()]


def create_macros(db: Connection, *places: str) -> Connection:
    """Gives `db` the macros of these files and folders of `sql/`."""
    paths = [shipped.SQL / place for place in places]
    db.execute("CREATE SCHEMA IF NOT EXISTS internal")
    for model in our_models([file for path in paths for file in (model_files(path) if path.is_dir() else [path])]):
        db.execute(model.statement)
    return db


def read_sql(path: Path) -> str:
    return decode_sql(path.read_bytes(), str(path))


def decode_sql(content: bytes, name: str) -> str:
    try:
        return re.sub(r"\r\n?", "\n", webencodings.decode(content, "utf-8", "strict")[0])
    except UnicodeDecodeError as error:
        raise CratehouseError(f"{name} is not UTF-8: {error}. Save it as UTF-8.") from None


def with_inputs(models: list[Model], others: Mapping[str, Kind]) -> list[Model]:
    """Sets the `inputs` of the models and of their tests. `others` has the kind of each further object by its name."""
    kinds = {**others, **{model.name: model.kind for model in models if not model.is_test}}
    names = [frozenset() if model.error else names_in(model.select) for model in models]
    # A text in quotes names a table if it goes to `query_table`, to a macro that calls that, or to an internal macro.
    query_table = Name("query_table", is_called=True)
    take_tables = {"query_table"} | {
        model.name for model, used in zip(models, names, strict=True) if query_table in used
    }

    def is_input(name: Name) -> bool:
        if name.passed_to:
            return name.passed_to in take_tables or name.passed_to.startswith("internal.")
        # A table may be named like a built-in function, and a call of that function does not read it.
        return name.is_called == ("macro" in kinds[name.text])

    def inputs_among(used: frozenset[Name]) -> frozenset[str]:
        return frozenset(name.text for name in used if name.text in kinds and is_input(name))

    return [
        replace(
            model,
            # Under its own name an incremental model reads the last snapshot.
            inputs=inputs_among(used) - {model.name if model.header.is_incremental else None},
            tests=tuple(
                replace(test, inputs=test.inputs or inputs_among(names_in(test.query))) for test in model.tests
            ),
        )
        for model, used in zip(models, names, strict=True)
    ]


def outline(path: Path, text: str) -> Model:
    """Finds the name and the kind of what a file makes, which works even if its header or its query is wrong."""
    found = statement_in(text, path.stem.replace(".", "_"))
    return Model(found.name, found.kind, found.opening, found.query, path, Header("", []))


def parse_model(path: Path, text: str) -> Model:
    """Reads a model's header and checks that its query parses. `with_inputs` adds what it reads."""
    model, comments = outline(path, text), leading_comments(text)
    header = read_header(comments, text[len(comments) :])
    names_in(model.select)
    # Only a table keeps rows, so a bare query that is incremental makes one.
    if header.is_incremental and not text.startswith(model.opening, len(comments)):
        model = replace(model, kind="table", opening=f"CREATE TABLE {qualified(model.name)} AS ")
    tests = key_and_reference_tests(model.name, header.key, header.all("references"))
    return replace(model, header=header, tests=(*tests, *value_tests(model.name, header.fields)))


# Each batch of a build reads the macros again.
@lru_cache(maxsize=1024)
def names_in(query: str) -> frozenset[Name]:
    """The tables and functions that a query names, apart from its own CTEs."""
    return frozenset(free_names(tree_of(query)))


def tree_of(query: str) -> Node:
    """DuckDB's syntax tree of a model's query. Raises `CratehouseError` unless the text is exactly one query."""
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
