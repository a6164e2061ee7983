"""Answers what `cargo generate-lockfile` and `cargo update` would do, from the tables of an open warehouse."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from operator import attrgetter
from pathlib import Path

import numpy as np

from cratehouse.common.database import Connection
from cratehouse.parsing.lockfile import Lockfile, Package, is_same_source
from cratehouse.parsing.manifest import Declaration, Workspace
from cratehouse.resolution.builds.build import Build
from cratehouse.resolution.builds.graph import Graph
from cratehouse.resolution.builds.guesses import with_guesses
from cratehouse.resolution.builds.manifests import PackageManifest, PackageManifests
from cratehouse.resolution.builds.patches import StandIns, crowded_patches
from cratehouse.resolution.engine.locks import NO_LOCKS, Locks
from cratehouse.resolution.engine.results import Results
from cratehouse.resolution.engine.solver import Solver
from cratehouse.resolution.kernel.index import FORBIDDEN, TOO_YOUNG
from cratehouse.resolution.model import Failure, Partitions, Published, Release, Request, SearchLimit, Update
from cratehouse.resolution.platforms import Platform, Platforms
from cratehouse.resolution.projects import question_about, with_todays_versions
from cratehouse.resolution.requests import (
    NotYetPublished,
    refuse_undated,
    root_of_request,
)
from cratehouse.resolution.store.arrays import OWN_MARK
from cratehouse.resolution.store.identity import identify
from cratehouse.resolution.store.loader import Loader
from cratehouse.resolution.store.publish_ages import PublishAges
from cratehouse.warehouse.registries import Registries, plain_name

# About how many search steps it takes to find the fixes of one finding, for each package of the lockfile.
_STEPS_PER_UPDATED_PACKAGE = 10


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
        self._solver, self._manifests = Solver(loader.arrays, loader.load_roots, check), PackageManifests(loader)
        self._ages = PublishAges(loader)
        self._candidates: dict[str, list[Release]] = {}
        # A cursor that can be used while a query of `db` runs.
        self.cursor = loader.reader.db

    def version_key(self, version: str) -> str:
        """Returns a text that sorts as the version does, like `semver_key`. It is empty for an invalid version."""
        return self._loader.key(version)

    def is_requirement(self, req: str) -> bool:
        return bool(self._loader.bounds(req))

    def matches(self, req: str, version: str) -> bool:
        return self._loader.matches(req, version)

    def has_release(self, crate: str, version: str) -> bool:
        return bool(self._loader.release(crate, version))

    def published(self, releases: Collection[tuple[str, str]]) -> dict[tuple[str, str], Published]:
        """Returns what the index says of each pair of a crate and a version. Unknown releases are left out."""
        return self._loader.reader.published(releases)

    def candidates(self, crate: str, *reqs: str) -> list[Release]:
        """Returns the crate's releases that are valid, not yanked and allowed by all `reqs`, from the lowest up."""
        self._loader.asked.add(crate)
        if crate not in self._candidates:
            self._loader.load([crate])
            self._candidates[crate] = self._loader.arrays.candidates(crate)
        releases = self._candidates[crate]
        for req in reqs:
            if not (bounds := self._loader.bounds(req)):
                return []
            low, high = (bisect_left(releases, key, key=attrgetter("key")) for key in (bounds.low, bounds.high))
            releases = [
                release for release in releases[low:high] if not release.is_prerelease or bounds.hold(release.key)
            ]
        return releases

    def hidden_until(self, release: Release, workspace: Workspace) -> datetime | None:
        """Returns when the release reaches the workspace's minimum publish age, in UTC, or None if it already has."""
        return self._ages.hidden_until(release.number, workspace.min_publish_ages)

    def manifest(self, release: Release) -> PackageManifest:
        return self._manifests.of_release(release.number)

    def lock(self, request: Request) -> Lockfile | Failure:
        """Returns the lockfile of a new package that depends only on the requested release.

        The requested release comes first in it, and the new package itself is left out.
        """
        self._loader.load_roots([request.crate])
        arrays = self._loader.arrays
        [results] = self._solver.solve([root_of_request(arrays, request)])
        refuse_undated(arrays, results.release_of_row if request.as_of else [])
        if isinstance(lockfile := self._lockfile(results, {}), Failure):
            return lockfile
        packages = dict(zip(results.release_of_variant.tolist(), lockfile.dependencies, strict=True))
        features = dict(zip(packages.values(), results.features().to_pylist(), strict=True))
        links: dict[Package, dict[Declaration, list[Package]]] = {package: {} for package in packages.values()}
        for satisfying, declarations, children in zip(
            links.values(), results.declarations(), results.children(), strict=True
        ):
            for declaration, child in zip(declarations, children, strict=True):
                satisfying.setdefault(arrays.declaration(declaration), []).append(packages[child])
        return self.with_checksums(replace(lockfile, features=features, links=links))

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
        locks = Locks({root_of_request(loader.arrays, without).members[0].release: FORBIDDEN}) if without else NO_LOCKS
        places, is_dated = np.array(list(roots), int), np.array([bool(request.as_of) for request in requests])
        for results in self._solver.solve(list(roots.values()), locks, built_for):
            results.places = places[results.places]
            # A release without a time is a candidate at any date, and is an error only if it turns up in the answer.
            if is_dated.any():
                refuse_undated(loader.arrays, results.release_of_row[is_dated[results.places][results.result_of_row]])
            yield results

    def lock_workspace(self, workspace: Workspace) -> Graph | Failure:
        """Locks a workspace that has no lockfile, as `cargo generate-lockfile` does.

        Packages from git, and from registries that the warehouse lacks, are left out.
        """
        needs = (declaration for own in (*workspace.members, *workspace.others) for declaration in own.declarations)
        self._loader.load_roots(declaration.crate for declaration in needs if not declaration.path)
        return self.update(self.graph(Lockfile({}), workspace), None)

    def with_todays_versions(self, graph: Graph) -> Graph:
        """Returns the graph with each path package at the version that its manifest gives now, as Cargo sees it."""
        lockfile = with_todays_versions(graph.lockfile, graph.workspace)
        is_same = lockfile.dependencies.keys() == graph.lockfile.dependencies.keys()
        return graph if is_same else with_guesses(self.graph(lockfile, graph.workspace))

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
        """Loads at once the crates that updating these packages, or their dependents, is likely to need."""
        above = {
            lockfile.crates.get(package)
            for lockfile, packages in to_update.items()
            for package in lockfile.above(packages)
        }
        self._loader.load_for_updates(
            {crate for lockfile in to_update for crate in lockfile.crates.values()}, set(filter(None, above))
        )
        updated = sum(len(lockfile.dependencies) * (1 + len(packages)) for lockfile, packages in to_update.items())
        self._solver.expect(_STEPS_PER_UPDATED_PACKAGE * updated)

    def graph(self, lockfile: Lockfile, workspace: Workspace) -> Graph:
        """Joins a lockfile with the manifests of its packages."""
        return Graph.of(self._manifests, lockfile, workspace)

    def with_guesses(self, graph: Graph) -> Graph:
        """Returns the graph with a guessed manifest for each package whose own we cannot read, such as one from git."""
        return with_guesses(graph)

    def update(self, graph: Graph, updates: Sequence[Update] | None) -> Graph | Failure:
        """Returns the graph after `cargo update` of these packages.

        An empty list stands for `--workspace`, and None updates everything. Each package of `graph` must have a
        manifest, if only a guessed one.
        """
        stand_ins = StandIns.of(graph)
        solved = self._solved(graph, stand_ins, updates, ())
        # Cargo lets a patch occupy its compatible range only once it serves a requirement on the registry.
        if isinstance(solved, Graph) and (crowded := crowded_patches(solved, stand_ins.patches)):
            return self._solved(graph, stand_ins, updates, crowded)
        return solved

    def take_consulted(self) -> set[str]:
        """Returns the names of the crates that were read while resolving projects, and empties that list.

        A change to any other crate cannot change the answers given since the last call. The names have no `REGISTRY/`
        before them.
        """
        crates, self._loader.asked = self._loader.asked, set()
        return {plain_name(crate) for crate in crates if OWN_MARK not in crate}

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
        self._loader.load_ahead([*reachable, *only_roots], only_roots)
        self._loader.arrays.save(folder)
        return dict(zip(roots, self._loader.arrays.find_releases(roots, roots.values()), strict=True))

    def _solved(
        self, graph: Graph, stand_ins: StandIns, updates: Sequence[Update] | None, exclusive: Collection[Package]
    ) -> Graph | Failure:
        """Runs the solver for one `cargo update`, and returns the project's graph with the new lockfile."""
        root, locks = question_about(graph, stand_ins, updates, exclusive)
        flagged = None
        # A search loads the crates that it meets. If one of them has a hidden release, the search is made again.
        while (hidden := self._ages.hidden(graph.workspace.min_publish_ages)) != flagged:
            flagged = hidden
            flags = dict(locks.flags) | {release: locks.flags.get(release, 0) | TOO_YOUNG for release in hidden}
            [results] = self._solver.solve([root], replace(locks, flags=flags))
        self._loader.asked.update(results.consulted())
        known = {number: package for package, number in graph.releases.items()}
        known |= {graph.manifest(package).release: package for package in graph.own}
        if isinstance(lockfile := self._lockfile(results, known, graph.lockfile), Failure):
            return lockfile
        locked = lockfile.dependencies
        # An unused patch from git is known only by the line that the lockfile has for it.
        from_git = [
            package
            for package in graph.lockfile.unused_patches
            if any(_names(patch, package) for patch in graph.workspace.patches)
        ]
        lockfile = replace(
            lockfile,
            unused_patches=[
                package for package in dict.fromkeys([*stand_ins.patches, *from_git]) if package not in locked
            ],
            replacements=[package for package in stand_ins.replacements if package in locked],
            checksums={
                package: checksum for package, checksum in graph.lockfile.checksums.items() if package in locked
            },
        )
        return replace(graph, lockfile=lockfile)

    def _lockfile(
        self, results: Results, known: Mapping[int, Package], before: Lockfile | None = None
    ) -> Lockfile | Failure:
        """Turns the solver's results for one release or workspace into a lockfile, or into a `Failure`.

        `known` has the packages of the earlier lockfile `before` by their release numbers, so that they keep their
        sources.
        """
        [(status, code, reason)] = results.verdicts
        if status == "unresolvable":
            return Failure(code or "", reason or "", results.colliding() if "conflict" in (code or "") else ())
        if code == "search_limit":
            raise SearchLimit(reason)
        packages, crates = {}, {}
        for release in results.release_of_variant.tolist():
            packages[release] = package = known.get(release) or self._loader.package(release)
            if (
                crate := before.crates.get(package)
                if before and release in known
                else self._loader.arrays.text_of("crate", release)
            ):
                crates[package] = crate
        children = (
            [packages[child] for child in dict.fromkeys(child_releases)] for child_releases in results.children()
        )
        return Lockfile(dict(zip(packages.values(), children, strict=True)), crates=crates, doubt=reason)


def _names(patch: Declaration, package: Package) -> bool:
    """Whether an entry of `[patch]` names this package from git or from a registry."""
    return (
        bool(package.source)
        and patch.crate == package.crate
        and is_same_source(patch.source or "", package.source or "")
    )
