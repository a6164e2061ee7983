"""A project as it would be after some changes to its manifests and some runs of `cargo update`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import msgspec

from cratehouse.audit.fixes.limits import Limits
from cratehouse.audit.fixes.new_packages import NewPackages
from cratehouse.audit.moves import moves_between
from cratehouse.common import credentials
from cratehouse.common.errors import CratehouseError
from cratehouse.parsing.manifest import Declaration, Place
from cratehouse.resolution import Failure, Graph, Lockfile, Package, Resolver, Update

# The new text of each requirement.
Raises = Mapping[Place, str]
REFRESH = ("cargo", "update", "--workspace")


@dataclass(frozen=True, eq=False)
class Trial:
    resolver: Resolver
    graph: Graph
    raises: Raises = field(default_factory=dict)
    commands: tuple[tuple[str, ...], ...] = ()
    # Manifests are edited before any command runs, so Cargo then starts from this. None where there is no lockfile.
    on_disk: Graph | None = None
    # Why steps failed: Cargo would refuse them, or we could not work them out. A project's trials share the list.
    refusals: list[Failure | CratehouseError] = field(default_factory=list)
    # Several findings often share a command.
    _next: dict[object, "Trial | Failure | CratehouseError"] = field(default_factory=dict, init=False)
    _new: dict[tuple[Lockfile, bool], NewPackages] = field(default_factory=dict, init=False)

    @property
    def lockfile(self) -> Lockfile:
        return self.graph.lockfile

    def new_since(self, before: Lockfile, limits: Limits) -> NewPackages:
        if (key := (before, limits.minds_rust)) not in self._new:
            self._new[key] = NewPackages(before, self.graph, limits)
        return self._new[key]

    def updated(self, *updates: Update) -> "Trial | None":
        """After one `cargo update`, of these packages or else of all. None if that fails."""
        return self._after(updates, self.graph, updates or None, self._command(updates), self.raises)

    def later(self) -> "Trial":
        """The same project, once every release has reached its minimum publish age."""

        def aged(graph: Graph) -> Graph:
            return replace(graph, workspace=replace(graph.workspace, min_publish_ages={}))

        return replace(self, graph=aged(self.graph), on_disk=self.on_disk and aged(self.on_disk), refusals=[])

    def raised(self, raises: Raises) -> "Trial | None":
        def edited(package: Package, each: Declaration) -> Declaration:
            return msgspec.structs.replace(each, req=raises.get(place_of(package, each), each.req))

        start = self.on_disk or self.graph
        own = {
            package: msgspec.structs.replace(
                manifest, declarations=[edited(package, each) for each in manifest.declarations]
            )
            for package, manifest in start.own.items()
        }
        updates = () if self.on_disk else None
        return self._after(frozenset(raises.items()), start.declaring(own), updates, REFRESH, raises)

    def doubt_since(self, before: Lockfile) -> str | None:
        """Why Cargo may not arrive at this lockfile."""
        after, own = self.lockfile, self.graph.own
        guessed = [each for each in after.dependencies if each in own and own[each].is_guessed]
        for package in (each for each in guessed if each in after.crates):
            return f"The warehouse lacks {package}, so it is older than the lockfile."
        moves = moves_between(self.resolver, before, after)
        for move in moves:
            if any(each.crate == move.crate and each.source for each in after.unused_patches):
                return f"The patch of {move.crate} comes from git, and may come into use."
        above = before.above(move.old for move in moves if move.old) | after.above(
            move.new for move in moves if move.new
        )
        for package in (each for each in guessed if each in above):
            return f"The manifest of {package} cannot be read, so its requirements were guessed."
        return after.doubt and f"The warehouse cannot tell all: {after.doubt}."

    def _command(self, updates: tuple[Update, ...]) -> tuple[str, ...]:
        words = ["cargo", "update"]
        namesakes = Counter(each[:2] for each in (*self.lockfile.dependencies, *self.lockfile.unused_patches))
        for package, precise in updates:
            source = f"{credentials.redact(package.source or '')}#" if namesakes[package[:2]] > 1 else ""
            words += ["-p", f"{source}{package.crate}@{package.version}", *(["--precise", precise] if precise else [])]
        return tuple(words)

    def _after(
        self, key: object, graph: Graph, updates: tuple[Update, ...] | None, command: tuple[str, ...], raises: Raises
    ) -> "Trial | None":
        if key not in self._next:
            try:
                solved = self.resolver.update(graph, updates)
                self._next[key] = (
                    solved
                    if isinstance(solved, Failure)
                    else replace(self, graph=solved, raises=raises, commands=(*self.commands, command))
                )
            except CratehouseError as error:
                self._next[key] = error
        if isinstance(outcome := self._next[key], Trial):
            return outcome
        self.refusals.append(outcome)
        return None


def place_of(package: Package, declaration: Declaration) -> Place:
    """A guessed declaration stands in no file."""
    return declaration.place or Place(str(package), (), declaration.alias)
