"""Resolves one project many times. What stays the same from one time to the next is worked out once."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from functools import cache, cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from cratehouse.common.errors import CratehouseError
from cratehouse.common.graphs import distances
from cratehouse.common.locations import OFFICIAL
from cratehouse.parsing.lockfile import Lockfile, Package
from cratehouse.parsing.manifest import Declaration
from cratehouse.parsing.rust_version import parse_rust_version
from cratehouse.resolution.builds.graph import Edge, Graph
from cratehouse.resolution.engine.locks import Locks
from cratehouse.resolution.engine.solver import Member, Root, Solver
from cratehouse.resolution.kernel import index
from cratehouse.resolution.kernel.candidates import UNLIMITED
from cratehouse.resolution.kernel.features import EVERYTHING
from cratehouse.resolution.kernel.index import FORBIDDEN, LOCKED, PREFERRED
from cratehouse.resolution.model import Failure, Update
from cratehouse.resolution.projects.doubts import doubt_about
from cratehouse.resolution.projects.edits import watched_requirements
from cratehouse.resolution.projects.solution import Numbering, Solution
from cratehouse.resolution.projects.staleness import staleness_of
from cratehouse.resolution.store.arrays import Flags, rust_number
from cratehouse.resolution.store.publish_ages import PublishAges

_NONE = np.arange(0)


class Rewritten(NamedTuple):
    """A requirement of a locked package, with another text in its place."""

    parent: Package
    declaration: Declaration
    req: str

    @classmethod
    def at_least(cls, edge: Edge, lowest: str | None = None) -> "Rewritten":
        """Returns a requirement that allows an edge's locked version, or else `lowest`, and all higher ones."""
        return cls(edge.parent, edge.declaration, at_least(lowest or edge.child.version))


def at_least(version: str) -> str:
    return f">={version.partition('+')[0]}"


class Steering(NamedTuple):
    """What the search for a fix must do without, and what it tries first. Releases are given by their numbers."""

    forbidden: frozenset[int]
    # The locked packages that are likely to move. Their dependencies are settled first, and each tries the nearest
    # higher release first. Any other package that must move takes the highest release, as in Cargo.
    moving: frozenset[Package]
    # The locked packages that may move down as well as up.
    lowered: frozenset[Package]
    # The releases to try last.
    shunned: frozenset[int]
    reqs: frozenset[Rewritten] = frozenset()
    # Whether a release that needs a newer Rust than the project's is ruled out, and not only tried later.
    requires_rust: bool = False
    # Whether the crates of `moving` are taken to have any feature that is asked of them.
    ignores_features: bool = False


