"""What speaks against a release, whether a project locks it or a fix would bring it in."""

from collections import defaultdict
from datetime import datetime, timedelta
from functools import cached_property

from cratehouse.common.database import Connection

# A release is `suspect` for this long.
SUSPECT_FOR = timedelta(days=30)

_AFFECTED = """
    SELECT
        crate, advisory, affected.kind = 'vulnerability', list_contains(any_value(categories), 'malicious'),
        list(version)
    FROM affected_versions AS affected JOIN advisories USING (advisory, crate) GROUP BY ALL"""
_RECENT = "SELECT crate, version, appeared_at FROM internal.recent_releases(?::TIMESTAMP)"
_SUSPECT = """
    SELECT crate, version, list(dependency ORDER BY dependency) FROM internal.suspect_releases(?::TIMESTAMP)
    GROUP BY ALL"""


class Hazards:
    def __init__(self, db: Connection, now: datetime, min_age: timedelta) -> None:
        """`now` is in UTC, without a zone."""
        self._db, self.now, self.min_age = db, now, min_age
        # For each crate, the versions that each advisory affects.
        self.affected: dict[str, dict[str, frozenset[str]]] = defaultdict(dict)
        # The versions of each crate that have a vulnerability.
        self.vulnerable: dict[str, frozenset[str]] = defaultdict(frozenset)
        self.malicious: set[str] = set()
        for crate, advisory, is_vulnerability, is_malicious, versions in db.execute(_AFFECTED).fetchall():
            self.affected[crate][advisory] = frozenset(versions)
            if is_vulnerability:
                self.vulnerable[crate] |= self.affected[crate][advisory]
            if is_malicious:
                self.malicious.add(advisory)
        recent = db.execute(_RECENT, [now - max(min_age, SUSPECT_FOR)]).fetchall()
        self._appeared: dict[tuple[str, str], datetime] = {(crate, version): time for crate, version, time in recent}

    def advisories_of(self, crate: str, version: str) -> set[str]:
        return {advisory for advisory, versions in self.affected.get(crate, {}).items() if version in versions}

    def suspect_dependencies(self, crate: str, version: str) -> list[str]:
        """The brand-new crates that a recent release adds."""
        return self._suspect.get((crate, version), []) if (crate, version) in self._appeared else []

    def comes_of_age(self, crate: str, version: str) -> datetime | None:
        """When a fix may bring the release in. None if it may now."""
        if not (appeared := self._appeared.get((crate, version))):
            return None
        wait = max(self.min_age, SUSPECT_FOR) if self.suspect_dependencies(crate, version) else self.min_age
        return appeared + wait if wait and appeared + wait > self.now else None

    def too_young(self) -> list[tuple[str, str, datetime | None, list[str]]]:
        """Each release that has yet to come of age or is suspect, with that time and its `suspect_dependencies`."""
        recent = ((*each, self.comes_of_age(*each), self.suspect_dependencies(*each)) for each in self._appeared)
        return sorted(each for each in recent if each[2] or each[3])

    @cached_property
    def _suspect(self) -> dict[tuple[str, str], list[str]]:
        return {(crate, version): names for crate, version, names in self._db.execute(_SUSPECT, [self.now]).fetchall()}
