"""Builds models over a staged snapshot, and collects the catalog's entries on the way."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import duckdb

from cratehouse import shipped
from cratehouse.advisories.tables import ADVISORY_TABLES
from cratehouse.dump.tables import DUMP_TABLES
from cratehouse.engine import Connection, copy_to, joins_as_written, qualified, quoted, read_files
from cratehouse.errors import CratehouseError
from cratehouse.layout import keep_table, new_part, part_path
from cratehouse.manifest import Entry
from cratehouse.modelling.files import Model, glossary, in_dependency_order, read_models
from cratehouse.publishing.catalog import definition
from cratehouse.resolution.tables import RESOLVED
from cratehouse.schema import LOADED, PARTITIONED, Table
from cratehouse.staging import Staging


def all_models(users: Path | None) -> list[Model]:
    """Ours in dependency order, then the user's."""
    ours, theirs = read_models(shipped.SQL), read_models(users) if users else []
    taken = {table.name: "a table of Cratehouse" for table in (*LOADED, *ADVISORY_TABLES, *DUMP_TABLES, *RESOLVED)}
    for model in ours + theirs:
        if model.name in taken:
            raise CratehouseError(
                f"The model {model.path} makes `{model.name}`, and so does {taken[model.name]}. Rename it."
            )
        taken[model.name] = str(model.path) if model.is_users else "Cratehouse"
    return in_dependency_order(ours) + in_dependency_order(theirs)


class Runner:
    def __init__(self, db: Connection, staging: Staging, models: list[Model]) -> None:
        self.db = db
        self.staging = staging
        self.pending = models
        self.entries: list[Entry] = []
        self.partitioned = {table.name for table in PARTITIONED}
        db.execute("CREATE SCHEMA internal")

    def add_table(self, table: Table) -> None:
        self._add(Entry(table.name, "table", table.description, "", table.notes, table.key, table.references))

    def build(self, without: frozenset[str] = frozenset()) -> int:
        """Builds the pending models that do not depend on `without`, and returns how many."""
        blocked, waiting = set(without), []
        for model in self.pending:
            if blocked & model.uses or (without and model.is_users):
                blocked.add(model.name)
                waiting.append(model)
                continue
            with _blaming(model):
                self._build(model)
        built, self.pending = len(self.pending) - len(waiting), waiting
        return built

    def _build(self, model: Model) -> None:
        staging = self.staging
        # A user's model may read anything, such as a file or the clock.
        stale = not staging.reusable or model.is_users or not staging.changed.isdisjoint(model.uses)
        if stale:
            staging.changed.add(model.name)
        if model.kind == "table":
            if model.partitioned and not model.is_users:
                self._build_parts(model)
            elif staging.reusable and not stale:
                keep_table(staging.reusable, staging.snapshot, model.name)
            else:
                with joins_as_written(self.db) if model.joins_as_written else nullcontext():
                    copy_to(self.db, _sorted(model), new_part(staging.snapshot, model.name))
        sql = "" if model.kind == "table" else model.statement
        self._add(Entry(model.name, model.kind, model.description, sql, model.columns, model.key, model.references))

    def _build_parts(self, model: Model) -> None:
        staging = self.staging
        inputs = sorted(model.uses & self.partitioned)
        query = _sorted(model)
        for name in inputs:
            # A CTE has no schema, so `internal.x` becomes one quoted name.
            query = query.replace(name, quoted(name)) if "." in name else query

        def build_part(part: int) -> None:
            # A CTE hides the view of the same name, so the model's query sees one part of each input.
            narrowed = ", ".join(
                f"{quoted(name)} AS NOT MATERIALIZED (FROM {read_files([part_path(staging.snapshot, name, part)])})"
                for name in inputs
            )
            with self.db.cursor() as db:
                copy_to(db, f"WITH {narrowed} FROM ({query})", new_part(staging.snapshot, model.name, part))

        staging.keep_parts(model.name)
        staging.in_threads(build_part, staging.rebuilt_parts())
        self.partitioned.add(model.name)

    def _add(self, entry: Entry) -> None:
        self.db.execute(definition(entry, self.staging.snapshot))
        if entry.kind in ("table", "view"):
            described = glossary() | entry.columns
            names = self.db.sql(f"FROM {qualified(entry.name)}").columns
            entry.columns = {name: described.get(name, "") for name in names}
        self.entries.append(entry)


def _sorted(model: Model) -> str:
    order = f" ORDER BY {', '.join(map(quoted, model.key))}" if model.key else ""
    return f"FROM ({model.query}\n){order}"


@contextmanager
def _blaming(model: Model) -> Iterator[None]:
    try:
        yield
    except (duckdb.OutOfMemoryException, duckdb.InterruptException):
        raise
    except duckdb.Error as error:
        if "No space left" in str(error):
            raise
        raise CratehouseError(f"The model {model.path} failed: {error}") from error
