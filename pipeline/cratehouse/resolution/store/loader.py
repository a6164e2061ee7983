"""Loads crates, requirements and version keys as they are needed, and keeps them for later resolutions."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property

from cratehouse.common.database import Connection
from cratehouse.common.locations import OFFICIAL
from cratehouse.parsing.lockfile import Package
from cratehouse.parsing.manifest import OwnManifest
from cratehouse.resolution.model import Partitions
from cratehouse.resolution.store.arrays import Bounds, Crates, GrowingArrays
from cratehouse.resolution.store.own_packages import as_crates
from cratehouse.resolution.store.reading import MOST_NAMES_LISTED, Reader
from cratehouse.warehouse.registries import Registries, plain_name

# Once a query has resolved this many new crates, each load reads nearly every file. All crates are then loaded at once.
_MOST_ROOTS_LOADED_APART = 1_000


class Loader:
    """Loads crates from the warehouse into the solver's arrays.

    Each load costs a few queries, however little it brings. So callers name at once all that they will need.
    """

    def __init__(self, db: Connection, partitions: Partitions | None, check: Callable[[], None]) -> None:
        self.reader, self.arrays, self._check = Reader(db, partitions), GrowingArrays(), check
        self._roots_loaded_apart = 0
        self._bounds: dict[str, Bounds | None] = {}
        self._keys: dict[str, str] = {}

    def load(self, crates: Iterable[str], only_versions: Mapping[str, str] = {}) -> None:
        """Loads those of these crates that are not loaded yet.

        Of a crate in `only_versions` only that release is loaded, which is enough if nothing depends on the crate.
        """
        if names := self._new(crates):
            for chunk in self.reader.crates(names, only_versions):
                self._add(chunk)
                self._check()

    def load_roots(self, crates: Iterable[str], more_may_follow: bool = False) -> None:
        """Loads crates that are about to be resolved, and the crates that their stored lockfiles hold.

        The search would otherwise find the latter one depth at a time, with a load for each depth.
        """
        new = self._new(crates)
        if more_may_follow:
            self._roots_loaded_apart += len(new[1:])
        wants_all = new and more_may_follow and self._roots_loaded_apart > _MOST_ROOTS_LOADED_APART
        self.load([*new, *(self.reader.every_crate() if wants_all else self.reader.crates_locked_by(new))])

    def load_for_updates(self, crates: Collection[str], to_update: Collection[str]) -> None:
        """Loads the `crates` of some lockfiles, and the crates that updating `to_update` is likely to bring."""
        likely = {*crates, *self.reader.crates_locked_by(sorted(to_update))}
        # Every file is then read anyway. So a few more crates cost less than the loads that they spare the searches.
        if len(likely) > MOST_NAMES_LISTED:
            more = set(self.reader.crates_used_by(sorted(likely))) - likely
            likely |= {*more, *self.reader.crates_locked_by(sorted(more))}
        self.load(likely)

    def load_own(self, manifests: Mapping[str, OwnManifest]) -> list[int]:
        """Loads a project's own packages, each as the only release of a crate, and returns their release numbers."""
        self._add(as_crates(manifests))
        return [self.arrays.releases_of(crate)[0] for crate in manifests]

    def load_reqs(self, reqs: Iterable[str]) -> None:
        if new := self.arrays.without_bounds(list(dict.fromkeys(reqs))):
            self.arrays.add_bounds(new, self.reader.bounds(new))

    def load_keys(self, versions: Iterable[str]) -> None:
        if new := list(set(versions).difference(self._keys)):
            self._keys.update(zip(new, self.reader.version_keys(new), strict=True))

    def bounds(self, req: str) -> Bounds | None:
        """Returns the versions that a requirement accepts, or None if it is invalid."""
        if req not in self._bounds:
            self.load_reqs([req])
            self._bounds[req] = self.arrays.bounds(req)
        return self._bounds[req]

    def key(self, version: str) -> str:
        """Returns a text that sorts as the version does, like `semver_key`. It is empty for an invalid version."""
        if version not in self._keys:
            self.load_keys([version])
        return self._keys[version]

    def matches(self, req: str, version: str) -> bool:
        bounds = self.bounds(req)
        return bool(bounds and (key := self.key(version)) and bounds.hold(key))

    def release(self, crate: str, version: str) -> int:
        """Returns the solver's number for a release, or 0 if the warehouse lacks it. Its crate is loaded if need be."""
        self.load([crate])
        return self.arrays.find_release(crate, version)

    def package(self, release: int) -> Package:
        """Returns the name, version and source that a lockfile gives this release."""
        crate, version = self.arrays.text_of("crate", release), self.arrays.text_of("version", release)
        self._keys[version] = self.arrays.key(release)
        return Package(plain_name(crate), version, self.source_of(crate))

    def source_of(self, crate: str) -> str:
        """Returns the `source` of the crate in a lockfile. A registry's name stands in for an unknown address."""
        registry = self.registries.registry_of(crate)
        has_address = registry == OFFICIAL or self.registries.urls[registry]
        return self.registries.source_id(registry) if has_address else f"registry+{registry}"

    @cached_property
    def registries(self) -> Registries:
        return Registries(self.reader.db)

    def _new(self, crates: Iterable[str]) -> list[str]:
        return sorted(crate for crate in set(crates) if not self.arrays.has(crate))

    def _add(self, crates: Crates) -> None:
        self.load_reqs(self.arrays.add(crates))
