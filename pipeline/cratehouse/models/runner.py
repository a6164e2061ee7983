"""Builds and tests SQL models in dependency order: for a build, for an upgrade and for `preview`.

A failure of one of our models ends the build. A failure of a user's model is noted, and the others go on.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import duckdb
from msgspec import structs

from cratehouse.common.database import Connection, is_no_fault_of_the_query, qualified
from cratehouse.common.errors import CratehouseError
from cratehouse.common.graphs import distances
from cratehouse.common.parquet_types import write_rows
from cratehouse.common.syntax import replaced
from cratehouse.models.csv_files import checked_source
from cratehouse.models.history import History
from cratehouse.models.incremental import Increment, IncrementalRows
from cratehouse.models.rehearsal import rehearsal
from cratehouse.models.row_tests import Result, RowTest, key_and_reference_tests, key_test
from cratehouse.models.sql_files import HISTORY_SUFFIX, Model, glossary
from cratehouse.models.table_rows import TableRows
from cratehouse.warehouse.catalog import definition
from cratehouse.warehouse.layout import new_part
from cratehouse.warehouse.manifest import Entry
from cratehouse.warehouse.schema import TABLES
from cratehouse.warehouse.schema.history import TEST_RESULTS
from cratehouse.warehouse.schema.table import Table
from cratehouse.warehouse.staging import Staging

_REMOVED = " Its model was removed, so it gets no more rows."


class ModelFailed(CratehouseError):
    """A user's model or test has failed. The runner has noted the cause, and can go on with the others."""


