"""What the index says of the releases that lockfiles name, and which registry's crate a name stands for."""

from collections.abc import Iterable
from typing import NamedTuple

from cratehouse.common.database import Connection, literal
from cratehouse.common.locations import OFFICIAL
from cratehouse.resolution.scans import Scan
from cratehouse.warehouse.registries import Registries

# These queries use only what the catalog of the first release has, since `audit` reads that too.
_RECORDS = """
    SELECT crate, version, version_key, yanked, checksum FROM {versions}
    SEMI JOIN (SELECT unnest($crates) AS crate, unnest($versions) AS version) USING (crate, version)
    WHERE version_key IS NOT NULL
"""
_REGISTRIES = "SELECT DISTINCT crate, {registry} FROM {versions} WHERE crate IN ({crates})"


class Record(NamedTuple):
    yanked: bool
    checksum: str | None


class Published:
    """Call the `load_...` methods with all that will be needed. What they missed is loaded at one query apiece."""

    def __init__(self, db: Connection, scan: Scan) -> None:
        self.db, self.registries, self._scan = db, Registries(db), scan
        self._records: dict[tuple[str, str], Record | None] = {}
        self._keys: dict[str, str | None] = {}
        # The registry whose crate goes by the plain name.
        self._keepers: dict[str, str] = {}

    def record(self, crate: str, version: str) -> Record | None:
        if (crate, version) not in self._records:
            self.load_records([(crate, version)])
        return self._records[crate, version]

    def key(self, version: str) -> str | None:
        """None for a version that Cargo would refuse."""
        if version not in self._keys:
            self.load_keys([version])
        return self._keys[version]

    def crate_in(self, registry: str, name: str) -> str:
        """How the warehouse spells this registry's crate, or would if it had it."""
        return name if registry == self.registry_of(name) else f"{registry}/{name}"

    def registry_of(self, crate: str) -> str:
        registry, _, name = crate.rpartition("/")
        if not registry and name not in self._keepers:
            self.load_names([name])
        return registry or self._keepers[name]

    def load_names(self, names: Iterable[str]) -> None:
        new = {name for name in names if name not in self._keepers}
        self._keepers |= dict.fromkeys(new, OFFICIAL)
        if new and self.registries.urls.keys() != {OFFICIAL}:
            versions = self._scan("versions", sorted(new))
            query = _REGISTRIES.format(registry=self.registries.column, versions=versions, crates=listed(new))
            self._keepers |= dict(self.db.execute(query).fetchall())

    def load_records(self, releases: Iterable[tuple[str, str]]) -> None:
        if new := sorted(set(releases) - self._records.keys()):
            self._records |= dict.fromkeys(new)
            crates, versions = map(list, zip(*new, strict=True))
            query = _RECORDS.format(versions=self._scan("versions", crates))
            for crate, version, key, *record in self.db.execute(
                query, {"crates": crates, "versions": versions}
            ).fetchall():
                self._records[crate, version], self._keys[version] = Record(*record), key

    def load_keys(self, versions: Iterable[str]) -> None:
        if new := {each for each in versions if each not in self._keys}:
            query = f"SELECT given, semver_key(given) FROM unnest([{listed(new)}]) AS texts(given)"
            self._keys |= dict.fromkeys(new) | dict(self.db.execute(query).fetchall())


def listed(texts: Iterable[str]) -> str:
    """Names that stand in a query spare it the files that hold none of them."""
    return ", ".join(map(literal, sorted(texts))) or "NULL::TEXT"
