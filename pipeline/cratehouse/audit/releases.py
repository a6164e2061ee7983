"""The part of the warehouse that some projects touch. Each query serves all the projects at once."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import msgspec

from cratehouse.audit.declared import Declared
from cratehouse.common.database import Connection, literal
from cratehouse.common.locations import OFFICIAL
from cratehouse.parsing.manifest import Declaration
from cratehouse.warehouse.registries import Registries, is_in_warehouse

# These queries use only what the catalog of the first release has, since `audit` reads that too.
_RELEASES = """
    SELECT
        crate, version, version_key, compatible_range(major, minor, patch), prerelease IS NOT NULL,
        invalid_reason IS NULL AND NOT yanked, yanked, checksum, {registry}
    FROM versions
    WHERE crate IN ({crates}) AND version_key IS NOT NULL
    ORDER BY crate, version_key
"""
_AFFECTED = """
    SELECT crate, advisory, kind = 'vulnerability', list(version) FROM affected_versions GROUP BY ALL
"""
_WANTED = "crate IN ({crates}) AND (crate IN ({whole}) OR crate || ' ' || version IN ({releases}))"
# A release's rows come as one JSON text, which is decoded only if the release is looked at. A last row has
# all their requirements.
_DECLARATIONS = """
    WITH wanted AS MATERIALIZED (FROM dependencies WHERE {wanted} AND kind <> 'dev')
    SELECT
        crate, version,
        to_json(list({{
            crate: dependency, alias: alias, req: req, kind: kind, target: target, optional: optional,
            default_features: default_features, features: features, elsewhere: NOT ({is_in_warehouse})
        }}))
    FROM wanted
    GROUP BY crate, version
    UNION ALL
    SELECT NULL, NULL, to_json(coalesce(list(DISTINCT req), [])) FROM wanted
"""
_FEATURES = """
    SELECT crate, version, to_json(map(list(feature), list(enables))) FROM features WHERE {wanted} GROUP BY ALL
"""

_decode_declarations = msgspec.json.Decoder(list[Declaration]).decode
_decode_features = msgspec.json.Decoder(dict[str, list[str]]).decode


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
        self._bounds: dict[str, dict[str, Any] | None] = {}
        self._matching: dict[tuple[str, str], list[Release]] = {}
        self._texts: dict[tuple[str, str], tuple[str, str]] = {}
        self._whole: set[str] = set()
        self._declared: dict[tuple[str, str], Declared] = {}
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

    def is_req(self, req: str) -> bool:
        self.load_reqs([req])
        return self._bounds[req] is not None

    def matches(self, req: str, version: str) -> bool:
        """`internal.within`, on the bounds and the key that the catalog's macros gave."""
        if req not in self._bounds:
            self.load_reqs([req])
        bounds, key = self._bounds[req], self.key(version)
        if not (bounds and key and bounds["low"] <= key < bounds["high"]):
            return False
        return "~" in key or key.partition("-")[0] in bounds["prerelease_numbers"]

    def candidates(self, crate: str, req: str) -> list[Release]:
        if (crate, req) not in self._matching:
            usable = (each for each in self.of(crate).values() if each.is_candidate)
            self._matching[crate, req] = [each for each in usable if self.matches(req, each.version)]
        return self._matching[crate, req]

    def declared(self, crate: str, version: str) -> Declared:
        if (crate, version) not in self._texts:
            self.load_declarations([], [crate])
        # Releases that declare the same share what is worked out from it.
        if (texts := self._texts[crate, version]) not in self._declared:
            self._declared[texts] = Declared(_decode_declarations(texts[0]), _decode_features(texts[1]))
        return self._declared[texts]

    def load_namesakes(self, names: Iterable[str]) -> None:
        prefixes = ["", *(f"{registry}/" for registry in self.registries.urls)]
        has_namesakes = self.registries.urls.keys() != {OFFICIAL}
        self.load_crates(prefix + name for name in names for prefix in prefixes if has_namesakes or not prefix)

    def load_crates(self, crates: Iterable[str]) -> None:
        if new := {crate for crate in crates if crate not in self._by_crate}:
            self._by_crate |= {crate: {} for crate in new}
            query = _RELEASES.format(crates=listed(new), registry=self.registries.column)
            for release in map(Release._make, self.db.execute(query).fetchall()):
                self._by_crate[release.crate][release.version] = release
                self._keys[release.version] = release.key

    def load_keys(self, versions: Iterable[str]) -> None:
        self._keys |= self._applied("semver_key", {each for each in versions if each not in self._keys})

    def load_reqs(self, reqs: Iterable[str]) -> None:
        self._bounds |= self._applied("internal.req_bounds", {req for req in reqs if req not in self._bounds})

    def load_declarations(
        self, releases: Iterable[tuple[str, str]], crates: Collection[str] = (), reqs: Iterable[str] = ()
    ) -> None:
        """Of these `releases`, and of every release of these `crates`. Also loads `reqs` with theirs."""
        self.load_crates(crates)
        whole = set(crates) - self._whole
        self._whole |= whole
        single = {each for each in releases if each not in self._texts and each[0] not in whole}
        if not (whole or single):
            self.load_reqs(reqs)
            return
        wanted = _WANTED.format(
            crates=listed(whole | {crate for crate, _ in single}),
            whole=listed(whole),
            releases=listed(map(" ".join, single)),
        )
        queries = (
            each.format(wanted=wanted, is_in_warehouse=is_in_warehouse(self.db)) for each in (_DECLARATIONS, _FEATURES)
        )
        declarations, features = (
            {(crate, version): text for crate, version, text in self.db.execute(query).fetchall()} for query in queries
        )
        for each in (*single, *((crate, version) for crate in whole for version in self.of(crate))):
            self._texts[each] = declarations.get(each, "[]"), features.get(each, "{}")
        self.load_reqs([*reqs, *msgspec.json.decode(declarations[None, None])])

    def _applied(self, macro: str, texts: set[str]) -> dict[str, Any]:
        query = f"SELECT given, {macro}(given) FROM unnest([{listed(texts)}]) AS texts(given)"
        return dict.fromkeys(texts) | dict(self.db.execute(query).fetchall()) if texts else {}


def listed(texts: Iterable[str]) -> str:
    """Names that stand in a query spare it the files that hold none of them. SQL text cannot hold a NUL."""
    return ", ".join(literal(text) for text in sorted(texts) if "\0" not in text) or "NULL::TEXT"
