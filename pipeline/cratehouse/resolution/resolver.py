"""Answers what `cargo generate-lockfile` and `cargo update` would do, from the tables of an open warehouse."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import chain
from pathlib import Path

import numpy as np

from cratehouse.common.database import Connection
from cratehouse.common.parallel import cores
from cratehouse.parsing.audit_settings import PackageSpec
from cratehouse.parsing.lockfile import Lockfile, Package
from cratehouse.parsing.manifest import Declaration, Workspace
from cratehouse.resolution.builds.build import Build
from cratehouse.resolution.builds.graph import Graph
from cratehouse.resolution.builds.guesses import with_guesses
from cratehouse.resolution.builds.manifests import PackageManifests
from cratehouse.resolution.engine.locks import NO_LOCKS, Locks
from cratehouse.resolution.engine.results import Results
from cratehouse.resolution.engine.solver import Solver
from cratehouse.resolution.kernel.index import FORBIDDEN
from cratehouse.resolution.model import Failure, Partitions, Published, Release, Request
from cratehouse.resolution.platforms import Platform, Platforms
from cratehouse.resolution.projects.edits import with_todays_versions
from cratehouse.resolution.projects.moves import Moved, moves_among
from cratehouse.resolution.projects.updater import Updater, at_least
from cratehouse.resolution.requests import (
    NotYetPublished,
    refuse_undated,
    root_of_request,
)
from cratehouse.resolution.store.identity import identify
from cratehouse.resolution.store.loader import Loader
from cratehouse.resolution.store.publish_ages import PublishAges
from cratehouse.warehouse.registries import Registries, plain_name

# About how many search steps it takes to find the fixes of one finding, for each package of the lockfile.
_STEPS_PER_UPDATED_PACKAGE = 10
# With more, the one thread that turns the results into rows could not keep up.
_MOST_THREADS = 4


class Resolver:
    """Resolves dependencies as Cargo does. It loads crates as they are needed, and serves one thread at a time.

    A method returns a `Failure` where Cargo would fail too. Any other trouble is an exception: a `CratehouseError` for
    a question that has no answer, such as one about an unknown crate, and `SearchLimit` where our search gave up.
    """

    def __init__(
        self, db: Connection, partitions: Partitions | None = None, check: Callable[[], None] = lambda: None
    ) -> None:
        """Makes a resolver that reads `db`. A build passes `partitions`, since its snapshot is not published yet.

        `check` is called every fraction of a second during long work, and may raise to stop it.
        """
        self._loader = loader = Loader(db, partitions, check)
        self._solver = Solver(loader.arrays, loader.load_roots, check, threads=min(cores(), _MOST_THREADS))
        self._manifests, self._ages = PackageManifests(loader), PublishAges(loader)
        self._candidates: dict[str, list[Release]] = {}
        self._releases: dict[tuple[str, str], Release | None] = {}
        # A `functools.cache` of the method would keep all loaded crates alive until the garbage collector runs.
        self._numbered: dict[tuple[str, frozenset[str]], frozenset[int]] = {}
        # A cursor that can be used while a query of `db` runs.
        self.cursor = loader.reader.db

    def version_key(self, version: str) -> str:
        """Returns a text that sorts as the version does, like `semver_key`. It is empty for an invalid version."""
        return self._loader.key(version)

    def moves(self, before: Collection[Package], after: Collection[Package]) -> list[Moved]:
        """Pairs the packages that leave a lockfile with those that come in, as `cargo update` prints them."""
        return moves_among(self._loader.key, set(before), set(after))

    def is_requirement(self, req: str) -> bool:
        return bool(self._loader.bounds(req))

    def matches(self, req: str, version: str) -> bool:
        return self._loader.matches(req, version)

    def is_among(self, package: Package | Release, spec: PackageSpec) -> bool:
        """Tells whether an entry of `deny.toml` names this package."""
        return spec.crate == plain_name(package.crate) and (not spec.req or self.matches(spec.req, package.version))

    def release(self, crate: str, version: str) -> Release | None:
        """Returns a release, even a yanked one, or None if the warehouse lacks it."""
        if (crate, version) not in self._releases:
            number = self._loader.release(crate, version)
            self._releases[crate, version] = (
                self._loader.arrays.releases(range(number, number + 1))[0] if number else None
            )
        return self._releases[crate, version]

    def releases_sql(self, crates: Iterable[str]) -> str:
        """Returns a query for the rows of `versions` about these crates, which reads only the files that hold them."""
        return self._loader.reader.versions_sql(sorted(crates))

    def published(self, releases: Collection[tuple[str, str]]) -> dict[tuple[str, str], Published]:
        """Returns what the index says of each pair of a crate and a version. Unknown releases are left out."""
        return self._loader.reader.published(releases)

    def candidates(self, crate: str) -> list[Release]:
        """Returns the crate's releases that are valid and not yanked, from the lowest up."""
        if crate not in self._candidates:
            self._loader.load([crate])
            self._candidates[crate] = self._loader.arrays.candidates(crate)
        return self._candidates[crate]

    def numbers(self, versions: Iterable[tuple[str, frozenset[str]]]) -> frozenset[int]:
        """Returns the numbers of the candidates that have these versions, which are given crate by crate."""
        return frozenset[int]().union(*(self._numbers(crate, some) for crate, some in versions if some))

    def _numbers(self, crate: str, versions: frozenset[str]) -> frozenset[int]:
        if (crate, versions) not in self._numbered:
            numbers = (release.number for release in self.candidates(crate) if release.version in versions)
            self._numbered[crate, versions] = frozenset(numbers)
        return self._numbered[crate, versions]

    def hidden_until(self, release: Release, workspace: Workspace) -> datetime | None:
        """Returns when the release reaches the workspace's minimum publish age, in UTC, or None if it already has."""
        return self._ages.hidden_until(release.number, workspace.min_publish_ages)

    def lock(self, request: Request) -> Lockfile | Failure:
        """Returns the lockfile of a new package that depends only on the requested release.

        The requested release comes first in it, and the new package itself is left out.
        """
        self._loader.load_roots([request.crate])
        arrays = self._loader.arrays
        [results] = self._solver.solve([root_of_request(arrays, request)])
        refuse_undated(arrays, results.release_of_row if request.as_of else [])
        if failure := results.failure():
            return failure
        packages = {release: self._loader.package(release) for release in results.release_of_variant.tolist()}
        crates = {package: arrays.text_of("crate", release) for release, package in packages.items()}
        features = dict(zip(packages.values(), results.features().to_pylist(), strict=True))
        links: dict[Package, dict[Declaration, list[Package]]] = {package: {} for package in packages.values()}
        for satisfying, declarations, children in zip(
            links.values(), results.declarations(), results.children(), strict=True
        ):
            for declaration, child in zip(declarations, children, strict=True):
                satisfying.setdefault(arrays.declaration(declaration), []).append(packages[child])
        dependencies = {package: [*dict.fromkeys(chain(*linked.values()))] for package, linked in links.items()}
        doubt = results.verdicts[0].reason
        return self.with_checksums(Lockfile(dependencies, crates=crates, features=features, links=links, doubt=doubt))

    def lock_many(
        self,
        requests: Sequence[Request],
        without: Request | None = None,
        more_may_follow: bool = False,
        built_for: Platforms | None = None,
    ) -> Iterator[Results]:
        """Yields the lockfiles of many requests, in batches of columns.

        The release `without` counts as yanked. A crate that had no release by its request's `as_of` gets no lockfile.
        `more_may_follow` says that further calls are likely, so that loading every crate at once may pay. With
        `built_for`, the results also tell which packages a build for those platforms compiles.
        """
        loader, roots = self._loader, {}
        loader.load_roots(
            (request.crate for request in [*requests, without] if request and request.crate), more_may_follow
        )
        for place, request in enumerate(requests):
            with suppress(NotYetPublished):
                roots[place] = root_of_request(loader.arrays, request)
        yanked = without and root_of_request(loader.arrays, without).members[0].release
        locks = Locks([([yanked], FORBIDDEN)]) if yanked else NO_LOCKS
        places, is_dated = np.array(list(roots), int), np.array([bool(request.as_of) for request in requests])
        for results in self._solver.solve(list(roots.values()), locks, built_for):
            results.places = places[results.places]
            # A release without a time is a candidate at any date, and is an error only if it turns up in the answer.
            if is_dated.any():
                refuse_undated(loader.arrays, results.release_of_row[is_dated[results.places][results.result_of_row]])
            yield results

    def unlocked(self, workspace: Workspace) -> Graph:
        """Returns the graph of a workspace that has no lockfile. Updating it is `cargo generate-lockfile`.

        Packages from git, and from registries that the warehouse lacks, are then left out.
        """
        needs = (declaration for own in (*workspace.members, *workspace.others) for declaration in own.declarations)
        self._loader.load_roots(declaration.crate for declaration in needs if not declaration.path)
        return self.graph(Lockfile({}), workspace)

    def identify(self, lockfiles: Sequence[Lockfile]) -> list[Lockfile]:
        """Returns parsed lockfiles with their `crates` filled in: the warehouse's crate for each locked package.

        Every other method that takes a lockfile needs that field.
        """
        return identify(self._loader, lockfiles)

    def with_checksums(self, lockfile: Lockfile) -> Lockfile:
        """Returns the lockfile with the index's checksum for each package that has none."""
        releases = {package: (crate, package.version) for package, crate in lockfile.crates.items()}
        found = self.published([release for package, release in releases.items() if package not in lockfile.checksums])
        sums = {
            package: published.checksum
            for package, key in releases.items()
            if (published := found.get(key)) and published.checksum
        }
        return replace(lockfile, checksums=sums | lockfile.checksums)

    def prepare_updates(self, to_update: Mapping[Lockfile, Collection[Package]]) -> None:
        """Loads at once the crates and requirements that updating these packages is likely to need."""
        updated = sum(len(lockfile.dependencies) * (1 + len(packages)) for lockfile, packages in to_update.items())
        self._solver.expect(_STEPS_PER_UPDATED_PACKAGE * updated)
        self._loader.load_reqs({at_least(package.version) for lockfile in to_update for package in lockfile.crates})
        above = {
            lockfile.crates.get(package)
            for lockfile, packages in to_update.items()
            for package in lockfile.above(packages)
        }
        self._loader.load_for_updates(
            {crate for lockfile in to_update for crate in lockfile.crates.values()}, set(filter(None, above))
        )

    def graph(self, lockfile: Lockfile, workspace: Workspace) -> Graph:
        """Joins a lockfile with the manifests of its packages."""
        return Graph.of(self._manifests, lockfile, workspace)

    def updaters(self, graphs: Sequence[Graph]) -> list[Updater]:
        """Returns for each project what updates its lockfile. The manifests that its graph lacks are guessed.

        As in Cargo, each path package is at the version that its manifest gives now.
        """
        Graph.load_own(graphs)
        updaters = []
        for graph in graphs:
            lockfile = with_todays_versions(graph.lockfile, graph.workspace) if graph.workspace.is_whole else None
            is_same = not lockfile or lockfile.dependencies.keys() == graph.lockfile.dependencies.keys()
            current = self.graph(lockfile, graph.workspace) if lockfile and not is_same else graph
            updaters.append(Updater(with_guesses(current), self._solver, self._ages))
        return updaters

    @property
    def registries(self) -> Registries:
        """The warehouse's registries, which also tell the registry of each crate."""
        return self._loader.registries

    def source_of(self, crate: str) -> str:
        """Returns the `source` that Cargo gives the crate's releases in a lockfile."""
        return self._loader.source_of(crate)

    def build(self, lockfile: Lockfile, request: Request, target: Platform | None, host: Platform | None) -> Build:
        """Returns the packages and features that a build for `target` compiles, given the request's lockfile.

        A `target` of None stands for all targets.
        """
        features = frozenset([*request.features, "default"] if request.default_features else request.features)
        roots = {next(iter(lockfile.dependencies)): features}
        return Build.of(self.graph(lockfile, Workspace(resolver="2")), roots, Platforms(target, host))

    def save(self, folder: Path, roots: Mapping[str, str], reachable: Collection[str]) -> dict[str, int]:
        """Saves to `folder` the solver's arrays, from which other threads or processes can resolve `roots`.

        `roots` has a version for each crate. `reachable` has every crate that a search for one of them can lead to.
        Returns the number in the arrays of each of those releases, by crate.
        """
        only_roots = {crate: version for crate, version in roots.items() if crate not in reachable}
        self._loader.load([*reachable, *only_roots], only_roots)
        self._loader.arrays.save(folder)
        return dict(zip(roots, self._loader.arrays.find_releases(roots, roots.values()), strict=True))
