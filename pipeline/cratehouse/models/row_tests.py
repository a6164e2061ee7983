"""The tests of a table or view. Each is a query for the rows that fail it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cratehouse.common.database import Connection, qualified, quoted, records, scalar
from cratehouse.models.header import Level, Reference, column_names

_LONGEST_EXAMPLE = 300


class Result(NamedTuple):
    """A row of `test_results`."""

    test: str
    model: str | None
    level: Level
    # None if the test could not run.
    failing_rows: int | None


@dataclass(frozen=True)
class RowTest:
    """One data test: a query for the rows that fail it.

    It comes from a comment such as `-- key: a` above a model, from a user's test file, or from `warehouse/schema/`.
    """

    name: str
    model: str | None
    level: Level
    query: str
    # The first column of each table by which a key or a reference compares rows. If the tables are all partitioned by
    # these columns, the test can run on one range of crates at a time.
    compares: dict[str, str] = field(default_factory=dict)
    # The tables, views and macros that the query names.
    inputs: frozenset[str] = frozenset()
    # A quicker query for one value, which is true whenever a row fails, and seldom otherwise. It ignores collations.
    may_fail: str | None = None
    reference: Reference | None = None

    def run(self, db: Connection) -> tuple[int, str | None]:
        """Counts the failing rows. If there are any, it also returns a sentence that shows one of them."""
        count = scalar(db, f"SELECT count(*) FROM ({self.query}\n)")
        if not count:
            return 0, None
        rows = records(db, f"SELECT COLUMNS(*)::VARCHAR FROM ({self.query}\n) LIMIT 1")
        example = ", ".join(
            f"{name} = {'NULL' if text is None else text}" for row in rows for name, text in row.items()
        )
        failing = "1 row fails" if count == 1 else f"{count:,} rows fail"
        return count, f"{failing} the test `{self.name}`, such as: {example[:_LONGEST_EXAMPLE]}"

    def result(self, failing_rows: int | None) -> Result:
        return Result(self.name, self.model, self.level, failing_rows)


def key_test(table: str, key: Sequence[str], rows: str) -> RowTest:
    """The test that the key of `table` is unique and never NULL among `rows`, which is a table expression."""
    columns = ", ".join(map(quoted, key))
    query = f"""
        SELECT * EXCLUDE ("each row") FROM (
            SELECT {columns}, unnest(range(count(*))) AS "each row" FROM {rows}
            GROUP BY {columns} HAVING count(*) > 1 OR {_any_null(key)}
        )"""
    # Comparing hashes takes two fifths less time than comparing the texts.
    may_fail = f"SELECT count(*) > count(DISTINCT hash({columns})) OR bool_or({_any_null(key)}) FROM {rows}"
    return RowTest(f"key: {', '.join(key)}", table, "error", query, {table: key[0]}, frozenset([table]), may_fail)


def key_and_reference_tests(table: str, key: Sequence[str], references: Iterable[str]) -> Iterator[RowTest]:
    """The tests that the key is unique and never NULL, and that each reference finds its row."""
    if key:
        yield key_test(table, key, qualified(table))
    for reference in map(Reference.of, references):
        text, columns, other, targets = reference
        query = f"""
            FROM (SELECT {columns} FROM {qualified(table)}) AS used
            ANTI JOIN (SELECT {targets} FROM {qualified(other)}) AS known({columns}) USING ({columns})
            WHERE COLUMNS(*) IS NOT NULL"""
        compares = {other: column_names(targets)[0], table: column_names(columns)[0]}
        yield RowTest(f"references: {text}", table, "error", query, compares, frozenset(compares), reference=reference)


def value_tests(table: str, fields: Iterable[tuple[str, str]]) -> Iterator[RowTest]:
    """Makes a test of each `-- not null:`, `-- check:` and `-- warn:` comment above a model.

    `fields` has the label and the value of each such comment.
    """
    for label, value in fields:
        if label in ("not null", "check", "warn"):
            is_failing = _any_null(column_names(value)) if label == "not null" else f"NOT ({value}\n)"
            query = f"FROM {qualified(table)} WHERE {is_failing}"
            yield RowTest(f"{label}: {value}", table, "warn" if label == "warn" else "error", query)


def _any_null(columns: Sequence[str]) -> str:
    return " OR ".join(f"{quoted(column)} IS NULL" for column in columns)
