"""Computes the rows of a table model, and runs tests. For our own tables it skips what has not changed."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import TypeVar

from cratehouse.common.database import Connection, copy_to, joins_as_written, quoted, read_files, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.parallel import threaded
from cratehouse.common.parquet_types import read_rows, write_rows
from cratehouse.models.row_tests import RowTest
from cratehouse.models.sql_files import Model
from cratehouse.warehouse.layout import new_part, part_path
from cratehouse.warehouse.staging import Staging

Outcome = TypeVar("Outcome")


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
        # A user's query may read anything, such as the clock, so its earlier rows never stand in for it.
        if model.file:
            refuse_collation(self.db, query)
        elif model.header.last("partitioned") == "true":
            self._stage_ranges(model, inputs)
            return
        elif self.staging.can_reuse(inputs):
            self.staging.keep(model.name)
            return
        elif self.staging.reusable and (source := model.header.last("one row per")):
            query = self._with_kept_rows(model, source)
        with joins_as_written(self.db) if model.header.last("joins") == "as written" else nullcontext():
            write_rows(self.db, _in_key_order(model, query), new_part(self.staging.snapshot, model.name))

    def test(self, test: RowTest) -> tuple[int, str | None]:
        """Counts the rows that fail a test, and describes one.

        If its tables have one Parquet file for each range of crate names, only the changed ranges are tested, and the
        count is that of the first range that fails.
        """
        if not (test.compares and test.compares.items() <= self.partitioned_by.items()):
            return test.run(self.db)
        outcomes = self._for_ranges(
            self.staging.changed_ranges(test.compares),
            test.query,
            test.compares,
            lambda db, query, _part: replace(test, query=query).run(db),
        )
        return next((outcome for outcome in outcomes if outcome[0]), (0, None))

    def _stage_ranges(self, model: Model, inputs: Collection[str]) -> None:
        """Writes a table that has one Parquet file for each range of crate names, reusing those that are up to date.

        A range is computed again if it changed in an input that is divided the same way. If any other input changed,
        all ranges are.
        """
        staging, partitioned = self.staging, model.inputs & self.partitioned_by.keys()
        others = set(inputs) - partitioned
        stale = staging.changed_ranges(partitioned) if staging.can_reuse(others) else range(len(staging.ranges))

        def write(db: Connection, query: str, part: int) -> None:
            copy_to(db, query, new_part(staging.snapshot, model.name, part))

        list(self._for_ranges(stale, _in_key_order(model, model.query), partitioned, write))
        staging.keep_other_ranges(model.name)
        self.partitioned_by[model.name] = self.db.sql(model.query).columns[0]

    def _for_ranges(
        self,
        ranges: Collection[int],
        query: str,
        tables: Collection[str],
        run: Callable[[Connection, str, int], Outcome],
    ) -> Iterator[Outcome]:
        """Calls `run` in threads for each of these numbered ranges of crate names, with `query` narrowed to that range.

        Each of the `tables` has one Parquet file per range, and the narrowed query reads only that file of it.
        """
        # A CTE hides the view of the same name. It has no schema, so `internal.x` becomes one quoted name.
        query = re.sub(
            r'"?internal"?\."?(\w+)"?',
            lambda found: quoted(name) if (name := f"internal.{found[1]}") in tables else found[0],
            query,
        )

        def for_range(part: int) -> Outcome:
            with self.db.cursor() as db:
                rows = {name: read_rows(db, [part_path(self.staging.snapshot, name, part)]) for name in tables}
                narrowed = ", ".join(f"{quoted(name)} AS NOT MATERIALIZED (FROM {rows[name]})" for name in rows)
                return run(db, f"WITH {narrowed} FROM ({query})", part)

        return threaded(for_range, ranges, self.staging.workers)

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
