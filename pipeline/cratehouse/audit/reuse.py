"""Finds the projects whose last audit is still up to date, so that a build need not make it again."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable

import msgspec
import polars as pl

from cratehouse.audit.hazards import Hazards
from cratehouse.common.crates_io import canonical_name
from cratehouse.common.database import Connection
from cratehouse.ingest.projects.search import Project
from cratehouse.warehouse.registries import plain_name

_REMOVED = "SELECT crate, version, max(removed_at) FROM removed_versions GROUP BY ALL ORDER BY ALL"
_ADVISORIES = "SELECT crate, advisory, sha256(advisories::TEXT) FROM advisories ORDER BY ALL"


class Fingerprints:
    """Hashes the inputs of a project's audit, so that a build can tell whether its last audit is up to date.

    The hash covers everything but the index records of the crates that the audit read. Crates are looked up by
    canonical name, because a package may turn out to be a release of another registry's crate.
    """

    def __init__(self, db: Connection, hazards: Hazards) -> None:
        self._min_age, self._today = hazards.min_age, hazards.now.date()
        # What can change for a crate while its index records stay the same: its advisories, the age of its releases,
        # and a release that came and went between two builds.
        self._facts: dict[str, list[object]] = defaultdict(list)
        advisories, removed = (db.execute(query).fetchall() for query in (_ADVISORIES, _REMOVED))
        for crate, *fact in [*advisories, *hazards.unreadable.items(), *hazards.too_young(), *removed]:
            self._facts[canonical_name(plain_name(crate))].append([crate, *fact])

    def of(self, project: Project, location: str, consulted: Iterable[str]) -> str:
        """Hashes the inputs of a project's audit, except index records. `consulted` names the crates that it read."""
        facts = [self._facts[crate] for crate in sorted(self._facts.keys() & map(canonical_name, consulted))]
        day = self._today if project.depends_on_the_date else None
        return hashlib.sha256(msgspec.msgpack.encode([project, location, self._min_age, day, facts])).hexdigest()

    def unchanged(self, locations: dict[Project, str], audits: pl.DataFrame, changed: Collection[str]) -> set[str]:
        """Returns the names of the projects whose last audit is still up to date.

        `audits` are the rows of `internal.audits`, and `changed` are the crates whose index records have changed.
        """
        is_changed = pl.col("crates").list.eval(pl.element().is_in(list(map(plain_name, changed)))).list.any()
        known = {name: rest for name, *rest in audits.filter(~is_changed).iter_rows()}
        return {
            project.name
            for project, location in locations.items()
            if (last := known.get(project.name)) and last[0] == self.of(project, location, last[1])
        }
