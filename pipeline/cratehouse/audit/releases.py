"""The part of the warehouse that some projects touch. Each query serves all the projects at once."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable
from operator import attrgetter
from typing import Any

from cratehouse.audit.declared import Declared
from cratehouse.audit.published import Published
from cratehouse.common.database import Connection
from cratehouse.resolution.crate_loader import Bounds
from cratehouse.resolution.declarations import Release
from cratehouse.resolution.sessions import LazySession

_AFFECTED = """
    SELECT crate, advisory, kind = 'vulnerability', list(version) FROM affected_versions GROUP BY ALL
"""
_KEY = attrgetter("key")


class Releases:
    """Call the `load_...` methods with all that will be needed. What they missed is loaded at one query apiece."""

    def __init__(self, db: Connection) -> None:
        self.db, self.published, self._solver = db, Published(db), LazySession.of(db)
        self._by_crate: dict[str, dict[str, Release]] = {}
        self._candidates: dict[str, list[Release]] = {}
        self._bounds: dict[str, Bounds | None] = {}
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

    def of(self, crate: str) -> dict[str, Release]:
        """By version, from the lowest up."""
        if crate not in self._by_crate:
            with self._solver.use() as session:
                session.load([crate])
                self._by_crate[crate] = {each.version: each for each in session.declarations.releases(crate)}
        return self._by_crate[crate]

    def candidates(self, crate: str) -> list[Release]:
        """The releases that are valid and not yanked, from the lowest up."""
        if crate not in self._candidates:
            self._candidates[crate] = [each for each in self.of(crate).values() if each.is_candidate]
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
        if req not in self._bounds:
            with self._solver.use() as session:
                self._bounds[req] = session.loader.bounds_of(session.db, req)
        return self._bounds[req]

    def matches(self, req: str, key: str | None) -> bool:
        bounds = self.bounds(req)
        return bool(bounds and key and bounds.hold(key))

    def declared(self, release: Release) -> Declared:
        if (number := release.number) not in self._declared:
            with self._solver.use() as session:
                found = session.declarations
                # Releases that declare the same share what is worked out from it.
                if (signature := found.signature(number)) not in self._alike:
                    self._alike[signature] = Declared(found.dependencies(number), found.features(number))
            self._declared[number] = self._alike[signature]
        return self._declared[number]

    def load_reqs(self, reqs: Iterable[str]) -> None:
        with self._solver.use() as session:
            session.loader.load_reqs(session.db, sorted(set(reqs)))

    def load_crates(self, crates: Collection[str], to_update: Collection[str]) -> None:
        """Also loads the crates that updating those in `to_update` is likely to bring."""
        with self._solver.use() as session:
            session.load_for_updates(crates, to_update)
