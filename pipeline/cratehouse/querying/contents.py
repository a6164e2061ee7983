"""Lists the public tables, views and macros of a warehouse, with their topics and what they read."""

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

# The topic for each folder of `sql/` and each module of `warehouse/schema/`. Topics are shown in this order.
_TOPICS = {
    "index": "The index",
    "features": "Features",
    "resolution": "Resolution",
    "questions": "Questions",
    "analysis": "Analysis",
    "security": "Security",
    "advisories": "Security",
    "projects": "Projects",
    "history": "History and tests",
    "dump": "The database dump",
    "semver": "Versions and requirements",
}
USERS_TOPIC = "Your own"
# How to fill the tables of a module of `warehouse/schema/`, where an index alone leaves them empty.
_FILLED_BY = {
    "advisories": "`cratehouse build --advisories crates.io` loads the public advisories.",
    "dump": "`cratehouse build --dump crates.io` loads the crates.io database dump.",
    "projects": "`cratehouse build --projects PATH` loads your projects.",
}
_HISTORY = "A later `cratehouse build` fills it, once the sources have changed."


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
    # Names of public objects. In place of an internal object, the public objects that it reads are listed.
    reads: list[str] = field(default_factory=list)
    read_by: list[str] = field(default_factory=list)
    # If it is empty because a build option was not given, a sentence that names the option.
    lacking: str | None = None
    # For a model that failed in the last build, the cause and the age of its rows.
    failure: str | None = None

    @property
    def parameters(self) -> list[str]:
        """The parameters of a macro as its SQL declares them, such as `vers := NULL`.

        They are taken from the SQL's text, because DuckDB's own list lacks the defaults.
        """
        declared = re.search(r"\((.*?)\)\s*AS\b", self.sql, re.DOTALL | re.IGNORECASE) if "macro" in self.kind else None
        found = re.findall(r"(?:'[^']*'|\[[^\]]*\]|\([^)]*\)|[^,])+", declared[1]) if declared else []
        return [" ".join(parameter.split()) for parameter in found if parameter.strip()]


def made_by_hand(db: Connection, manifest: Manifest) -> list[Entry]:
    """Lists the tables, views and macros that a user created directly in `warehouse.duckdb`."""
    known = [entry.name for entry in manifest.entries]
    return [Entry(*row) for row in db.execute(shipped.query("describe/made_by_hand"), {"known": known}).fetchall()]


def public_items(db: Connection, manifest: Manifest) -> list[Item]:
    """Lists the public tables, views and macros, sorted by topic, with macros last in each, and then by name."""
    modules = _modules_of_tables()
    places = modules | {model.name: model.path.relative_to(shipped.SQL).parts[0] for model in our_models()}
    lineage = Lineage(manifest)
    failures = {failure.name: str(failure) for failure in manifest.failures if failure.kind == "model"}
    entries = {entry.name: entry for entry in [*manifest.entries, *made_by_hand(db, manifest)]}

    items = {}
    for name, entry in entries.items():
        if not name.startswith("internal."):
            topic = _TOPICS.get(places[name], places[name].capitalize()) if name in places else USERS_TOPIC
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
    order = [*_TOPICS.values(), *sorted({item.topic for item in items.values()} - {USERS_TOPIC}), USERS_TOPIC]
    return sorted(items.values(), key=lambda item: (order.index(item.topic), "macro" in item.kind, item.name))


def _modules_of_tables() -> dict[str, str]:
    """Maps the name of each declared table to the module of `warehouse/schema/` that declares it.

    The module `history` also imports the tables of other modules. It is read first, so that each table ends up under
    the module that declares it.
    """
    return {
        table.name: module.name
        for module in sorted(iter_modules(schema.__path__), key=lambda module: module.name != "history")
        for table in vars(import_module(f"{schema.__name__}.{module.name}")).values()
        if isinstance(table, Table)
    }