class Updater:
    """Works out the lockfiles that one project can get. `locked` is the one that it has.

    Each package of `graph` must have a manifest, if only a guessed one.
    """

    def __init__(self, graph: Graph, solver: Solver, ages: PublishAges) -> None:
        self._graph, self._solver, self._ages, self._loader = graph, solver, ages, graph.manifests.loader
        self._numbering = Numbering(graph)
        self._stand_ins, self.locked = self._numbering.stand_ins, Solution(self._numbering)
        self._flags_of_moving = cache(self._moving)
        self._solutions = WeakValueDictionary[bytes, Solution]()
        self._rewritten: dict[frozenset[Rewritten], dict[int, int]] = {}

    def crate(self, package: Package) -> str | None:
        """Returns the warehouse's crate for a package of any of this project's lockfiles, if it has one."""
        return self._numbering.crates.get(package)

    def update(
        self,
        solution: Solution,
        updates: Sequence[Update] | None,
        reqs: frozenset[Rewritten] = frozenset(),
        prefers_rust: bool = False,
    ) -> Solution | Failure:
        """Returns the lockfile after `cargo update` of these packages, with the manifests edited as in `reqs`.

        An empty list stands for `--workspace`, and None updates everything. `prefers_rust` stands for the setting
        `resolver.incompatible-rust-versions = "fallback"`.
        """
        locks = Locks([]) if updates is None else self._kept(solution, updates, reqs)
        # A release that the warehouse lacks has only a guessed manifest, so an update must not pick it again.
        lacking = self._stand_ins.lacking
        kept = [] if updates is None else [package for package in lacking if package in solution]
        gone = {*lacking} - {*kept} | {*lacking} & {update.package for update in updates or ()}
        flags, workspace, flagged = [*locks.flags, (solution.numbers_of(gone), FORBIDDEN)], self._graph.workspace, None
        # A search loads the crates that it meets. If one of them has a hidden release, the search is made again.
        while (hidden := self._ages.hidden(workspace.min_publish_ages)) != flagged:
            flagged = hidden
            locks = locks._replace(flags=[*flags, (hidden, index.TOO_YOUNG)])
            solved = self._solved(locks, reqs, prefers_rust or workspace.prefers_compatible_rust)
        return solved

    def search(self, solution: Solution, steering: Steering) -> Solution | None:
        """Returns the lockfile nearest to `solution` that `steering` allows, or None if there is none.

        Unlike an update, it may move any package up, and it takes no account of a minimum publish age.
        """
        unpinned = [*steering.lowered, *self._stand_ins.lacking]
        pinned = list(solution.releases.difference(solution.numbers_of(unpinned))) if unpinned else solution.numbers
        flags: Flags = [
            (solution.numbers, PREFERRED),
            (pinned, LOCKED),
            (list(steering.forbidden), FORBIDDEN),
            (list(steering.shunned), index.SHUNNED),
            *self._flags_of_moving(steering.moving, steering.ignores_features),
            *((self._around(package)[0], index.SHUNNED) for package in steering.moving.intersection(unpinned)),
        ]
        locks = Locks(flags, solution.edge_numbers, is_fix=True, requires_rust=steering.requires_rust)
        solved = self._solved(locks, steering.reqs, prefers_rust=True)
        return None if isinstance(solved, Failure) else solved

    def staleness(self, written: Lockfile, fresh: Solution) -> str | None:
        """Returns why Cargo would change the `written` lockfile, given the result of `cargo update --workspace`."""
        return staleness_of(written, self._graph, fresh.lockfile)

    def doubt(self, before: Lockfile, solution: Solution) -> str | None:
        """Returns why Cargo, starting from `before`, may write another lockfile than `solution`, or None."""
        return doubt_about(self._graph, before, solution)

    def _moving(self, packages: frozenset[Package], ignores_features: bool) -> Flags:
        around = [self._around(package) for package in packages if self.crate(package)]
        bits = index.URGENT | index.GUESSED * ignores_features
        whole = np.concatenate([_NONE, *(np.arange(lower.start, higher.stop) for lower, higher in around)])
        higher = np.concatenate([_NONE, *(np.arange(higher.start, higher.stop) for _, higher in around)])
        return [(whole, bits), (higher, index.NEAREST_FIRST)]

    def _around(self, package: Package) -> tuple[range, range]:
        """Returns the numbers of the releases of a package's crate that are below it, and of those above it."""
        arrays, number = self._loader.arrays, self._numbering.numbers[package]
        releases = arrays.releases_of(self._numbering.crates[package])
        if number in releases:
            return range(releases.start, number), range(number + 1, releases.stop)
        above = releases.start + bisect_left(releases, self._loader.key(package.version), key=arrays.key)
        return range(releases.start, above), range(above, releases.stop)

    def _kept(self, solution: Solution, updates: Sequence[Update], reqs: frozenset[Rewritten]) -> Locks:
        """Returns the `Locks` that make the solver keep a lockfile's versions, except for the packages in `updates`.

        What those packages depend on, directly or not, may change, but its locked version is tried first. All other
        packages are fixed, unless a manifest has a requirement that the lockfile does not meet.
        """
        loader, updated = self._loader, solution.numbers_of(update.package for update in updates)
        is_edited = self._has_new_requirement(solution, reqs)
        fixed = frozenset[int]() if is_edited else solution.releases.difference(distances(updated, solution.children))
        precise = []
        for old, (package, version) in zip(updated, updates, strict=True):
            if version and not (new := loader.release(self._numbering.crates[package], version)):
                raise CratehouseError(f"`{package.crate}` has no version `{version}`.")
            precise += [(old, new)] if version else []
        # Cargo takes a yanked release if `--precise` names it.
        named = [new for _, new in precise if loader.arrays.of_releases("flags", [new])[0] & index.YANKED]
        flags: Flags = [([*solution.releases.difference(updated), *named], PREFERRED), (list(fixed), LOCKED)]
        return Locks(flags, solution.edge_numbers, precise)

    def _has_new_requirement(self, solution: Solution, reqs: frozenset[Rewritten]) -> bool:
        # Any lockfile that the solver makes meets the requirements that the project's own lockfile meets.
        edited = {
            (parent, declaration): req for parent, declaration, req in reqs if (parent, declaration) in self._watched
        }
        numbering, matches = self._numbering, self._loader.matches
        return not all(
            any(
                package.crate == declaration.crate and matches(req, package.version)
                for package in map(numbering.__getitem__, solution.releases)
            )
            for (_, declaration), req in (self._unmet | edited).items()
        )

    def _solved(
        self, locks: Locks, reqs: frozenset[Rewritten], prefers_rust: bool, exclusive: Collection[Package] = ()
    ) -> Solution | Failure:
        """Runs the solver. A patch in `exclusive` may not be locked beside a compatible release from the registry."""
        oldest, *newer = self._rusts if prefers_rust and self._rusts else [UNLIMITED]
        patches = self._stand_ins.for_solver(self._graph, exclusive)
        whole = locks._replace(
            flags=[*locks.flags, *self._flags], has_lockfile=True, patches=patches, newer_rusts=newer
        )
        with self._loader.arrays.altered(declaration_dependency=self._dependencies(reqs)):
            [results] = self._solver.solve([Root(self._members, rust_version=oldest)], whole)
            if failure := results.failure():
                return failure
        # Many searches end in the same lockfile, and what was worked out about it then serves them all.
        if not (solution := self._solutions.get(key := results.fingerprint())):
            solution = self._solutions[key] = Solution(self._numbering, results, results.verdicts[0].reason)
        if not exclusive and (crowded := [patch for patch in self._stand_ins.patches if solution.is_crowded(patch)]):
            return self._solved(locks, reqs, prefers_rust, crowded)
        return solution

    def _dependencies(self, reqs: frozenset[Rewritten]) -> dict[int, int]:
        """Returns, by the number of each rewritten declaration, the dependency that stands in for its own."""
        if reqs and reqs not in self._rewritten:
            texts = {
                self._numbering.manifest(parent).declaration_numbers[declaration]: req
                for parent, declaration, req in reqs
            }
            self._loader.load_reqs(texts.values())
            self._rewritten[reqs] = self._loader.arrays.with_reqs(texts)
        return self._rewritten.get(reqs, {})

    @cached_property
    def _members(self) -> list[Member]:
        graph = self._graph
        for manifest in graph.own.values():
            for declaration in manifest.declarations:
                if not self._loader.bounds(declaration.req):
                    raise CratehouseError(f"The requirement `{declaration.req}` on `{declaration.alias}` is not valid.")
        # Where the members are not all known, a package that nothing depends on must be one.
        unknown = (package for package in graph.roots if package not in graph.lockfile.crates)
        members = self.locked.numbers_of(graph.members if graph.workspace.is_whole else unknown)
        return [Member(member, EVERYTHING) for member in members]

    @cached_property
    def _rusts(self) -> list[int]:
        """The Rust versions that the members declare, or else that of the toolchain, from the oldest up."""
        workspace = self._graph.workspace
        declared = {parse_rust_version(member.rust_version) for member in workspace.members if member.rust_version}
        return sorted(map(rust_number, declared or ([workspace.oldest_rust] if workspace.toolchain else [])))

    @cached_property
    def _flags(self) -> Flags:
        """Marks the patches, and forbids each release of a vendored crate that is not in the vendor folder.

        Cargo takes a vendored release even if it was yanked, so those are marked as preferred.
        """
        loader, releases = self._loader, self._graph.workspace.vendored_releases
        vendored = [(loader.registries.crate_in(OFFICIAL, name), version) for name, version in releases]
        loader.load(crate for crate, _ in vendored)
        present = {loader.release(crate, version) for crate, version in vendored} - {0}
        absent = {release for crate, _ in vendored for release in loader.arrays.releases_of(crate)} - present
        patches = self.locked.numbers_of(self._stand_ins.patches)
        return [(patches, index.PATCH | PREFERRED), (list(present), PREFERRED), (list(absent), FORBIDDEN)]

    @cached_property
    def _watched(self) -> set[tuple[Package, Declaration]]:
        return set(watched_requirements(self._graph))

    @cached_property
    def _unmet(self) -> dict[tuple[Package, Declaration], str]:
        links = self._graph.links
        return {(parent, need): need.req for parent, need in self._watched if not links(parent).get(need)}
