"""What each table, view and macro of a snapshot reads."""

from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from cratehouse.common.graphs import distances
from cratehouse.models.history import SUFFIX
from cratehouse.models.sql_files import names_in, outline, with_inputs
from cratehouse.warehouse.manifest import Manifest

_SOLVED_FROM = {"crates", "versions", "dependencies", "features"}
# What the stages read to write their tables, which no SQL tells. The other tables of the stages come from the sources.
_READ_BY_STAGES = {
    "lockfiles": _SOLVED_FROM,
    "resolutions": _SOLVED_FROM,
    "internal.locked_edges": {"lockfiles"},
    "internal.passed_over": {"lockfiles"},
    "internal.consulted": {"lockfiles"},
    "internal.repeated_crates": {"lockfiles"},
    "feature_values": {"features"},
    "events": {"versions"},
    "removed_versions": {"versions"},
    "project_packages": {"projects", "versions"},
    "project_edges": {"projects"},
    "project_findings": {"project_packages", "advisories", "versions"},
    "project_events": {"project_findings"},
}


class Lineage:
    def __init__(self, manifest: Manifest) -> None:
        self._entries = {entry.name: entry for entry in manifest.entries}
        models = [outline(Path(entry.name), entry.sql) for entry in manifest.entries if entry.sql]
        models = with_inputs([replace(model, names=names_in(model.select)) for model in models])
        histories = [name for name, entry in self._entries.items() if name.endswith(SUFFIX) and not entry.sql]
        self._uses: dict[str, set[str]] = {name: {name.removesuffix(SUFFIX)} for name in histories} | _READ_BY_STAGES
        for model in models:
            # A table may be named like a built-in function, and a call of that function does not read it.
            tables = {name.text for name in model.names if not name.is_called}
            self._uses[model.name] = {
                name
                for name in model.uses & self._entries.keys()
                if name in tables or "macro" in self._entries[name].kind
            }

    def reads(self, name: str) -> list[str]:
        """The public tables, views and macros that it reads. An internal one stands for what that reads."""
        return self._nearest(name, {each for each in self._entries if not each.startswith("internal.")})

    def tables_read(self, name: str) -> list[str]:
        """Like `reads`, but a view or a macro also stands for what it reads."""
        tables = (each for each, entry in self._entries.items() if entry.kind == "table")
        return self._nearest(name, {each for each in tables if not each.startswith("internal.")})

    def reached(self, start: str, stop_at: Container[str] = ()) -> set[str]:
        """`start`, and all that it reads directly or through others."""
        followed = {name: uses for name, uses in self._uses.items() if name == start or name not in stop_at}
        return set(distances([start], followed))

    def _nearest(self, name: str, wanted: set[str]) -> list[str]:
        return sorted(self.reached(name, wanted) & wanted - {name})
