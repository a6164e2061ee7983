"""Adds the rows that an incremental model's query gives to those that the model has published.

A row with a known key replaces the published one, and all other rows stay. Of a full Parquet file only the key's
columns are read, unless it holds one of the keys that the query gave.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from cratehouse.common.database import Connection, joins_as_written, literal, qualified, quoted, scalar, unglobbed
from cratehouse.common.errors import CratehouseError
from cratehouse.models.kept_rows import KeptRows, Types, cast, join_to, types_of, with_lost_columns
from cratehouse.models.own_columns import columns_of
from cratehouse.models.row_tests import key_test
from cratehouse.models.sql_files import Model, names_in
from cratehouse.models.table_rows import refuse_collation
from cratehouse.warehouse.staging import Staging


@dataclass(frozen=True)
class Increment:
    """What one build brings to an incremental model. Each text is a SQL table expression."""

    # All rows that the query gave. Only they can fail the test of the key.
    given: str
    # Those of them that are new, or that differ from the published row with their key.
    changes: str
    # The published rows that they replace.
    replaced: str


class IncrementalRows(KeptRows):
    """Writes an incremental model's table into the snapshot that is being built.

    If an ordinary table of the user's had the name until now, the model goes on from that table's rows.
    """

    # A changed row costs the rewriting of its part. With DuckDB's own size, 100 changes that are spread over 10 million
    # rows rewrite 70% of them, and with this size 28%.
    part_size = 32_768

    def __init__(self, db: Connection, staging: Staging, model: Model, is_preview: bool) -> None:
        super().__init__(db, staging, model.name, model.name)
        self.header, self.is_preview = model.header, is_preview
        if not (self.entry and self.entry.is_users):
            self.kept = []
        self.old = types_of(db, f"FROM {self.read(self.kept[:1])}") if self.kept else {}
        self.key = [quoted(column) for column in model.header.key]

    def stage(self, query: str) -> Increment:
        """Runs the model's query once, and puts its rows and the kept ones into the new snapshot."""
        with self._own_rows(query):
            refuse_collation(self.db, query)
            with joins_as_written(self.db) if self.header.last("joins") == "as written" else nullcontext():
                given = self._write_one_file(f"FROM ({query}\n)")
        types = types_of(self.db, f"FROM {given}")
        if missing := [column for column in self.header.key if column.lower() not in map(str.lower, types)]:
            raise CratehouseError(f"The query gives no column `{missing[0]}`, which `-- key:` names.")
        columns = with_lost_columns(types, self.old)
        given = f"(SELECT {cast(types, columns)} FROM {given})"
        kept = self._carried_over(columns)
        increment, touched = self._increment(kept, given, list(map(quoted, columns)))
        self.staging.place(self._merged(kept, increment, touched), self.name)
        return increment

    @contextmanager
    def _own_rows(self, query: str) -> Iterator[None]:
        """Makes the model's name a view of its published rows within the block, with the columns that it has now."""
        if not any(name.text.removeprefix("memory.") == self.name for name in names_in(query)):
            yield
            return
        try:
            guess = columns_of(self.db, query, self.old, self.header.key, self._define_view)
            self._define_view(with_lost_columns(guess, self.old))
            if (types := types_of(self.db, query)).keys() != guess.keys():
                raise CratehouseError("Its columns would differ in each build. Name them, in place of a `*`.")
            self._refuse_lossy_types(self.old, columns := with_lost_columns(types, self.old))
            self._define_view(columns)
            yield
        finally:
            self.db.execute(f"DROP VIEW IF EXISTS {'temp.' if self.is_preview else ''}{qualified(self.name)}")

    def _define_view(self, columns: Types) -> None:
        rows = f"SELECT {cast(self.old, columns)} " + (f"FROM {self.read(self.kept)}" if self.kept else "LIMIT 0")
        self.db.execute(f"CREATE OR REPLACE {'TEMP ' if self.is_preview else ''}VIEW {qualified(self.name)} AS {rows}")

    def _carried_over(self, columns: Types) -> list[Path]:
        """Returns the published rows as files with these columns. Raises if the rows do not fit those or the key."""
        if not (self.entry and self.kept):
            return []
        self._refuse_lossy_types(self.old, columns)
        rows = f"SELECT {cast(self.old, columns)} FROM {self.read(self.kept)}"
        key = self.header.key
        if self.entry.key != key and key_test(self.name, key, f"({rows})").run(self.db)[0]:
            problem = f"its earlier rows repeat the new key ({', '.join(key)}), or have NULL in it"
            old = ", ".join(self.entry.key)
            raise self._refusal(problem, f"Go back to `key: {old}`" if old else "Choose another key")
        return self.kept if list(self.old.items()) == list(columns.items()) else self._write(rows)

    def _increment(self, kept: list[Path], given: str, columns: list[str]) -> tuple[Increment, list[Path]]:
        """Compares the `given` rows with those of the files `kept`. Also returns the files in which a row changes."""
        holding = self._files_of(self._matching(kept, f"FROM {given}", self.key)) if kept else []
        if not holding:
            return Increment(given, given, f"(FROM {given} LIMIT 0)"), []
        known = self._write_one_file(self._matching(holding, f"FROM {given}", self.key))
        changes = self._write_one_file(f"FROM {given} AS kept ANTI {join_to(f'FROM {known}', columns)}")
        replaced = f"FROM {known} AS kept SEMI {join_to(f'FROM {changes}', self.key)}"
        return Increment(given, changes, f'(SELECT * EXCLUDE ("in part") {replaced})'), self._files_of(replaced)

    def _merged(self, kept: list[Path], increment: Increment, touched: list[Path]) -> list[Path]:
        """Returns the table's next files. `touched` are those of `kept` that hold a row which is replaced.

        A changed row joins the new ones in the last file, so a row that changes often rewrites a full file only once.
        """
        if kept and not scalar(self.db, f"SELECT EXISTS (FROM {increment.changes})"):
            return kept

        def staying(files: list[Path]) -> str:
            return f"FROM {self.read(files)} AS kept ANTI {join_to(f'FROM {increment.replaced}', self.key)}"

        unfilled = self._unfilled(kept) if kept else []
        files = [file for file in kept if file not in touched and file not in unfilled]
        # Sorting these again would nearly double the time.
        if full := [file for file in touched if file not in unfilled]:
            files += self._write(staying(full))
        last = f"FROM {increment.changes}" + (f" UNION ALL {staying(unfilled)}" if unfilled else "")
        return files + self._write(f"FROM ({last}) ORDER BY {', '.join(self.key)}")

    def _unfilled(self, files: list[Path]) -> list[Path]:
        paths = ", ".join(literal(unglobbed(file)) for file in files)
        counts = self.db.execute(f"SELECT file_name, num_rows FROM parquet_file_metadata([{paths}])").fetchall()
        return [Path(file) for file, count in counts if self._is_unfilled(count)]
