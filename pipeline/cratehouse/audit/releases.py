"""The part of the warehouse that some projects touch. Each query serves all the projects at once."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from cratehouse.audit.declared import Declared
from cratehouse.audit.published import Published
from cratehouse.common.database import Connection
from cratehouse.resolution.crate_loader import Bounds
from cratehouse.resolution.declarations import Release
from cratehouse.resolution.session import Session

_AFFECTED = """
    SELECT crate, advisory, kind = 'vulnerability', list(version) FROM affected_versions GROUP BY ALL
"""
_KEY = attrgetter("key")


class Releases:
    """Crates and requirements that were not loaded beforehand cost a few queries apiece."""

    def __init__(self, db: Connection, session: Session) -> None:
        self.db, self.session, self.published = db, session, Published(db, session.loader.scan)
        self._candidates: dict[str, list[Release]] = {}
        self._matching: dict[tuple[str, str], list[Release]] = {}
        self._declared: dict[int, Declared] = {}
        self._alike: dict[object, Declared] = {}
        # Projects often have the same packages and findings. What is worked out for one is kept here, by its class.
        self.shared: dict[type, dict[Any, Any]] = defaultdict(dict)
        self.affected: dict[str, frozenset[str]] = {}
        # The versions of each crate that have a vulnerability.
        self.vulnerable: dict[str, frozenset[str]] = defaultdict(frozenset)
        for crate, advisory, is_vulnerability, versions in db.execute(_AFFECTED).fetchall():
            self.affected[advisory] = frozenset(versions)
            if is_vulnerability:
                self.vulnerable[crate] |= self.affected[advisory]

    def number(self, crate: str, version: str) -> int:
        """The solver's number for a release, or 0 if the warehouse lacks it."""
        if not self.session.loader.is_loaded(crate):
            self.session.load([crate])
        return self.session.loader.find_release(crate, version)

    def candidates(self, crate: str) -> list[Release]:
        """The releases that are valid and not yanked, from the lowest up."""
        if crate not in self._candidates:
            self.session.load([crate])
            self._candidates[crate] = self.session.declarations.candidates(crate)
        return self._candidates[crate]

    def matching(self, crate: str, req: str) -> list[Release]:
        """The candidates that the requirement allows."""
        if (crate, req) not in self._matching:
            found, candidates = [], self.candidates(crate)
            if bounds := self.bounds(req):
                low, high = (bisect_left(candidates, key, key=_KEY) for key in (bounds.low, bounds.high))
                found = [each for each in candidates[low:high] if not each.is_prerelease or bounds.hold(each.key)]
            self._matching[crate, req] = found
        return self._matching[crate, req]

    def bounds(self, req: str) -> Bounds | None:
        """None for an invalid requirement."""
        return self.session.loader.bounds_of(self.session.db, req)

    def matches(self, req: str, key: str | None) -> bool:
        bounds = self.bounds(req)
        return bool(bounds and key and bounds.hold(key))

    def declared(self, release: int) -> Declared:
        if release not in self._declared:
            found = self.session.declarations
            # Releases that declare the same share what is worked out from it.
            if (signature := found.signature(release)) not in self._alike:
                self._alike[signature] = Declared(found.dependencies(release), found.features(release))
            self._declared[release] = self._alike[signature]
        return self._declared[release]

    def load_reqs(self, reqs: Iterable[str]) -> None:
        self.session.loader.load_reqs(self.session.db, sorted(set(reqs)))
