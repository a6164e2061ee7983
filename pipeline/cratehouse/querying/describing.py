"""Answers `cratehouse describe`: one object in full, or the objects that a word finds."""

import re
from dataclasses import dataclass
from difflib import get_close_matches

import duckdb

from cratehouse.common.database import Connection, literal, quoted
from cratehouse.common.errors import CratehouseError
from cratehouse.querying.contents import Item

_COMMENTS = """
    SELECT table_name, column_name, comment FROM duckdb_columns()
    WHERE database_name = current_database() AND schema_name = 'main' AND NOT internal
"""
# Examples name a release of this very warehouse, so that they run: a much used one with a feature, and with dates.
_SUBJECT = """
    WITH popular AS (FROM crates ORDER BY last_published_at IS NULL, dependent_count DESC, crate LIMIT 20)
    SELECT popular.crate, default_version, min(feature) FILTER (feature <> 'default') AS chosen
    FROM popular
    LEFT JOIN features ON features.crate = popular.crate AND version = default_version
    GROUP BY ALL
    ORDER BY chosen IS NULL, min(last_published_at) IS NULL, min(dependent_count) DESC, popular.crate
    LIMIT 1
"""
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
class Column:
    name: str
    type: str
    description: str | None


def example(db: Connection, item: Item) -> str:
    name = item.name if re.fullmatch(r"[a-z_]\w*", item.name) else quoted(item.name)
    if "macro" not in item.kind:
        return f"FROM {name} LIMIT 10"
    subject = next(iter(db.execute(_SUBJECT).fetchall()), ("serde", "1.0.0", None))
    crate, version, feature = (literal(each or "default") for each in subject)
    known = _PLAIN_ARGUMENTS | {"name": crate, "needed": crate, "vers": version, "feature": feature}
    # Of a parameter that we do not know, the likeliest meaning is a crate.
    arguments = ", ".join(known.get(each, crate) for each in item.parameters if ":=" not in each)
    return f"SELECT {name}({arguments})" if item.kind == "macro" else f"FROM {name}({arguments}) LIMIT 10"


def columns(db: Connection, item: Item) -> list[Column]:
    """Of a table, a view or a table macro. Its example is bound, not run."""
    if item.kind == "macro":
        return []
    try:
        result = db.sql(example(db, item))
    except duckdb.Error:
        # A user's macro may take an argument that the example does not guess, and a view may read a file that is gone.
        return []
    comments = {column: text for table, column, text in db.execute(_COMMENTS).fetchall() if table == item.name}
    return [
        Column(name, str(dtype), comments.get(name)) for name, dtype in zip(result.columns, result.types, strict=True)
    ]


def search(db: Connection, items: list[Item], words: str) -> list[Item]:
    """The items that have every word in their name or description, or in those of a column."""
    texts = {item.name: f"{item.name} {item.description}" for item in items}
    for table, column, comment in db.execute(_COMMENTS).fetchall():
        if table in texts:
            texts[table] += f" {column} {comment or ''}"
    found = [item for item in items if all(word in texts[item.name].casefold() for word in words.casefold().split())]
    if not found:
        alike = "".join(f" Did you mean `{name}`?" for name in get_close_matches(words, texts, n=1))
        raise CratehouseError(f"No name or description has `{words}`.{alike} `cratehouse describe` lists everything.")
    return found
