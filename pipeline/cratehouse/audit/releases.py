"""The part of the warehouse that some projects touch. Each query serves all the projects at once."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from cratehouse.audit.declared import Declared
from cratehouse.common.database import Connection, literal
from cratehouse.common.locations import OFFICIAL
from cratehouse.resolution.crate_loader import Bounds
from cratehouse.resolution.sessions import LazySession
from cratehouse.warehouse.registries import Registries

# These queries use only what the catalog of the first release has, since `audit` reads that too.
_RELEASES = """
    SELECT
        crate, version, version_key, compatible_range(major, minor, patch), prerelease IS NOT NULL,
        invalid_reason IS NULL AND NOT yanked, yanked, checksum, {registry}
    FROM {versions}
    WHERE crate IN ({crates}) AND version_key IS NOT NULL
    ORDER BY crate, version_key
"""
_AFFECTED = """
    SELECT crate, advisory, kind = 'vulnerability', list(version) FROM affected_versions GROUP BY ALL
"""


class Release(NamedTuple):
    crate: str
    version: str
    key: str
    compatible_range: str
    is_prerelease: bool
    # Valid and not yanked.
    is_candidate: bool
    yanked: bool
    checksum: str | None
    registry: str


class Releases:
    """Call the `load_...` methods with all that will be needed. What they missed is loaded at one query apiece."""

    def __init__(self, db: Connection) -> None:
        self.db, self.registries = db, Registries(db)
        self._by_crate: dict[str, dict[str, Release]] = {}
        self._keys: dict[str, str | None] = {}
        self._bounds: dict[str, Bounds | None] = {}
        self._matching: dict[tuple[str, str], list[Release]] = {}
        self._declared: dict[tuple[str, str], Declared] = {}
        self._alike: dict[object, Declared] = {}
        # What `Holders` found for an unwanted crate among some crates. Projects often have the same finding.
        self.worked_out: dict[object, tuple[dict[object, bool], dict[object, list[Release]]]] = defaultdict(
            lambda: ({}, {})
        )
        self._solver = LazySession.of(db)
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
            self.load_crates([crate])
        return self._by_crate[crate]

    def crate_in(self, registry: str, name: str) -> str:
        """How the warehouse spells this registry's crate, or would if it had it."""
        self.load_namesakes([name])
        keeper = next((each.registry for each in self.of(name).values()), OFFICIAL)
        return name if registry == keeper else f"{registry}/{name}"

    def key(self, version: str) -> str | None:
        if version not in self._keys:
            self.load_keys([version])
        return self._keys[version]

    def bounds(self, req: str) -> Bounds | None:
        """None for an invalid requirement."""
        if req not in self._bounds:
            with self._solver.use() as session:
                self._bounds[req] = session.loader.bounds_of(session.db, req)
        return self._bounds[req]

    def matches(self, req: str, version: str) -> bool:
        bounds, key = self.bounds(req), self.key(version)
        return bool(bounds and key and bounds.hold(key))

    def candidates(self, crate: str, req: str) -> list[Release]:
        if (crate, req) not in self._matching:
            bounds, usable = self.bounds(req), (each for each in self.of(crate).values() if each.is_candidate)
            self._matching[crate, req] = [each for each in usable if bounds.hold(each.key)] if bounds else []
        return self._matching[crate, req]

    def declared(self, crate: str, version: str) -> Declared:
        if (crate, version) not in self._declared:
            with self._solver.use() as session:
                if not session.loader.is_loaded(crate):
                    session.load([crate])
                release, found = session.loader.find_release(crate, version), session.declarations
                # Releases that declare the same share what is worked out from it.
                if (signature := found.signature(release)) not in self._alike:
                    self._alike[signature] = Declared(found.dependencies(release), found.features(release))
            self._declared[crate, version] = self._alike[signature]
        return self._declared[crate, version]

    def load_namesakes(self, names: Iterable[str]) -> None:
        prefixes = ["", *(f"{registry}/" for registry in self.registries.urls)]
        has_namesakes = self.registries.urls.keys() != {OFFICIAL}
        self.load_crates(prefix + name for name in names for prefix in prefixes if has_namesakes or not prefix)

    def load_crates(self, crates: Iterable[str]) -> None:
        if new := {crate for crate in crates if crate not in self._by_crate}:
            self._by_crate |= {crate: {} for crate in new}
            versions = self._solver.scan("versions", sorted(new))
            query = _RELEASES.format(versions=versions, crates=listed(new), registry=self.registries.column)
            for release in map(Release._make, self.db.execute(query).fetchall()):
                self._by_crate[release.crate][release.version] = release
                self._keys[release.version] = release.key

    def load_keys(self, versions: Iterable[str]) -> None:
        if new := {each for each in versions if each not in self._keys}:
            query = f"SELECT given, semver_key(given) FROM unnest([{listed(new)}]) AS texts(given)"
            self._keys |= dict.fromkeys(new) | dict(self.db.execute(query).fetchall())

    def load_reqs(self, reqs: Iterable[str]) -> None:
        with self._solver.use() as session:
            session.loader.load_reqs(session.db, sorted(set(reqs)))

    def load_declarations(self, crates: Collection[str], to_update: Collection[str] = ()) -> None:
        """Of every release of these crates, and of the crates that updating those in `to_update` is likely to bring."""
        with self._solver.use() as session:
            crates = {*crates, *session.locked_crates(to_update)}
            session.load(crates)
        self.load_crates(crates)


def listed(texts: Iterable[str]) -> str:
    """Names that stand in a query spare it the files that hold none of them."""
    return ", ".join(map(literal, sorted(texts))) or "NULL::TEXT"