class Runner:
    """Builds and tests SQL models in dependency order, and collects their objects, test results and errors."""

    def __init__(self, db: Connection, staging: Staging, is_preview: bool = False, runs_tests: bool = True) -> None:
        """With `is_preview`, `db` is the published warehouse, in which models are made only as temporary objects."""
        self.db, self.staging, self.is_preview, self.runs_tests = db, staging, is_preview, runs_tests
        self.models: dict[str, Model] = {}
        # The objects of the new catalog, in an order in which they can be defined.
        self.entries: dict[str, Entry] = {}
        # Why each of the user's models and tests failed, by its id.
        self.errors: dict[str, str] = {}
        self.results: list[Result] = []
        self.warnings: list[str] = []
        # What this build brings to each incremental model.
        self.increments: dict[str, Increment] = {}
        # The number of rows in each public table, once all are there.
        self.row_counts: dict[str, int] = {}
        self._rows = TableRows(db, staging)
        # The tables and models that are still to come.
        self._pending = set(() if is_preview else TABLES)
        self._waiting_tests: list[RowTest] = []
        self._not_defined: set[str] = set()
        self._rehearse: Callable[[Entry], None] | None = None
        if not is_preview:
            db.execute("CREATE SCHEMA IF NOT EXISTS internal")

    def queue(self, models: list[Model], needs_all: bool = True) -> None:
        """Adds models to be built. In the list, each must come after those that it reads.

        Without `needs_all`, the views and table macros that no table reads are listed for the new snapshot but not
        created in this connection. DuckDB plans each as it creates it, which takes longer than a small build's tables.
        """
        self.models |= {model.id: model for model in models}
        self._pending |= {model.id for model in models}
        if not needs_all:
            # The columns of a view are known only from the same code's last build, or else by defining it.
            spared = ("table macro", "view") if self.staging.reusable else ("table macro",)
            needed = [model.id for model in models if model.kind not in spared]
            self._not_defined = self.models.keys() - distances(needed, {model.id: model.inputs for model in models})

    @contextmanager
    def users_models(self, models: list[Model]) -> Iterator[None]:
        """Queues the user's models, which are to be built inside the block."""
        self.queue(models)
        if not self.is_preview:
            self.keep_removed_models()
        # It is written after them, so a model that names it must fail rather than wait for it.
        self._pending.discard(TEST_RESULTS.name)
        with rehearsal(self.db, self.staging) as self._rehearse:
            yield

    def keep_removed_models(self) -> None:
        """Carries over the rows of each incremental model that is gone, as a table that other models can still read."""
        staging = self.staging
        taken = {*self.models, *self.entries, *staging.reset_tables}
        for name, entry in staging.published_entries.items():
            if entry.is_incremental and name not in taken and staging.published_files(name):
                staging.keep(name)
                description = entry.description.removesuffix(_REMOVED) + _REMOVED
                # Its file may make another model by now, and its references are no longer tested.
                self.define(
                    structs.replace(
                        entry, description=description, references=(), parts=[], file=None, fingerprint=None
                    )
                )

    def ready(self) -> Iterator[str]:
        """Yields the id of each model whose inputs are built, for the caller to pass to `build`.

        Cratehouse's own views and macros are created here and not yielded. A model that reads a failed one is skipped.
        """
        while models := [model for model in self.models.values() if self._is_ready(model)]:
            # Test files go first, and a model waits for what its own tests name, so nothing is built on failing rows.
            model = min(models, key=lambda model: (not model.is_test, bool(model.tested_against & self._pending)))
            reads_a_failure = model.id in self.errors or model.inputs & self.errors.keys()
            if (model.file or model.kind == "table") and (model.error or not reads_a_failure):
                yield model.id
            else:
                self._build(model)

    def build(self, name: str) -> None:
        """Builds and tests a model that is ready. Raises `ModelFailed` if a model that the user wrote fails."""
        self._build(self.models[name])
        if name in self.errors:
            raise ModelFailed(f"{self.models[name].path}: {self.errors[name]}")

    def build_ready(self) -> None:
        """Builds and tests all models whose inputs are there. Failures of the user's models are left in `errors`."""
        for name in self.ready():
            self._build(self.models[name])

    def add_tables(self, tables: Iterable[Table]) -> None:
        """Creates views of tables whose Parquet files Python code has written, and tests their keys and references."""
        for table in tables:
            self.define(Entry(table.name, "table", table.description, "", table.notes, table.key, table.references))
            self._pending.discard(table.name)
            if table.partitioned:
                self._rows.partitioned_by[table.name] = next(iter(table.columns))
            self._waiting_tests += key_and_reference_tests(table.name, table.key, table.references)
        self._run_ready_tests()

    def define(self, entry: Entry) -> None:
        """Creates a table, view or macro in the build's connection, and lists it among the new snapshot's objects.

        A column that the entry does not describe gets the description that `glossary.toml` has for its name.
        """
        columns: Iterable[str]
        if entry.name in self._not_defined:
            columns = self.staging.published_entries[entry.name].columns if entry.kind == "view" else {}
        else:
            statement = definition(entry, self.staging.snapshot)
            if self.is_preview:
                statement = re.sub(r"(?i)\ACREATE\s+(OR\s+REPLACE\s+)?", "CREATE TEMP ", statement)
            self.db.execute(statement)
            columns = self._columns_of(entry)
        if "macro" not in entry.kind:
            described = glossary() | entry.columns
            entry.columns = {name: described.get(name, "") for name in columns}
        self.entries[entry.name] = entry

    def behind_our_views(self, names: Iterable[str]) -> set[str]:
        """Replaces each of our views and macros among these names by the tables that it reads."""
        views = {name: model.inputs for name, model in self.models.items() if not model.file and model.kind != "table"}
        return distances(names, views).keys() - views.keys()

    def _columns_of(self, entry: Entry) -> Iterable[str]:
        if entry.name in TABLES:
            return TABLES[entry.name].columns
        return [] if "macro" in entry.kind else self.db.sql(f"FROM {qualified(entry.name)}").columns

    def _is_ready(self, model: Model) -> bool:
        return model.id in self._pending and self._pending.isdisjoint(model.inputs)

    def _build(self, model: Model) -> None:
        self._pending.remove(model.id)
        if model.error:
            self.errors[model.id] = model.error
            if not model.tests:
                # Whatever tests the file has, they have not run.
                self.results.append(Result(str(model.file), model.id, "error", None))
        elif model.is_test:
            self._run_test_file(model)
        elif model.id not in self.errors:
            with self._failing(model.id):
                self._make(model)
        tests = list(model.tests)
        if increment := self.increments.get(model.id):
            # The key's test is the first. The kept rows have passed it, and none of them shares a key with a given row.
            tests[0] = key_test(model.name, model.header.key, increment.given)
        self._waiting_tests += tests
        self._run_ready_tests()

    def _make(self, model: Model) -> None:
        query = self._query(model, stores_files=model.kind != "table" and not self.is_preview)
        if model.header.is_incremental:
            self.increments[model.id] = IncrementalRows(self.db, self.staging, model, self.is_preview).stage(query)
        elif model.kind == "table":
            self._rows.stage(model, query, self.behind_our_views(model.inputs))
        self._define_for(model, model.entry() if model.kind == "table" else replace(model, query=query).entry())
        if model.header.has_history:
            history = History(self.db, self.staging, model.name + HISTORY_SUFFIX)
            self._define_for(model, history.record_model(model, self.increments.get(model.id)))

    def _query(self, model: Model, stores_files: bool) -> str:
        """Returns the model's query, with each data file that it reads checked and named by its absolute path.

        With `stores_files`, each file's rows are copied into the snapshot and the query reads that copy instead. A view
        then always shows the rows that were tested, even if the file changes later.
        """
        sources = []
        for name, read in zip(model.stored_files, model.file_reads, strict=True):
            source = checked_source(self.db, read, self.staging.work)
            if stores_files:
                write_rows(self.db, f"FROM {source}", new_part(self.staging.snapshot, name))
                self._define_for(model, Entry(name, "table", f"The rows of a file that `{model.name}` reads."))
                source = qualified(name)
            sources.append((read.span, read.as_table(source)))
        return model.query_of(replaced(model.select, sources))

    def _define_for(self, model: Model, entry: Entry) -> None:
        self.define(entry := structs.replace(entry, is_users=bool(model.file), file=model.file))
        if self._rehearse and model.file:
            self._rehearse(entry)

    def _run_ready_tests(self) -> None:
        """Runs each waiting test, such as a model's `-- key:` line, once all the tables that it reads are built."""
        self._spread_failures()
        ready = [test for test in self._waiting_tests if self.runs_tests and self._pending.isdisjoint(test.inputs)]
        self._waiting_tests = [test for test in self._waiting_tests if test not in ready]
        # A failed test does not keep the other tests of its model from running.
        unbuilt = set(self.errors)
        for test in ready:
            assert test.model
            self._run(test, [test.model], can_run=test.model not in unbuilt)
        self._spread_failures()

    def _run_test_file(self, model: Model) -> None:
        """Runs a user's SQL file that is a test.

        If it fails at the level `error`, the user's tables and views that it reads fail too, and their new rows are not
        published. Cratehouse's own tables are published regardless.
        """
        ours = [name for name, entry in self.entries.items() if name in model.inputs and not entry.is_users]
        tested = [
            name
            for name, other in self.models.items()
            if name in model.inputs and other.file and "macro" not in other.kind
        ]
        named = ours + tested
        test = RowTest(model.name, named[-1] if named else None, model.header.test_level or "error", "")
        if not model.inputs & self.errors.keys():
            with self._failing(model.id):
                test = replace(test, query=self._query(model, stores_files=False))
        self._run(test, [model.id, *tested], can_run=bool(test.query))

    def _run(self, test: RowTest, held_back: list[str], can_run: bool) -> None:
        """Runs a test, if `can_run`, and records its result. `held_back` are the models that fail if the test does.

        At the level `warn`, failing rows give only a warning. But if the query itself raises, nothing was checked, so
        the first of those models fails even at that level.
        """
        count = None
        with self._failing(*(held_back if test.level == "error" else held_back[:1]), test=test):
            if can_run:
                is_ours = not self._is_users(held_back[0])
                # What has not changed passed in the last build.
                if is_ours and test.level == "error" and self.staging.can_reuse(self.behind_our_views(test.inputs)):
                    count, problem = 0, None
                else:
                    count, problem = self._rows.test(test)
                if problem and test.level == "error":
                    raise CratehouseError(problem)
                if problem:
                    self.warnings.append(f"`{test.model or test.name}`: {problem}")
        self.results.append(test.result(count))

    def _spread_failures(self) -> None:
        """Marks as failed each model that reads a failed model, or that has a test which reads one."""
        while self.errors and (
            unsound := {
                name: f"It reads `{min(failed)}`, which failed."
                for name, model in self.models.items()
                if name not in self.errors
                and not model.is_test
                and (failed := (model.inputs | model.tested_against) & self.errors.keys())
            }
        ):
            self.errors |= unsound

    def _is_users(self, name: str) -> bool:
        return name in self.models and bool(self.models[name].file)

    @contextmanager
    def _failing(self, *names: str, test: RowTest | None = None) -> Iterator[None]:
        """Records an exception in the block as the failure of the user's models that are named.

        For one of Cratehouse's own models it ends the build instead. It catches any exception, because a user's SQL can
        also break Python code, by a bad path or by very deep nesting.
        """
        try:
            yield
        except Exception as error:
            if is_no_fault_of_the_query(error):
                raise
            cause = _cause(error)
            if test and isinstance(error, duckdb.Error):
                cause = f"The test `{test.name}` could not run. {cause}"
            if not self._is_users(names[0]):
                what = "failed a check" if test else "could not be built"
                raise CratehouseError(f"`{names[0]}` {what}: {cause}\nNothing was published.") from error
            for name in names:
                self.errors.setdefault(name, cause)


def _cause(error: Exception) -> str:
    if isinstance(error, duckdb.OutOfMemoryException):
        return f"It ran out of memory. Allow more with --memory. ({str(error).splitlines()[0]})"
    # After a CSV error DuckDB lists each of its settings, of which only the file is news.
    cause, _, settings = str(error).partition("\n\n  file = ")
    file = settings.partition("\n")[0]
    return f"{file}: {cause}" if file else cause.strip()
