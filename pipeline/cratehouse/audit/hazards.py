"""Loads the reasons to avoid a release: its advisories, its youth, and brand-new dependencies that it adds."""

from collections import defaultdict
from datetime import datetime, timedelta
from functools import cached_property

from cratehouse.common import shipped
from cratehouse.common.crates_io import canonical_name
from cratehouse.common.database import Connection

# A release is `suspect` for this long.
SUSPECT_FOR = timedelta(days=30)

_RECENT = "SELECT crate, version, appeared_at FROM internal.recent_releases(?::TIMESTAMP)"


class Hazards:
    """The reasons to avoid each release, both for findings and for what a fix may bring in."""

    def __init__(self, db: Connection, now: datetime, min_age: timedelta) -> None:
        """Loads the advisories and the recently published releases, which are the reasons to avoid a release.

        Ages are measured at `now`, which is in UTC and has no zone. A fix avoids releases younger than `min_age`.
        """
        self._db, self.now, self.min_age = db, now, min_age
        # For each crate, the versions that each advisory affects.
        self.affected: dict[str, dict[str, frozenset[str]]] = defaultdict(dict)
        # The versions of each crate that have a vulnerability.
        self.vulnerable: dict[str, frozenset[str]] = defaultdict(frozenset)
        # The advisories that report malware, each as a pair of its crate and its id.
        self.malicious: set[tuple[str, str]] = set()
        for crate, advisory, is_vulnerability, is_malicious, versions in db.execute(
            shipped.query("audit/affected_versions")
        ).fetchall():
            self.affected[crate][advisory] = frozenset(versions)
            if is_vulnerability:
                self.vulnerable[crate] |= self.affected[crate][advisory]
            if is_malicious:
                self.malicious.add((crate, advisory))
        # By a crate's canonical name, the advisories that have never been readable.
        never_read = f"SELECT canonical_name, list(advisory) FROM ({shipped.query('audit/unreadable_advisories')})"
        self._unread = dict(db.execute(f"{never_read} WHERE NOT has_copy GROUP BY ALL").fetchall())
        recent = db.execute(_RECENT, [now - max(min_age, SUSPECT_FOR)]).fetchall()
        self._appeared: dict[tuple[str, str], datetime] = {(crate, version): time for crate, version, time in recent}

    def advisories_of(self, crate: str, version: str) -> set[str]:
        """Returns the ids of the advisories that affect a release.

        An advisory about the crate that has never been readable counts too, since it may affect any version.
        """
        found = {advisory for advisory, versions in self.affected[crate].items() if version in versions}
        return found.union(self._unread.get(canonical_name(crate), ())) if self._unread else found

    def suspect_dependencies(self, crate: str, version: str) -> list[str]:
        """Lists the brand-new crates that a recent release adds as dependencies, as a hijacked crate does."""
        return self._suspect.get((crate, version), []) if (crate, version) in self._appeared else []

    def comes_of_age(self, crate: str, version: str) -> datetime | None:
        """Returns the time from which a release is old enough for a fix to use, or None if it is already."""
        if not (appeared := self._appeared.get((crate, version))):
            return None
        wait = max(self.min_age, SUSPECT_FOR) if self.suspect_dependencies(crate, version) else self.min_age
        return appeared + wait if wait and appeared + wait > self.now else None

    @cached_property
    def _suspect(self) -> dict[tuple[str, str], list[str]]:
        rows = self._db.execute(shipped.query("audit/suspect_releases"), {"now": self.now}).fetchall()
        return {(crate, version): names for crate, version, names in rows}
