"""Computes the rows of a table model, and runs tests. For our own tables it skips what has not changed."""

import re
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import polars as pl

from cratehouse.common.database import Connection, copy_to, joins_as_written, literal, quoted, read_files, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.parallel import threaded
from cratehouse.common.parquet_types import read_rows, write_rows
from cratehouse.models.row_tests import RowTest
from cratehouse.models.sql_files import Model
from cratehouse.warehouse.layout import new_part, part_path, recent_files
from cratehouse.warehouse.ranges import range_numbers
from cratehouse.warehouse.replacing import Replacement
from cratehouse.warehouse.schema.dump import VERSION_METADATA
from cratehouse.warehouse.staging import Staging
from cratehouse.warehouse.table_files import read_table

# The numbers of some ranges of crate names, or the names of some crates.
Selection: TypeAlias = list[int] | pl.Series


class TableRows:
    """Computes and tests the tables of the snapshot that is being built.

    Where tables have one Parquet file for each alphabetical range of crate names, it works on one range at a time.
    """

    def __init__(self, db: Connection, staging: Staging) -> None:
        self.db, self.staging = db, staging
        # The column that holds the crate, for each partitioned table.
        self.partitioned_by: dict[str, str] = {}

    def stage(self, model: Model, query: str, inputs: Collection[str]) -> None:
        """Writes a `CREATE TABLE` model's rows into the new snapshot, reusing earlier rows that are up to date.

        `inputs` are the tables that it reads, also through views. A user's model is always computed again.
        """
        if _is_set(model, "partitioned") and not model.file:
            self.partitioned_by[model.name] = self.db.sql(f"{model.query}\n").columns[0]
        # A user's query may read anything, such as the clock, so its earlier rows never stand in for it.
        if model.file:
            refuse_collation(self.db, query)
        elif self.staging.can_reuse(inputs):
            self.staging.keep(model.name)
            return
        elif _is_set(model, "by crate") and self._replace_changed_crates(model):
            return
        elif _is_set(model, "partitioned"):
            self._stage_ranges(model, inputs)
            return
        elif self.staging.reusable and (source := model.header.last("one row per")):
            query = self._with_kept_rows(model, source)
        with joins_as_written(self.db) if model.header.last("joins") == "as written" else nullcontext():
            write_rows(self.db, _in_key_order(model, query), new_part(self.staging.snapshot, model.name))

    def test(self, test: RowTest) -> tuple[int, str | None]:
        """Counts the rows that fail a test, and describes one.

        If its tables have one Parquet file for each range of crate names, only the changed ranges are tested, and the
        crates with a change among the recent rows. The count is that of the first of these that fails.
        """
        if not (test.compares and test.compares.items() <= self.partitioned_by.items()):
            return self._for_changed_ranges(test).run(self.db)
        staging = self.staging
        ranges, crates = staging.changed_ranges(test.compares), staging.crates_with_changed_recent_rows(test.compares)
        crates = crates.filter(~range_numbers(staging.boundaries, crates).is_in(ranges))
        selections: list[Selection] = [[number] for number in ranges]
        selections += [crates] if len(crates) else []

        def run(selection: Selection) -> tuple[int, str | None]:
            with self.db.cursor() as db:
                narrowed = partial(self._narrowed, db, tables=test.compares, selection=selection)
                if test.may_fail and not scalar(db, narrowed(test.may_fail)):
                    return 0, None
                return replace(test, query=narrowed(test.query)).run(db)

        return next((outcome for outcome in threaded(run, selections, staging.workers) if outcome[0]), (0, None))

    def _for_changed_ranges(self, test: RowTest) -> RowTest:
        """Narrows the test of a partitioned table's reference to the ranges that changed, if the others must pass.

        They have passed before, so they do unless the table that they refer to has lost a row.
        """
        staging, table = self.staging, test.model or ""
        if not (staging.reusable and test.reference and table in self.partitioned_by):
            return test
        gone, new = (
            f"SELECT {test.reference.targets} FROM {read_files(files) if files else test.reference.table + ' LIMIT 0'}"
            for files in staging.changed_files(test.reference.table)
        )
        ranges = self._ranges_with_changes([table])
        if not ranges or scalar(self.db, f"SELECT EXISTS (({gone}) EXCEPT ({new}))"):
            return test
        return replace(test, query=self._narrowed(self.db, test.query, [table], ranges))

    def _ranges_with_changes(self, tables: Collection[str]) -> list[int]:
        """Returns the ranges in which the rows of these partitioned tables differ, recent rows included."""
        recent = range_numbers(self.staging.boundaries, self.staging.crates_with_changed_recent_rows(tables))
        return sorted({*self.staging.changed_ranges(tables), *recent})

    def _replace_changed_crates(self, model: Model) -> bool:
        """Computes a table's rows only for the crates whose releases changed, and tells whether that was possible."""
        # A new dump changes the publish times of releases whose index lines are the same.
        if not self.staging.can_reuse([VERSION_METADATA.name]):
            return False
        crates = self.staging.changed_crates()
        if not (replacement := Replacement(self.staging, model.name, crates)).fits:
            return False
        if crates.is_empty():
            self.staging.keep(model.name)
        else:
            query = self._narrowed(self.db, model.query, model.inputs & self.partitioned_by.keys(), crates)
            replacement.write(self.db.sql(query).to_arrow_table())
        return True

    def _stage_ranges(self, model: Model, inputs: Collection[str]) -> None:
        """Writes a table that has one Parquet file for each range of crate names, reusing those that are up to date.

        A range is computed again if it changed in an input that is divided the same way. If any other input changed,
        all ranges are.
        """
        staging, partitioned = self.staging, model.inputs & self.partitioned_by.keys()
        stale = list(range(len(staging.ranges)))
        # The files of a table that is refreshed by crate may be older than the last snapshot.
        if staging.can_reuse(set(inputs) - partitioned) and not _is_set(model, "by crate"):
            stale = self._ranges_with_changes(partitioned)

        def write(part: int) -> None:
            with self.db.cursor() as db:
                query = self._narrowed(db, _in_key_order(model, model.query), partitioned, [part])
                copy_to(db, query, new_part(staging.snapshot, model.name, part))

        list(threaded(write, stale, staging.workers))
        staging.keep_other_ranges(model.name)

    def _narrowed(self, db: Connection, query: str, tables: Collection[str], selection: Selection) -> str:
        """Returns `query` with these partitioned `tables` narrowed to a selection of crates.

        It reads only the files that can hold those.
        """
        staging = self.staging

        def rows(table: str) -> str:
            column, recent = self.partitioned_by[table], recent_files(staging.snapshot, table, len(staging.ranges))
            if isinstance(selection, list):
                ranges = " OR ".join(staging.ranges[number].condition(column) for number in selection)
                numbers, condition = selection, ranges if recent else "true"
            else:
                numbers = sorted(set(range_numbers(staging.boundaries, selection)))
                condition = f"{quoted(column)} IN ({', '.join(map(literal, selection))})"
            files = [part_path(staging.snapshot, table, number) for number in numbers]
            return f"FROM {read_table(db, files + recent)} WHERE {condition}"

        # A CTE hides the view of the same name. It has no schema, so `internal.x` becomes one quoted name.
        query = re.sub(
            r'"?internal"?\."?(\w+)"?',
            lambda found: quoted(name) if (name := f"internal.{found[1]}") in tables else found[0],
            query,
        )
        narrowed = ", ".join(f"{quoted(name)} AS NOT MATERIALIZED ({rows(name)})" for name in tables)
        return f"WITH {narrowed} FROM ({query}\n)"

    def _with_kept_rows(self, model: Model, source: str) -> str:
        """Returns a query that reuses most published rows of a model which has one row per row of the table `source`.

        It computes only the rows for what is new in `source`, and those about crates whose releases have changed.
        """
        columns = self.db.sql(f"FROM {source}").columns
        return f"""
            WITH every_row AS MATERIALIZED (FROM {source}),
            kept AS MATERIALIZED (
                FROM {read_rows(self.db, self.staging.published_files(model.name))}
                SEMI JOIN every_row USING ({", ".join(columns)})
                WHERE {columns[0]} NOT IN (SELECT crate FROM {read_files(self.staging.changed_releases())})
            ),
            other_rows AS (FROM every_row ANTI JOIN kept USING ({", ".join(columns)}))
            FROM kept UNION ALL FROM ({model.query.replace(source, "other_rows")}\n)"""


def _is_set(model: Model, label: str) -> bool:
    return model.header.last(label) == "true"


def _in_key_order(model: Model, query: str) -> str:
    key = ", ".join(map(quoted, model.header.key))
    return f"FROM ({query}\n) ORDER BY {key}" if key else f"FROM ({query}\n)"


def refuse_collation(db: Connection, query: str) -> None:
    """Refuses a column with a collation, which Parquet lacks. DuckDB shows one only in the definition of a table."""
    db.execute(f'CREATE TEMP TABLE "no rows" AS FROM ({query}\n) LIMIT 0')
    definition = scalar(db, "SELECT sql FROM duckdb_tables() WHERE temporary AND table_name = 'no rows'")
    db.execute('DROP TABLE temp."no rows"')
    if found := re.search(r'(\w+|"[^"]+") VARCHAR COLLATE', definition):
        raise CratehouseError(
            f"A table cannot keep the collation of the column `{found[1]}`. Move the COLLATE to a view of the table."
        )
