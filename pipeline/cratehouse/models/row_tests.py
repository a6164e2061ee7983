"""The tests that a header or a file declares. Each is a query for the rows that fail it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cratehouse.common.database import Connection, qualified, quoted, records, scalar
from cratehouse.models.header import Level, Reference, column_names
from cratehouse.models.sql_files import Model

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
    name: str
    model: str | None
    level: Level
    query: str

    def run(self, db: Connection) -> tuple[Result, str | None]:
        """Also gives a sentence about the failing rows, if there are any."""
        count = scalar(db, f"SELECT count(*) FROM ({self.query}\n)")
        if not count:
            return self.result(0), None
        rows = records(db, f"SELECT COLUMNS(*)::VARCHAR FROM ({self.query}\n) LIMIT 1")
        example = ", ".join(
            f"{name} = {'NULL' if text is None else text}" for row in rows for name, text in row.items()
        )
        failing = "1 row fails" if count == 1 else f"{count:,} rows fail"
        return self.result(count), f"{failing} the test `{self.name}`, such as: {example[:_LONGEST_EXAMPLE]}"

    def result(self, failing_rows: int | None) -> Result:
        return Result(self.name, self.model, self.level, failing_rows)


def key_test_name(key: tuple[str, ...]) -> str:
    return f"key: {', '.join(key)}"


def key_and_reference_tests(model: Model) -> Iterator[RowTest]:
    table = qualified(model.name)
    if key := model.header.key:
        query = f"""
            SELECT * EXCLUDE ("each row") FROM (
                SELECT {", ".join(map(quoted, key))}, unnest(range(count(*))) AS "each row" FROM {table}
                GROUP BY {", ".join(map(quoted, key))} HAVING count(*) > 1 OR {_any_null(key)}
            )"""
        yield RowTest(key_test_name(key), model.name, "error", query)
    for reference in map(Reference.of, model.header.all("references")):
        query = unmatched(reference, f"SELECT {reference.columns} FROM {table}")
        yield RowTest(f"references: {reference.text}", model.name, "error", query)


def unmatched(reference: Reference, used: str) -> str:
    """A query for the rows that break the reference. `used` is a query for its columns."""
    return f"""
        FROM ({used}) AS used
        ANTI JOIN (SELECT {reference.targets} FROM {qualified(reference.table)}) AS known({reference.columns})
            USING ({reference.columns})
        WHERE COLUMNS(*) IS NOT NULL"""


def value_tests(model: Model) -> Iterator[RowTest]:
    table = qualified(model.name)
    for label, value in model.header.fields:
        if label == "not null":
            yield RowTest(
                f"{label}: {value}", model.name, "error", f"FROM {table} WHERE {_any_null(column_names(value))}"
            )
        elif label in ("check", "warn"):
            query = f"FROM {table} WHERE NOT ({value}\n)"
            yield RowTest(f"{label}: {value}", model.name, "warn" if label == "warn" else "error", query)


def _any_null(columns: list[str] | tuple[str, ...]) -> str:
    return " OR ".join(f"{quoted(column)} IS NULL" for column in columns)
