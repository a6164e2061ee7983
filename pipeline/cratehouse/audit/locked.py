"""Works out what Cargo would build in a project, and how the project uses each package."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from cratehouse.common.errors import CratehouseError
from cratehouse.ingest.projects.search import Project
from cratehouse.resolution import Failure, Graph, Lockfile, Package, Platform, Resolver, Scopes, Solution, Updater


class Use(NamedTuple):
    """One package of a project, with the way in which the project uses it."""

    package: Package
    # The project's lockfile if that has the package, or else what Cargo would lock.
    lockfile: Lockfile
    scopes: Scopes
    # False where only other targets than that of `--target` need it.
    is_for_target: bool = True


@dataclass(frozen=True, eq=False)
class Locked:
    """A project's lockfile, together with the project as Cargo would build it."""

    resolver: Resolver
    project: Project
    platform: Platform | None
    # The lockfile on disk with its packages' manifests. For a project without one, what Cargo would lock.
    graph: Graph
    updater: Updater
    # What Cargo would build from, and where the search for each fix starts. A stale lockfile is refreshed first.
    start: Solution
    # Why the lockfile is stale, if it is.
    staleness: str | None = None
    # Why the manifests have no solution, or why we could not work out what Cargo would lock.
    trouble: Failure | CratehouseError | None = None

    @classmethod
    def of(
        cls, resolver: Resolver, project: Project, platform: Platform | None, graph: Graph, updater: Updater
    ) -> "Locked":
        """Finds out whether the lockfile of `graph` is stale. A project that has none is resolved."""
        lockfile, workspace = graph.lockfile, project.workspace
        locked = cls(resolver, project, platform, graph, updater, updater.locked)
        if not project.lockfile:
            if isinstance(solved := updater.update(updater.locked, None), Failure):
                raise CratehouseError(solved.reason)
            return replace(locked, graph=solved.graph, start=solved)
        try:
            fresh = updater.update(updater.locked, []) if workspace.is_whole else None
        except CratehouseError as error:
            return replace(locked, trouble=error)
        if isinstance(fresh, Failure):
            return replace(locked, staleness=f"the manifests have no solution in the warehouse: {fresh}", trouble=fresh)
        if fresh and (staleness := updater.staleness(lockfile, fresh)):
            return replace(locked, start=fresh, staleness=staleness)
        return locked

    @property
    def is_refreshed(self) -> bool:
        """Whether `start` is the result of `cargo update --workspace` on a stale lockfile."""
        return bool(self.staleness and not self.trouble)

    @cached_property
    def uses(self) -> list[Use]:
        """Each package once. If the lockfile is stale, those that Cargo would lock are included, with their scopes."""
        written, uses = self.graph.lockfile, dict[Package, Use]()
        fresh = [self.resolver.graph(self.start.lockfile, self.project.workspace)] if self.is_refreshed else []
        for graph in (*fresh, self.graph):
            everywhere = Scopes(graph)
            narrowed = Scopes(graph, self.platform) if self.platform else everywhere
            for package in graph.lockfile.dependencies:
                holder = written if package in written.dependencies else graph.lockfile
                scopes = narrowed if narrowed.scope(package) else everywhere
                uses.setdefault(package, Use(package, holder, scopes, scopes is narrowed))
        return list(uses.values())

    def gaps(self) -> Iterator[tuple[str, str, str]]:
        """Yields a name, a version and a reason for what cannot be checked, apart from the locked packages."""
        project, graph = self.project, self.start.graph
        if project.workspace_error:
            reason = f"the lockfile may be out of date, and every scope counts as `normal`. {project.workspace_error}"
            yield "Cargo.toml", "", reason.removesuffix(".")
        for parent, reference in self.graph.lockfile.unlisted:
            name, version, *_ = [*reference.split(" "), ""]
            yield name, version, f"{parent} needs it, but the lockfile does not list it"
        for member, need in graph.unlocked_needs() if project.workspace.is_whole else ():
            yield need.crate, "", f"{member} needs it, but it is not from crates.io and nothing locks it"
        for patch in project.workspace.patches if not project.lockfile else ():
            if not graph.outside_package(patch):
                yield patch.crate, "", "a patch that nothing locks, so the registry's crate was taken"
        if self.trouble:
            yield "Cargo.lock", "", f"what Cargo would lock could not be worked out: {self.trouble}"
