"""What a warehouse offers: its public tables, views and macros by topic, and how they depend on each other."""

import re
from dataclasses import dataclass, field
from importlib import import_module
from pkgutil import iter_modules

from cratehouse.common import shipped
from cratehouse.common.database import Connection
from cratehouse.models.lineage import Lineage
from cratehouse.models.sql_files import our_models
from cratehouse.warehouse import schema
from cratehouse.warehouse.manifest import Entry, Kind, Manifest
from cratehouse.warehouse.schema.table import Table

# By the folder of `sql/`, or the module of `warehouse/schema/`, that declares an object. They are shown in this order.
_TOPICS = {
    "index": "The index",
    "features": "Features",
    "resolution": "Resolution",
    "questions": "Questions",
    "security": "Security",
    "advisories": "Security",
    "projects": "Projects",
    "history": "History and tests",
    "dump": "The database dump",
    "semver": "Versions and requirements",
}
_USERS_TOPIC = "Your own"
# What fills the tables of a module, where that takes more than an index.
_FILLED_BY = {
    "advisories": "`cratehouse build --advisories crates.io` loads the public advisories.",
    "dump": "`cratehouse build --dump crates.io` loads the crates.io database dump.",
    "projects": "`cratehouse build --projects PATH` loads your projects.",
}
_HISTORY = "A later `cratehouse build` fills it, once the sources have changed."
_MADE_BY_HAND = """
    SELECT DISTINCT name, kind, coalesce(comment, 'Made by hand in the catalog.'), coalesce(sql, '') FROM (
        SELECT database_name, schema_name, table_name AS name, 'table' AS kind, comment, sql FROM duckdb_tables()
        UNION ALL SELECT database_name, schema_name, view_name, 'view', comment, sql FROM duckdb_views()
            WHERE NOT internal
        UNION ALL SELECT database_name, schema_name, function_name, replace(function_type, '_', ' '), comment,
            format('CREATE MACRO {}({}) AS {}{}', function_name, array_to_string(parameters, ', '),
                if(function_type = 'macro', '', 'TABLE '), macro_definition)
            FROM duckdb_functions() WHERE NOT internal
    )
    WHERE database_name = current_database() AND schema_name = 'main' AND NOT list_contains(?, lower(name))
"""


@dataclass
class Item:
    """A public table, view or macro."""

    name: str
    kind: Kind
    topic: str
    description: str
    # Only tables are counted. Counting a view would run it.
    row_count: int | None = None
    key: list[str] = field(default_factory=list)
    # Empty for a table that the pipeline writes without a model.
    sql: str = ""
    # Public objects only: an internal one stands for what it reads.
    reads: list[str] = field(default_factory=list)
    read_by: list[str] = field(default_factory=list)
    # The source that it lacks, if it has no rows without one.
    lacking: str | None = None
    # For a model that failed in the last build, the cause and the age of its rows.
    failure: str | None = None

    @property
    def parameters(self) -> list[str]:
        """As declared, such as `vers := NULL`. DuckDB's own list lacks the defaults."""
        declared = re.search(r"\((.*?)\)\s*AS\b", self.sql, re.DOTALL | re.IGNORECASE) if "macro" in self.kind else None
        found = re.findall(r"(?:'[^']*'|\[[^\]]*\]|\([^)]*\)|[^,])+", declared[1]) if declared else []
        return [" ".join(each.split()) for each in found if each.strip()]


def made_by_hand(db: Connection, manifest: Manifest) -> list[Entry]:
    """What a user created in the catalog itself."""
    known = [entry.name for entry in manifest.entries]
    return [Entry(*row) for row in db.execute(_MADE_BY_HAND, [known]).fetchall()]


def public_items(db: Connection, manifest: Manifest) -> list[Item]:
    """By topic, then tables before macros, then by name."""
    modules = _modules_of_tables()
    places = modules | {model.name: model.path.relative_to(shipped.SQL).parts[0] for model in our_models()}
    lineage, failures = Lineage(manifest), {each.name: str(each) for each in manifest.failures if each.kind == "model"}
    entries = {entry.name: entry for entry in [*manifest.entries, *made_by_hand(db, manifest)]}

    items = {}
    for name, entry in entries.items():
        if not name.startswith("internal."):
            topic = _TOPICS.get(places[name], places[name].capitalize()) if name in places else _USERS_TOPIC
            row_count = manifest.row_counts.get(name)
            items[name] = Item(name, entry.kind, topic, entry.description, row_count, list(entry.key), entry.sql)
    for item in items.values():
        item.reads, item.failure = lineage.reads(item.name), failures.get(item.name)
        for name in item.reads:
            items[name].read_by.append(item.name)
    for item in items.values():
        item.read_by.sort()
        empty = sorted(name for name in lineage.reached(item.name) if name in items and items[name].row_count == 0)
        sources = dict.fromkeys(_FILLED_BY[modules[name]] for name in empty if modules.get(name) in _FILLED_BY)
        if not item.row_count:
            item.lacking = _HISTORY if item.name in ("events", "removed_versions") else " ".join(sources) or None
    order = [*_TOPICS.values(), *sorted({item.topic for item in items.values()} - {_USERS_TOPIC}), _USERS_TOPIC]
    return sorted(items.values(), key=lambda item: (order.index(item.topic), "macro" in item.kind, item.name))


def _modules_of_tables() -> dict[str, str]:
    """`history` imports tables that other modules declare, so it comes first and they overrule it."""
    return {
        table.name: module.name
        for module in sorted(iter_modules(schema.__path__), key=lambda module: module.name != "history")
        for table in vars(import_module(f"{schema.__name__}.{module.name}")).values()
        if isinstance(table, Table)
    }
