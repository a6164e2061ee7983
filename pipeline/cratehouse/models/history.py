"""Keeps the past of a table or a view: each row that it ever had, with the times `valid_from` and `valid_to`.

A row "stands" while its `valid_to` is NULL, and has "ended" once that is set. Each Parquet file ("part") of a history
holds only one of the two sorts. A build rewrites only the files in which a row ends and those that are not yet full,
and shares the rest with the last snapshot. A full file of ended rows is never read again.
"""

from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from cratehouse.common.database import Connection, literal, qualified, quoted, read_files, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.parquet_types import read_rows, write_rows
from cratehouse.models.sql_files import Model
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.manifest import Entry
from cratehouse.warehouse.schema.table import Table
from cratehouse.warehouse.staging import Staging

_PERIOD = ("valid_from", "valid_to")
_VALUES = "SELECT * EXCLUDE (valid_from, valid_to) FROM"
# A part is one of DuckDB's row groups, of about 120,000 rows. One with fewer than this takes the next new rows.
_FILLED = 60_000

# The type of each column, by name.
Types = dict[str, str]


class History:
    """Updates one `_history` table, which keeps each row that a table ever had with its `valid_from` and `valid_to`.

    It reads the history from the published snapshot, and writes it into the one that is being built.
    """

    def __init__(self, db: Connection, staging: Staging, name: str) -> None:
        self.db, self.staging, self.name = db, staging, name
        self.entry = entry = staging.published_entries.get(name)
        # An ordinary model of the user's may have had the name before.
        was_a_model = entry and entry.is_users and entry.history_key is None
        self.kept = [] if was_a_model else staging.published_files(name)
        self.time = f"TIMESTAMP {literal(staging.stamp.replace(tzinfo=None))}"
        self.read = partial(read_rows, db)

    def record_table(self, history: Table) -> None:
        """Updates the `_history` table of one of Cratehouse's own tables with the rows that changed in this build."""
        [table] = history.made_from
        columns = ", ".join(quoted(name) for name in history.columns if name not in _PERIOD)
        rows = f"SELECT {columns} FROM {table}"
        if not self.staging.reusable:
            self._record(rows)
            return
        # The rows that stand are those of the published table, so only the files that differ need to be compared.
        gone, new = self.staging.changed_files(table)
        before, after = (
            f"SELECT {columns} FROM {self.read(files)}" if files else f"{rows} LIMIT 0" for files in (gone, new)
        )
        self.staging.place(self._updated(self.kept, after, before) if gone or new else self.kept, self.name)

    def record_model(self, model: Model) -> Entry:
        """Updates the `_history` table of a user's model with this build's rows, and returns its manifest entry."""
        source = qualified(model.name)
        if model.kind == "view":
            # The rows are read several times, and a view may give others each time.
            source = self.read(self._write(f"FROM {source}"))
        self._record(f"FROM {source}")
        self._check_key(model.header.key)
        description = f"The past of `{model.name}`: each of its rows, with the period in which it stood."
        columns = (self.entry.columns if self.entry else {}) | model.header.columns
        columns = {column: text for column, text in columns.items() if text}
        return Entry(self.name, "table", description, columns=columns, history_key=model.header.key)

    def end(self) -> None:
        """Sets `valid_to` on all current rows to this build's time, as the model is gone or keeps no more history."""
        self.staging.place(self._updated(self.kept, f"{_VALUES} {self.read(self.kept)} LIMIT 0"), self.name)

    def _record(self, rows: str) -> None:
        """Writes the history into the new snapshot, so that its current rows are exactly those of the query `rows`."""
        kept, types = self.kept, self._types(rows)
        if taken := [name for name in types if name.lower() in _PERIOD]:
            raise CratehouseError(f"`{self.name}` needs the name `{taken[0]}` for a column of its own. Rename yours.")
        if not kept:
            self.staging.place(self._write(self._starting(rows)), self.name)
            return
        old = self._types(f"{_VALUES} {self.read(kept[:1])}")
        # A column that the model has lost stays, and is NULL from now on.
        lost = {name: kind for name, kind in old.items() if name.lower() not in map(str.lower, types)}
        if list(old.items()) != list((types | lost).items()):
            kept = self._converted(old, types | lost)
        self.staging.place(self._updated(kept, f"SELECT {_cast(types, types | lost)} FROM ({rows})"), self.name)

    def _check_key(self, key: tuple[str, ...]) -> None:
        """Raises if the model's key has changed, and two earlier rows that were valid at once share the new key."""
        if not self.entry or self.entry.history_key in (None, key):
            return
        columns = ", ".join(map(quoted, key))
        overlap = f"""
            FROM {self.read(parts(self.staging.snapshot, self.name))}
            WHERE valid_from < {self.time}
            QUALIFY lead(valid_from) OVER (PARTITION BY {columns} ORDER BY valid_from)
                < coalesce(valid_to, 'infinity')"""
        if scalar(self.db, f"SELECT EXISTS ({overlap})"):
            old = ", ".join(self.entry.history_key or ())
            raise self._refusal(f"its earlier rows repeat the new key ({', '.join(key)})", f"Go back to `key: {old}`")

    def _updated(self, kept: list[Path], after: str, before: str | None = None) -> list[Path]:
        """Applies the difference between the queries `before` and `after` to a history, and returns its Parquet files.

        A row that only `before` gives gets this build's time as `valid_to`, and one that only `after` gives is added.
        `kept` are the history's files so far. By default, `before` is their rows that have no `valid_to`.
        """
        db, read = self.db, self.read
        standing, ended = self._by_state(kept)
        before = before or (f"{_VALUES} {read([*standing])}" if standing else f"{_VALUES} {read(kept)} LIMIT 0")
        columns = list(map(quoted, db.sql(after).columns))
        differences = Path(mkdtemp(dir=self.staging.work)) / "differences.parquet"
        write_rows(
            db,
            f"""SELECT {", ".join(columns)}, bool_and("is new") AS "is new"
            FROM (SELECT *, false AS "is new" FROM ({before}) UNION ALL SELECT *, true FROM ({after}))
            GROUP BY {", ".join(columns)} HAVING bool_and("is new") = bool_or("is new")""",
            differences,
        )
        if not scalar(db, f"SELECT count(*) FROM {read_files([differences])}"):
            return kept
        begun, gone = (
            f'SELECT * EXCLUDE ("is new") FROM {read([differences])} WHERE "is new" = {side}' for side in (True, False)
        )
        same = " AND ".join(f"stood.{column} IS NOT DISTINCT FROM gone.{column}" for column in columns)
        join = f"JOIN ({gone}) AS gone ON {same}"
        touched = []
        if standing and scalar(db, f"SELECT EXISTS ({gone})"):
            files = list(standing)
            numbered = " UNION ALL ".join(
                f'SELECT {number} AS "in part", * FROM {read([file])}' for number, file in enumerate(files)
            )
            found = db.execute(
                f'SELECT DISTINCT "in part" FROM ({numbered}) AS stood SEMI {join} ORDER BY 1'
            ).fetchall()
            touched = [files[number] for (number,) in found]
        rewritten = [file for file, count in standing.items() if file in touched or count < _FILLED]
        staying = [f"FROM {read(rewritten)} AS stood ANTI {join}"] if rewritten else []
        now_standing = self._write(" UNION ALL ".join([*staying, self._starting(begun)]))
        now_ended = list(ended)
        if touched:
            unfilled = [file for file, count in ended.items() if count < _FILLED]
            ending = f"SELECT * REPLACE ({self.time} AS valid_to) FROM {read(touched)} AS stood SEMI {join}"
            written = self._write(" UNION ALL ".join([*(f"FROM {read([file])}" for file in unfilled), ending]))
            now_ended = [file for file in ended if file not in unfilled] + written
        return now_ended + [file for file in standing if file not in rewritten] + now_standing

    def _converted(self, old: Types, new: Types) -> list[Path]:
        """Rewrites all Parquet files of the history with the `new` columns and types, and returns the new files.

        A column's type may change only if each earlier value survives a cast to the new type and back.
        """
        rows = self.read(self.kept)
        wanted = {name.lower(): kind for name, kind in new.items()}
        for name, kind in old.items():
            if (new_kind := wanted[name.lower()]) != kind:
                back = f"TRY_CAST(TRY_CAST({quoted(name)} AS {new_kind}) AS {kind})"
                query = f"SELECT {quoted(name)}::VARCHAR FROM {rows} WHERE {back} IS DISTINCT FROM {quoted(name)}"
                for (value,) in self.db.execute(f"{query} LIMIT 1").fetchall():
                    problem = (
                        f"`{name}` was {kind} and is now {new_kind}, which cannot hold the earlier value `{value}`"
                    )
                    raise self._refusal(problem, f"Cast the column to {kind}, or give it a new name")
        converted = f"SELECT {_cast(old, new)}, valid_from, valid_to FROM {rows} WHERE valid_to IS"
        return self._write(f"{converted} NOT NULL") + self._write(f"{converted} NULL")

    def _refusal(self, problem: str, remedy: str) -> CratehouseError:
        return CratehouseError(
            f"`{self.name}` cannot be carried over, because {problem}. {remedy}. "
            f"Or rename the model to begin a new history, and `{self.name}` stays as it is."
        )

    def _by_state(self, files: list[Path]) -> tuple[dict[Path, int], dict[Path, int]]:
        """Splits a history's Parquet files into those of current and those of past rows, each with its row count."""
        standing: dict[Path, int] = {}
        ended: dict[Path, int] = {}
        for file in files:
            rows = read_files([file])
            query = f"SELECT valid_to IS NULL, (SELECT count(*) FROM {rows}) FROM {rows} LIMIT 1"
            for stands, count in self.db.execute(query).fetchall():
                (standing if stands else ended)[file] = count
        return standing, ended

    def _write(self, query: str) -> list[Path]:
        folder = Path(mkdtemp(dir=self.staging.work))
        write_rows(self.db, query, folder, "ROW_GROUPS_PER_FILE 1")
        if not (files := sorted(folder.iterdir(), key=lambda file: (len(file.name), file.name))):
            write_rows(self.db, f"FROM ({query}) LIMIT 0", empty := folder / "empty.parquet")
            return [empty]
        return files

    def _starting(self, rows: str) -> str:
        return f"SELECT *, {self.time} AS valid_from, NULL::TIMESTAMP AS valid_to FROM ({rows})"

    def _types(self, query: str) -> Types:
        relation = self.db.sql(query)
        return dict(zip(relation.columns, map(str, relation.types), strict=True))


def _cast(has: Types, wanted: Types) -> str:
    present = set(map(str.lower, has))
    return ", ".join(
        f"CAST({quoted(name) if name.lower() in present else 'NULL'} AS {kind}) AS {quoted(name)}"
        for name, kind in wanted.items()
    )
