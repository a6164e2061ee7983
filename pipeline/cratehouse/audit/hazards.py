"""What speaks against a release, whether a project locks it or a fix would bring it in."""

from collections import defaultdict
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from cratehouse.common.crates_io import canonical_name
from cratehouse.common.database import Connection

# A release is `suspect` for this long.
SUSPECT_FOR = timedelta(days=30)

_AFFECTED = """
    SELECT
        crate, advisory, affected.kind = 'vulnerability', list_contains(any_value(categories), 'malicious'),
        list(version)
    FROM affected_versions AS affected JOIN advisories USING (advisory, crate) GROUP BY ALL"""
_UNREADABLE = """
    SELECT
        internal.canonical_name(file.crate), file.advisory, min(path), arg_min(reason, path), count(copy.advisory) > 0
    FROM internal.unreadable_advisories AS file
    LEFT JOIN advisories AS copy
        ON copy.advisory = file.advisory AND internal.canonical_name(copy.crate) = internal.canonical_name(file.crate)
    WHERE file.crate IS NOT NULL
    GROUP BY ALL ORDER BY ALL"""
_RECENT = "SELECT crate, version, appeared_at FROM internal.recent_releases(?::TIMESTAMP)"
_SUSPECT = """
    SELECT crate, version, list(dependency ORDER BY dependency) FROM internal.suspect_releases(?::TIMESTAMP)
    GROUP BY ALL"""


class UnreadableAdvisory(NamedTuple):
    advisory: str
    path: str
    reason: str
    # Whether `advisories` has it all the same: its last good copy, or another database's.
    has_copy: bool


class Hazards:
    def __init__(self, db: Connection, now: datetime, min_age: timedelta) -> None:
        """`now` is in UTC, without a zone."""
        self._db, self.now, self.min_age = db, now, min_age
        # For each crate, the versions that each advisory affects.
        self.affected: dict[str, dict[str, frozenset[str]]] = defaultdict(dict)
        # The versions of each crate that have a vulnerability.
        self.vulnerable: dict[str, frozenset[str]] = defaultdict(frozenset)
        # Pairs of a crate and an advisory.
        self.malicious: set[tuple[str, str]] = set()
        for crate, advisory, is_vulnerability, is_malicious, versions in db.execute(_AFFECTED).fetchall():
            self.affected[crate][advisory] = frozenset(versions)
            if is_vulnerability:
                self.vulnerable[crate] |= self.affected[crate][advisory]
            if is_malicious:
                self.malicious.add((crate, advisory))
        # By a crate's canonical name, the files of its advisories that cannot be read.
        self.unreadable: dict[str, list[UnreadableAdvisory]] = {}
        for crate, *fields in db.execute(_UNREADABLE).fetchall():
            self.unreadable.setdefault(crate, []).append(UnreadableAdvisory(*fields))
        recent = db.execute(_RECENT, [now - max(min_age, SUSPECT_FOR)]).fetchall()
        self._appeared: dict[tuple[str, str], datetime] = {(crate, version): time for crate, version, time in recent}

    def advisories_of(self, crate: str, version: str) -> set[str]:
        """One that has never been read may affect any version."""
        unread = (each.advisory for each in self.unreadable.get(canonical_name(crate), ()) if not each.has_copy)
        return {
            *unread,
            *(advisory for advisory, versions in self.affected.get(crate, {}).items() if version in versions),
        }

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
