"""Finds the columns and an example of a table, view or macro for `cratehouse describe`, and searches them."""

import re
from dataclasses import dataclass
from difflib import get_close_matches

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


@dataclass(frozen=True)
class DescribedColumn:
    name: str
    type: str
    description: str | None


def example(db: Connection, item: Item) -> str:
    """Returns a query that uses a table, view or macro, and runs in this warehouse."""
    name = item.name if re.fullmatch(r"[a-z_]\w*", item.name) else quoted(item.name)
    if "macro" not in item.kind:
        return f"FROM {name} LIMIT 10"
    subject = next(iter(db.execute(shipped.query("describe/example_release")).fetchall()), ("serde", "1.0.0", None))
    crate, version, feature = (literal(value or "default") for value in subject)
    known = _PLAIN_ARGUMENTS | {"name": crate, "needed": crate, "vers": version, "feature": feature}
    # Of a parameter that we do not know, the likeliest meaning is a crate.
    arguments = ", ".join(known.get(parameter, crate) for parameter in item.parameters if ":=" not in parameter)
    return f"SELECT {name}({arguments})" if item.kind == "macro" else f"FROM {name}({arguments}) LIMIT 10"


def columns(db: Connection, item: Item) -> list[DescribedColumn]:
    """Lists the columns of a table, a view or a table macro. They come from its example, which is not run."""
    if item.kind == "macro":
        return []
    try:
        result = db.sql(example(db, item))
    except duckdb.Error:
        # A user's macro may take an argument that the example does not guess, and a view may read a file that is gone.
        if item.topic != USERS_TOPIC:
            raise
        return []
    comments = {
        column: text
        for table, column, text in db.execute(shipped.query("describe/column_comments")).fetchall()
        if table == item.name
    }
    return [
        DescribedColumn(name, str(dtype), comments.get(name))
        for name, dtype in zip(result.columns, result.types, strict=True)
    ]


def search(db: Connection, items: list[Item], words: str) -> list[Item]:
    """Returns the items that have every word in their name or description, or in those of their columns."""
    texts = {item.name: f"{item.name} {item.description}" for item in items}
    for table, column, comment in db.execute(shipped.query("describe/column_comments")).fetchall():
        if table in texts:
            texts[table] += f" {column} {comment or ''}"
    found = [item for item in items if all(word in texts[item.name].casefold() for word in words.casefold().split())]
    if not found:
        close = get_close_matches(words, texts, n=1)
        alike = f" Did you mean `{close[0]}`?" if close else ""
        raise CratehouseError(f"No name or description has `{words}`.{alike} `cratehouse describe` lists everything.")
    return found
