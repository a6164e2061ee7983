"""Keeps the past of a table or a view: each row that it ever had, with the times `valid_from` and `valid_to`.

A row "stands" while its `valid_to` is NULL, and has "ended" once that is set. Each Parquet file ("part") of a history
holds only one of the two sorts. A build rewrites only the files in which a row ends and those that are not yet full,
and shares the rest with the last snapshot. A full file of ended rows is never read again.
"""

from pathlib import Path

from cratehouse.common.database import Connection, literal, qualified, quoted, read_files, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.models.incremental import Increment
from cratehouse.models.kept_rows import KeptRows, Types, cast, join_to, types_of, with_lost_columns
from cratehouse.models.sql_files import HISTORY_SUFFIX, Model
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.manifest import Entry
from cratehouse.warehouse.schema.table import Table
from cratehouse.warehouse.staging import Staging

_PERIOD = ("valid_from", "valid_to")
_VALUES = "SELECT * EXCLUDE (valid_from, valid_to) FROM"


class History(KeptRows):
    """Updates one `_history` table, which keeps each row that a table ever had with its `valid_from` and `valid_to`.

    It reads the history from the published snapshot, and writes it into the one that is being built.
    """

    def __init__(self, db: Connection, staging: Staging, name: str) -> None:
        super().__init__(db, staging, name, name.removesuffix(HISTORY_SUFFIX))
        # An ordinary model of the user's may have had the name before.
        if self.entry and self.entry.is_users and self.entry.history_key is None:
            self.kept = []
        self.time = f"TIMESTAMP {literal(staging.stamp.replace(tzinfo=None))}"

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

    def record_model(self, model: Model, increment: Increment | None) -> Entry:
        """Updates the `_history` table of a user's model with this build's rows, and returns its manifest entry.

        `increment` is what this build has brought to the model, if that is incremental.
        """
        source = qualified(model.name)
        if model.kind == "view":
            # The rows are read several times, and a view may give others each time.
            source = self.read(self._write(f"FROM {source}"))
        if increment and self._is_in_step_with(model):
            files = self._updated(self.kept, f"FROM {increment.changes}", f"FROM {increment.replaced}")
            self.staging.place(files, self.name)
        else:
            self._record(f"FROM {source}")
        self._check_key(model.header.key)
        description = f"The past of `{model.name}`: each of its rows, with the period in which it stood."
        columns = (self.entry.columns if self.entry else {}) | model.header.columns
        columns = {column: text for column, text in columns.items() if text}
        return Entry(self.name, "table", description, columns=columns, history_key=model.header.key)

    def end(self) -> None:
        """Sets `valid_to` on all current rows to this build's time, as the model is gone or keeps no more history."""
        self.staging.place(self._updated(self.kept, f"{_VALUES} {self.read(self.kept)} LIMIT 0"), self.name)

    def _is_in_step_with(self, model: Model) -> bool:
        """Tells whether the rows that stand are those that an incremental model last published, with its columns."""
        reusable = self.staging.reusable
        # After damage a history and its model may go on from different builds, until the model has been built again.
        if not (self.kept and reusable):
            return False
        if any(failure.name == model.name for failure in reusable.manifest.failures):
            return False
        published = self.staging.published_files(model.name)
        # No row stands if the last build kept no history.
        if not (published and self._by_state(self.kept[-1:])[0]):
            return False
        queries = (
            f"{_VALUES} {self.read(self.kept[:1])}",
            f"FROM {self.read(published[:1])}",
            f"FROM {qualified(model.name)}",
        )
        return len({tuple(types_of(self.db, query).items()) for query in queries}) == 1

    def _record(self, rows: str) -> None:
        """Writes the history into the new snapshot, so that its current rows are exactly those of the query `rows`."""
        kept, types = self.kept, types_of(self.db, rows)
        if taken := [name for name in types if name.lower() in _PERIOD]:
            raise CratehouseError(f"`{self.name}` needs the name `{taken[0]}` for a column of its own. Rename yours.")
        if not kept:
            self.staging.place(self._write(self._starting(rows)), self.name)
            return
        old = types_of(self.db, f"{_VALUES} {self.read(kept[:1])}")
        columns = with_lost_columns(types, old)
        if list(old.items()) != list(columns.items()):
            kept = self._converted(old, columns)
        self.staging.place(self._updated(kept, f"SELECT {cast(types, columns)} FROM ({rows})"), self.name)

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
        differences = self._write_one_file(
            f"""SELECT {", ".join(columns)}, bool_and("is new") AS "is new"
            FROM (SELECT *, false AS "is new" FROM ({before}) UNION ALL SELECT *, true FROM ({after}))
            GROUP BY {", ".join(columns)} HAVING bool_and("is new") = bool_or("is new")"""
        )
        if not scalar(db, f"SELECT count(*) FROM {differences}"):
            return kept
        begun, gone = (
            f'SELECT * EXCLUDE ("is new") FROM {differences} WHERE "is new" = {side}' for side in (True, False)
        )
        join = join_to(gone, columns)
        is_any_gone = standing and scalar(db, f"SELECT EXISTS ({gone})")
        touched = self._files_of(self._matching(list(standing), gone, columns)) if is_any_gone else []
        rewritten = [file for file, count in standing.items() if file in touched or self._is_unfilled(count)]
        staying = [f"FROM {read(rewritten)} AS kept ANTI {join}"] if rewritten else []
        now_standing = self._write(" UNION ALL ".join([*staying, self._starting(begun)]))
        now_ended = list(ended)
        if touched:
            unfilled = [file for file, count in ended.items() if self._is_unfilled(count)]
            ending = f"SELECT * REPLACE ({self.time} AS valid_to) FROM {read(touched)} AS kept SEMI {join}"
            written = self._write(" UNION ALL ".join([*(f"FROM {read([file])}" for file in unfilled), ending]))
            now_ended = [file for file in ended if file not in unfilled] + written
        return now_ended + [file for file in standing if file not in rewritten] + now_standing

    def _converted(self, old: Types, new: Types) -> list[Path]:
        """Rewrites all Parquet files of the history with the `new` columns and types, and returns the new files.

        A column's type may change only if each earlier value survives a cast to the new type and back.
        """
        self._refuse_lossy_types(old, new)
        converted = f"SELECT {cast(old, new)}, valid_from, valid_to FROM {self.read(self.kept)} WHERE valid_to IS"
        return self._write(f"{converted} NOT NULL") + self._write(f"{converted} NULL")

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

    def _starting(self, rows: str) -> str:
        return f"SELECT *, {self.time} AS valid_from, NULL::TIMESTAMP AS valid_to FROM ({rows})"
