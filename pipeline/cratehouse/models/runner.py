"""Builds our own models over a staged snapshot, and collects the catalog's entries on the way."""

import filecmp
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from cratehouse.common.database import Connection, copy_to, quoted, read_files
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import refused_write
from cratehouse.common.parallel import threaded
from cratehouse.models.row_tests import RowTest, value_tests
from cratehouse.models.sql_files import Model, with_described_columns
from cratehouse.warehouse.catalog import definition
from cratehouse.warehouse.layout import keep_table, new_part, part_path
from cratehouse.warehouse.manifest import Entry, Snapshot
from cratehouse.warehouse.ranges import Range, keep_other_parts
from cratehouse.warehouse.schema import TABLES
from cratehouse.warehouse.staging import Staging, Written, crates_listed_in, whole_table


@dataclass(frozen=True)
class Modelled:
    """How far the models of a build have come."""

    # The models that read a table which no stage has written yet.
    waiting: list[Model]
    entries: list[Entry] = field(default_factory=list)
    # A view or a macro counts as one part, which differs if anything that it reads does.
    written: Written = field(default_factory=dict)
    partitioned: frozenset[str] = frozenset()
    # The tests of the headers, other than keys and references.
    tests: list[RowTest] = field(default_factory=list)


@dataclass(frozen=True)
class Runner:
    db: Connection
    staging: Staging
    ranges: list[Range]
    reusable: Snapshot | None
    # Files that list each `crate` which differs from `reusable`. None where that is not known.
    changes: list[Path] | None = None
    # The macros that go only into the catalog, because nothing in this build calls them.
    unused: frozenset[str] = frozenset()

    def build(self, before: Modelled, tables: Written) -> tuple[Modelled, str]:
        """Adds the `tables` that stages have just written, and builds each waiting model whose inputs are there."""
        self.db.execute("CREATE SCHEMA IF NOT EXISTS internal")
        entries, written, partitioned = [*before.entries], before.written | tables, set(before.partitioned)
        for table in (table for table in TABLES.values() if table.name in tables):
            entry = Entry(table.name, "table", table.description, "", table.notes, table.key, table.references)
            entries.append(self._define(entry))
            partitioned |= {table.name} if table.partitioned else set()
        missing, waiting, tests = TABLES.keys() - written.keys(), [], [*before.tests]
        for model in before.waiting:
            if missing & model.uses:
                missing.add(model.name)
                waiting.append(model)
                continue
            with _blaming(model):
                if model.header.last("partitioned") == "true":
                    written[model.name] = self._build_parts(model, written, partitioned)
                    partitioned.add(model.name)
                else:
                    written[model.name] = self._build_whole(model, written)
                entries.append(self._define(model.entry()))
                tests += value_tests(model)
        modelled = Modelled(waiting, entries, written, frozenset(partitioned), tests)
        return modelled, f"{len(before.waiting) - len(waiting)} models"

    def _build_whole(self, model: Model, written: Written) -> frozenset[int]:
        stale = not self.reusable or any(map(written.get, model.uses))
        if model.kind == "table" and stale:
            path = new_part(self.staging.snapshot, model.name)
            model.write(self.db, self._with_kept_rows(model), path, copy_to)
            if self.reusable:
                return whole_table(not filecmp.cmp(path, part_path(self.reusable.path, model.name), shallow=False))
        elif model.kind == "table" and self.reusable:
            keep_table(self.reusable.path, self.staging.snapshot, model.name)
        return whole_table(stale)

    def _with_kept_rows(self, model: Model) -> str:
        """The model's query. With `one row per`, it sees only the input's new rows and those about changed crates."""
        source = model.header.last("one row per")
        if not (source and self.reusable and self.changes is not None):
            return model.query
        columns = self.db.sql(f"FROM {source}").columns
        return f"""
            WITH every_row AS MATERIALIZED (FROM {source}),
            kept AS MATERIALIZED (
                FROM {read_files([part_path(self.reusable.path, model.name)])}
                SEMI JOIN every_row USING ({", ".join(columns)})
                WHERE {columns[0]} NOT IN ({crates_listed_in(self.changes)})
            ),
            other_rows AS (FROM every_row ANTI JOIN kept USING ({", ".join(columns)}))
            FROM kept UNION ALL FROM ({model.query.replace(source, "other_rows")}\n)"""

    def _build_parts(self, model: Model, written: Written, partitioned: set[str]) -> frozenset[int]:
        """A part is built again if that part of a partitioned input changed, or if any other input did."""
        snapshot, inputs = self.staging.snapshot, sorted(model.uses & partitioned)
        if self.reusable and inputs and not any(map(written.get, model.uses - partitioned)):
            stale = frozenset(part for name in inputs for part in written[name])
        else:
            stale = frozenset(each.number for each in self.ranges)
        query = model.in_key_order(model.query)
        for name in inputs:
            # A CTE has no schema, so `internal.x` becomes one quoted name.
            query = query.replace(name, quoted(name)) if "." in name else query

        def build_part(part: int) -> None:
            # A CTE hides the view of the same name, so the model's query sees one part of each input.
            narrowed = ", ".join(
                f"{quoted(name)} AS NOT MATERIALIZED (FROM {read_files([part_path(snapshot, name, part)])})"
                for name in inputs
            )
            with self.db.cursor() as db:
                copy_to(db, f"WITH {narrowed} FROM ({query})", new_part(snapshot, model.name, part))

        keep_other_parts(self.ranges, stale, self.reusable, snapshot, model.name)
        list(threaded(build_part, sorted(stale), self.staging.workers))
        return stale

    def _define(self, entry: Entry) -> Entry:
        """Makes the entry known to the build's database, and gives each of its columns a description."""
        if entry.name in self.unused:
            return entry
        self.db.execute(definition(entry, self.staging.snapshot))
        return with_described_columns(self.db, entry)


@contextmanager
def _blaming(model: Model) -> Iterator[None]:
    try:
        yield
    except (duckdb.OutOfMemoryException, duckdb.InterruptException):
        raise
    except duckdb.Error as error:
        if refused_write(error):
            raise
        raise CratehouseError(f"The model {model.path} failed: {error}") from error
