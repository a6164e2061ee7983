"""The part of the warehouse that some projects touch. Each query serves all the projects at once."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, partial
from operator import attrgetter
from typing import Any
from weakref import proxy

from cratehouse.audit.declared import Declared
from cratehouse.audit.published import Published
from cratehouse.common.database import Connection
from cratehouse.resolution.crate_loader import Bounds
from cratehouse.resolution.declarations import Release
from cratehouse.resolution.session import Session

_AFFECTED = """
    SELECT crate, advisory, kind = 'vulnerability', list(version) FROM affected_versions GROUP BY ALL
"""
BY_KEY = attrgetter("key")


class Releases:
    """Crates and requirements that were not loaded beforehand cost a few queries apiece."""

    def __init__(self, db: Connection, session: Session) -> None:
        self.db, self.session, self.published = db, session, Published(db, session.loader.scan)
        # The searches ask these again and again. Without a cycle, the answers are freed as soon as this object is.
        this = proxy(self)
        self.number = cache(partial(Releases._number, this))
        self.key = cache(partial(Releases._key, this))
        self.declared = cache(partial(Releases._declared, this))
        self.candidates = cache(partial(Releases._candidates, this))
        self.matching = cache(partial(Releases._matching, this))
        self.matches = cache(partial(Releases._matches, this))
        # Projects often have the same packages and findings. What is worked out for one is kept here, by its class.
        self.shared: dict[type, dict[Any, Any]] = defaultdict(dict)
        self.affected: dict[str, frozenset[str]] = {}
        # The versions of each crate that have a vulnerability.
        self.vulnerable: dict[str, frozenset[str]] = defaultdict(frozenset)
        for crate, advisory, is_vulnerability, versions in db.execute(_AFFECTED).fetchall():
            self.affected[advisory] = frozenset(versions)
            if is_vulnerability:
                self.vulnerable[crate] |= self.affected[advisory]

    def _number(self, crate: str, version: str) -> int:
        """The solver's number for a release, or 0 if the warehouse lacks it."""
        self.session.load([crate])
        return self.session.loader.find_release(crate, version)

    def _key(self, crate: str | None, version: str) -> str:
        """That of a version which Cargo would refuse is empty."""
        release = crate and self.number(crate, version)
        return self.session.declarations.key(release) if release else self.published.key(version) or ""

    def _declared(self, release: int) -> Declared:
        return Declared(self.session.declarations.dependencies(release), self.session.declarations.features(release))

    def _candidates(self, crate: str) -> list[Release]:
        """The releases that are valid and not yanked, from the lowest up."""
        self.session.load([crate])
        return self.session.declarations.candidates(crate)

    def _matching(self, crate: str, req: str) -> list[Release]:
        """The candidates that the requirement allows."""
        if not (bounds := self.bounds(req)):
            return []
        candidates = self.candidates(crate)
        low, high = (bisect_left(candidates, key, key=BY_KEY) for key in (bounds.low, bounds.high))
        return [each for each in candidates[low:high] if not each.is_prerelease or bounds.hold(each.key)]

    def _matches(self, req: str, key: str) -> bool:
        bounds = self.bounds(req)
        return bool(bounds and key and bounds.hold(key))

    def bounds(self, req: str) -> Bounds | None:
        """None for an invalid requirement."""
        return self.session.loader.bounds_of(self.session.db, req)

    def load_reqs(self, reqs: Iterable[str]) -> None:
        self.session.loader.load_reqs(self.session.db, sorted(set(reqs)))
