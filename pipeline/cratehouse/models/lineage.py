"""What each table, view and macro of a snapshot reads, as its SQL or its declaration in `warehouse/schema/` says."""

from collections.abc import Collection, Container
from pathlib import Path

from cratehouse.common.graphs import distances
from cratehouse.models.sql_files import HISTORY_SUFFIX, outline, with_inputs
from cratehouse.warehouse.manifest import Manifest
from cratehouse.warehouse.schema import TABLES


class Lineage:
    """The graph of a snapshot's tables, views and macros, in which each points to those that it reads."""

    def __init__(self, manifest: Manifest) -> None:
        self._kinds = kinds = {entry.name: entry.kind for entry in manifest.entries}
        models = with_inputs([outline(Path(entry.name), entry.sql) for entry in manifest.entries if entry.sql], kinds)
        histories = (entry.name for entry in manifest.entries if entry.history_key is not None)
        self._inputs: dict[str, Collection[str]] = {
            **{name: table.made_from for name, table in TABLES.items()},
            **{name: [name.removesuffix(HISTORY_SUFFIX)] for name in histories},
            **{model.name: model.inputs for model in models},
        }

    def reads(self, name: str) -> list[str]:
        """The public tables, views and macros that an object reads, directly or through internal ones."""
        return self._nearest(name, self._kinds)

    def tables_read(self, name: str) -> list[str]:
        """The public tables that an object reads, directly or through views, macros and internal tables."""
        return self._nearest(name, [table for table, kind in self._kinds.items() if kind == "table"])

    def reached(self, start: str, stop_at: Container[str] = ()) -> set[str]:
        """The object `start`, and all objects that it reads directly or through others."""
        followed = {name: inputs for name, inputs in self._inputs.items() if name == start or name not in stop_at}
        return set(distances([start], followed))

    def _nearest(self, name: str, candidates: Collection[str]) -> list[str]:
        public = {candidate for candidate in candidates if not candidate.startswith("internal.")}
        return sorted(self.reached(name, public) & public - {name})
