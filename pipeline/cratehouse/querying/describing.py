"""Finds the columns and an example of a table, view or macro for `cratehouse describe`, and searches them."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

import duckdb

from cratehouse.common import shipped
from cratehouse.common.database import Connection, literal, quoted
from cratehouse.common.errors import CratehouseError
from cratehouse.querying.contents import USERS_TOPIC, Item

# What an example passes for each of these parameters.
_PLAIN_ARGUMENTS = {
    "as_of": "current_date",
    "rust_version": "'1.70'",
    "text": "'1.70'",
    "req": "'^1.2'",
    "v": "'1.2.3'",
    "major": "0",
    "minor": "4",
    "patch": "1",
}


class Subject(NamedTuple):
    """What the example of a macro asks about."""

    crate: str
    version: str
    earlier_version: str | None
    feature: str | None
    advisory: str | None


_USUAL_SUBJECT = Subject("serde", "1.0.200", "1.0.100", "derive", None)


@dataclass(frozen=True)
class DescribedColumn:
    name: str
    type: str
    description: str | None


def example(db: Connection, item: Item) -> str:
    """Returns a query that uses a table, view or macro, and runs in this warehouse."""
    releases = db.execute(shipped.query("describe/example_release")).fetchall() if "macro" in item.kind else []
    return example_about(item, *map(Subject._make, releases))


def example_about(item: Item, subject: Subject = _USUAL_SUBJECT) -> str:
    """Returns a query that uses a table, view or macro. A macro is asked about `subject`."""
    name = item.name if re.fullmatch(r"[a-z_]\w*", item.name) else quoted(item.name)
    if "macro" not in item.kind:
        return f"FROM {name} LIMIT 10"
    crate, version = literal(subject.crate), literal(subject.version)
    known = _PLAIN_ARGUMENTS | {
        "vers": version,
        "from_version": literal(subject.earlier_version or subject.version),
        "to_version": version,
        "feature": literal(subject.feature or "default"),
        "advisory_id": literal(subject.advisory or "RUSTSEC-2020-0071"),
    }
    # Of a parameter that we do not know, the likeliest meaning is a crate.
    arguments = ", ".join(known.get(parameter, crate) for parameter in item.parameters if ":=" not in parameter)
    return f"SELECT {name}({arguments})" if item.kind == "macro" else f"FROM {name}({arguments}) LIMIT 10"


def columns(db: Connection, item: Item) -> list[DescribedColumn]:
    """Lists the columns of a table, a view or a table macro."""
    return columns_by_name(db, [item])[item.name]


def columns_by_name(db: Connection, items: list[Item]) -> dict[str, list[DescribedColumn]]:
    """Lists the columns of each table, view and macro, without reading a row."""
    declared = _declared_columns(db)
    return {
        item.name: _columns_of_macro(db, item) if item.kind == "table macro" else declared.get(item.name, [])
        for item in items
    }


def _declared_columns(db: Connection) -> dict[str, list[DescribedColumn]]:
    found: dict[str, list[DescribedColumn]] = {}
    for table, *column in db.execute(shipped.query("describe/columns")).fetchall():
        found.setdefault(table, []).append(DescribedColumn(*column))
    return found


def _columns_of_macro(db: Connection, item: Item) -> list[DescribedColumn]:
    """Lists the columns of a table macro. They come from its example, which is not run."""
    try:
        result = db.sql(example_about(item))
    except duckdb.Error:
        # A user's macro may take an argument that the example does not guess, or read a file that is gone.
        if item.topic != USERS_TOPIC:
            raise
        return []
    return [DescribedColumn(name, str(dtype), None) for name, dtype in zip(result.columns, result.types, strict=True)]


def search(db: Connection, items: list[Item], words: str) -> list[Item]:
    """Returns the items that have every word in their name or description, or in those of their columns."""
    texts = {item.name: f"{item.name} {item.description}" for item in items}
    for table, declared in _declared_columns(db).items():
        if table in texts:
            texts[table] += "".join(f" {column.name} {column.description or ''}" for column in declared)
    found = [item for item in items if all(word in texts[item.name].casefold() for word in words.casefold().split())]
    if not found:
        close = get_close_matches(words, texts, n=1)
        alike = f" Did you mean `{close[0]}`?" if close else ""
        raise CratehouseError(f"No name or description has `{words}`.{alike} `cratehouse describe` lists everything.")
    return found
