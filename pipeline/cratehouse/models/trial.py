"""Builds and tests a user's models, for a build and for `preview`. What fails is noted, and the rest goes on."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import mkdtemp

import duckdb
from msgspec import structs

from cratehouse.common.database import Connection, is_no_fault_of_the_query, qualified, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.parquet_types import write_rows
from cratehouse.common.syntax import replaced
from cratehouse.models import history
from cratehouse.models.csv_files import checked_source
from cratehouse.models.folder import UsersFile
from cratehouse.models.rehearsal import rehearsal
from cratehouse.models.row_tests import Result, RowTest
from cratehouse.models.target import Target
from cratehouse.warehouse.layout import new_part, parts
from cratehouse.warehouse.manifest import Entry


@dataclass
class Trial:
    target: Target
    files: list[UsersFile]
    # The names of our own tables and views, in the order in which they were built.
    ours: list[str]
    # What each model has defined, also one that failed afterwards.
    entries: dict[str, list[Entry]] = field(default_factory=dict)
    # Why each model or test failed.
    errors: dict[str, str] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    _rehearse: Callable[[Entry], None] = field(init=False)

    def run(self) -> "Trial":
        if self.files:
            with rehearsal(self.target) as self._rehearse:
                self._build_and_test()
        return self

    def _build_and_test(self) -> None:
        """A model's tests run as soon as all that they name is built, so that nothing is built on failing rows."""
        self.errors |= {each.name: each.error for each in self.files if each.error}
        untested = list(self.files)
        for each in self.files:
            self._spread_failures()
            if each.name not in self.errors and not each.is_test:
                with self._failing(each.name):
                    self._build(each)
            ended = self.entries.keys() | self.errors.keys()
            for ready in [one for one in untested if _needed_by_tests(one) <= ended]:
                untested.remove(ready)
                self._test(ready)
        self._spread_failures()

    def _spread_failures(self) -> None:
        while unsound := [
            (each.name, min(failed))
            for each in self.files
            if each.name not in self.errors
            and not each.is_test
            and (failed := (each.inputs | each.tested_against) & self.errors.keys())
        ]:
            self.errors |= {name: f"It reads `{cause}`, which failed." for name, cause in unsound}

    def _build(self, each: UsersFile) -> None:
        target, model = self.target, each.model
        self.entries[each.name] = []
        query = self._query(each, stores_files=model.kind != "table" and not target.is_preview)
        if model.kind == "table":
            _refuse_collation(target.db, query)
            model.write(target.db, query, new_part(target.snapshot, model.name), write_rows)
        entry = model.entry() if model.kind == "table" else replace(model, query=query).entry()
        self._define(each, structs.replace(entry, fingerprint=each.fingerprint))
        if model.header.has_history:
            self._record_history(each)

    def _query(self, each: UsersFile, stores_files: bool) -> str:
        """A view gets a stored copy of its file. It then shows the rows that were tested, wherever the folder moves."""
        sources = []
        for name, read in zip(each.stored_files, each.reads, strict=True):
            source = checked_source(self.target.db, read, self.target.work)
            if stores_files:
                write_rows(self.target.db, f"FROM {source}", new_part(self.target.snapshot, name))
                self._define(each, Entry(name, "table", f"The rows of a file that `{each.name}` reads."))
                source = qualified(name)
            sources.append((read.span, read.as_table(source)))
        return each.model.query_of(replaced(each.model.select, sources))

    def _test(self, each: UsersFile) -> None:
        if each.is_test:
            self._run_test_file(each)
            return
        self._spread_failures()
        can_run = each.name not in self.errors
        for test in each.tests:
            self._run(test, [each.name], can_run)
        if each.error and not each.tests:
            # Whatever tests the file has, they have not run.
            self.results.append(Result(each.file, each.name, "error", None))

    def _run_test_file(self, each: UsersFile) -> None:
        """A failure holds back the user's tables and views that the test names, and never one of ours."""
        level = each.model.header.test_level or "error"
        tested = [one.name for one in self.files if one.name in each.inputs and "macro" not in one.model.kind]
        named = [name for name in self.ours if name in each.model.uses] + tested
        test = RowTest(each.model.name, named[-1] if named else None, level, "")
        if not each.inputs & self.errors.keys():
            with self._failing(each.name):
                test = replace(test, query=self._query(each, stores_files=False))
        self._run(test, [each.name, *tested], can_run=bool(test.query))

    def _run(self, test: RowTest, held_back: list[str], can_run: bool) -> None:
        """A test that errs has checked nothing, so it fails at either level."""
        result = test.result(None)
        with self._failing(*(held_back if test.level == "error" else held_back[:1]), test=test):
            if can_run:
                result, problem = test.run(self.target.db)
                if problem and test.level == "error":
                    raise CratehouseError(problem)
                if problem:
                    self.warnings.append(f"`{test.model or test.name}`: {problem}")
        self.results.append(result)

    def _record_history(self, each: UsersFile) -> None:
        target, name, header = self.target, each.name + history.SUFFIX, each.model.header
        files = parts(target.snapshot, each.name)
        if each.model.kind == "view":
            files = [Path(mkdtemp(dir=target.work)) / "rows.parquet"]
            write_rows(target.db, f"FROM {qualified(each.name)}", files[0])
        history.record(target, name, files)
        history.check_key(target, name, header.key)
        earlier = target.published_entries.get(name)
        description = f"The past of `{each.name}`: each of its rows, with the period in which it stood."
        columns = (earlier.columns if earlier else {}) | header.columns
        columns = {column: text for column, text in columns.items() if text}
        self._define(each, Entry(name, "table", description, columns=columns, history_key=header.key))

    def _define(self, each: UsersFile, entry: Entry) -> None:
        entry = self.target.define(structs.replace(entry, is_users=True, file=each.file))
        self.entries[each.name].append(entry)
        self._rehearse(entry)

    @contextmanager
    def _failing(self, *names: str, test: RowTest | None = None) -> Iterator[None]:
        """Takes any exception, because a user's text also reaches Python, as a path or as a deeply nested tree."""
        try:
            yield
        except Exception as error:
            if is_no_fault_of_the_query(error):
                raise
            about = f"The test `{test.name}` could not run. " if test and isinstance(error, duckdb.Error) else ""
            for name in names:
                self.errors.setdefault(name, about + _cause(error))


def _refuse_collation(db: Connection, query: str) -> None:
    """Parquet has no collations, and DuckDB shows that of a column only in the definition of a table."""
    db.execute(f'CREATE TEMP TABLE "no rows" AS FROM ({query}\n) LIMIT 0')
    definition = scalar(db, "SELECT sql FROM duckdb_tables() WHERE temporary AND table_name = 'no rows'")
    db.execute('DROP TABLE temp."no rows"')
    if found := re.search(r'(\w+|"[^"]+") VARCHAR COLLATE', definition):
        raise CratehouseError(
            f"A table cannot keep the collation of the column `{found[1]}`. Move the COLLATE to a view of the table."
        )


def _needed_by_tests(each: UsersFile) -> frozenset[str]:
    return each.inputs if each.is_test else each.tested_against | {each.name}


def _cause(error: Exception) -> str:
    if isinstance(error, duckdb.OutOfMemoryException):
        return f"It ran out of memory. Allow more with --memory. ({str(error).splitlines()[0]})"
    # After a CSV error DuckDB lists each of its settings, of which only the file is news.
    cause, _, settings = str(error).partition("\n\n  file = ")
    file = settings.partition("\n")[0]
    return f"{file}: {cause}" if file else cause.strip()
